"""Writing from a training process, which must never wait for a store or fail with one."""

import itertools
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from ..data.background import in_background
from ..data.records import Record, checked
from .contract import Store, StoreUnavailable, check_name_to_write, logger
from .spool import Spool, deliver_spooled, spools_of

T = TypeVar("T")

# How long a record waits for the store before a spool takes it, and then for that spool before the next.
PATIENCE_SECONDS = 1.0
# Past this a store is not slow but hung: the user is told, and closing does not wait for it.
HUNG_SECONDS = 20.0
# Retries back off to this, so that hundreds of runs do not swamp a database that is starting up.
LONGEST_RETRY_SECONDS = 15.0
# Ample for the last spool to get its turn, and well inside the grace that schedulers give after SIGTERM.
CLOSING_SECONDS = 5.0

Batch = dict[int, tuple[float, Record]]  # by number: when it was put, and the record


class Outbox:
    """Delivers records in the background: to the store, or else to a spool until the store is back.

    Any destination may hang, so each has a thread of its own, and a record goes to the first that answers.
    Records that earlier runs left in a spool are delivered too.
    """

    def __init__(self, store: Store, study: str, warn: Callable[[str], object] = logger.warning) -> None:
        self._store, self._study, self._warn = store, check_name_to_write(study), warn
        # Each kind of thread is woken for its own work only, since waking takes the GIL from training.
        self._lock = threading.RLock()
        self._to_send, self._to_keep, self._saved = (threading.Condition(self._lock) for _ in range(3))
        self._numbers = itertools.count()
        self._waiting: Batch = {}
        self._spooled = 1  # writes to a spool that were not delivered yet; earlier runs count as one
        self._kept_in: str | None = None
        self._sending_since = math.inf
        self._failure: Exception | None = None
        self._warned = self._hurried = self._closing = self._closed = False
        self._sender = _start(self._send, spools_of(store))

    def put(self, *records: Record) -> None:
        """Returns at once. Raises only for a record that is not valid."""
        valid = [checked(record) for record in records]
        with self._lock:
            self._waiting |= {next(self._numbers): (time.monotonic(), record) for record in valid}
            self._to_send.notify()
            if self._failure:
                self._to_keep.notify_all()

    def flush(self, seconds: float = CLOSING_SECONDS) -> bool:
        """Wait until all that was put is acknowledged, by the store or a spool; False if time ran out."""
        with self._lock:
            return self._saved.wait_for(lambda: not self._waiting, seconds)

    def hurry(self) -> None:
        """Spool at once whatever the store has not taken yet. It is still sent on."""
        with self._lock:
            self._hurried = True
            self._to_keep.notify_all()

    def close(self, seconds: float = CLOSING_SECONDS) -> bool:
        """Flush, give the store a last chance to take what was spooled, and stop, all within `seconds`."""
        deadline = time.monotonic() + seconds
        with self._lock:
            if self._closed:
                return not self._waiting
            self._closing = True
            self._to_send.notify()
        self.flush(seconds)
        self._sender.join(min(deadline, self._sending_since + HUNG_SECONDS) - time.monotonic())
        with self._lock:
            self._closed, lost = True, len(self._waiting)
            self._to_keep.notify_all()
        if lost:
            self._warn(
                f"advisor: {lost} record(s) could be saved neither to {self._store.location} nor to a spool; "
                "set ADVISOR_SPOOL to a folder that can be written"
            )
        elif self._kept_in and (self._failure or self._sender.is_alive()):
            self._say_once(self._kept_in)
        return not lost

    def _send(self, spools: list[Spool]) -> None:
        # Started from here, since on busy cores starting a thread costs a turn in the queue.
        for rank, spool in enumerate(spools, start=1):
            _start(self._keep, spool, rank, rank == len(spools))
        retry = 0.0
        while True:
            with self._lock:
                if retry:
                    self._to_send.wait_for(lambda: self._closing, retry)
                self._to_send.wait_for(lambda: self._waiting or self._spooled or self._closing)
                closing, batch, spooled = self._closing, dict(self._waiting), self._spooled
            self._failure = failure = self._deliver(batch, spooled)
            if failure:
                with self._lock:
                    self._to_keep.notify_all()
            if closing and (failure or not (batch or spooled)):
                self._store.close()
                return
            retry = min(max(2 * retry, PATIENCE_SECONDS / 4), LONGEST_RETRY_SECONDS) if failure else 0.0

    def _deliver(self, batch: Batch, spooled: int) -> Exception | None:
        self._sending_since = time.monotonic()
        try:
            if batch:
                self._store.append(self._study, [record for _, record in batch.values()])
                self._acknowledge(batch)
            if spooled:
                deliver_spooled(self._store, self._study)
                self._acknowledge({}, spooled=-spooled)
        except Exception as error:
            return error
        finally:
            self._sending_since = math.inf
        return None

    def _keep(self, spool: Spool, rank: int, last_resort: bool) -> None:
        while batch := self._overdue(rank):
            in_trouble = self._failure or time.monotonic() - self._sending_since > HUNG_SECONDS
            try:
                spool.keep(self._study, [record for _, record in batch.values()])
            except Exception:
                if in_trouble and last_resort:
                    self._say_once("memory, as no spool can be written,")
                time.sleep(PATIENCE_SECONDS)
                continue
            self._kept_in = spool.location
            if in_trouble:
                self._say_once(spool.location)
            self._acknowledge(batch, spooled=1)

    def _overdue(self, rank: int) -> Batch:
        """Wait until the destinations before this one have had their chance; empty once closed."""
        with self._lock:
            while not self._closed:
                left = PATIENCE_SECONDS * rank
                if self._waiting:
                    oldest, _ = next(iter(self._waiting.values()))
                    turns = rank - (self._hurried or self._failure is not None)
                    if (left := oldest + PATIENCE_SECONDS * turns - time.monotonic()) <= 0:
                        return dict(self._waiting)
                self._to_keep.wait(left)
            return {}

    def _acknowledge(self, batch: Batch, spooled: int = 0) -> None:
        with self._lock:
            for number in batch:
                self._waiting.pop(number, None)
            self._spooled += spooled
            self._saved.notify_all()
            self._to_send.notify()

    def _say_once(self, place: str) -> None:
        if not self._warned:
            self._warned = True
            cause = self._failure or f"the store {self._store.location} does not answer"
            with suppress(Exception):  # a closed console must not stop the spooling
                self._warn(f"advisor: {cause}. Records are kept in {place} until it is back.")


def within(seconds: float, store: Store, call: Callable[[], T]) -> T:
    """The result of a call to the store, or `StoreUnavailable` if it hangs for longer than `seconds`."""
    try:
        return in_background(call).result(seconds)
    except TimeoutError:
        raise StoreUnavailable(f"the store {store.location} did not answer in {seconds:g} s") from None


def _start(target: Callable[..., None], *arguments: object) -> threading.Thread:
    # A daemon, because a thread that hangs in a store must not keep the process alive.
    thread = threading.Thread(target=target, args=arguments, name="advisor-store", daemon=True)
    thread.start()
    return thread
