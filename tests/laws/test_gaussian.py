import subprocess
import sys

import numpy as np
import pytest
from scipy.linalg import cholesky, solve_triangular

from advisor.fitting.gaussian import JITTER, inverse_root
from tests.synthetic import sweep


@pytest.mark.parametrize("rows", [0, 1, 40, 41, 163, 400])
@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_the_inverse_root_is_lapacks_even_where_runs_repeat_exactly(rows, noise):
    places = np.random.default_rng(rows).integers(20, size=rows) / 10
    covariance = 30 * np.exp(-(np.subtract.outer(places, places) ** 2))
    whole = covariance + np.diag(noise + JITTER * (1 + covariance.diagonal()))
    found = inverse_root(covariance, np.full(rows, noise))
    assert np.allclose(found @ whole @ found.T, np.eye(rows), atol=1e-5)
    if rows:
        expected = solve_triangular(cholesky(whole, lower=True), np.eye(rows), lower=True)
        assert np.allclose(found, expected, atol=1e-5 * np.abs(expected).max())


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
    assert not loaded & {"scipy", "sqlalchemy", "torch", "plotly", "wandb"}
