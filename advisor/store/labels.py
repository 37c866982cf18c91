"""Excluding, including and relabelling runs. Nothing is deleted, so every change can be undone."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

from ..data.records import Label, next_clock
from ..errors import AdvisorError
from .history import History


def label_runs(history: History, runs: Sequence[str], **changes: Any) -> None:
    """Apply the fields of a `Label` to runs given by name or id: to all of them, or to none."""
    if not runs:
        raise AdvisorError("name at least one run")
    states = history.runs()
    ids = {state.latest.run: state.latest.run for state in states}
    ids |= {state.name: state.latest.run for state in states}
    for run in runs:
        if run not in ids:
            close = get_close_matches(str(run), ids, n=1)
            fix = f"did you mean {close[0]!r}?" if close else "`advisor runs` lists them"
            raise AdvisorError(f"study {history.study!r} has no run {run!r}; {fix}")
    chosen = {ids[run] for run in runs}
    if (name := changes.get("name")) is not None:
        if len(chosen) > 1:
            raise AdvisorError("a name is for one run; rename them one at a time")
        if name in ids and ids[name] not in chosen:
            raise AdvisorError(f"another run is called {name!r}; choose another name")
    clock = next_clock(history.labels)
    labels = [Label(run=run, clock=clock, **changes) for run in chosen]
    history.store.append(history.study, labels, atomic=True)
