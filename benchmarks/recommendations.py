"""How far recommendations can be trusted, on sweeps that shaped nothing. Each one is really trained.

Prints each sweep's figures, then a table of all of them beside their targets. The public data adds other
people's runs; without it, only the committed sweeps are scored.
"""

import itertools

import numpy as np
import pandas as pd

import advisor

from . import forecasts
from .options import grid_files, parser, show
from .sweeps import tables

# The sweeps that are fitted: planned epochs, and which of the five widths and four amounts of data.
DESIGNS = ((32, slice(0, 5, 2), slice(1, 4)), (64, slice(1, 4), slice(0, 3)))
ONE_LENGTHS = (8, 16, 32, 64)
TARGETS = {
    "trained against the best checkpoint, mean": "0 or less",
    "trained against the best checkpoint, worst": "0.03",
    "trained: its interval holds": "0.75 or more",
    "one length: coverage": "0.85-0.97",
    "one length: worst sweep": "0.75",
    "largest jump in size when the budget doubles": "3",
    "length with no budget, against the longest tried": "4",
    "multi-epoch: times better than the best law": "3.25",
    "multi-epoch: coverage": "0.85-0.96",
    "single-epoch: times better than the best law": "2.5",
    "single-epoch: coverage": "0.85-0.96",
    "single-epoch: worst sweep": "",
    "image curves, held out: error": "0.030",
    "image curves, held out: coverage": "0.85",
    "image curves, all: error": "0.030",
    "image curves, all: coverage": "0.85",
}


def with_several_lengths(sweeps):
    return {name: curves for name, curves in sweeps.items() if tables.planned_epochs(curves).nunique() > 1}


def three_by_three(curves):
    """Three sizes by three amounts of data, all planned alike."""
    sizes, amounts = np.unique(curves.params), np.unique(curves.unique)
    for epochs, size, amount in DESIGNS:
        chosen = curves.params.isin(sizes[size]) & curves.unique.isin(amounts[amount])
        yield curves[chosen & (tables.planned_epochs(curves) == epochs)]


def trained(sweeps):
    """For each amount of data, the recommended run's final loss against the sweep's best checkpoint on it."""
    import torch

    from .sweeps import training

    torch.set_num_threads(1)
    rows = []
    for name, curves in with_several_lengths(sweeps).items():
        widths = training.SWEEPS[name].widths
        sizes = {str(width): {"params": training.params_at(name, width), "width": width} for width in widths}
        for runs in three_by_three(curves):
            fit = advisor.fit(runs, metric="loss")
            for unique, had in runs.groupby("unique").loss.min().items():
                best = fit.recommend(unique, sizes=sizes)
                loss = training.train(name, best.config["width"], unique, best.epochs).loss.iloc[-1]
                holds = best.forecast.low < loss < best.forecast.high
                rows.append(
                    (name, loss / had - 1, holds, best.best_so_far.chance, loss < best.best_so_far.value)
                )
    return pd.DataFrame(rows, columns=["sweep", "excess", "holds", "said to win", "won"])


def one_length(sweeps):
    """Fit the curves of one planned length, and forecast the final losses of the others."""
    rows = []
    for (name, curves), epochs in itertools.product(with_several_lengths(sweeps).items(), ONE_LENGTHS):
        alike = tables.planned_epochs(curves) == epochs
        scored = forecasts.score(forecasts.by_law("auto"), curves[alike], tables.end_points(curves[~alike]))
        rows.append({"sweep": name} | scored)
    return pd.DataFrame(rows).groupby("sweep")[["error", "coverage", "width"]].mean()


def steadiness(grids):
    """On each well-tried amount of data, as the budget doubles from a thousandth of the dearest run's."""
    rows = []
    for name, table in grids.items():
        fit, dearest = advisor.fit(table), (table.params * table.seen).max()
        for unique, runs in table.groupby("unique"):
            if len(runs) >= 8:
                sizes = [fit.recommend(unique, work=dearest / 1000 * 2**step).params for step in range(13)]
                jump = np.exp(np.abs(np.diff(np.log(sizes))).max())
                rows.append((name, jump, fit.recommend(unique).seen / runs.seen.max()))
    return pd.DataFrame(rows, columns=["sweep", "jump", "length"]).groupby("sweep").max()


def image_curves(data):
    rows = []
    for held_out in (True, False):
        for curve in tables.data_curves(data, held_out).values():
            if curve.domain.iloc[0] == "IC":
                runs = curve[["params", "unique", "seen", "loss"]]
                for law in ("auto", "m4", "bnsl"):
                    scored = forecasts.score(
                        forecasts.by_law(law, draws=0), runs[curve.fitted], runs[~curve.fitted]
                    )
                    rows.append({"law": law, "held out": held_out} | scored)
    return pd.DataFrame(rows)[["law", "held out", "error", "coverage"]]


def other_people(data):
    """Public sweeps that the calibration never saw: CNNs on CIFAR-100, and Step Law's best-tuned runs."""
    cells = pd.read_csv(data / "settings" / "steplaw.csv.gz").groupby(["params", "unique", "seen"])
    grids = {
        "cnn_cifar100": tables.end_points(pd.read_csv(data / "curves" / "cnn_cifar100.csv")),
        "steplaw": cells.loss.min().reset_index(),
    }
    auto = forecasts.summarise(forecasts.extrapolate(grids, forecasts.by_law("auto")))
    laws = forecasts.published_laws(grids).min().groupby(level=0).min()
    return auto.assign(**{"best published": laws, "times better": laws / auto.error})


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--tuning", action="store_true", help="score the sweeps that shaped the method")
    options = arguments.parse_args()
    sweeps = tables.read_sweeps(tables.TUNING if options.tuning else tables.HELD_OUT)
    grids = {name: tables.end_points(curves) for name, curves in sweeps.items()}
    public = {file.stem: pd.read_csv(file) for file in grid_files(options.data)}

    runs = trained(sweeps)
    by_sweep = runs.groupby("sweep")
    show(f"{len(runs)} trained recommendations", by_sweep.mean().assign(worst=by_sweep.excess.max()))
    show("From a sweep of one length", lengths := one_length(sweeps))
    repeated = {name: x for name, x in (grids | public).items() if forecasts.kind_of(x) == "multi-epoch"}
    show("Steadiness", steady := steadiness(repeated))
    scores = forecasts.extrapolate(grids, forecasts.by_law("auto"))
    show("Extrapolation", each := forecasts.summarise(scores, ["kind", "grid"]))
    auto, laws = forecasts.summarise(scores), forecasts.published_laws(grids)
    show("Published laws: error", laws)
    better = laws.min().groupby(level=0).min() / auto.error

    figures = [runs.excess.mean(), runs.excess.max(), runs.holds.mean()]
    figures += [lengths.coverage.mean(), lengths.coverage.min(), *steady.max()]
    for kind in ("multi-epoch", "single-epoch"):
        figures += [better[kind], auto.coverage[kind]]
    figures.append(each.coverage["single-epoch"].min())
    if (options.data / "more_data").is_dir():
        show("Other people's sweeps", other_people(options.data))
        images = image_curves(options.data)
        show("Image curves", images.groupby(["law", "held out"]).mean())
        ours = images[images.law == "auto"]
        figures += [x[name].mean() for x in (ours[ours["held out"]], ours) for name in ("error", "coverage")]
    measured = pd.Series(dict(zip(TARGETS, figures, strict=False)))
    show(
        "Beside the targets",
        pd.DataFrame({"measured": measured, "target": pd.Series(TARGETS)}, list(TARGETS)),
    )


if __name__ == "__main__":
    main()
