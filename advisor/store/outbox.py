"""Writing from a training process, which must never wait for a store or fail with one."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from multiprocessing.util import Finalize

from ..data.records import Record, to_line
from .contract import Store, check_name_to_write, logger
from .spool import Spool, deliver_spooled, spools_of

# What a run waits for its study at most, at its start and again at its end.
WAIT_SECONDS = 2.0
# A store that is still at work by then has this long before the process exits.
EXIT_SECONDS = 5.0
# How long a record waits for the store before a spool takes it, and then for that spool before the next.
PATIENCE_SECONDS = 0.5
# Past this a store is not slow but hung, and the user is told.
HUNG_SECONDS = 20.0
# Retries back off to this, so that hundreds of runs do not swamp a database that is starting up.
LONGEST_RETRY_SECONDS = 15.0

#: Other work for the outbox's thread, in steps. Each yields the seconds until the next.
Chores = Generator[float, None, None]


class Outbox:
    """One thread that delivers records: to the store, or else to a spool until the store is back.

    Records that earlier runs left in a spool are delivered too. While that thread is stuck, `put` and
    `flush` start a short-lived one that spools what is waiting.
    """

    def __init__(
        self,
        store: Store,
        study: str,
        warn: Callable[[str], object] = logger.warning,
        chores: Chores | None = None,
    ) -> None:
        self._store, self._study, self._warn = store, check_name_to_write(study), warn
        self._spools = spools_of(store)
        self._changed = threading.Condition()
        self._numbers = itertools.count()
        self._waiting: dict[int, tuple[float, Record]] = {}  # by number: when it was put, and the record
        self._spooled = True  # whether a spool may hold records; an earlier run may have left some
        self._kept_in: str | None = None
        self._failure: Exception | None = None
        self._backoff = self._retry_at = 0.0
        self._busy_since = math.inf
        self._stirred = True
        self._woken = self._closing = self._warned = False
        self._rescuers: list[threading.Thread] = []
        # A daemon, because a thread that hangs in a store must not keep the process alive.
        self._thread = threading.Thread(target=self._work, args=(chores,), name="advisor", daemon=True)
        self._thread.start()

    def put(self, *records: Record) -> None:
        """Returns at once. Raises only for a record that is not valid."""
        for record in records:
            to_line(record)  # one that no store accepts would hold up all the others
        with self._changed:
            self._waiting |= {next(self._numbers): (time.monotonic(), record) for record in records}
            self._stir()
        self._rescue()

    def wake(self) -> None:
        """Take the next step of the chores as soon as the records are delivered."""
        with self._changed:
            self._woken = True
            self._stir()

    def flush(self, seconds: float = WAIT_SECONDS) -> bool:
        """Wait until all that was put is acknowledged, by the store or a spool; False if time ran out."""
        deadline = time.monotonic() + seconds
        while self._waiting and (left := deadline - time.monotonic()) > 0:
            self._rescue()
            with self._changed:
                self._changed.wait_for(lambda: not self._waiting, min(left, PATIENCE_SECONDS / 4))
        return not self._waiting

    def close(self, seconds: float = WAIT_SECONDS) -> bool:
        """Flush, give the store a last chance to take what was spooled, and stop, all within `seconds`."""
        began = time.monotonic()
        with self._changed:
            self._closing = True
            self._stir()
        self.flush(seconds)
        self._thread.join(began + seconds - time.monotonic())
        if self._thread.is_alive():
            # Unlike atexit, this also runs in a rank that multiprocessing started, and never in a fork.
            Finalize(None, self._account, (began + EXIT_SECONDS,), exitpriority=0)
        else:
            self._account(began)
        return not self._waiting

    def _stir(self) -> None:
        self._stirred = True
        self._changed.notify_all()

    def _work(self, chores: Chores | None) -> None:
        due = 0.0 if chores else math.inf
        while True:
            with self._changed:
                self._busy_since = math.inf
                left = min(due, self._retry_at if self._failure else math.inf) - time.monotonic()
                self._changed.wait_for(lambda: self._stirred, left if left < math.inf else None)
                self._busy_since = now = time.monotonic()
                closing, woken = self._closing, self._woken
                self._stirred = self._woken = False
            if closing or now >= self._retry_at:
                self._send()
            if self._failure:
                self._keep(self._spools)
            if closing:
                break
            if chores and (woken or now >= due):
                due = next(chores, math.inf) + time.monotonic()
        if chores:
            chores.close()
        self._store.close()

    def _send(self) -> None:
        batch = self._waiting.copy()
        try:
            if batch:
                self._store.append(self._study, [record for _, record in batch.values()])
                self._acknowledge(batch)
            if self._spooled or self._failure:
                self._spooled = False
                deliver_spooled(self._store, self._study)
            self._failure, self._backoff = None, 0.0
        except Exception as error:
            self._failure = error
            self._backoff = min(2 * self._backoff or PATIENCE_SECONDS, LONGEST_RETRY_SECONDS)
        self._retry_at = time.monotonic() + self._backoff

    def _rescue(self) -> None:
        """A spool can hang too, as on the store's own file server, so each that does is passed over."""
        with self._changed:
            if not self._waiting:
                return
            self._rescuers = [each for each in self._rescuers if each.is_alive()]
            hung, (oldest, _) = len(self._rescuers), next(iter(self._waiting.values()))
            waited = time.monotonic() - (oldest if hung else min(oldest, self._busy_since))
            if hung == len(self._spools) or waited < PATIENCE_SECONDS * (1 + hung):
                return
            spools = self._spools[hung:]
            rescuer = threading.Thread(target=self._keep, args=(spools,), name="advisor-spool", daemon=True)
            self._rescuers.append(rescuer)
            try:
                rescuer.start()
            except RuntimeError:  # no thread can start while Python shuts down
                self._keep(spools)

    def _keep(self, spools: list[Spool]) -> None:
        if not (batch := self._waiting.copy()):
            return
        kept_in = None
        for spool in spools:
            with suppress(Exception):  # the next may do
                spool.keep(self._study, [record for _, record in batch.values()])
                kept_in = spool.location
                break
        if self._failure or time.monotonic() - self._busy_since > HUNG_SECONDS:
            self._say_once(kept_in or "memory, as no spool can be written,")
        if kept_in:
            self._kept_in, self._spooled = kept_in, True
            self._acknowledge(batch)

    def _acknowledge(self, batch: dict[int, tuple[float, Record]]) -> None:
        with self._changed:
            for number in batch:
                self._waiting.pop(number, None)
            self._stir()

    def _account(self, deadline: float) -> None:
        """Say what has not reached the store by `deadline`."""
        self._thread.join(deadline - time.monotonic())
        if self._waiting:
            self._warn(
                f"advisor: {len(self._waiting)} record(s) could be saved neither to {self._store.location} "
                "nor to a spool; set ADVISOR_SPOOL to a folder that can be written"
            )
        elif self._kept_in and (self._failure or self._thread.is_alive()):
            self._say_once(self._kept_in)

    def _say_once(self, place: str) -> None:
        if not self._warned:
            self._warned = True
            cause = self._failure or f"the store {self._store.location} does not answer"
            with suppress(Exception):  # a closed console must not stop the spooling
                self._warn(f"advisor: {cause}. Records are kept in {place} until it is back.")
