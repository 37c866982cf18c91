"""How much of a checkpoint's state holds for the run that starts from it."""

import math
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from ..data.records import Run
from ..data.sources import FROM_SOURCES, Source, parse_sources
from ..errors import AdvisorError
from ..store import Store
from ..store.history import same_loss
from ..store.outbox import WAIT_SECONDS
from .console import Notices

State = Mapping[str, Any]


def identity(run: Run) -> list[Any]:
    """A run that differs in one of these from its checkpoint is a new one."""
    return [run.params, run.unique, run.unit]


def same_sources(state: State, sources: Mapping[str, Source]) -> bool:
    """One weight could not describe a run that changes its mixture."""
    return parse_sources(state.get("sources")) == sources


def resume(run: Run, state: State, store: Store, study: str, notices: Notices) -> tuple[Run, State]:
    """The run as a resume of `state`, and as much of the state as holds for it."""
    saved = state.get("identity") or _stored_identity(store, study, state.get("attempt"))
    params, unique, unit = saved or identity(run)
    if {"estimated", FROM_SOURCES} & {run.unique_source, state.get("unique_source")}:
        unique = run.unique
    if [params, unique, unit] != identity(run) or (state and not same_sources(state, run.sources)):
        notices.once("state", "the checkpoint had other params or unique data, so this is a new run.")
        return replace(run, warm_start=True), {}
    run = replace(run, resumed_at=state.get("seen", 0.0))
    trace = dict(state.get("trace", {}))
    # The first release named no metric in its state, and kept a monitored score as the loss.
    loss_name = state.get("loss_name", run.loss_name or run.score_name)
    if trace and "score" not in trace and loss_name is not None and loss_name == run.score_name:
        rows, loss_name = len(trace["seen"]), None
        trace |= {"score": trace["loss"], "loss": [math.nan] * rows, "has_loss": [0.0] * rows}
    if state.get("study", study) != study or not same_loss(loss_name, run.loss_name):
        return run, {}
    if run.score_name not in (None, state.get("score_name", run.score_name)):
        trace.pop("score", None)
    links = {"run": state.get("run", run.run), "parent": state.get("attempt")}
    return replace(run, claim=run.claim or state.get("claim"), **links), {**state, "trace": trace}


def _stored_identity(store: Store, study: str, attempt: str | None) -> list[Any] | None:
    """For a state of the first release, which does not say what model and data it is from."""
    found: list[Run] = []

    def find() -> None:
        with suppress(AdvisorError):
            for batch in store.read(study, {}):
                found.extend(x for x in batch if isinstance(x, Run) and x.attempt == attempt)
                if found:
                    return

    if attempt:
        reading = threading.Thread(target=find, daemon=True)  # the store may hang
        reading.start()
        reading.join(WAIT_SECONDS)
    return identity(found[0]) if found else None
