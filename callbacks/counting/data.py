"""The unit in which a run counts its data, and how much distinct data it has.

Both are decided from the first batch. What cannot be known is asked for, never guessed.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from advisor.data.background import at_hand, in_background
from advisor.data.settings import Unit
from advisor.errors import AdvisorError

from ..isolation import IsolationFailed, isolated
from ..loop import Loop
from . import batches, loaders
from .batches import Count, Counter
from .datasets import count_tokens
from .loaders import Share, Unknowable

CountOption = Unit | Callable[[Any], Any] | None


@dataclass(frozen=True)
class Counting:
    """How every rank counts a step's data."""

    count: Counter
    unit: Unit
    first: Count


@dataclass(frozen=True)
class Unique:
    size: float
    source: str
    # The mean count of an example, where the dataset itself was counted.
    per_example: float | None


def choose_counting(loop: Loop, batch: Any, count: CountOption, unit: Unit | None) -> Counting:
    """Where a step draws its own batches, `batch` is the list of them."""
    sample = batch[0] if loop.draws_freely else batch
    sizes = [_first_size(loader) for loader in loop.training_loaders()]
    if callable(count):
        counter = batches.users_counter(count)
        first = _try_users(counter, sample)
        unit = unit or _unit_of(first, sample, sizes)
    else:
        unit = count or unit or "examples"
        counter = _standard_counter(loop, sample, unit, sizes)
        first = counter(sample)
    if not loop.draws_freely:
        return Counting(counter, unit, first)

    # A function that gives more than one batch can hold counts the whole step.
    room = sum(size or 0 for size in sizes) if unit == "examples" else 0
    whole_step = callable(count) and first > (
        room or sum(array.numel() for array in batches.arrays_in(sample))
    )

    def count_drawn(drawn: list[Any]) -> Count:
        return sum(map(counter, drawn[-1:] if whole_step else drawn))

    return Counting(count_drawn, unit, count_drawn(batch))


def count_unique(
    loop: Loop, batch: Any, count: CountOption, unit: Unit, given: float | None
) -> Future[Unique]:
    """What the samplers cannot tell is refused at once, and what the dataset cannot, by the result."""
    if given is not None:
        if count is None and unit == "examples":
            _require_examples(loop, batch, given)
        return at_hand(Unique(given, "given", None))

    def refusal(why: object) -> AdvisorError:
        fix = f"the number of distinct {unit}" if count else "and count='examples' or 'tokens' as its unit"
        return AdvisorError(f"cannot count the distinct training data: {why}; pass unique=, {fix}")

    try:
        shares = loaders.distinct_data(loop)
    except Unknowable as reason:
        raise refusal(reason) from None
    examples = sum(len(share.indices) for share in shares)
    if unit == "examples":
        return at_hand(Unique(examples, "sampler", 1.0))
    reading = isolated(lambda: _tokens(shares, count))

    def counted() -> Unique:
        try:
            tokens = reading.result()
        except IsolationFailed as error:
            raise refusal(f"reading the dataset failed ({error})") from None
        if isinstance(tokens, Unknowable):
            raise refusal(tokens)
        return Unique(tokens, "dataset", tokens / examples)

    return in_background(counted)


def _tokens(shares: list[Share], count: CountOption) -> int | Unknowable:
    def counter_for(batch: Any) -> Counter:
        return batches.users_counter(count) if callable(count) else batches.token_counter(batch)

    try:
        return sum(count_tokens(share, counter_for) for share in shares)
    except Unknowable as reason:
        return reason


def _standard_counter(loop: Loop, batch: Any, unit: Unit, sizes: list[int | None]) -> Counter:
    def counter_for(part: Any, size: int | None) -> Counter:
        return batches.token_counter(part) if unit == "tokens" else batches.example_counter(part, size)

    if len(sizes) == 1:
        return counter_for(batch, sizes[0])
    counters = list(map(counter_for, loop.split(batch), sizes))

    def count(batch: Any) -> Count:
        # A loader that has run out gives None.
        return sum(c(part) for c, part in zip(counters, loop.split(batch), strict=True) if part is not None)

    return count


def _first_size(loader: Any) -> int | None:
    size, examples = loaders.batching(loader)
    return min(size, examples) if size and examples else size


def _try_users(counter: Counter, batch: Any) -> Count:
    try:
        return counter(batch)
    except Exception as error:
        raise AdvisorError(
            f"count must give one number for a training batch, but raised {error!r}"
        ) from error


def _unit_of(first: Count, batch: Any, sizes: list[int | None]) -> Unit:
    """A function that counts anything but the examples themselves counts their parts."""
    if getattr(first, "is_meta", False):
        return "tokens"
    counted = int(first)  # the run's one wait for its device, which `unit=` spares
    if None not in sizes:
        return "examples" if counted <= sum(size or 0 for size in sizes) else "tokens"
    arrays = batches.arrays_in(batch)
    return "examples" if not arrays or any(counted in array.shape[:1] for array in arrays) else "tokens"


def _require_examples(loop: Loop, batch: Any, unique: float) -> None:
    """A size in tokens must never be set against a count of sequences."""
    sources = loop.training_loaders()
    sized = all(map(loaders.is_sized, sources))
    if sized and unique <= sum(len(loader.dataset) for loader in sources):
        return
    more_to_come = not sized or loop.reloads or loop.world_size > 1
    if batches.holds_sequences(batch) or not more_to_come:
        raise AdvisorError(
            f"unique is {unique:g}, but of what? Pass count='tokens', 'examples' or a function of the batch"
        )
