"""The papers' figures beside ours, on the papers' own runs."""

import numpy as np
import pandas as pd

import advisor
from advisor.data.arrays import Points
from advisor.fitting.holdout import extrapolation_holdouts
from advisor.fitting.solver import huber

from .options import parser, show

REPLICATION = {"E": 1.8172, "A": 477.8, "B": 2143.9, "alpha": 0.3473, "beta": 0.3672}
MUENNIGHOFF_BASE = {"E": 1.86914, "A": 520.825, "B": 1487.716, "alpha": 0.3526596, "beta": 0.3526596}
MUENNIGHOFF_DECAY = {"R_D_star": 15.387756, "R_N_star": 5.309743}


def misses(fit, table):
    return np.log(fit.predict(table.params, table.unique, table.seen).loss / table.loss).to_numpy()


def huber_sum(fit, table):
    return huber(misses(fit, table), 1e-3).sum()


def standard_error(fit, name):
    return fit.surface.estimate.constants[name][1:].std()


def chinchilla(grids):
    """Rows of (figure, the paper's, ours)."""
    table = pd.read_csv(grids / "chinchilla.csv").nsmallest(240, "loss")
    fit = advisor.fit(table, "chinchilla", draws=1000)
    yield from ((f"chinchilla {name}", value, fit.constants[name]) for name, value in REPLICATION.items())
    yield "chinchilla Huber sum", 0.00101827, huber_sum(fit, table)
    for name, value in {"E": 0.026, "alpha": 0.015, "beta": 0.021}.items():
        yield f"chinchilla standard error of {name}", value, standard_error(fit, name)


def skaling(grids):
    whole = pd.read_csv(grids / "chinchilla.csv")
    for rows, table in (("240 rows", whole.nsmallest(240, "loss")), ("245 rows", whole)):
        for method, protocol in (("", None), (", dominated pairs", advisor.Protocol(pairs=True))):
            fit = advisor.fit(table, "skaling", protocol=protocol)
            yield f"skaling k, {rows}{method}", 0.77, fit.constants["k"]
            yield f"skaling standard error of k, {rows}{method}", 0.06, standard_error(fit, "k")
    for slopes in advisor.slopes(whole):
        yield (
            f"share of runs with a negative mixed derivative, {slopes.method}",
            np.nan,
            np.mean(slopes.mixed < 0),
        )


def saturating(grids):
    table = pd.read_csv(grids / "chinchilla.csv")
    held = extrapolation_holdouts(Points.of(table.params, table.unique, table.seen))["compute"]
    for law, value in {"saturating": 0.008, "chinchilla": 0.023, "auto": np.nan}.items():
        error = np.sqrt(np.mean(misses(advisor.fit(table[~held], law, draws=0), table[held]) ** 2))
        yield f"{law} on the high-compute holdout", value, error


def muennighoff(grids):
    table = pd.read_csv(grids / "muennighoff_c4_fit182.csv")
    given = advisor.published("muennighoff", MUENNIGHOFF_BASE | MUENNIGHOFF_DECAY)
    yield "muennighoff Huber sum, published constants", 0.01582594, huber_sum(given, table)
    errors = table.loss * np.expm1(misses(given, table))
    yield "muennighoff R2, published constants", 0.7722, 1 - np.mean(errors**2) / np.var(table.loss)
    fit = advisor.fit(table, "muennighoff", draws=0, protocol=advisor.Protocol(hold=MUENNIGHOFF_BASE))
    yield from (
        (f"muennighoff {k}, published base", x, fit.constants[k]) for k, x in MUENNIGHOFF_DECAY.items()
    )
    fit = advisor.fit(table, "muennighoff", draws=0)
    yield from (
        (f"muennighoff {k}, base refitted", x, fit.constants[k]) for k, x in MUENNIGHOFF_DECAY.items()
    )
    yield "muennighoff Huber sum, base refitted", 0.01582594, huber_sum(fit, table)


def penalty(grids):
    table = pd.read_csv(grids / "muennighoff_c4.csv").query("seen <= 64 * unique")
    yield "penalty1 P", 0.002857, advisor.fit(table, "penalty1", draws=0).constants["P"]


def main() -> None:
    grids = parser(__doc__).parse_args().data / "grids"
    rows = [row for paper in (chinchilla, skaling, saturating, muennighoff, penalty) for row in paper(grids)]
    table = pd.DataFrame(rows, columns=["figure", "paper", "ours"]).set_index("figure")
    show("Reproduction", table.map("{:.6g}".format))


if __name__ == "__main__":
    main()
