"""What passes between a run and its refit process: plain data over pipes."""

from dataclasses import dataclass, field
from typing import IO, TypeVar

from ..data import serialization
from ..data.curves import Curve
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
    draws: bool = False  # whether it wants the study's figures
    last: bool = False  # the run has ended: refit once more, for the runs that follow


@dataclass(frozen=True)
class Reply:
    attempt: str
    study: StudyAdvice | None = None  # None while it has not changed
    figures: dict[str, dict[str, str]] | None = None
    failure: tuple[str, str] | None = None  # the task and the cause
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
