"""Keeping a study's overview in W&B current: each run that ends works it out again, on a thread."""

from __future__ import annotations

import hashlib
import itertools
import time
from contextlib import suppress
from threading import Event, Thread
from typing import Any

import msgspec
import wandb

from ..api.report import build_report
from ..api.tables import Runs
from ..data.records import new_id
from ..report.content import Report
from ..report.wandb_overview import log_overview
from ..report.wandb_run import Beside
from ..store import StoreUnavailable, open_store
from ..store.curves import curves_of
from ..store.history import StudyHistory
from ..store.outbox import EXIT_SECONDS, WAIT_SECONDS
from ..threads import beside_training
from .console import Notices

JOB_TYPE = "advisor-overview"
# A lone run's own page says all that there is to say.
FEWEST_RUNS = 2
_TASK = "update the study's overview in W&B, which `overview=False` turns off"


def overview_id(study: str, deleted: int = 0) -> str:
    return f"advisor-{hashlib.sha256(study.encode()).hexdigest()[:12]}-{deleted}"


def update_overview(beside: Any, address: str, study: str, notices: Notices, ended: float) -> None:
    """`beside` is the W&B run of a run that `ended` at this time, and whose records are in the store."""
    with notices.surviving(_TASK):
        update = _Update(Beside(beside), address, study, notices)
        worker = Thread(target=update.run, name="advisor-overview", daemon=True)
        worker.start()
        # Python waits for this one before any exit handler, W&B's among them, and for no longer than that.
        Thread(target=worker.join, args=(ended + EXIT_SECONDS - time.monotonic(),), daemon=False).start()
        update.handed_over.wait(ended + WAIT_SECONDS - time.monotonic())


class _Update:
    """Of runs that end together, one writes at a time, and one that has read less than another gives way."""

    def __init__(self, beside: Beside, address: str, study: str, notices: Notices) -> None:
        self._beside, self._store, self._study, self._notices = beside, open_store(address), study, notices
        self._name, self._holder, self._records = f"overview/{beside.place}", new_id(), 0
        #: Set once all that is left is for W&B's own process to upload.
        self.handed_over = Event()

    def run(self) -> None:
        # The outbox tells of a store that is down.
        with self._notices.surviving(_TASK), suppress(StoreUnavailable), self._store:
            if report := self._build():
                self._take_turn(report)
        self.handed_over.set()

    def _build(self) -> Report | None:
        history = StudyHistory(self._store, self._study)
        self._records = history.refresh()
        if len(runs := history.runs()) < FEWEST_RUNS or not self._is_latest():
            return None
        with beside_training():
            curves = curves_of(runs, history.settings.params_convention)
            return build_report(Runs(curves, history.settings), name=self._study, history=history, brief=True)

    def _take_turn(self, report: Report) -> None:
        while self._is_latest():
            # The lease is short, since its holder's process may end before W&B has answered.
            if self._store.acquire(self._study, self._name, self._holder, WAIT_SECONDS):
                self._write(report)
                self._store.release(self._study, self._name, self._holder)
                return
            time.sleep(0.1)

    def _is_latest(self) -> bool:
        own, published = (self._records, self._holder), self._store.fetch(self._study, self._name)
        latest = msgspec.json.decode(published.data, type=tuple[int, str]) if published else (0, "")
        if own > latest:
            self._store.publish(self._study, self._name, msgspec.json.encode(own))
        return own >= latest

    def _write(self, report: Report) -> None:
        name, notes = f"{self._study} overview", report.answer.headline
        # W&B takes seconds to refuse an id, so the store keeps count of those that it has.
        known = self._store.fetch(self._study, f"{self._name}/deleted")
        for deleted in itertools.count(int(known.data) if known else 0):
            try:
                with self._beside.open(overview_id(self._study, deleted), name, JOB_TYPE, notes) as run:
                    if self._is_latest():
                        with beside_training():
                            log_overview(run, report)
                    self.handed_over.set()
                return
            except wandb.Error as error:
                # It never gives out the id of a deleted run again.
                if "previously created and deleted" not in str(error):
                    raise
                self._store.publish(self._study, f"{self._name}/deleted", b"%d" % (deleted + 1))
