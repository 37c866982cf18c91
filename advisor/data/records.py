"""What a store holds, and its form on disk: one JSON object a line.

Records are never changed or deleted, and the order in which they arrive carries no meaning. So any of
them can be sent twice, late, or by way of another store.
"""

from __future__ import annotations

import hashlib
import time
import uuid
from collections.abc import Iterable
from typing import Annotated, Any, Literal, TypeVar, cast

import msgspec
from msgspec import Meta, field

from ..errors import AdvisorError
from .settings import ParamsConvention, Unit

# Raise it with any new field or kind of record: an older release would drop those when it copies a study.
FORMAT = 1

Status = Literal["running", "finished", "stopped", "diverged", "failed", "preempted"]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[float, Meta(ge=0)]
Name = Annotated[str, Meta(min_length=1)]


class NewerFormat(AdvisorError):
    """The store was written by a later release."""

    @classmethod
    def at(cls, place: object, found: object, known: object = FORMAT) -> NewerFormat:
        return cls(
            f"{place} has format {found}, which is newer than this release's format {known}; "
            "run `pip install --upgrade scaling-advisor`"
        )


def new_id() -> str:
    # Not from `random`, which every run of a sweep may have seeded alike.
    return uuid.uuid4().hex[-15:]


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=16).digest()


class _Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False, tag_field="kind"):
    # A factory, because a plain default would be left out of the line.
    format: Annotated[int, Meta(ge=1, le=FORMAT)] = field(default_factory=lambda: FORMAT)


class Run(_Record, frozen=True, kw_only=True, tag="run"):
    """One attempt at a run. Whatever changes later, such as its status, is a new revision of it."""

    run: Name = field(default_factory=new_id)
    attempt: Name = field(default_factory=new_id)
    parent: str | None = None  # the attempt that saved the checkpoint this one resumed from
    resumed_at: Count = 0.0  # `seen` in that checkpoint
    name: str | None = None
    params: Positive  # all of them
    trainable_params: Count | None = None
    embedding_params: Count | None = None
    unique: Positive
    unique_source: str | None = None  # how `unique` was learned
    unit: Unit | None = None
    planned: Positive | None = None
    schedule: str | None = None
    recipe: str | None = None
    monitor: str | None = None
    devices: Positive | None = None
    flops_factor: Positive | None = None  # as measured on this model
    config: dict[str, bool | int | float | str | None] = {}
    status: Status | None = None
    reason: str | None = None  # why it ended
    started: float = field(default_factory=time.time)
    revision: int = 0

    def revised(self, **changes: Any) -> Run:
        return msgspec.structs.replace(self, revision=self.revision + 1, **changes)

    def count_params(self, convention: ParamsConvention | None) -> float:
        """A run that was given one count only, as imported runs are, has it under every convention."""
        if convention == "trainable" and self.trainable_params is not None:
            return self.trainable_params
        if convention == "non_embedding" and self.embedding_params is not None:
            return self.params - self.embedding_params
        return self.params


class Observation(_Record, frozen=True, kw_only=True, tag="observation"):
    """One evaluation. JSON has no NaN or infinity, so a value that is not finite comes back as None."""

    attempt: Name
    seen: Count
    loss: float | None
    lr: float | None = None
    train_loss: float | None = None
    seconds: float | None = None
    recorded: float | None = field(default_factory=time.time)


class Event(_Record, frozen=True, kw_only=True):
    """A user's decision. Events apply in the order of (clock, id), which is the same for every reader."""

    clock: int = field(default_factory=time.time_ns)
    id: str = field(default_factory=new_id)


class Label(Event, frozen=True, kw_only=True, tag="label"):
    """Excludes, includes or relabels a run. None leaves a field as it was."""

    run: Name
    excluded: bool | None = None
    reason: str | None = None
    recipe: Name | None = None
    name: Name | None = None


class Configure(Event, frozen=True, kw_only=True, tag="configure"):
    """New values for some of a study's settings."""

    changes: dict[str, Any]


Record = Run | Observation | Label | Configure
R = TypeVar("R", bound=Record)


def next_clock(events: Iterable[Event]) -> int:
    """A clock later than all of these, even if a machine whose time runs ahead wrote them."""
    return max([time.time_ns(), *(event.clock + 1 for event in events)])


def in_order(event: Event) -> tuple[int, str]:
    return event.clock, event.id


class _Versioned(msgspec.Struct):
    format: int


_ENCODER = msgspec.json.Encoder(enc_hook=lambda scalar: scalar.item(), order="deterministic")
_DECODER = msgspec.json.Decoder(Record)
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


def checked(record: R) -> R:
    """The record as a reader will get it. One that no reader would accept is refused."""
    try:
        return cast(R, _DECODER.decode(_ENCODER.encode(record)))
    except (*_UNREADABLE, AttributeError, TypeError) as error:
        raise AdvisorError(f"this {type(record).__name__.lower()} cannot be stored: {error}") from None


def to_line(record: Record) -> bytes:
    """Equal records give equal lines."""
    return _ENCODER.encode(checked(record)) + b"\n"


def from_lines(lines: bytes, place: object) -> tuple[list[Record], int]:
    """The records in these lines, and the number of lines that hold none."""
    try:
        return _DECODER.decode_lines(lines), 0
    except _UNREADABLE:
        records = [_from_line(line, place) for line in lines.splitlines() if line.strip()]
        return [record for record in records if record is not None], records.count(None)


def _from_line(line: bytes, place: object) -> Record | None:
    try:
        refuse_newer(line, place)
        record: Record = _DECODER.decode(line)
    except _UNREADABLE:
        return None
    return record


def refuse_newer(line: bytes, place: object) -> None:
    found = msgspec.json.decode(line, type=_Versioned).format
    if found > FORMAT:
        raise NewerFormat.at(place, found)
