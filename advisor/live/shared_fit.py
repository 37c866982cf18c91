"""One refit for all the live runs of a recipe.

The run that holds the lease reads the study, fits it and publishes the fit; the others only fetch that. The
holder keeps the lease while it lives, so it alone pays for reading the study, and each of its refits starts
from the last.
"""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..advice.allocation.recommendation import Recommendation
from ..advice.stopping.study_forecast import RunSpec, StudyForecast, forecast_run
from ..api.fit import Fit, fit
from ..api.tables import Runs
from ..data import serialization
from ..data.curves import Curve
from ..data.settings import Settings, Unit
from ..errors import AdvisorError, NotEnoughData
from ..store import Store
from ..store.contract import StudyMissing
from ..store.curves import curves_of
from ..store.history import StoredRun, StudyHistory, study_loss
from ..threads import one_thread

# Time for a first reading of a large study. A holder that dies is replaced this long after it was due.
LEASE_MARGIN_SECONDS = 20.0
SHORTEST_PAUSE_SECONDS = 2.0
# Looks at the store thin out as a run ages: pauses are this share of its age, up to so many seconds. Those
# who only fetch are many, and each works out its recommendation anew, so they look less often.
REFITTING_PACE = 0.25, 30.0
FOLLOWING_PACE = 0.5, 120.0
# Work is followed by this many times as much rest, which leaves the core to data loaders.
REST_PER_WORK = 4.0
# A shorter run would spend much of its life waiting for its refit process to start.
SHORT_RUN_SECONDS = 10.0
OUTLINE = "outline"


@dataclass(frozen=True)
class Outline:
    """The little that a starting run needs to know of its study. It is published beside the fits."""

    unit: Unit | None = None
    loss_name: str | None = None
    has_runs: bool = False
    runs_are_short: bool = True

    @classmethod
    def of(cls, runs: list[StoredRun], settings: Settings) -> Outline:
        return cls(settings.unit, study_loss(runs), bool(runs), _latest_is_short(runs))


@dataclass(frozen=True)
class StudyAdvice:
    """All that a live run needs of its study."""

    settings: Settings
    forecast: StudyForecast | None = None
    target: Recommendation | None = None
    loss_name: str | None = None

    @property
    def recommendation(self) -> Recommendation | None:
        """For the run's own data and compute."""
        return self.forecast.recommendation if self.forecast else None


@dataclass(frozen=True)
class SharedFit:
    """As it is published. `content` is None while the study has too few runs."""

    content: bytes | None
    settings: Settings
    loss_name: str | None
    target: Recommendation | None
    records: int  # how much of the study it rests on
    renamed: dict[str, str]  # by attempt, the names in the fit that are not the runs' own

    @classmethod
    def read(cls, published: bytes) -> SharedFit | None:
        """None for another release's, since it can be made again."""
        with suppress(ValueError):
            shared = serialization.decode(published, cls)
            _ = shared.fit
            return shared
        return None

    @cached_property
    def fit(self) -> Fit | None:
        return None if self.content is None else Fit.from_bytes(self.content)

    @one_thread()
    def advice_for(self, attempt: str, curve: Curve) -> StudyAdvice:
        run = RunSpec.of(replace(curve, run=self.renamed.get(attempt, curve.run)))
        forecast = forecast_run(self.fit, run) if self.fit else None
        return StudyAdvice(self.settings, forecast, self.target, self.loss_name)


def fit_name(recipe: str | None) -> str:
    """The name of both the published fit and the lease on refitting it. The first release used another."""
    return f"shared-fit/{recipe or ''}"


class Refitter:
    """One process's part in keeping the shared fit fresh."""

    def __init__(self, store: Store, study: str, recipe: str | None, holder: str) -> None:
        self._store, self._study, self._recipe, self._holder = store, study, recipe, holder
        self._name = fit_name(recipe)
        self._version: str | None = None
        self._history = StudyHistory(store, study)
        self._records = 0
        self._outline: Outline | None = None
        self._holding, self._arriving = False, True
        self.shared: SharedFit | None = None
        self.refits = 0

    def look(self, age: float) -> bool:
        """Whether `shared` is new, after refitting if that falls to us. `age` is in seconds."""
        fetched = not self._holding and self._fetch()
        with suppress(StudyMissing):  # it is still to be created, or was deleted
            # A new fit shows that the holder is alive, but the one found on arrival may be from long ago.
            if not fetched or self._arriving:
                self._hold(_pause(age, 0, *REFITTING_PACE))
            self._arriving = False
            return (self._holding and self._refit(age)) or fetched
        return fetched

    def pause(self, age: float, work: float) -> float:
        """The seconds until the next look, after one that took `work`."""
        following = self.shared and self.shared.content and not self._holding
        return _pause(age, work, *(FOLLOWING_PACE if following else REFITTING_PACE))

    def leave(self) -> None:
        self._holding, self._arriving = False, True
        self._store.release(self._study, self._name, self._holder)

    def _hold(self, pause: float) -> None:
        seconds = 2 * pause + LEASE_MARGIN_SECONDS
        self._holding = self._store.acquire(self._study, self._name, self._holder, seconds)

    def _fetch(self) -> bool:
        published = self._store.fetch(self._study, self._name, unless=self._version)
        if published is None:
            return False
        self._version, shared = published.version, SharedFit.read(published.data)
        self.shared = shared or self.shared
        return shared is not None

    def _refit(self, age: float) -> bool:
        began = time.process_time()
        self._records += self._history.refresh()
        if self.shared is not None and self.shared.records == self._records:
            return False
        runs, settings = self._history.runs(), self._history.settings
        fitted = self._fit(runs, settings)
        renamed = {each: run.name for run in runs if run.name != run.record.name for each in run.attempts}
        content = target = None
        if fitted is not None:
            content = fitted.to_bytes()
            with suppress(AdvisorError):  # the study has no target
                target = fitted.recommend()
        outline = Outline.of(runs, settings)
        self.shared = SharedFit(content, settings, outline.loss_name, target, self._records, renamed)
        self.refits += 1
        self._hold(self.pause(age, time.process_time() - began))
        if self._holding:  # if it lapsed, the new holder's fit is the fresher
            self._version = self._store.publish(self._study, self._name, serialization.encode(self.shared))
            if outline != self._outline:
                self._store.publish(self._study, OUTLINE, serialization.encode(outline))
                self._outline = outline
        return True

    def _fit(self, stored: list[StoredRun], settings: Settings) -> Fit | None:
        # Imported runs name no recipe, and inform every one.
        wanted = self._recipe, None
        chosen = [run for run in stored if run.family in wanted]
        curves = curves_of(chosen, settings.params_convention)
        with suppress(NotEnoughData):
            if len(curves) > 1:
                return fit(Runs(curves, settings), previous=self.shared.fit if self.shared else None)
        return None


def _latest_is_short(runs: list[StoredRun]) -> bool:
    """Of the live runs that have ended or have shown that they are long. True if there is none."""
    for run in reversed(runs[-100:]):
        lasted = np.fmax.reduce(run.rows["recorded"], initial=np.nan) - run.record.started
        if lasted >= SHORT_RUN_SECONDS or (lasted >= 0 and run.status != "running"):
            return bool(lasted < SHORT_RUN_SECONDS)
    return True


def _pause(age: float, work: float, share: float, longest: float) -> float:
    return max(min(share * age, longest), SHORTEST_PAUSE_SECONDS, REST_PER_WORK * work)
