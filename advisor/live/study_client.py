"""A run's dealings with its study besides records. A store that is away delays them by seconds at most."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from ..data import serialization
from ..data.records import Configure, Run
from ..data.settings import Settings
from ..errors import AdvisorError
from ..store import Store, StoreUnavailable
from ..store.history import StudyHistory, require_loss, same_loss, study_loss
from ..store.outbox import within
from ..store.study_settings import fold_settings, read_events, require_unit, settings_change
from .alerts import Said
from .shared_fit import SharedFit, fit_name

# Long enough for a first connection to a distant database.
JOINING_SECONDS = 5.0
# Short, since the study can do without an early end to the lease.
LEAVING_SECONDS = 0.5
# A study's first records tell what its loss is, unless they contradict the run.
FIRST_RECORDS = 200


@dataclass(frozen=True)
class StudyAtStart:
    settings: Settings
    change: Configure | None  # what the run adds to the settings, still to be stored
    loss_name: str | None = None
    has_runs: bool = False
    shared_fit: SharedFit | None = None
    said: Said | None = None


class StudyClient:
    def __init__(self, store: Store, study: str, run: Run) -> None:
        self._store, self._study, self._run = store, study, run
        self._said_name = f"said/{run.run}/{run.name}"
        self._noting: threading.Thread | None = None

    def join(self, settings: Mapping[str, Any]) -> StudyAtStart:
        """Raises for a mistake of the user's, such as another unit than the study's."""
        change = settings_change(self._study, [], settings, by_run=True)
        try:
            return within(JOINING_SECONDS, self._store, lambda: self._read_study(settings))
        except StoreUnavailable:
            return StudyAtStart(fold_settings([change] if change else []), change)

    def note(self, said: Said) -> None:
        """Keep what was said where a resume from an older checkpoint will find it."""

        def publish(earlier: threading.Thread | None) -> None:
            if earlier:
                earlier.join()
            with suppress(AdvisorError):
                self._store.publish(self._study, self._said_name, serialization.encode(said))

        self._noting = threading.Thread(target=publish, args=(self._noting,), daemon=True)
        self._noting.start()

    @contextmanager
    def leaving(self, recipe: str | None, holder: str | None) -> Iterator[None]:
        """Tidy up while the block sends the last records. `holder` is an ended refit process."""

        def tidy() -> None:
            with suppress(AdvisorError):
                if holder:
                    self._store.release(self._study, fit_name(recipe), holder)
            if self._noting:
                self._noting.join()

        thread = threading.Thread(target=tidy, daemon=True)
        with suppress(RuntimeError):  # no thread can start while Python shuts down
            thread.start()
        yield
        if thread.is_alive():
            thread.join(LEAVING_SECONDS)

    def _read_study(self, given: Mapping[str, Any]) -> StudyAtStart:
        store, study, run = self._store, self._study, self._run
        events = read_events(store, study)
        change = settings_change(study, events, given, by_run=True)
        published = store.fetch(study, fit_name(run.recipe))
        shared = SharedFit.read(published.data) if published else None
        if shared and shared.content and same_loss(shared.loss_name, run.loss_name):
            unit, loss_name, has_runs = shared.settings.unit, shared.loss_name, True
        else:
            history = StudyHistory(store, study)
            history.refresh(FIRST_RECORDS)
            if not same_loss(study_loss(runs := history.runs()), run.loss_name):
                history.refresh()
                runs = history.runs()
            unit, loss_name, has_runs = history.settings.unit, study_loss(runs), bool(runs)
        require_unit(study, unit, run.unit)
        require_loss(study, loss_name, run.loss_name)
        with suppress(StoreUnavailable):  # for now; records go to the spool
            store.check_writable()
        said = None
        if run.parent and (noted := store.fetch(study, self._said_name)):
            with suppress(ValueError):  # another release's: at worst a warning is repeated
                said = serialization.decode(noted.data, Said)
        settings = fold_settings([*events, *filter(None, [change])])
        return StudyAtStart(settings, change, loss_name, has_runs, shared, said)
