"""The refit process. It serves the requests on its input, and ends with the process that started it."""

import os
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from typing import IO

from ..errors import AdvisorError
from ..store import open_store
from ..store.outbox import within
from .console import describe
from .messages import Job, Reply, Request, receive, send
from .shared_fit import Refitter

# A killed run's pipe stays open in any process that it forked, so the run itself is watched too.
WATCH_SECONDS = 0.5
# After the run's process has ended: time for the last refit that it asked for, and to give up the lease.
LAST_REFIT_SECONDS, LEAVING_SECONDS = 30.0, 2.0


class Worker:
    def __init__(self, replies: IO[bytes], holder: str) -> None:
        self._replies, self._holder = replies, holder
        self._changed = threading.Condition()
        # Runs that end faster than they can be refitted lose their last refit, and not the newest its first.
        self._requests: deque[Request] = deque(maxlen=4)
        self._busy = self._ending = False
        self._job: Job | None = None
        self._refitter: Refitter | None = None

    def listen(self, pipe: IO[bytes]) -> None:
        try:
            while request := receive(pipe, Request):
                with self._changed:
                    if self._requests and self._requests[-1].job == request.job:
                        self._requests.pop()
                    self._requests.append(request)
                    self._ending = request.last
                    self._changed.notify_all()
        finally:
            self.exit()

    def watch(self, parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(WATCH_SECONDS)
        time.sleep(WATCH_SECONDS)  # for its last request to be read
        self.exit()

    def exit(self) -> None:
        """Even in the middle of a fit, or of a call to a store that hangs."""
        try:
            with self._changed:
                if self._ending:
                    self._changed.wait_for(lambda: not (self._busy or self._requests), LAST_REFIT_SECONDS)
            if self._refitter and self._job:
                within(LEAVING_SECONDS, open_store(self._job.address), self._refitter.leave)
        finally:
            os._exit(0)

    def serve(self) -> None:
        request, pause, born = None, None, 0.0
        while True:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._requests, pause)
                self._busy, new = True, self._requests.popleft() if self._requests else None
            if new and not (request and request.attempt == new.attempt):
                born = time.monotonic()
            request = new or request
            assert request is not None
            age, began = time.monotonic() - born, time.process_time()
            refitter = self._refitter_for(request.job)
            self._look(request, refitter, age, changed=new is not None)
            pause = None if request.last else refitter.pause(age, time.process_time() - began)
            if request.last:
                with suppress(AdvisorError):
                    refitter.leave()
                self._send(Reply(request.attempt, last=True))

    def _refitter_for(self, job: Job) -> Refitter:
        if self._refitter is None or job != self._job:
            if self._refitter is not None:
                with suppress(AdvisorError):
                    self._refitter.leave()
            store = open_store(job.address)
            store.creates = False
            self._job, self._refitter = job, Refitter(store, job.study, job.recipe, self._holder)
        return self._refitter

    def _look(self, request: Request, refitter: Refitter, age: float, *, changed: bool) -> None:
        task = "refit the study"
        try:
            if (refitter.look(age) or changed) and (shared := refitter.shared) and not request.last:
                study = shared.advice_for(request.attempt, request.curve)
                self._send(Reply(request.attempt, study))
                if request.draws and shared.fit:
                    from ..report.wandb_panels import as_drawings, study_charts

                    task = "draw the figures"
                    charts = study_charts(request.curve, shared.fit, study.recommendation)
                    self._send(Reply(request.attempt, figures=as_drawings(charts, {})))
        except Exception as error:
            self._send(Reply(request.attempt, failure=(task, describe(error))))

    def _send(self, reply: Reply) -> None:
        with suppress(BrokenPipeError):
            send(self._replies, reply)


def main(parent: str, holder: str) -> None:
    worker = Worker(os.fdopen(os.dup(sys.stdout.fileno()), "wb"), holder)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not land among the replies
    threading.Thread(target=worker.listen, args=(sys.stdin.buffer,), daemon=True).start()
    if os.name == "posix":
        threading.Thread(target=worker.watch, args=(int(parent),), daemon=True).start()
    worker.serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
