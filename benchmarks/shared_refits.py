"""Many live runs of one study: the load on the store, and the work of their refits.

Time is simulated. The store, the leases, the fits and the rule for when a run looks at the store are real.
"""

import heapq
import tempfile
import time
from collections import Counter

import numpy as np
import pandas as pd

from advisor.data.records import Observation, Run
from advisor.live.shared_fit import Refitter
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
        self.refitter = Refitter(store, STUDY, RECIPE, self.run.attempt)
        store.append(STUDY, [self.run])

    def validate(self) -> None:
        self.epoch += 1
        seen = self.epoch * self.run.unique
        loss = float(curve(self.run.params, self.run.unique, np.array(seen), self.noise))
        self.store.append(STUDY, [Observation(attempt=self.run.attempt, seen=seen, loss=loss)])


def simulate(address: str, count: int, interval: float) -> dict[str, float]:
    calls, work, duration = Counter(), Counter(), EPOCHS * interval
    store = Counting(open_store(address), calls) if "://" in address else None
    runs = [LiveRun(store or Counting(open_store(address), calls), number) for number in range(count)]
    events = [(interval * (1 + number / count), "validate", number) for number in range(count)]
    events += [(number / count, "look", number) for number in range(count)]
    heapq.heapify(events)
    while (event := heapq.heappop(events))[0] <= duration:
        now, kind, number = event
        run, began = runs[number], time.process_time()
        if kind == "validate":
            run.validate()
            heapq.heappush(events, (now + interval, kind, number))
            continue
        refits = run.refitter.refits
        work["fits delivered"] += bool(run.refitter.look(now) and run.refitter.shared.fit)
        spent = time.process_time() - began
        work["refitting" if run.refitter.refits > refits else "following"] += spent
        heapq.heappush(events, (now + spent + run.refitter.pause(now, spent), kind, number))

    refits, points = sum(run.refitter.refits for run in runs), sum(run.epoch for run in runs)
    fit, last = runs[-1].refitter.shared.fit, runs[-1].run
    began = time.process_time()
    fit.recommend(last.unique, work=last.params * last.planned)
    recommending = (time.process_time() - began) * work["fits delivered"]
    return {
        "simulated seconds": duration,
        "observations": points,
        "runs that refitted": sum(bool(run.refitter.refits) for run in runs),
        "refits": refits,
        "observations per refit": points / refits,
        "CPU seconds refitting, all runs": work["refitting"],
        "CPU seconds fetching, all runs": work["following"],
        "CPU seconds recommending, all runs (from one call)": recommending,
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
