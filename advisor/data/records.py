"""What a store holds, and its form on disk: one JSON object a line, which ends in its checksum.

Records are never changed or deleted, and the order in which they arrive carries no meaning. So any of
them can be sent twice, late, or by way of another store.
"""

from __future__ import annotations

import hashlib
import re
import time
import uuid
import zlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar, cast

import msgspec
from msgspec import Meta, field
from msgspec.structs import replace

from ..errors import AdvisorError
from .recipes import choice, family
from .secrets import Scalar, mask_credentials, mask_label, masked_throughout, safe_config, safe_failure
from .settings import ParamsConvention, Unit
from .sources import FROM_SOURCES, Source, distinct_data, epoch_size

# Raise it with any new field or kind of record: an older release would drop those when it copies a study.
# Format 1 had no checksums, and of a validation's metrics only the loss.
# Format 2 had no sources and no base models.
FORMAT = 3

Status = Literal["running", "finished", "stopped", "diverged", "failed", "preempted"]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[float, Meta(ge=0)]
Name = Annotated[str, Meta(min_length=1)]
Format = Annotated[int, Meta(ge=1, le=FORMAT)]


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
    format: Format = field(default_factory=lambda: FORMAT)


class Run(_Record, frozen=True, kw_only=True, tag="run"):
    """One attempt at a run. Whatever changes later, such as its status, is a new revision of it."""

    run: Name = field(default_factory=new_id)
    attempt: Name = field(default_factory=new_id)
    parent: str | None = None  # the attempt that saved the checkpoint this one resumed from
    resumed_at: Count = 0.0  # `seen` in that checkpoint
    trunk: str | None = None  # for an imported branch, the run whose rows it shares up to `resumed_at`
    warm_start: bool = False  # it began from weights whose training its `seen` does not count
    claim: str | None = None  # the key of the planned run that `Study.ask` handed out for it
    name: str | None = None
    params: Positive  # all of them
    trainable_params: Count | None = None
    embedding_params: Count | None = None
    unique: Positive
    unique_source: str | None = None  # how `unique` was learned
    sources: dict[str, Source] = {}
    validation_size: Positive | None = None  # in examples
    base_model: str | None = None
    tuning: str | None = None  # how it is trained in part, such as "lora" or "frozen"
    unit: Unit | None = None
    planned: Positive | None = None
    schedule: str | None = None
    recipe: str | None = None
    loss_name: str | None = field(default=None, name="monitor")
    score_name: str | None = None
    mode: Literal["min", "max"] | None = None  # of the score
    devices: Positive | None = None
    flops_factor: Positive | None = None  # as measured on this model
    config: dict[str, Scalar] = {}
    status: Status | None = None
    reason: str | None = None  # why it ended
    started: float = field(default_factory=time.time)
    revision: int = 0

    @property
    def epoch_size(self) -> float:
        return epoch_size(self.unique, self.sources)

    @property
    def choice(self) -> str | None:
        return choice(self.base_model, self.tuning)

    @property
    def family(self) -> str | None:
        return family(self.recipe, self.config, self.base_model, self.tuning)

    def after(self, seen: float) -> Run:
        """With `unique` up to date: a mixture's distinct data grows with its length."""
        if self.unique_source != FROM_SOURCES:
            return self
        return replace(self, unique=float(distinct_data(self.sources, max(self.planned or 1.0, seen))))

    def revised(self, **changes: Any) -> Run:
        return replace(self, revision=self.revision + 1, **changes)

    def count_params(self, convention: ParamsConvention | None) -> float:
        """A run that was given one count only, as imported runs are, has it under every convention."""
        if convention == "trainable" and self.trainable_params:
            return self.trainable_params
        if convention == "non_embedding" and self.embedding_params and self.embedding_params < self.params:
            return self.params - self.embedding_params
        return self.params


class Observation(_Record, frozen=True, kw_only=True, tag="observation"):
    """One evaluation. JSON has no NaN or infinity, so a value that is not finite comes back as None."""

    attempt: Name
    seen: Count
    loss: float | None
    has_loss: bool = True  # False if none was logged, which is not a loss that diverged
    score: float | None = None
    metrics: dict[str, float | None] = {}  # the other scalars of this validation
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
    # Given to a run, which may not overrule what the study's losses mean. `id` is then that of its attempt.
    by_run: bool = False


Record = Run | Observation | Label | Configure
R = TypeVar("R", bound=Record)


def next_clock(events: Iterable[Event]) -> int:
    """A clock later than all of these, even if a machine whose time runs ahead wrote them."""
    return max([time.time_ns(), *(event.clock + 1 for event in events)])


def in_order(event: Event) -> tuple[int, str]:
    return event.clock, event.id


class _Header(msgspec.Struct):
    format: int
    kind: str = ""


_ENCODER = msgspec.json.Encoder(enc_hook=lambda scalar: scalar.item(), order="deterministic")
_DECODER = msgspec.json.Decoder(Record)
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)
_KINDS = ("run", "observation", "label", "configure")
# The last field of a JSON object. It covers every byte before it.
_SEAL = b',"crc":"%08x"}'
_SEAL_BYTES = len(_SEAL % 0)
_AFTER_SEAL = re.compile(rb'(?<="crc":"[0-9a-f]{8}"\})')


def sealed(content: bytes) -> bytes:
    """A JSON object with its checksum."""
    return content[:-1] + _SEAL % zlib.crc32(content[:-1])


def has_seal(content: bytes) -> bool:
    return content[-_SEAL_BYTES:].startswith(_SEAL[:8])


def seal_holds(content: bytes) -> bool:
    return content[-_SEAL_BYTES:] == _SEAL % zlib.crc32(content[:-_SEAL_BYTES])


def checked(record: R, keep_text: Collection[str] = ()) -> R:
    """The record as it may be stored. A user's hyperparameters must pass through here, or `safe_config`."""
    if isinstance(record, Run) and isinstance(record.config, Mapping):
        record = replace(record, config=safe_config(record.config, keep_text))
    return _as_read(record)


def _as_read(record: R) -> R:
    """As a reader will get it, with credentials masked. One that no reader would accept is refused."""
    try:
        return cast(R, _DECODER.decode(_ENCODER.encode(_masked(record))))
    except (*_UNREADABLE, AttributeError, TypeError) as error:
        raise AdvisorError(f"this {type(record).__name__.lower()} cannot be stored: {error}") from None


def to_line(record: Record) -> bytes:
    """Every record reaches a store or a spool this way. Equal records give equal lines."""
    return sealed(_ENCODER.encode(_as_read(record))) + b"\n"


def from_lines(lines: bytes, place: object) -> tuple[list[Record], int]:
    """The records in these lines, and the number of lines that are damaged."""
    each = list(filter(None, map(bytes.strip, lines.split(b"\n"))))
    if all(map(seal_holds, each)):
        with suppress(*_UNREADABLE):
            return _DECODER.decode_lines(lines), 0
    records: list[Record] = []
    damaged = 0
    for line in each:
        if (record := _from_line(line, place)) is not None:
            records.append(record)
            continue
        damaged += 1
        # A damaged line break joins two good lines.
        first, *others = _AFTER_SEAL.split(line)
        pieces = [first, *(other[1:] for other in others)]
        records += filter(None, (_from_line(piece, place) for piece in pieces if seal_holds(piece)))
    return records, damaged


def _from_line(line: bytes, place: object) -> Record | None:
    intact = seal_holds(line)
    if not intact and has_seal(line):
        return None
    try:
        record: Record = _DECODER.decode(line)
    except _UNREADABLE:
        with suppress(*_UNREADABLE):
            header = msgspec.json.decode(line, type=_Header)
            # A familiar record with no checksum is one of format 1, whose number is damaged.
            if header.format > FORMAT and (intact or header.kind not in _KINDS):
                raise NewerFormat.at(place, header.format) from None
        return None
    return record if intact or record.format == 1 else None


def _masked(record: Record) -> Record:
    if isinstance(record, Observation):
        return replace(record, metrics={mask_label(name): x for name, x in record.metrics.items()})
    if isinstance(record, Configure):
        return replace(record, changes=masked_throughout(record.changes))
    labels = ("recipe", "loss_name", "score_name", "schedule", "base_model", "tuning")
    texts = {name: mask_credentials(text) for name in ("name", "reason") if (text := getattr(record, name))}
    texts |= {name: mask_label(text) for name in labels if (text := getattr(record, name, None))}
    if isinstance(record, Run) and record.reason and record.status in ("failed", "preempted"):
        texts["reason"] = safe_failure(record.reason)
    if isinstance(record, Run):
        record = replace(record, sources={mask_label(name): x for name, x in record.sources.items()})
    return replace(record, **texts)
