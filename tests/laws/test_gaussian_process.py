import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import gamma, kv
from scipy.stats import multivariate_normal

from advisor.fitting.gaussian_process import BLOCK, JITTER, Part, Posterior, Prior, variance_step, whitener_of
from tests.synthetic import sweep

RANDOM = np.random.default_rng(0)
SEEN, ASKED, OTHERS = (RANDOM.normal(size=(count, 2)) for count in (30, BLOCK + 5, BLOCK + 5))
NOISE = 0.01
OBSERVED = np.sin(2 * SEEN[:, 0]) + SEEN[:, 1] + RANDOM.normal(0, NOISE**0.5, len(SEEN))


def prior(x):
    return Prior(x, x[:, 0], x.T, {"bend": Part(x / 2, 1 + x.T**2)}, np.full((1, len(x)), NOISE))


def kernel(a, b):
    """That of `prior`, by the Matérn family's general formula."""
    apart = np.sqrt(5) * cdist(a, b) / 2 + 1e-9
    return a @ b.T + (1 + a**2) @ (1 + b**2).T * 2**-1.5 / gamma(2.5) * apart**2.5 * kv(2.5, apart)


def conditioned(x, rows=slice(None)):
    """The textbook's mean and covariance."""
    seen = SEEN[rows]
    gain = kernel(x, seen) @ np.linalg.inv(kernel(seen, seen) + NOISE * np.eye(len(seen)))
    return x[:, 0] + gain @ (OBSERVED[rows] - seen[:, 0]), kernel(x, x) - gain @ kernel(seen, x)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


@pytest.fixture(scope="module")
def posterior():
    at = prior(SEEN)
    return Posterior(at, whitener_of(at.covariance(at), at.noises[0]), OBSERVED - at.mean)


def test_conditioning_is_the_textbooks(posterior):
    at, (mean, covariance) = prior(ASKED), conditioned(ASKED)
    assert_close(posterior.mean(at), mean)
    assert_close(posterior.moments(at), (mean, covariance.diagonal()))
    assert_close(posterior.covariance(at, at), covariance)
    assert_close(posterior.covariance(at, at[:3]), covariance[:, :3])


def test_a_difference_has_the_moments_of_the_joint_belief(posterior):
    mean, covariance = conditioned(np.vstack([ASKED, OTHERS]))
    less = np.hstack([np.eye(len(ASKED)), -np.eye(len(ASKED))])
    expected = less @ mean, (less @ covariance @ less.T).diagonal()
    assert_close(posterior.difference(prior(ASKED), prior(OTHERS)), expected)


def test_forgotten_rows_might_never_have_been_observed(posterior):
    mean, covariance = conditioned(ASKED, slice(3, None))
    assert_close(posterior.without([0, 1, 2]).moments(prior(ASKED)), (mean, covariance.diagonal()))


def test_variance_steps_reach_the_peak_of_the_marginal_likelihood():
    parts, logs = np.array([kernel(SEEN, SEEN), np.eye(len(SEEN))]), np.zeros(2)
    for _ in range(30):
        scaled = parts * np.exp(logs)[:, None, None]
        precision = np.linalg.inv(scaled.sum(axis=0))
        logs += variance_step(scaled, precision, precision @ OBSERVED, logs, 2.0, 1.5)

    def cost(x):
        likelihood = multivariate_normal.logpdf(OBSERVED, cov=np.tensordot(np.exp(x), parts, 1))
        return -likelihood - multivariate_normal.logpdf(x, cov=2.0**2 + 1.5**2 * np.eye(2))

    assert logs == pytest.approx(minimize(cost, np.zeros(2), method="Nelder-Mead").x, abs=0.01)


@pytest.mark.parametrize("rows", [0, 1, 400])
@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_the_whitener_whitens_even_where_runs_repeat_exactly(rows, noise):
    places = np.random.default_rng(rows).integers(20, size=rows) / 10
    covariance = 30 * np.exp(-(np.subtract.outer(places, places) ** 2))
    whole = covariance + np.diag(noise + JITTER * (1 + covariance.diagonal()))
    found = whitener_of(covariance, np.full(rows, noise))
    assert np.allclose(found @ whole @ found.T, np.eye(rows), atol=1e-5)


@pytest.mark.parametrize("command", ["recommend", "plan"])
def test_a_command_loads_no_library_that_takes_longer_than_its_fit(tmp_path, command):
    sweep().to_csv(tmp_path / "runs.csv", index=False)
    arguments = [
        "-X",
        "importtime",
        "-m",
        "advisor",
        command,
        "runs.csv",
        "--unique",
        "2B",
        "--compute",
        "1e20",
    ]
    done = subprocess.run(
        [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"scipy.stats", "sqlalchemy", "torch", "plotly", "wandb"}
