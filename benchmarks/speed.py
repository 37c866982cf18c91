"""The peer table, then every feature through every interface at growing sizes, on one thread."""

import logging
import os
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

import advisor
from advisor.api.replay import replay
from advisor.api.report import write_report
from advisor.importers.tables import read_table

from . import inputs, peers
from .options import best_time, parser, show
from .stores import address_makers

QUESTION = ("--unique", "2B", "--compute", "1e20")
# A feature is left out at the next size once it has taken this many seconds.
PATIENCE = 20
# A child starts with its parent's peak memory, so commands are started from this small one.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def seconds(call):
    first = best_time(call, 1)
    return first if first > 0.5 else best_time(call, 3)


def process(*arguments):
    """Seconds and peak megabytes of a whole process."""
    command = [sys.executable, "-S", "-c", LAUNCHER, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    took, kilobytes = map(float, done.stdout.split())
    return took, kilobytes / 1024


def python_features(table, folder):
    fit, earlier = advisor.fit(table), advisor.fit(table[table.run != table.run.iloc[-1]])
    candidates = inputs.study(1000, 1, seed=1)[["params", "unique", "seen"]]
    target = pd.DataFrame({"params": [3e9], "unique": 2e10, "seen": 8e10})
    return {
        "fit auto": lambda: advisor.fit(table),
        "refit auto": lambda: advisor.fit(table, previous=earlier),
        "fit penalty4, 200 draws": lambda: advisor.fit(table, "penalty4"),
        "score_laws": lambda: advisor.score_laws(table),
        "predict 1,000 runs": lambda: fit.predict(candidates.params, candidates.unique, candidates.seen),
        "recommend": lambda: fit.recommend("2B", 1e20),
        "frontier": lambda: fit.frontier("2B"),
        "plan, 1,000 candidates": lambda: advisor.plan(table, candidates, target, 1e20, 4),
        "compare": lambda: advisor.compare({"a": table, "b": table.assign(loss=1.01 * table.loss)}),
        "replay": lambda: replay(table),
        "report": lambda: write_report(table, folder / "report.html"),
    }


def commands(file, folder):
    store = folder / "imported"
    return {
        "--help": ["--help"],
        "import": ["import", file, "--store", store, "--study", "timed"],
        "runs": ["runs", store],
        "copy": ["copy", store, folder / "copied"],
        "fit": ["fit", file],
        "predict": ["predict", file, "--params", "1B", "--unique", "2B", "--epochs", 4],
        "recommend": ["recommend", file, *QUESTION],
        "recommend, from a store": ["recommend", store, *QUESTION],
        "plan": ["plan", file, *QUESTION],
        "compare": ["compare", file, file.with_suffix(".parquet").rename(folder / "other.parquet")],
        "replay": ["replay", file],
        "report": ["report", file, "--output", folder / "report.html"],
    }


def by_runs(sizes, only):
    times, memory, slow = {}, {}, set()

    def wanted(name, runs):
        if any(seconds > PATIENCE for seconds in times.get(name, {}).values()):
            slow.add(name)
        return name not in slow and (not only or any(word in name for word in only))

    with address_makers() as stores:
        for runs in sizes:
            with tempfile.TemporaryDirectory() as name:
                table, folder = inputs.study(runs), Path(name)
                files = inputs.table_files(table, folder)
                calls = python_features(table, folder) | {
                    f"read {k}": partial(read_table, x) for k, x in files.items()
                }
                for feature, call in calls.items():
                    if wanted(feature, runs):
                        times.setdefault(feature, {})[runs] = seconds(call)
                for kind, make in stores.items():
                    if wanted(f"{kind} store", runs):
                        study = partial(advisor.Study, make(runs), "timed")
                        times.setdefault(f"{kind} store: add", {})[runs] = best_time(
                            partial(study().add, table), 1
                        )
                        times.setdefault(f"{kind} store: open", {})[runs] = seconds(
                            lambda study=study: study().table()
                        )
                for feature, arguments in commands(files["csv"], folder).items():
                    if wanted(feature := f"advisor {feature}", runs):
                        took, megabytes = process(sys.executable, "-m", "advisor", *arguments)
                        times.setdefault(feature, {})[runs], memory.setdefault(feature, {})[runs] = (
                            took,
                            megabytes,
                        )
    show("Seconds, by runs of 8 validations", pd.DataFrame(times).T)
    show("Peak megabytes, by runs", pd.DataFrame(memory).T.round())


def recording(curve, folder):
    """The mean time of a validation's work in the training process, over the last ten."""
    run = next(curve.itertuples())
    with advisor.Recorder(
        folder / "live", "timed", params=run.params, unique=run.unique, unit="tokens", planned=run.planned
    ) as recorder:
        rows = list(zip(curve.seen, curve.loss, strict=True))
        for seen, loss in rows[:-10]:
            recorder.record(seen=seen, loss=loss)
        return best_time(lambda: [recorder.record(seen=seen, loss=loss) for seen, loss in rows[-10:]], 1) / 10


def by_points(sizes):
    fit, times = advisor.fit(inputs.study(100, 20)), {}
    given = {"params": "124M", "unique": "1B"}
    for points in sizes:
        with (
            tempfile.TemporaryDirectory() as name,
            (Path(name) / "said").open("w") as quiet,
            redirect_stderr(quiet),
        ):
            curve, folder = inputs.study(1, 2 * points, seed=3).head(points).assign(run="live"), Path(name)
            calls = {
                "advise, no fit": partial(advisor.advise, curve),
                "advise": partial(advisor.advise, curve, fit),
                "fit auto, 10 such runs": partial(advisor.fit, inputs.study(10, points)),
                "replay": partial(replay, curve),
            }
            for kind, file in inputs.log_files(curve, folder).items():
                values = given | ({} if kind == "Lightning" else {"per_step": "100M"})
                calls[f"read {kind} log"] = partial(read_table, file, values=values)
            times[points] = {feature: 1e3 * seconds(call) for feature, call in calls.items()}
            if points <= 10_000:
                times[points]["Recorder.record"] = 1e3 * recording(curve, folder)
    show("Milliseconds, by points on one curve", pd.DataFrame(times))


def million():
    with tempfile.TemporaryDirectory() as folder:
        advisor.Study(folder, "timed").add(inputs.study(10_000, 100))
        took, megabytes = process(sys.executable, "-c", f"import advisor; advisor.Study({folder!r}).fit()")
    show("Opening and fitting 10,000 runs and 1M observations", pd.DataFrame([{"s": took, "MB": megabytes}]))


def main():
    arguments = peers.add_arguments(parser(__doc__))
    parts = ["peers", "runs", "points", "million"]
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments.add_argument("--runs", type=int, nargs="+", default=[10, 300, 3000, 30_000])
    arguments.add_argument("--only", nargs="+", help="time only features whose names hold one of these words")
    options = arguments.parse_args()
    logging.getLogger("advisor").setLevel(logging.ERROR)
    os.environ["OMP_NUM_THREADS"] = "1"
    steps = {
        "peers": partial(peers.report, options),
        "runs": partial(by_runs, options.runs, options.only),
        "points": partial(by_points, [10, 200, 1000, 10_000, 100_000]),
        "million": million,
    }
    with threadpool_limits(1):
        for part in options.parts:
            steps[part]()


if __name__ == "__main__":
    main()
