"""Many live runs of one study: the load on the store, and the work of their refits.

Time is simulated. The store, the leases, the fits and the rule for when a run looks at the store are real.
"""

import heapq
import tempfile
import time
from collections import Counter

import numpy as np
import pandas as pd

from advisor.advice.stopping.study_forecast import forecast_run
from advisor.data.records import Observation, Run
from advisor.forecast.curve.run_spec import RunSpec
from advisor.live.refits import LEASE_MARGIN_SECONDS, Refitter, pause
from advisor.store import Store, open_store

from .live_study import EPOCHS, curve, random_size
from .options import parser, show

STUDY, RECIPE = "sweep", "all"


class Counting:
    """A store that counts its calls and the bytes of fits fetched."""

    def __init__(self, store: Store, calls: Counter) -> None:
        self._store, self._calls = store, calls

    def __getattr__(self, name: str):
        def call(*arguments, **options):
            if name == "acquire":  # real time must not end a lease that simulated time would keep
                arguments = (*arguments[:-1], 3600)
            result = getattr(self._store, name)(*arguments, **options)
            self._calls[name] += 1
            self._calls["bytes"] += len(result.data) if name == "fetch" and result else 0
            return result

        return call


class LiveRun:
    def __init__(self, store: Counting, number: int) -> None:
        self.store, self.noise, self.epoch = store, np.random.default_rng(number), 0
        params, unique = random_size(self.noise)
        sizes = {"params": params, "unique": unique, "planned": EPOCHS * unique, "unit": "tokens"}
        self.run = Run(name=f"run{number}", recipe=RECIPE, schedule="constant", status="running", **sizes)
        self.refitter = Refitter(store, STUDY, RECIPE)
        store.append(STUDY, [self.run])

    def validate(self) -> None:
        self.epoch += 1
        seen = self.epoch * self.run.unique
        loss = float(curve(self.run.params, self.run.unique, np.array(seen), self.noise))
        self.store.append(STUDY, [Observation(attempt=self.run.attempt, seen=seen, loss=loss)])

    def look(self) -> bool:
        """Whether it has a new fit."""
        before = self.refitter.fit
        self.refitter.fetch()
        if self.refitter.hold(LEASE_MARGIN_SECONDS):
            list(self.refitter.refit())
        return self.refitter.fit is not before

    def forecast_seconds(self) -> float:
        run, began = self.run, time.process_time()
        forecast = forecast_run(self.refitter.fit, RunSpec(run.name, run.params, run.unique, run.planned))
        forecast.recommend()
        return time.process_time() - began


def simulate(address: str, count: int, interval: float) -> dict[str, float]:
    calls, work, duration = Counter(), Counter(), EPOCHS * interval
    store = Counting(open_store(address), calls) if "://" in address else None
    runs = [LiveRun(store or Counting(open_store(address), calls), number) for number in range(count)]
    events = [(interval * (1 + number / count), "validate", number) for number in range(count)]
    events += [(number / count, "look", number) for number in range(count)]
    heapq.heapify(events)
    refitters, forecast = set(), 0.0
    while (event := heapq.heappop(events))[0] <= duration:
        now, kind, number = event
        run, began = runs[number], time.process_time()
        if kind == "validate":
            run.validate()
            heapq.heappush(events, (now + interval, kind, number))
            continue
        published, fresh = calls["publish"], run.look() and run.refitter.fit is not None
        spent = time.process_time() - began
        if calls["publish"] > published:
            refitters.add(number)
            forecast = run.forecast_seconds() if fresh else 0.0  # it stands for the others' too
        work["refitting" if run.refitter.holding else "following"] += spent
        work["forecasting"] += fresh * forecast
        spent += fresh * forecast
        heapq.heappush(events, (now + spent + pause(now, spent), kind, number))

    refits, points = calls["publish"], sum(run.epoch for run in runs)
    return {
        "simulated seconds": duration,
        "observations": points,
        "runs that refitted": len(refitters),
        "refits": refits,
        "observations per refit": points / refits,
        "CPU seconds refitting, all runs": work["refitting"],
        "CPU seconds fetching, all runs": work["following"],
        "CPU seconds forecasting, all runs (from the holder's)": work["forecasting"],
        **{
            f"{name} calls a second": calls[name] / duration
            for name in ("append", "fetch", "acquire", "read", "publish")
        },
        "MB of fits fetched a second": calls["bytes"] / 1e6 / duration,
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--runs", type=int, default=256)
    arguments.add_argument("--interval", type=float, default=30.0, help="seconds between a run's validations")
    arguments.add_argument("--store", help="an empty folder or SQL database; by default a temporary folder")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = simulate(options.store or folder, options.runs, options.interval)
    show(f"{options.runs} live runs", pd.Series(results, name="").to_frame())


if __name__ == "__main__":
    main()
