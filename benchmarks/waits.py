"""How long a run waits for us with a healthy store, and what recording costs: python -m benchmarks.waits"""

import contextlib
import io
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

from advisor import Recorder, Study
from advisor.data.records import Observation, Run
from advisor.store import open_store
from advisor.store.spool import spools_of

from .live_study import EPOCHS, curve, fill_study
from .options import parser, show
from .stores import address_makers, timed

PARAMS, UNIQUE = 1e8, 1e8
WRITERS, SPOOL_FILES = 8, 600


def start(address, study="sweep", **options):
    options = {"params": PARAMS, "unique": UNIQUE, "unit": "tokens", "planned": EPOCHS * UNIQUE} | options
    return Recorder(address, study, schedule="constant", **options)


def short_run(address, study="sweep"):
    """The store is opened first, as the callback does when it is made."""
    store, noise = open_store(address), np.random.default_rng(0)
    with contextlib.redirect_stderr(io.StringIO()):
        cpu = time.process_time()
        starting, run = timed(lambda: start(store, study))
        cpu = time.process_time() - cpu
        advised = "advisor/recommended_params" in run.scalars
        for seen in UNIQUE * np.arange(1, EPOCHS + 1):
            run.record(seen, float(curve(PARAMS, UNIQUE, seen, noise)))
        cpu -= time.process_time()
        ending, _ = timed(run.close)
        cpu += time.process_time()
    return {"start s": starting, "end s": ending, "CPU s of both": cpu, "advised at the start": advised}


def waits(address):
    """Each row is from a fresh process, so it includes whatever is imported on first use."""
    rows = {}
    with ProcessPoolExecutor(WRITERS, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows["an empty store"] = pool.submit(short_run, address, "first").result()
        fill_study(address, "sweep", 300)
        rows["a study of 300 runs"] = pool.submit(short_run, address).result()
        together = pd.DataFrame(pool.map(short_run, [address] * WRITERS))
    rows[f"the worst of {WRITERS} at once"] = together.max(skipna=False).to_dict()
    return rows


def record_costs(address, points):
    """CPU time of the caller for the last 2,000 points, and of all other threads."""
    noise = np.random.default_rng(0)
    seen = np.linspace(0, 0.8 * EPOCHS * UNIQUE, points + 1)[1:]
    loss, before = curve(PARAMS, UNIQUE, seen, noise), points - min(points // 2, 2000)
    state = {"trace": {"seen": seen[:before].tolist(), "loss": loss[:before].tolist()}}
    with contextlib.redirect_stderr(io.StringIO()), start(address, f"long{points}", state=state) as run:
        others, spent = time.process_time() - time.thread_time(), []
        for point in zip(seen[before:], loss[before:], strict=True):
            began = time.thread_time()
            run.record(*point)
            spent.append(1e3 * (time.thread_time() - began))
            time.sleep(0.005)
        others = 1e3 * (time.process_time() - time.thread_time() - others) / len(spent)
    return {
        "mean ms": np.mean(spent),
        "median ms": np.median(spent),
        "worst ms": max(spent),
        "other threads ms": others,
    }


def delivery(address):
    store, run = open_store(address), Run(params=PARAMS, unique=UNIQUE)
    store.append("spooled", [run])
    for seen in range(SPOOL_FILES):
        spools_of(store)[0].keep("spooled", [Observation(attempt=run.attempt, seen=seen, loss=3.0)])
    cpu = time.process_time()
    seconds, table = timed(Study(store, "spooled").table)
    assert len(table) == SPOOL_FILES
    return {"s": seconds, "CPU s": time.process_time() - cpu}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", default=["waits", "record", "spool"])
    parts = arguments.parse_args().parts
    with tempfile.TemporaryDirectory() as spool, address_makers() as makers:
        os.environ["ADVISOR_SPOOL"] = spool
        if "waits" in parts:
            rows = {
                (kind, case): row for kind, make in makers.items() for case, row in waits(make(0)).items()
            }
            show("A run's waits (at most 2 s each)", pd.DataFrame(rows).T.infer_objects())
        if "record" in parts:
            rows = {
                points: record_costs(makers["folder"](1), points) for points in (100, 1_000, 10_000, 100_000)
            }
            show("`record` by the run's points", pd.DataFrame(rows).T)
        if "spool" in parts:
            rows = {kind: delivery(make(2)) for kind, make in makers.items()}
            show(
                f"A reader that first delivers {SPOOL_FILES} spool files (target: 2 s)", pd.DataFrame(rows).T
            )


if __name__ == "__main__":
    main()
