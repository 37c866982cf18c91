"""Small records, and ways to look at a store."""

import time
from pathlib import Path

from advisor.data.records import Observation, Run, to_line
from advisor.store.contract import LOGS

FIRST_RELEASE = Path(__file__).parent / "first_release"


def run(name="a", **fields):
    return Run(**{"run": name, "attempt": name, "params": 1e6, "unique": 100, **fields})


def points(attempt, seen, loss=3.0):
    return [Observation(attempt=attempt, seen=each, loss=loss) for each in seen]


def read(store, study="s", cursor=None, log="runs"):
    return [record for batch in store.read(study, {} if cursor is None else cursor, log) for record in batch]


def lines(store, study="s"):
    return sorted(to_line(record) for log in LOGS for record in read(store, study, log=log))


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.02)
