"""A run's dealings with its study besides records. A store that is away delays them by seconds at most."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..data import serialization
from ..data.records import Configure, Run
from ..data.settings import Settings
from ..errors import AdvisorError
from ..store import Store, StoreUnavailable
from ..store.outbox import within
from ..store.study_settings import configure, fold_settings, settings_change
from .announcer import Said
from .sharing import fit_name

# Long enough for a first connection to a distant database.
JOINING_SECONDS = 5.0
# Short, since the study can do without an early end to the lease.
LEAVING_SECONDS = 0.5


@dataclass(frozen=True)
class Welcome:
    settings: Settings
    shared: bytes | None = None
    said: Said | None = None
    has_runs: bool = False
    # The run's settings, if the store could not take them yet.
    unsent: Configure | None = None


class Membership:
    def __init__(self, store: Store, study: str, run: Run) -> None:
        self._store, self._study, self._holder = store, study, run.attempt
        self._fit_name, self._said_name = fit_name(run.recipe), f"said/{run.run}"
        self._noting: threading.Thread | None = None

    def join(self, settings: Mapping[str, Any]) -> Welcome:
        """Raises for a mistake of the user's, such as another unit than the study's."""
        try:
            return within(JOINING_SECONDS, self._store, lambda: self._ask_store(settings))
        except StoreUnavailable:
            change = settings_change(self._study, [], settings)
            return Welcome(fold_settings([change] if change else []), unsent=change)

    def note(self, said: Said) -> None:
        """Keep what was said where a resume from an older checkpoint will find it."""

        def publish(earlier: threading.Thread | None) -> None:
            if earlier:
                earlier.join()
            with suppress(AdvisorError):
                self._store.publish(self._study, self._said_name, serialization.encode(said))

        self._noting = threading.Thread(target=publish, args=(self._noting,), daemon=True)
        self._noting.start()

    def leave(self) -> None:
        def release() -> None:
            self._store.release(self._study, self._fit_name, self._holder)
            if self._noting:
                self._noting.join()
            self._store.close()

        with suppress(AdvisorError, RuntimeError):  # no thread can start while Python shuts down
            within(LEAVING_SECONDS, self._store, release)

    def _ask_store(self, changes: Mapping[str, Any]) -> Welcome:
        store, study = self._store, self._study
        settings = configure(store, study, changes)
        shared, noted = store.fetch(study, self._fit_name), store.fetch(study, self._said_name)
        said = None
        with suppress(ValueError):  # damaged: at worst a warning is repeated
            said = serialization.decode(noted.data, Said) if noted else None
        has_runs = shared is not None or any(store.read(study, {}))
        return Welcome(settings, shared.data if shared else None, said, has_runs)
