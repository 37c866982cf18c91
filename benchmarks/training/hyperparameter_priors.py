"""Learn the priors of the hyperparameter form from whole sweeps, and write them into the package.

The sweeps are --data's settings/ (qin and steplaw) and those of `benchmarks.sweeps.hyperparameters`, but for
its test sweeps.
"""

from pathlib import Path

import numpy as np

import advisor.forecast.hyperparameters.priors as shipped
from advisor.data.arrays import Points
from advisor.forecast.hyperparameters.inference import fit_response
from advisor.forecast.hyperparameters.space import Results, Space, Trials
from advisor.forecast.surface.auto.form import largeness

from ..hyperparameters import SIZES, TRAINED, config_of, read_sweeps
from ..options import parser
from ..sweeps.hyperparameters import SWEEPS

PUBLIC = ("qin", "steplaw")
# In small sweeps: the worth of a public one, of the starting guess, and of assuming no trend with size.
PUBLIC_WEIGHT, START_WEIGHT, NO_TREND_WEIGHT = 3, 4, 3
ROUNDS = 2
# Each constant's mean and standard deviation, as guessed from the literature.
START = {
    "always": {
        "floor": (-0.6, 0.4),
        "ceiling": (1.4, 0.6),
        "size": (-2.0, 1.0),
        "size_n": (-0.9, 0.35),
        "data": (-1.6, 1.0),
        "data_u": (-0.9, 0.35),
        "reuse": (2.3, 1.0),
        "steps": (-2.2, 1.3),
        "steps_t": (-0.3, 0.3),
        "steps_n": (-0.25, 0.2),
        "exposure": (-1.5, 2.0),
        "exposure_e": (0.7, 0.3),
        "exposure_n": (1.1, 0.4),
        "exposure_u": (-0.7, 0.4),
        "capacity": (1.0, 2.0),
        "capacity_n": (0.4, 0.35),
        "height": (-1.2, 0.8),
        "height_n": (0.0, 0.15),
        "height_u": (0.0, 0.15),
        "height_relief": (0.1, 0.15),
    },
    "lr": {
        "rate": (0.3, 1.2),
        "rate_n": (-0.35, 0.2),
        "rate_t": (0.0, 0.15),
        "slow": (-0.8, 0.8),
        "slow_r": (0.0, 0.25),
        "slow_t": (0.0, 0.15),
        "low": (-5.5, 0.9),
        "high": (-4.6, 0.9),
        "high_n": (0.0, 0.2),
        "high_t": (-0.15, 0.2),
        "steep": (0.7, 0.2),
        "exposure_slow": (1.0, 0.3),
        "pressure_r": (0.1, 0.25),
        "slow_n": (0.0, 0.25),
        "low_n": (0.0, 0.25),
        "low_t": (0.0, 0.2),
    },
    "batch_size": {
        "batch": (0.0, 1.2),
        "batch_t": (0.5, 0.12),
        "batch_n": (0.0, 0.12),
        "rate_b": (0.35, 0.2),
        "high_b": (-0.2, 0.25),
        "critical": (-1.5, 1.0),
        "small": (-5.8, 0.9),
        "large": (-5.8, 0.9),
        "pressure_b": (0.0, 0.25),
    },
    "weight_decay": {
        "shrink": (-4.2, 1.3),
        "shrink_w": (0.1, 0.2),
        "shrink_r": (0.25, 0.25),
        "shrink_n": (-0.25, 0.25),
        "shrink_t": (0.0, 0.15),
        "settle": (1.0, 1.5),
        "stale": (-4.5, 1.0),
        "forget": (0.0, 1.5),
        "loose": (-1.2, 0.8),
        "forget_t": (1.0, 0.3),
        "guard": (-0.5, 1.4),
        "guard_r": (0.8, 0.25),
        "guard_t": (0.5, 0.3),
        "guard_n": (0.0, 0.25),
        "guard_power": (0.5, 0.4),
    },
    "dropout": {
        "drop": (-3.6, 0.9),
        "drop_p": (0.15, 0.2),
        "drop_n": (-0.4, 0.25),
        "drop_t": (0.1, 0.15),
        "drop_slow": (-1.8, 0.7),
        "drop_guard": (0.0, 0.6),
    },
}


def constants(runs, priors):
    """Each constant's posterior mean and variance on one sweep, and how large that sweep's models are."""
    trials = Trials(Points.of(*runs[SIZES].to_numpy().T), config_of(runs))
    ceiling = float(np.log(runs.classes.iloc[0])) if "classes" in runs else None
    loss = runs.loss.fillna(np.inf).to_numpy()
    response = fit_response(
        Space.of(trials.config),
        Results(trials, loss, list(map(str, range(len(loss))))),
        ceiling,
        priors=priors,
    )
    form, posterior = response.form, response.regression.posterior
    explained = ((posterior.whitener @ posterior.observed.slopes.T) ** 2).sum(axis=0)
    means, variances = form.mean + form.spread * response.regression.values, (1 - explained) * form.spread**2
    found = zip(form.constants, means, variances, strict=True)
    return {
        name: (*x, largeness(form.centre[0])) for name, *x in found if not (name == "ceiling" and ceiling)
    }


def learn(sweeps):
    """Expectation maximisation, with the starting guess as one more sweep."""
    priors = {group: {name: (x[0], 0.0, x[1]) for name, x in each.items()} for group, each in START.items()}
    for _ in range(ROUNDS):
        fitted = [
            (constants(runs, priors), PUBLIC_WEIGHT if x in PUBLIC else 1) for x, runs in sweeps.items()
        ]
        for group, each in START.items():
            for name, (guess, spread) in each.items():
                rows = [(*found[name], weight) for found, weight in fitted if name in found]
                value, variance, large, weight = np.array([*rows, (guess, spread**2, 0, START_WEIGHT)]).T
                design = np.c_[np.ones_like(large), large]
                system = design.T * weight @ design + np.diag([0, NO_TREND_WEIGHT])
                mean, trend = np.linalg.solve(system, design.T * weight @ value)
                left = np.average((value - mean - trend * large) ** 2 + variance, weights=weight)
                priors[group][name] = tuple(round(float(x), 2) + 0.0 for x in (mean, trend, np.sqrt(left)))
    return priors


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--trained", type=Path, default=TRAINED)
    options = arguments.parse_args()
    found = read_sweeps(options.data) | read_sweeps(options.trained)
    wanted = [*PUBLIC, *(name for name in SWEEPS if not name.startswith("test_"))]
    if missing := [name for name in wanted if name not in found]:
        raise SystemExit(f"the priors are learned from more than is here; missing: {', '.join(missing)}")
    lines = []
    for group, each in learn({name: found[name] for name in wanted}).items():
        lines += [f'    "{group}": {{', *(f'        "{name}": {x},' for name, x in each.items()), "    },"]
    path = Path(shipped.__file__)
    head = path.read_text().partition(" = {\n")[0]
    path.write_text("\n".join([f"{head} = {{", *lines, "}\n"]))


if __name__ == "__main__":
    main()
