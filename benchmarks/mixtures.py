"""The weight of a scarce source in larger or longer runs, beside Sedova et al.'s law and two rules."""

import numpy as np
import pandas as pd

import advisor
from advisor.fitting.holdout import largest
from advisor.forecast.surface.base import forecast

from .options import parser, show
from .sweeps import tables

CELL = ["params", "size", "seen"]


def holdouts(table):
    sizes = np.unique(table.params)
    masks = {
        "largest size": table.params == sizes[-1],
        "two largest": table.params >= sizes[-2:][0],
        "longest runs": largest(table.seen.to_numpy(), 1e-6),
    }
    return {name: np.asarray(held) for name, held in masks.items() if not held.all()}


def described(table):
    size, weight = (table.filter(like=prefix).iloc[:, 0] for prefix in ("unique.", "weight."))
    return table.assign(size=size, weight=weight, epochs=weight * table.seen / size)


def regret(held, badness):
    """The log of the loss at each cell's least bad weight, over the cell's best. Seeds are averaged."""
    runs = held.assign(badness=badness).groupby([*CELL, "weight"])[["badness", "loss"]].mean()
    cells = [cell for _, cell in runs.groupby(CELL) if len(cell) > 1]
    return np.mean([np.log(cell.loss[cell.badness.idxmin()] / cell.loss.min()) for cell in cells])


def copied_epochs(fitted, held):
    """The best epochs of the nearest fitted cell."""
    best = fitted.loc[fitted.groupby(CELL).loss.idxmin()]
    apart = np.log(held[CELL].to_numpy(float))[:, None] - np.log(best[CELL].to_numpy(float))
    return best.epochs.to_numpy()[(apart**2).sum(axis=2).argmin(axis=1)]


def score(law, fitted, held):
    if law in ("copying", "four epochs"):
        epochs = copied_epochs(described(fitted), described(held)) if law == "copying" else 4
        return {"regret": regret(described(held), np.abs(np.log((described(held).epochs + 1e-9) / epochs)))}
    try:
        surface = advisor.fit(fitted, law).surface
    except advisor.NotEnoughData:
        return {}
    said = forecast(surface, tables.mixture_points(held))
    return {
        "regret": regret(described(held), said.loss),
        "error": np.sqrt(np.mean(np.log(said.loss / held.loss) ** 2)),
        "coverage": np.mean((said.low < held.loss) & (held.loss < said.high)),
    }


def scores(sweeps, laws=("auto", "sedova", "copying", "four epochs")):
    return pd.DataFrame(
        {"sweep": name, "law": law, "held out": kind} | score(law, table[~held], table[held])
        for name, table in sweeps.items()
        for law in laws
        for kind, held in holdouts(table).items()
    ).set_index(["sweep", "law", "held out"])


def main() -> None:
    data = parser(__doc__).parse_args().data
    for title, held_out in (("Sweeps that shaped auto", False), ("Sweeps that shaped nothing", True)):
        table = scores(tables.mixtures(data, held_out))
        show(title, table)
        show("Their means", table.groupby(["sweep", "law"], sort=False).mean())


if __name__ == "__main__":
    main()
