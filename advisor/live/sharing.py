"""One refit for all the live runs of a recipe.

The run that holds the lease reads the study, fits it and publishes the fit; the others only fetch that. The
holder keeps the lease while it lives, so it alone pays for reading the study, and each of its refits starts
from the last.
"""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..data import serialization
from ..errors import NotEnoughData
from ..store import Store
from ..store.history import History, RunState

if TYPE_CHECKING:
    from ..api.fit import Fit

# Time for a first reading of a large study. A holder that dies is replaced this long after it was due.
LEASE_MARGIN_SECONDS = 20.0
# Each new fit is opened in the training process, which costs about as much as a verdict.
SHORTEST_PAUSE_SECONDS = 2.0
# Looks at the store thin out as a run ages: pauses are this share of its age, up to so many seconds. Those
# who only fetch are many, and each works out its recommendation anew, so they look less often.
REFITTING_PACE = 0.25, 30.0
FOLLOWING_PACE = 0.5, 120.0
# Work is followed by this many times as much rest, which leaves the core to data loaders.
REST_PER_WORK = 4.0


@dataclass(frozen=True)
class SharedFit:
    """`fit` is None while the study has too few runs."""

    fit: bytes | None
    records: int  # how much of the study it rests on
    renamed: dict[str, str]  # by run id, the names in the fit that are not the runs' own

    def open(self) -> Fit | None:
        if self.fit is None:
            return None
        from ..api.fit import Fit

        return Fit.from_bytes(self.fit)


def fit_name(recipe: str | None) -> str:
    """The name of both the published fit and the lease on refitting it."""
    return f"refit/{recipe or ''}"


class Sharing:
    def __init__(self, store: Store, study: str, recipe: str | None, holder: str) -> None:
        self._store, self._study, self._recipe, self._holder = store, study, recipe, holder
        self._name = fit_name(recipe)
        self._version: str | None = None
        self._history = History(store, study)
        self._records = 0
        self._holding, self._arriving = False, True
        self.shared: SharedFit | None = None
        self.fit: Fit | None = None
        self.refits = 0

    def look(self, age: float) -> bytes | None:
        """The published fit if it is new, after refitting if that falls to us. `age` is in seconds."""
        news = None if self._holding else self._fetch()
        # A new fit shows that the holder is alive, but the one found on arrival may be from a run long gone.
        if news is None or self._arriving:
            self._hold(_pause(age, 0, *REFITTING_PACE))
        self._arriving = False
        return (self._refit(age) if self._holding else None) or news

    def pause(self, age: float, work: float) -> float:
        """The seconds until the next look, after one that took `work`."""
        return _pause(age, work, *(FOLLOWING_PACE if self.fit and not self._holding else REFITTING_PACE))

    def _hold(self, pause: float) -> None:
        seconds = 2 * pause + LEASE_MARGIN_SECONDS
        self._holding = self._store.acquire(self._study, self._name, self._holder, seconds)

    def _fetch(self) -> bytes | None:
        published = self._store.fetch(self._study, self._name, unless=self._version)
        if published is None:
            return None
        self._version = published.version
        try:
            shared = serialization.decode(published.data, SharedFit)
            self.shared, self.fit = shared, shared.open()
        except ValueError:  # damaged, or another release's: it is only a cache
            return None
        return published.data

    def _refit(self, age: float) -> bytes | None:
        began = time.process_time()
        self._records += self._history.refresh()
        if self.shared is not None and self.shared.records == self._records:
            return None
        runs = self._history.runs()
        usable = [run for run in runs if run.recipe in (self._recipe, None) and run.values.size]
        self.fit = self._fit(usable) if len(usable) > 1 else None
        renamed = {run.latest.run: run.name for run in runs if run.name != run.latest.name}
        self.shared = SharedFit(self.fit.to_bytes() if self.fit else None, self._records, renamed)
        self.refits += 1
        data = serialization.encode(self.shared)
        self._hold(self.pause(age, time.process_time() - began))
        if self._holding:  # if it lapsed, the new holder's fit is the fresher
            self._version = self._store.publish(self._study, self._name, data)
        return data

    def _fit(self, runs: list[RunState]) -> Fit | None:
        from ..api.fit import fit
        from ..store.tables import observation_table

        settings = self._history.settings
        table = observation_table(runs, settings).drop(columns="recipe", errors="ignore")
        try:
            return fit(table, previous=self.fit, settings=settings)
        except NotEnoughData:
            return None


def _pause(age: float, work: float, share: float, longest: float) -> float:
    return max(min(share * age, longest), SHORTEST_PAUSE_SECONDS, REST_PER_WORK * work)
