"""Fitting speed beside other fitters, on one thread. The peers get an environment of their own."""

import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import advisor
from advisor.data.arrays import Points
from advisor.fitting.coordinates import Coordinates
from advisor.fitting.solver import Problem, solve
from advisor.laws.chinchilla import CHINCHILLA
from tests.synthetic import true_loss

from .options import OUTPUT, best_time, parser, show
from .reproduction import huber_sum

PEERS = ["simple-scaling-laws==0.2.0", "chinchilla==0.2.0"]
# The chinchilla package takes most of an hour on the largest table with its five starts an axis.
PACKAGE_VALUES = {30: 5, 245: 5, 3000: 3}
# Timings of each quick fit, ours and theirs, of which the shortest counts.
REPEATS = 15


def peer_python(python):
    folder = OUTPUT / "peers"
    if not folder.exists():
        subprocess.run([python, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", *PEERS], check=True, capture_output=True)
    return folder / "bin/python"


def synthetic(rows):
    rng = np.random.default_rng(rows)
    params, seen = 10 ** rng.uniform(7.5, 10, rows), 10 ** rng.uniform(9, 11.5, rows)
    loss = true_loss("chinchilla", params, seen, seen) * np.exp(rng.normal(0, 0.007, rows))
    return pd.DataFrame(
        {"run": [f"r{n}" for n in range(rows)], "params": params, "unique": seen, "seen": seen, "loss": loss}
    )


def least_squares(table):
    """Our solver on the objective of simple-scaling-laws, so that each side is judged on both."""
    points, loss = Points.of(table.params, table.unique, table.seen), table.loss.to_numpy()
    space = Coordinates.centred(CHINCHILLA, points, loss, {})

    def residuals(values):
        log_loss, jacobian = space.model(points)(values)
        fitted = space.units[2] * np.exp(log_loss)
        return fitted - loss, jacobian * fitted

    return 2 * solve(Problem(residuals, *space.limits[2:]), space.starts()).cost.min()


def first_interval(table, draws):
    return advisor.fit(table, "chinchilla", draws=draws).predict(1e10, 2e11, 2e11)


def beside_peers(table, python, slow):
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        table.to_csv(file.name, index=False)
        command = [
            python,
            "-P",
            Path(__file__).with_name("peer_fitters.py"),
            file.name,
            str(PACKAGE_VALUES[len(table)] if slow else 0),
            str(REPEATS),
        ]
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
        printed = subprocess.run(
            command, env=os.environ | one_thread, check=True, stdout=subprocess.PIPE
        ).stdout
    for result in json.loads(printed.splitlines()[-1]):
        ours = best_time(partial(first_interval, table, result["draws"]), REPEATS)
        theirs = advisor.published("chinchilla", result["constants"])
        squares = ((theirs.predict(table.params, table.unique, table.seen).loss - table.loss) ** 2).sum()
        yield {
            **{"rows": len(table), "peer": result["peer"], "draws": result["draws"]},
            **{
                "theirs, ms": 1e3 * result["seconds"],
                "ours, ms": 1e3 * ours,
                "times faster": result["seconds"] / ours,
            },
            "Huber sum, ours/theirs": huber_sum(advisor.fit(table, "chinchilla", draws=0), table)
            / huber_sum(theirs, table),
            "squares, ours/theirs": least_squares(table) / squares,
        }


def auto_times(table):
    def whole(previous=None):
        return advisor.fit(table, previous=previous).predict(1e9, 1e9, 4e9)

    earlier = [advisor.fit(table.drop(index=row)) for row in table.sample(21, random_state=0).index]
    return best_time(whole), np.median([best_time(lambda fit=fit: whole(fit), 3) for fit in earlier])


def report(options):
    grids, python = options.data / "grids", peer_python(options.peer_python)
    tables = synthetic(30), pd.read_csv(grids / "chinchilla.csv"), synthetic(3000)
    with threadpool_limits(1):
        peers = pd.DataFrame(
            row for table in tables for row in beside_peers(table, python, options.slow_peers)
        )
        cold, refit = auto_times(pd.read_csv(grids / "muennighoff_c4.csv"))
    peers = peers.set_index(["rows", "peer", "draws"])
    show("The Chinchilla law, beside its peers", peers)
    default = peers["theirs, ms"][245, "simple-scaling-laws", 1000]
    auto = {
        "cold, ms": 1e3 * cold,
        "of the peer's default fit": 1e3 * cold / default,
        "refit, ms": 1e3 * refit,
    }
    show("auto on 230 runs", pd.DataFrame([auto | {"refit, times faster": cold / refit}]))


def add_arguments(arguments):
    arguments.add_argument("--peer-python", default="python3.12", help="Python 3.12 or later, for the peers")
    arguments.add_argument("--slow-peers", action="store_true", help="add the two peers that take minutes")
    return arguments


if __name__ == "__main__":
    report(add_arguments(parser(__doc__)).parse_args())
