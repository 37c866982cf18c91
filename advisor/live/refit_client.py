"""The refit process, as a run sees it. Only threads wait for it."""

from __future__ import annotations

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from ..data.records import new_id
from .console import Notices
from .messages import Reply, Request, receive, send

# The lowest priority: the process takes only what training and its loaders leave.
NICENESS = 19
# Doubled after each death, so that a process that cannot run costs next to nothing.
FIRST_RESTART_SECONDS = 1.0
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class RefitClient:
    """Serves one run at a time. The run's `on_reply` is called from a thread."""

    def __init__(self, first: Request, on_reply: Callable[[Reply], None], notices: Notices) -> None:
        #: In whose name the process takes the lease on refitting.
        self.holder = new_id()
        self._latest, self._on_reply, self._notices = first, on_reply, notices
        self._lock = threading.RLock()
        self._closed, self._sent, self._ended = (threading.Event() for _ in range(3))
        self._unsent: SimpleQueue[Request | None] = SimpleQueue()
        self.process: subprocess.Popen[bytes] | None = None
        self._start()
        threading.Thread(target=self._keep_alive, name="advisor-refits", daemon=True).start()

    @classmethod
    def serving(cls, first: Request, on_reply: Callable[[Reply], None], notices: Notices) -> RefitClient:
        """A process still busy with the run before serves this one too, so that they cannot pile up."""
        with suppress(IndexError):
            while client := _finishing.pop():
                with client._lock:
                    if not client._closed.is_set():
                        client._on_reply, client._notices = on_reply, notices
                        client.ask(first)
                        return client
        return cls(first, on_reply, notices)

    def ask(self, request: Request) -> None:
        with self._lock:
            self._latest = request
            self._sent.clear()
            self._unsent.put(request)

    def finish(self, last: Request) -> None:
        """Leave the process to its last refit."""
        with self._lock:
            self.ask(last)
            if not self._closed.is_set():
                _finishing.append(self)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            with suppress(ValueError):
                _finishing.remove(self)
            if self.process is not None:
                self.process.kill()

    def wait(self, seconds: float) -> None:
        """Until the process has ended after `close`, or has been sent the request that `finish` gave."""
        if self.process is not None:
            (self._ended if self._closed.is_set() else self._sent).wait(seconds)

    def _start(self) -> None:
        with self._lock, self._notices.surviving("start the refit process"):
            self.process = None
            if not self._closed.is_set():
                self.process = _launch(self.holder)
                self._unsent = SimpleQueue()
                self._unsent.put(self._latest)

    def _keep_alive(self) -> None:
        delay = FIRST_RESTART_SECONDS
        while True:
            if self.process is not None:
                self._listen(self.process)
            with self._lock:
                if self._latest.last:
                    self.close()
            if self._closed.wait(delay):
                break
            delay *= 2
            self._start()
        self._sent.set()
        self._ended.set()

    def _listen(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout is not None
        with self._notices.surviving("read a refit"), process.stdout as replies:
            threading.Thread(target=self._feed, args=(process, self._unsent), daemon=True).start()
            while reply := receive(replies, Reply):
                if reply.attempt == self._latest.attempt:
                    self._on_reply(reply)
                with self._lock:
                    if reply.attempt == self._latest.attempt and reply.last:
                        self.close()
        process.kill()
        status = process.wait()
        self._unsent.put(None)
        if not (self._closed.is_set() or self._latest.last):
            message = f"the refit process ended with status {status}; it will be restarted. Training goes on."
            self._notices.once("refit process", message)

    def _feed(self, process: subprocess.Popen[bytes], unsent: SimpleQueue[Request | None]) -> None:
        assert process.stdin is not None
        with suppress(OSError), process.stdin as pipe:
            while request := unsent.get():
                send(pipe, request)
                if request is self._latest:
                    self._sent.set()


# Clients whose run has ended, and whose process is making its last refit.
_finishing: list[RefitClient] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_finishing.clear)


def _launch(holder: str) -> subprocess.Popen[bytes]:
    # Multiprocessing would run the user's script again. -P keeps their files from shadowing imports.
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "advisor.live.worker", str(os.getpid()), holder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | _ONE_THREAD,
        # Out of reach of Ctrl-C, which is the run's to handle.
        process_group=0 if os.name == "posix" else None,
    )
    with suppress(AttributeError, OSError):
        os.setpriority(os.PRIO_PROCESS, process.pid, NICENESS)
    return process
