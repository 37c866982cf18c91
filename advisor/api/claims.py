"""A worker's claim on one planned run, held as a lease in the study's store."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import fields
from typing import Self

from ..advice.planning.next_runs import PlannedRun
from ..data.records import new_id
from ..store import Store, StoreUnavailable
from ..store.contract import logger

# A run that starts inside a claim's `with` block stores the claim's key. Workers may be threads, so each has
# its own; the environment carries it to a training script that the worker launches.
ENVIRONMENT = "ADVISOR_CLAIM"
_current: ContextVar[str | None] = ContextVar("claim", default=None)
# A claim's key ends in the run's params, unique, seen and earlier failures, then any hyperparameters, and
# after a bar any sources and base model.
KEY_NUMBERS = 4


def current_claim() -> str | None:
    return _current.get() or os.environ.get(ENVIRONMENT) or None


def sets_hyperparameters(key: str | None) -> bool:
    return key is not None and len(key.rpartition("/")[2].split(",")) > KEY_NUMBERS


class ClaimLease:
    """One lease, and the thread that keeps renewing it. Its note is the time of asking."""

    def __init__(self, store: Store, study: str, key: str, wait: float, heartbeat: float) -> None:
        self.store, self.study, self.key, self.wait, self.heartbeat = store, study, key, wait, heartbeat
        self.holder, self.asked, self.done = new_id(), time.time(), threading.Event()
        self.thread = threading.Thread(target=self._beat, name="advisor-claim", daemon=True)

    def take(self, seconds: float) -> bool:
        return self.store.acquire(self.study, self.key, self.holder, seconds, repr(self.asked))

    def release(self) -> None:
        self.stop()
        self.store.release(self.study, self.key, self.holder)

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

    def __init__(self, run: PlannedRun, lease: ClaimLease) -> None:
        super().__init__(**{field.name: getattr(run, field.name) for field in fields(run)})
        self._lease = lease

    @property
    def key(self) -> str:
        """Give this to a queued job as `ADVISOR_CLAIM`, so that its run is known to be this one."""
        return self._lease.key

    def release(self) -> None:
        """Give the run back untrained."""
        self._lease.release()

    def hold(self) -> None:
        """Keep the claim until `release`, or until this process dies, for a run that another one trains."""
        self._lease.renew(self._lease.heartbeat)
        self._lease.thread.start()

    def __enter__(self) -> Self:
        self.hold()
        _current.set(self.key)
        os.environ[ENVIRONMENT] = self.key
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        _current.set(None)
        if os.environ.get(ENVIRONMENT) == self.key:
            os.environ.pop(ENVIRONMENT, None)
        if error:
            with suppress(StoreUnavailable):
                self._lease.release()
        else:
            # Its results may still be on their way to the store.
            self._lease.stop()
            self._lease.renew(self._lease.wait)
