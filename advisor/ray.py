"""A Ray Tune searcher over `Study.ask`. Ray schedules, retries and prunes the trials."""

from __future__ import annotations

import inspect
import json
import logging
import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from .advice.launching import arguments
from .api.ask import MOST_FAILURES
from .api.claims import ENVIRONMENT, Claim
from .api.study import Study
from .data.curves import FINISHED_SHARE
from .data.quantities import Quantity
from .store import StoreUnavailable

try:
    from ray.tune.search import Searcher
except ImportError as error:
    raise ImportError("the searcher needs Ray Tune; run pip install 'scaling-advisor[ray]'") from error

logger = logging.getLogger("advisor")

# We hear of a pruned trial before it does, and what it writes as it is torn down must not overrule us.
LAST_WORD = 1000


class AdvisorSearch(Searcher):
    """Gives each trial the run that `study.ask(budget, **options)` plans next, until the sweep is complete.

    A trial's config is a line of `to_jsonl`, and its `claim`. Give the Tuner `search.trainable(train)`, and
    `num_samples=-1`.
    """

    def __init__(self, study: Study, budget: Quantity | None = None, **options: Any) -> None:
        super().__init__()
        inspect.signature(study.ask).bind(budget, **options)
        # Ray pickles its searcher, so this one starts without the runs that `study` has read.
        self._study, self._budget, self._options = Study(study.store, study.name), budget, options
        self._keys: dict[str, str] = {}  # by trial
        self._held: dict[str, Claim] = {}  # of trials under way
        self._withheld: list[Claim] = []  # of runs that left no record, and are not to be tried again
        self._failures = Counter[str]()
        self._is_waiting = False

    @staticmethod
    def trainable(train: Callable[..., Any]) -> Callable[..., Any]:
        """`train(config)`, such that the run which it records is known to be its trial's."""

        @wraps(train)
        def claimed(config: dict[str, Any], **parameters: Any) -> Any:
            os.environ[ENVIRONMENT] = config["claim"]
            return train(config, **parameters)

        return claimed

    def suggest(self, trial_id: str) -> Any:
        # Ray asks ten times a second, but only a trial's end can free more of the budget.
        if self._is_waiting:
            return None
        try:
            claim = self._study.ask(self._budget, **self._options)
        except StoreUnavailable:
            if not self._held:  # or else raising would end the trials under way
                raise
            claim = None
        if claim is not None:
            claim.hold()
            self._keys[trial_id], self._held[trial_id] = claim.key, claim
            return arguments(claim) | {"claim": claim.key}
        if self._held:
            self._is_waiting = True
            return None
        while self._withheld:
            self._withheld.pop().release()
        return Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._is_waiting = False
        if (key := self._keys.pop(trial_id, None)) is None:  # it began after the state that was restored
            return
        self._failures[key] += error
        if claim := self._held.pop(trial_id, None):
            self._withheld.append(claim)
        with suppress(StoreUnavailable):
            is_recorded = self._end_runs(key, error)
            if claim and (is_recorded or (error and self._failures[key] < MOST_FAILURES)):
                self._withheld.pop().release()
            if not (is_recorded or error):
                logger.warning(
                    f"advisor: trial {trial_id} recorded no run in {self._study.store.location}; wrap its "
                    "function in `search.trainable`, and attach `ScalingAdvisor(study.store, study.name)`"
                )

    def _end_runs(self, key: str, error: bool) -> bool:
        """Record the ends that a killed or pruned trial cannot. False if it has no run."""
        history = self._study.history
        self._study.refresh()
        runs = [run for run in history.runs() if run.record.claim == key]
        endings = []
        for run in (run for run in runs if run.status == "running"):
            if error or run is not runs[-1]:  # Ray may have tried it again
                status, reason = "failed", "its Ray trial died"
            elif run.rows["seen"].max(initial=0) < FINISHED_SHARE * (run.record.planned or float("inf")):
                status, reason = "stopped", "stopped by Ray"
            else:
                status, reason = "finished", None
            record = history.as_written(run)
            endings.append(
                replace(record, revision=record.revision + LAST_WORD, status=status, reason=reason)
            )
        if endings:
            history.store.append(history.study, endings)
        return bool(runs)

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).write_text(json.dumps(self._keys))

    def restore(self, checkpoint_path: str) -> None:
        self._keys = json.loads(Path(checkpoint_path).read_text())
