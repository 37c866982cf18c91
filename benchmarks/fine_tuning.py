"""A pretrained model's loss on more data, from its smallest amounts, beside a line and the rectified law."""

import numpy as np
import pandas as pd

from . import forecasts
from .options import parser, show
from .sweeps import tables

FITTED = (8, 11)


def line_error(fitted, held):
    """Of a straight line through the last three points, in logs."""
    line = np.polyfit(np.log(fitted.seen[-3:]), np.log(fitted.loss[-3:]), 1)
    return np.sqrt(np.mean((np.polyval(line, np.log(held.seen)) - np.log(held.loss)) ** 2))


def scores(curves, laws=("auto", "rectified")):
    rows = []
    for count in FITTED:
        for curve in curves.values():
            fitted, held = curve[:count], curve[count:]
            rows.append({"law": "line", "fitted": count, "error": line_error(fitted, held)})
            for law in laws:
                scored = forecasts.score(forecasts.by_law(law), fitted, held)
                rows.append({"law": law, "fitted": count} | scored)
    table = pd.DataFrame(rows)
    table = pd.concat([table, table.assign(fitted="both")])
    table = table.groupby(["law", "fitted"], sort=False)[["error", "coverage"]].mean()
    return table.assign(**{"times the line's": table.error / table.error["line"]})


def main() -> None:
    data = parser(__doc__).parse_args().data
    show("Models that shaped auto", scores(tables.fine_tunes(data, held_out=False)))
    show("Models that shaped nothing", scores(tables.fine_tunes(data, held_out=True)))


if __name__ == "__main__":
    main()
