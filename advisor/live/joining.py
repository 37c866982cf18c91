"""What a run reads of its study at its start. That costs the same in a study of any size, as a rule."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from ..data import serialization
from ..data.records import Configure, Run
from ..store import Store, StoreUnavailable
from ..store.history import StudyHistory, same_loss
from ..store.study_settings import read_events
from .alerts import Said
from .shared_fit import OUTLINE, Outline

T = TypeVar("T")

# A study's first records tell what its loss is, unless they contradict the run.
FIRST_RECORDS = 200


@dataclass(frozen=True)
class StudyAtStart:
    events: list[Configure]
    outline: Outline
    said: Said | None  # to earlier attempts at the run


def said_name(run: Run) -> str:
    return f"said/{run.run}/{run.name}"


def read_study(store: Store, study: str, run: Run) -> StudyAtStart:
    with store.connected():
        events, outline = read_events(store, study), _fetch(store, study, OUTLINE, Outline) or Outline()
        # A run is never refused on the word of an outline, which may be old.
        doubted = not same_loss(outline.loss_name, run.loss_name)
        if doubted or outline.loss_name is None:
            history = StudyHistory(store, study)
            history.refresh(FIRST_RECORDS)
            runs = history.runs()
            if doubted or not all(same_loss(each.record.loss_name, run.loss_name) for each in runs):
                history.refresh()
                runs = history.runs()
            outline = replace(Outline.of(runs, history.settings), runs_are_short=outline.runs_are_short)
        said = _fetch(store, study, said_name(run), Said) if run.parent else None
    with suppress(StoreUnavailable):  # for now; records go to the spool
        store.check_writable()
    return StudyAtStart(events, outline, said)


def _fetch(store: Store, study: str, name: str, kind: type[T]) -> T | None:
    if published := store.fetch(study, name):
        with suppress(ValueError):  # another release's
            return serialization.decode(published.data, kind)
    return None
