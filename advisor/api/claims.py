"""A worker's claim on one planned run, held as a lease in the study's store."""

from __future__ import annotations

import logging
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from ..advice.planning.next_runs import PlannedRun
from ..data.records import new_id
from ..store import StoreUnavailable

if TYPE_CHECKING:
    from .study import Study

logger = logging.getLogger("advisor")


class Hold:
    """One lease, and the thread that keeps renewing it."""

    def __init__(self, study: Study, key: str, wait: float, heartbeat: float) -> None:
        self.study, self.key, self.wait, self.heartbeat = study, key, wait, heartbeat
        self.holder, self.done = new_id(), threading.Event()
        self.thread = threading.Thread(target=self._beat, name="advisor-claim", daemon=True)

    def take(self, seconds: float) -> bool:
        return self.study.store.acquire(self.study.name, self.key, self.holder, seconds)

    def release(self) -> None:
        self.stop()
        self.study.store.release(self.study.name, self.key, self.holder)

    def stop(self) -> None:
        self.done.set()
        if self.thread.is_alive():
            self.thread.join(self.heartbeat)

    def renew(self, seconds: float) -> None:
        with suppress(StoreUnavailable):  # training goes on without the store
            if not self.take(seconds):
                logger.warning("advisor: this run's claim lapsed, and another worker may repeat it")

    def _beat(self) -> None:
        while not self.done.wait(self.heartbeat / 4):
            self.renew(self.heartbeat)


class Claim(PlannedRun):
    """A run that no other worker will be given. Train it inside `with`, so that dying soon frees it."""

    _hold: Hold

    def __init__(self, run: PlannedRun, hold: Hold) -> None:
        vars(self).update(vars(run), _hold=hold)

    def release(self) -> None:
        """Give the run back untrained."""
        self._hold.release()

    def __enter__(self) -> Self:
        self._hold.renew(self._hold.heartbeat)
        self._hold.thread.start()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error:
            with suppress(StoreUnavailable):
                self._hold.release()
        else:
            # Its results may still be on their way to the store.
            self._hold.stop()
            self._hold.renew(self._hold.wait)
