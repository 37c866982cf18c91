"""What passes between a run and its refit process: plain data over pipes."""

from dataclasses import dataclass, field
from typing import IO, Any, TypeVar

from ..advice.stopping.verdict import Advice
from ..data import serialization
from ..data.curves import Curve
from ..data.records import new_id
from .shared_fit import StudyAdvice

T = TypeVar("T")
_HEADER_BYTES = 8


@dataclass(frozen=True)
class Job:
    """Which fit to keep fresh. The address may hold a password, which a command line would show to all."""

    address: str = field(repr=False)
    study: str
    recipe: str | None


@dataclass(frozen=True)
class Request:
    """A run as it stands. It holds until the next request."""

    job: Job
    attempt: str
    curve: Curve
    advice: Advice | None = None  # given when figures are wanted
    last: bool = False  # the run has ended: refit once more, for the runs that follow
    id: str = field(default_factory=new_id)


@dataclass(frozen=True)
class Reply:
    attempt: str
    study: StudyAdvice | None = None  # None while it has not changed
    drawing: Any = None
    failure: tuple[str, str] | None = None  # the task and the cause
    drawn: str | None = None  # the id of the request for figures that this answers
    last: bool = False


def send(pipe: IO[bytes], message: object) -> None:
    data = serialization.encode(message)
    pipe.write(len(data).to_bytes(_HEADER_BYTES) + data)
    pipe.flush()


def receive(pipe: IO[bytes], kind: type[T]) -> T | None:
    """None once the other side has gone."""
    size = int.from_bytes(pipe.read(_HEADER_BYTES))
    data = pipe.read(size)
    return serialization.decode(data, kind) if size and len(data) == size else None
