"""How fast each kind of store opens and refreshes a large study: python -m benchmarks.stores

The study is laid out as a sweep leaves it: a file for each run in a folder, and in SQL the rows of runs
that trained side by side interleaved.
"""

import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from advisor import Study
from advisor.data.records import Observation, Run
from advisor.store import open_store
from tests.store.postgres import Postgres, find_programs

from .options import parser, show

POINTS_A_RUN = 100
RUNS_AT_ONCE = 250
NEW_POINTS = 20


def one_run(index, random):
    params, unique = 10 ** random.uniform(7, 9), 10 ** random.uniform(8, 10)
    run = Run(
        name=f"run-{index}",
        params=params,
        trainable_params=params,
        embedding_params=params / 10,
        unique=unique,
        unit="tokens",
        planned=10 * unique,
        schedule="cosine",
        recipe="AdamW, cosine",
        config={"lr": 3e-4, "batch_size": 256, "weight_decay": 0.1, "seed": index},
        status="running",
    )
    points = [
        Observation(attempt=run.attempt, seen=step * unique / 10, loss=a, lr=b, train_loss=c, seconds=d)
        for step, (a, b, c, d) in enumerate(random.uniform(1, 5, (POINTS_A_RUN, 4)).tolist(), start=1)
    ]
    return [run, *points, run.revised(status="finished")]


def fill(address, runs):
    random = np.random.default_rng(0)
    with open_store(address) as store:
        for start in range(0, runs, RUNS_AT_ONCE):
            logs = [one_run(index, random) for index in range(start, min(start + RUNS_AT_ONCE, runs))]
            if "://" in address:
                store.append("study", [record for step in zip(*logs, strict=True) for record in step])
            else:
                for log in logs:
                    store.append("study", log, atomic=True)


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def measure(address, runs):
    fill(address, runs)
    study = Study(address, "study")
    before = time.process_time()
    opening, table = timed(study.table)
    processor = time.process_time() - before
    assert len(table) == runs * POINTS_A_RUN
    idle = median(timed(study.refresh)[0] for _ in range(5))
    with open_store(address) as writer:
        new = one_run(runs, np.random.default_rng(1))[:NEW_POINTS]
        append = median(timed(lambda record=record: writer.append("study", [record]))[0] for record in new)
        refresh, read = timed(study.refresh)
    return {
        "observations": len(table),
        "open s": opening,
        "open CPU s": processor,
        "idle refresh ms": 1e3 * idle,
        "records added": len(new),
        "records read": read,
        "refresh ms": 1e3 * refresh,
        "refresh / open": refresh / opening,
        "table again s": timed(study.table)[0],
        "append ms": 1e3 * append,
    }


@contextmanager
def address_makers():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        makers = {
            "folder": lambda runs: str(folder / str(runs)),
            "sqlite": lambda runs: f"sqlite:///{folder}/{runs}.db",
        }
        if programs := find_programs():
            server = stack.enter_context(Postgres(programs))
            makers["postgres"] = lambda runs: server.new_database()
        else:
            print("No PostgreSQL server is installed, so it is left out.")
        yield makers


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--runs", type=int, nargs="+", default=[1_000, 10_000])
    arguments.add_argument("--stores", nargs="+", default=["folder", "sqlite", "postgres"])
    options = arguments.parse_args()
    with address_makers() as makers:
        chosen = [(kind, runs) for kind in makers if kind in options.stores for runs in options.runs]
        rows = {(kind, runs): measure(makers[kind](runs), runs) for kind, runs in chosen}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["store", "runs"])
    show("Opening is Study(...).table(); the target is 5 s for 10,000 runs", table)


if __name__ == "__main__":
    main()
