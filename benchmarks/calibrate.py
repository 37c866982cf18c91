"""Learn `auto`'s priors and residual process across sweeps, and print them for forecast/auto/calibration.py.

Each step fits a few random parts of random grids and follows the gradient of the error on the rest, taken
through the linearised surface. A pull towards START keeps the result from fitting these grids alone.
"""

import dataclasses
from pathlib import Path

import numpy as np
import torch

from advisor.api.fit import evidence_for
from advisor.api.tables import select_runs
from advisor.fitting.holdout import extrapolation_holdouts, largest
from advisor.forecast.surface.auto.calibration import CONSTANTS, PARTS, Calibration
from advisor.forecast.surface.auto.form import CEILING_SPREAD, traits
from advisor.forecast.surface.auto.inference import JITTER, fit_auto
from advisor.forecast.surface.auto.posterior import widening
from tests.synthetic import random_sweep

from .options import grid_files, parser

# Round values set by eye from published exponents and from plots of the grids; laid out as in calibration.py.
START = Calibration(
    priors=np.array(
        [
            (-0.5, 0, 0, 0.35),  # floor
            (1.3, 0, 0, 0.7),  # ceiling
            (-0.6, 0, 0, 0.9),  # core
            (-0.7, 0, 0, 1.3),  # size
            (-0.65, 0, 0, 0.35),  # alpha
            (-0.1, 0, 0, 1.3),  # data
            (-0.8, 0, 0, 0.35),  # beta
            (-0.3, 0, 0, 0.3),  # k
            (2.5, 0, 0, 1.0),  # reuse
            (-2.8, 0, 0, 2.0),  # steps
            (0.0, 0, 0, 0.45),  # omega
            (0.3, -0.25, 0, 0.3),  # eta
            (-2.5, 0, 0.4, 2.0),  # exposure
            (0.9, 0, 0, 0.3),  # delta
            (0.25, 0, 0, 0.35),  # kappa
            (0.45, 0, 0, 0.45),  # gamma
            (1.5, 0, 0.5, 2.0),  # capacity
            (0.7, 0, 0, 0.35),  # lambda_
            (-0.75, 0, 0, 0.7),  # height
            (-0.05, 0, 0, 0.15),  # height_n
            (0.0, 0, 0, 0.15),  # height_u
        ]
    ),
    amplitudes=np.array(
        [
            (0.003, 0.05, 0.05, 0, 0, 0, 0.015),
            (0.001, 0.02, 0, 0.02, 0, 0, 0),
            (0, 0.01, 0.2, 0, 0, 0, 0.005),
            (0, 0, 0, 0.3, 0.05, 0.3, 0),
            (0, 0, 0, 0.2, 0.1, 0.2, 0),
        ]
    ),
    inverse_lengths=np.array(
        [
            (0.25, 0.08, 0.25, 0.25, 0, 0),
            (50, 0, 0.08, 0, 0, 0),
            (0.16, 0, 0.33, 0, 0.4, 0),
            (0.25, 0.25, 0, 0.33, 0, 0.04),
            (0.08, 0.08, 0, 0.08, 0, 0.33),
        ]
    ),
    noise=np.array((0.002, 0.01, 0.03, 0.05, 0.01, 0.03, 0.006)),
)
BATCH, RATE, PULL = 8, 0.03, 0.03
# Sweeps from published laws with random constants keep the priors open to exponents unlike the grids'.
SYNTHETIC_SHARE = 0.12


def shifted(shift):
    """START moved by `shift`, whose units make one learning rate suit every entry."""
    priors, amplitudes, lengths, noise = (
        torch.tensor(x, dtype=torch.float64)
        for x in (START.priors, START.amplitudes, START.inverse_lengths, START.noise)
    )
    by_ratio = priors[:, 2] != 0
    means = priors[:, :3] + shift["means"] * torch.stack(
        [priors[:, 3], 0.6 * priors[:, 3], 0.3 * by_ratio], 1
    )
    return (
        torch.column_stack([means, priors[:, 3] * torch.exp(0.35 * shift["spreads"])]),
        amplitudes * torch.exp(1.5 * shift["amplitudes"]),
        lengths * torch.exp(1.5 * shift["lengths"]),
        noise * torch.exp(shift["noise"]),
    )


def random_split(points, rng):
    """Rows to fit and rows to score: most of a sweep, a handful of runs, or a cheap corner."""
    holdouts = extrapolation_holdouts(points, rng.uniform(0.08, 0.3))
    held, kind = holdouts[rng.choice(list(holdouts))], rng.random()
    pool = rng.permutation(np.flatnonzero(~held))
    if kind < 0.5:
        rows = pool[: round(len(pool) * rng.uniform(0.7, 1))]
    elif kind < 0.7:
        rows = pool[: rng.integers(8, 30)]
        held = held if rng.random() < 0.5 else ~np.isin(np.arange(len(points)), rows)
    else:
        held = largest(points.work)
        pool = np.flatnonzero(~held)
        pool = pool[
            np.argsort(np.log(points.work[pool]) * rng.uniform(0.1, 1) + rng.normal(0, 1.5, len(pool)))
        ]
        affordable = np.cumsum(points.work[pool]) < rng.uniform(0.02, 0.12) * points.work[pool].sum()
        rows = rng.permutation(pool[affordable])[: rng.integers(12, 80)]
    return rows[:200], rng.permutation(np.flatnonzero(held))[:80]


def held_out_cost(tensors, surface, fitted, held):
    """The surface's forecast again, in torch: log error plus a heavy-tailed negative log likelihood."""
    priors, amplitudes, lengths, noise = tensors
    form, count, both = surface.form, len(fitted), (surface.features, surface.features_at(held.points))
    mean, slopes, shares = (
        torch.tensor(np.hstack([getattr(x, k) for x in both])) for k in ("prior_mean", "slopes", "shares")
    )
    where = torch.tensor(np.vstack([x.where for x in both])) * lengths[:, None]

    def relative(x):  # 1 in value, so that the study's own fitted factors stay in force
        return (x + 1e-30) / (x.detach() + 1e-30)

    learned = torch.tensor(form.spread != CEILING_SPREAD)
    moved = priors[:, :3] @ torch.tensor(traits(form.centre))
    mean = mean + (learned * (moved - moved.detach()) / torch.tensor(form.spread)) @ slopes
    slopes = slopes * torch.where(learned, relative(priors[:, 3]), 1.0)[:, None]
    sizes = (torch.tensor(surface.process.amplitudes) * relative(amplitudes)) @ shares
    noises = (torch.tensor(surface.process.noise_amplitudes) * relative(noise)) ** 2 @ shares**2
    norms = (where**2).sum(2)
    distance = (
        5 * (norms[:, :count, None] + norms[:, None] - 2 * where[:, :count] @ where.mT).clamp(1e-12)
    ).sqrt()
    parts = (1 + distance + distance**2 / 3) * torch.exp(-distance) * sizes[:, :count, None] * sizes[:, None]
    covariance = parts.sum(0) + slopes[:, :count].T @ slopes
    diagonal = noises[:count] + torch.tensor(surface.outlier_variance) + JITTER
    right = torch.column_stack([covariance[:, count:], torch.tensor(np.log(fitted.loss)) - mean[:count]])
    solved = torch.linalg.solve_triangular(
        torch.linalg.cholesky(covariance[:, :count] + diagonal.diag()), right, upper=False
    )
    misses = mean[count:] + solved[:, -1] @ solved[:, :-1] - torch.tensor(np.log(held.loss))
    variance = ((slopes**2).sum(0) + (sizes**2).sum(0) + noises)[count:] - (solved[:, :-1] ** 2).sum(0)
    variance = torch.tensor(widening(held.points)) * variance
    likelihood = variance.log() / 2 + 4.5 * torch.log1p(misses**2 / variance / 6.5)
    return torch.log((misses**2).mean() + 0.002**2) / 2 + 0.7 * likelihood.mean()


def load(table):
    runs = select_runs(table)
    return evidence_for(runs, "auto"), runs.settings.uninformed_loss


def calibrate(grids, steps):
    rng = np.random.default_rng(0)
    shapes = {"means": (len(CONSTANTS), 3), "spreads": len(CONSTANTS), "noise": START.noise.shape}
    shapes |= {"amplitudes": START.amplitudes.shape, "lengths": START.inverse_lengths.shape}
    shift = {
        name: torch.zeros(shape, dtype=torch.float64, requires_grad=True) for name, shape in shapes.items()
    }
    optimizer = torch.optim.Adam(shift.values(), RATE, (0.8, 0.97), eps=0.003, weight_decay=PULL)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, 2 - 2 * step / steps))
    for _ in range(steps):
        calibration = Calibration(*(x.detach().numpy() for x in shifted(shift)))
        gradients = []
        while len(gradients) < BATCH:
            evidence, ceiling = (
                load(random_sweep(rng)) if rng.random() < SYNTHETIC_SHARE else grids[rng.integers(len(grids))]
            )
            fitted, held = (evidence[rows] for rows in random_split(evidence.points, rng))
            if len(fitted) >= 7:
                cost = held_out_cost(shifted(shift), fit_auto(fitted, ceiling, calibration), fitted, held)
                gradient = torch.autograd.grad(cost, list(shift.values()))
                gradients.append([x / max(1, torch.nn.utils.get_total_norm(gradient) / 3) for x in gradient])
        for tensor, *parts in zip(shift.values(), *gradients, strict=True):
            tensor.grad = sum(parts) / BATCH
        optimizer.step()
        schedule.step()
    return Calibration(*(x.detach().numpy() for x in shifted(shift)))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--more", type=Path, nargs="*", default=[], help="further grid files")
    arguments.add_argument("--steps", type=int, default=300)
    options = arguments.parse_args()
    torch.set_num_threads(1)
    files = [*grid_files(options.data), *options.more]
    priors, amplitudes, lengths, noise = dataclasses.astuple(
        calibrate([load(file) for file in files], options.steps)
    )[:4]

    def rounded(values):
        return tuple(float(f"{value:.2g}") for value in values)

    print("PRIORS =", dict(zip(CONSTANTS, (tuple(row) for row in priors.round(2).tolist()), strict=True)))
    print(
        "PARTS =",
        {name: (rounded(a), rounded(b)) for name, a, b in zip(PARTS, amplitudes, lengths, strict=True)},
    )
    print("NOISE =", rounded(noise))


if __name__ == "__main__":
    main()
