"""The unit in which a run counts its data, and how much distinct data it has."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lightning.pytorch import Trainer

from advisor.data.settings import Unit
from advisor.errors import AdvisorError

from . import batches, loaders
from .batches import Count, Counter
from .datasets import count_tokens
from .loaders import Unknowable

CountOption = Unit | Callable[[Any], Any] | None


@dataclass(frozen=True)
class Measure:
    count: Counter
    unit: Unit
    unique: float
    unique_source: str
    # The mean count of an example, where the dataset itself was counted.
    per_example: float | None


def measure_data(
    trainer: Trainer, batch: Any, count: CountOption, unit: Unit | None, unique: float | None
) -> Measure:
    """Decide from the first batch. What cannot be known is asked for, never guessed."""
    sizes = [_first_size(loader) for loader in loaders.training_loaders(trainer)]
    if callable(count):
        counter = batches.users_counter(count)
        counted = _try_users(counter, batch)
        unit = unit or _unit_of(counted, batch, sizes)
    else:
        unit = count or unit or "examples"
        counter = _standard_counter(trainer, batch, unit, sizes)

    if unique is None:
        return _counted(trainer, counter, unit, own_counter=callable(count), told_unit=count is not None)
    if count is None and unit == "examples":
        _require_examples(trainer, batch, unique)
    return Measure(counter, unit, unique, "given", None)


def _counted(
    trainer: Trainer, counter: Counter, unit: Unit, *, own_counter: bool, told_unit: bool
) -> Measure:
    try:
        shares = loaders.distinct_data(trainer)
        examples = sum(len(share.indices) for share in shares)
        if unit == "examples":
            return Measure(counter, unit, examples, "sampler", 1.0)
        counter_for = (lambda _: counter) if own_counter else batches.token_counter
        tokens = sum(count_tokens(share, counter_for) for share in shares)
        return Measure(counter, unit, tokens, "dataset", tokens / examples)
    except Exception as error:  # the user's dataset may refuse to be read here in any way
        why = error if isinstance(error, Unknowable) else f"reading the dataset raised {error!r}"
        fix = (
            f"the number of distinct {unit}" if told_unit else "and count='examples' or 'tokens' as its unit"
        )
        raise AdvisorError(f"cannot count the distinct training data: {why}; pass unique=, {fix}") from None


def _standard_counter(trainer: Trainer, batch: Any, unit: Unit, sizes: list[int | None]) -> Counter:
    def counter_for(part: Any, size: int | None) -> Counter:
        return batches.token_counter(part) if unit == "tokens" else batches.example_counter(part, size)

    if len(sizes) == 1:
        return counter_for(batch, sizes[0])
    split = loaders.batch_splitter(trainer)
    counters = list(map(counter_for, split(batch), sizes))

    def count(batch: Any) -> Count:
        # A loader that has run out gives None.
        return sum(c(part) for c, part in zip(counters, split(batch), strict=True) if part is not None)

    return count


def _first_size(loader: Any) -> int | None:
    size, examples = loaders.batching(loader) or (None, None)
    return min(size, examples) if size and examples else size


def _try_users(counter: Counter, batch: Any) -> Count:
    try:
        return counter(batch)
    except Exception as error:
        raise AdvisorError(
            f"count must give one number for a training batch, but raised {error!r}"
        ) from error


def _unit_of(counted: Count, batch: Any, sizes: list[int | None]) -> Unit:
    """A function that counts anything but the examples themselves counts their parts."""
    if batches.on_device(counted):
        return "tokens"
    if None not in sizes:
        return "examples" if counted <= sum(size or 0 for size in sizes) else "tokens"
    arrays = batches.arrays_in(batch)
    return "examples" if not arrays or any(counted in array.shape[:1] for array in arrays) else "tokens"


def _require_examples(trainer: Trainer, batch: Any, unique: float) -> None:
    """A size in tokens must never be set against a count of sequences."""
    sources = loaders.training_loaders(trainer)
    sized = all((loaders.batching(loader) or (0, None))[1] for loader in sources)
    if sized and unique <= sum(len(loader.dataset) for loader in sources):
        return
    more_to_come = not sized or loaders.reloads(trainer) or trainer.world_size > 1
    if batches.holds_sequences(batch) or not more_to_come:
        raise AdvisorError(
            f"unique is {unique:g}, but of what? Pass count='tokens', 'examples' or a function of the batch"
        )
