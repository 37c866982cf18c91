"""One refit for all the live runs of a recipe.

The run that holds the lease reads the study, fits it and publishes the fit; the others only fetch that. So
of a hundred runs, one holds the study in memory, and each of its refits starts from the last.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version

from ..api.fit import Fit, fit
from ..api.tables import Runs
from ..data import serialization
from ..data.records import digest, new_id
from ..data.settings import Unit
from ..errors import NotEnoughData
from ..forecast.surface.auto.calibration import CALIBRATION
from ..store import Store, StoreUnavailable
from ..store.curves import curves_of
from ..store.history import StoredRun, StudyHistory, study_loss
from ..threads import beside_training

# The share of the time that refits and forecasts may take. They hold the GIL, so training pays for it.
DUTY = 0.005
# Looks at the study thin out as a run ages: a pause is this share of its age, within these bounds.
PAUSE_PER_AGE, SHORTEST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 1.0, 30.0
# Time for a first reading of a large study. A holder that dies is replaced this long after it was due.
LEASE_MARGIN_SECONDS = 20.0
# A large study is read in steps of so many records, between which the run's own are written.
RECORDS_A_STEP = 50_000


def pause(age: float, work: float) -> float:
    """The seconds until a run of this age looks at its study again, after a look of `work` CPU seconds."""
    return max(SHORTEST_PAUSE_SECONDS, min(PAUSE_PER_AGE * age, LONGEST_PAUSE_SECONDS), work / DUTY)


@dataclass(frozen=True)
class Outline:
    """What a live run needs to know of the study's other runs, besides their fit."""

    unit: Unit | None = None
    loss_name: str | None = None
    runs: int = 0  # those with results
    latest: tuple[str, ...] = ()  # the names of the last two
    renamed: dict[str, str] = field(default_factory=dict)  # by attempt, where the fit has another name

    @classmethod
    def of(cls, runs: list[StoredRun], unit: Unit | None) -> Outline:
        names = [run.name for run in runs if len(run.rows) and not run.excluded]
        renamed = {each: run.name for run in runs if run.name != run.record.name for each in run.attempts}
        return cls(unit, study_loss(runs), len(names), tuple(names[-2:]), renamed)


class Refitter:
    """One run's part in keeping the shared fit fresh. Methods that yield do so between steps of work."""

    def __init__(self, store: Store, study: str, family: str | None) -> None:
        self._store, self._study, self.family = store, study, family
        # A fit from another release or calibration may decode, yet be of another law, so it has another name.
        law = digest(serialization.encode((version("scaling-advisor"), CALIBRATION))).hex()[:12]
        self._name, self._holder = f"live-fit/{law}/{family or ''}", new_id()
        self._version: str | None = None
        self._history = StudyHistory(store, study)
        self._unfitted: list[StoredRun] | None = None
        self.holding = False
        self.outline = Outline()
        self.fit: Fit | None = None

    def fetch(self) -> None:
        if published := self._store.fetch(self._study, self._name, unless=self._version):
            self._version = published.version
            with suppress(ValueError), beside_training():  # a damaged one is made again
                outline, content = serialization.decode(published.data, tuple[Outline, bytes | None])
                self.outline, self.fit = outline, Fit.from_bytes(content) if content else None

    def read(self) -> Iterator[float]:
        """Take the outline from the study's own records."""
        new = count = self._history.refresh(RECORDS_A_STEP)
        while count >= RECORDS_A_STEP:
            yield 0.0
            count = self._history.refresh(RECORDS_A_STEP)
        if new:
            self._unfitted = self._history.runs()
            self.outline = Outline.of(self._unfitted, self._history.settings.unit)

    def hold(self, seconds: float) -> bool:
        """Take or renew the lease, if no other run has it."""
        self.holding = False
        with suppress(StoreUnavailable):  # a store that cannot be written still has its published fit
            self.holding = self._store.acquire(self._study, self._name, self._holder, seconds)
        if not self.holding:
            self._history, self._unfitted = StudyHistory(self._store, self._study), None
        return self.holding

    def refit(self) -> Iterator[float]:
        """Fit and publish, if the study has news."""
        yield from self.read()
        yield 0.0
        stored, self._unfitted = self._unfitted, None
        if stored is None:
            return
        settings, fitted, content = self._history.settings, None, None
        # Imported runs name no recipe, and inform every one.
        chosen = [run for run in stored if run.family in (self.family, None)]
        with suppress(NotEnoughData), beside_training():
            if len(curves := curves_of(chosen, settings.params_convention)) > 1:
                content = fit(Runs(curves, settings), previous=self.fit).to_bytes()
                fitted = Fit.from_bytes(content)  # as the others get it, without the whole curves
        self.fit = fitted
        self._version = self._store.publish(
            self._study, self._name, serialization.encode((self.outline, content))
        )

    def release(self) -> None:
        if self.holding:
            self._store.release(self._study, self._name, self._holder)
