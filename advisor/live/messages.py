"""What passes between a run and its refit process: plain data over pipes."""

import threading
from dataclasses import dataclass, field, replace
from typing import IO, Any, TypeVar

from ..advice.allocation.recommendation import Recommendation
from ..advice.stopping.study_forecast import StudyForecast
from ..advice.stopping.verdict import Advice
from ..data import serialization
from ..data.curves import Curve

T = TypeVar("T")
_HEADER_BYTES = 8


@dataclass(frozen=True)
class Job:
    """The first message. The address may hold a password, which a command line would show to everyone."""

    address: str = field(repr=False)
    study: str
    recipe: str | None
    holder: str


@dataclass(frozen=True)
class Question:
    """The run as it stands. The first, the last and those for figures are answered at once."""

    curve: Curve
    advice: Advice | None = None  # given when figures are wanted
    last: bool = False


@dataclass(frozen=True)
class Answer:
    """`shared` is a `SharedFit` as published. It and its `survey` are None while it has not changed."""

    shared: bytes | None = None
    survey: StudyForecast | None = None
    own: Recommendation | None = None
    target: Recommendation | None = None
    drawing: Any = None
    failure: tuple[str, str] | None = None  # the task and the cause
    last: bool = False


class Questions:
    """Holds the latest question only, so that a slow reader never falls behind."""

    def __init__(self) -> None:
        self._arrived = threading.Condition()
        self._latest: Question | None = None
        self._new = False

    def put(self, question: Question) -> None:
        with self._arrived:
            if self._latest and question.advice is None and not question.last:
                self._latest = replace(self._latest, curve=question.curve)
            else:
                self._latest, self._new = question, True
                self._arrived.notify_all()

    def take(self, seconds: float | None) -> Question:
        """A new question, or after `seconds` the last one again, less its request for figures."""
        with self._arrived:
            self._arrived.wait_for(lambda: self._new, seconds if self._latest else None)
            assert self._latest is not None
            question, self._latest, self._new = self._latest, replace(self._latest, advice=None), False
            return question


def send(pipe: IO[bytes], message: object) -> None:
    data = serialization.encode(message)
    pipe.write(len(data).to_bytes(_HEADER_BYTES) + data)
    pipe.flush()


def receive(pipe: IO[bytes], kind: type[T]) -> T | None:
    """None once the other side has gone."""
    size = int.from_bytes(pipe.read(_HEADER_BYTES))
    data = pipe.read(size)
    return serialization.decode(data, kind) if size and len(data) == size else None
