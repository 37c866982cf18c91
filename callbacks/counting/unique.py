"""How much distinct data a run has: the user's word, or the samplers' examples times their mean count."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from advisor.data.arrays import Floats
from advisor.data.quantities import format_quantity
from advisor.data.sources import FROM_SOURCES, Source, distinct_data

from ..trainers.loop import Loop
from .batches import BatchCounter
from .length import Length
from .loaders import Unknowable, distinct_examples, draws, examples_held, is_sized

# The count of a pass may differ by this share from what was expected, as padded and dropped batches make it.
SAME_COUNT = 0.05
# Repeats are very uneven if this share of the draws goes to examples that come so many times as often as
# the rarest tenth.
UNEVEN_SHARE, UNEVEN_FACTOR = 0.02, 4
# The tokens in a loader are estimated from one batch, so only this much more than that shows a repeat.
CLEARLY_MORE = 1.5


class Unique:
    """Made at the end of the first batch.

    `source` is "given", "sources" or "sampler"; in tokens "estimated" and after a whole pass "pass"; or else
    "unknown", and then `size` is that of an epoch, which serves to judge the run's curve.
    """

    def __init__(
        self,
        loop: Loop,
        length: Length,
        counter: BatchCounter,
        given: float | None,
        sources: dict[str, Source],
    ) -> None:
        self._sources, self._unit_in_doubt = sources, counter.unit_in_doubt
        self._loop, self._length, self._unit = loop, length, counter.unit
        self._checked = False
        self._examples: int | None = None
        #: Why no fit can use the run, with the option that mends it.
        self.problem: str | None = None
        why = "its tokens come from several loaders, or in batches that the step draws itself"
        try:
            self._examples = distinct_examples(loop)
        except Unknowable as reason:
            why = str(reason)

        if given:
            self.size, self.source = given, "given"
            self._check_unit("`unique=`", given)
        elif sources:
            self.size, self.source = float(distinct_data(sources, length.plan() or length.seen)), FROM_SOURCES
            if scarce := sum(source.unique or 0 for source in sources.values() if source.weight):
                # A size in tokens that is taken for sequences leaves the source short of one epoch.
                repeated = any(source.epochs(length.plan() or 0) >= 1 for source in sources.values())
                self._check_unit("the size in `sources=`", scarce, plausible=repeated)
        elif self._examples and self._unit == "examples":
            self.size, self.source = self._examples, "sampler"
        elif self._examples and length.per_example:
            self.size, self.source = round(self._examples * length.per_example), "estimated"
        else:
            self.size, self.source = max(length.per_epoch or length.plan() or length.seen, 1), "unknown"
            fix = (
                "and `count=` as its unit"
                if counter.unit_in_doubt
                else f"the number of distinct {self._unit}"
            )
            self.problem = f"cannot count the distinct training data: {why}; pass `unique=`, {fix}"

    def cautions(self) -> Iterator[str]:
        """Where the loaders show a mixture that `sources=` does not describe."""
        loaders, plan = self._loop.training_loaders(), self._length.plan()
        each = 1 if self._unit == "examples" else self._length.per_example
        if not (each and all(map(is_sized, loaders))):
            return
        if self._sources and plan and not self.problem:
            needed, held = float(distinct_data(self._sources, plan)), (examples_held(self._loop) or 0) * each
            if needed > CLEARLY_MORE * held > 0:
                yield (
                    f"by `sources=` this run sees {format_quantity(needed)} distinct {self._unit}, but its "
                    f"loaders hold {format_quantity(held)}. Name every source that repeats, with its size."
                )
        elif not self._sources and (uneven := _uneven(*draws(self._loop))):
            examples, weight, factor = uneven
            scarce = {"unique": format_quantity(examples * each), "weight": float(f"{weight:.3g}")}
            yield (
                f"training draws {examples:,.0f} of its examples {format_quantity(factor)} times as often "
                "as the rest. To count their epochs and be advised on their weight, pass "
                f"`sources={ {'scarce': scarce} }`."
            )

    def state(self) -> dict[str, Any]:
        return {"examples": self._examples}

    def resume(self, saved: dict[str, Any]) -> bool:
        """Whether the checkpoint is of the same data, whose size then goes on as it was."""
        size, settled = saved["identity"][1], saved.get("unique_source") not in ("estimated", "unknown")
        if FROM_SOURCES in (self.source, saved.get("unique_source")):  # the fresh data may be other shards
            return True
        if self.source in ("given", "sampler") and settled:
            return bool(size == self.size)
        if saved.get("examples", self._examples) != self._examples:
            return False
        if self.source in ("estimated", "unknown"):
            self.size = size
        if self.source == "estimated" and settled:
            self.source = "pass"
        return True

    def update(self) -> None:
        if self.source == "estimated" and self._examples and self._length.per_example:
            self.size = round(self._examples * self._length.per_example)

    def pass_ended(self) -> str | None:
        """Settle the size by the first whole pass, or check it. Returns what the user should know."""
        self.update()
        counted, expected = self._length.last_pass, self._length.examples_in_pass
        if self._checked or not counted or (self.problem and self.source == "given"):
            return None
        self._checked = True
        if self.source == "estimated" and self._examples and expected:
            self.size, self.source = round(self._examples * counted / expected), "pass"
        elif self.source == "unknown":
            self.size = counted
        elif self.source == "sampler" and expected and _differ(counted, expected):
            self.problem = (
                f"a pass over the training data counted {counted:,.0f} examples, but its loader hands out "
                f"{expected:,.0f}; pass `count=`, a function of the batch, or `unique=`"
            )
        elif (
            self.source == "given"
            and _differ(counted, self.size)
            and not (self._loop.limits_epochs or self._sources)
        ):
            # It may be meant, as with windows of a text that overlap or are drawn at random.
            return (
                f"a pass over the training data held {format_quantity(counted)} {self._unit}, but `unique=` "
                f"is {format_quantity(self.size)}, so each counts as {counted / self.size:.3g} epochs. If "
                "that is not so, correct `unique=` or `count=`, or give ranks and workers different data."
            )
        return None

    def _check_unit(self, option: str, size: float, *, plausible: bool = True) -> None:
        """A size in tokens must never be set against a count of sequences."""
        loaders = self._loop.training_loaders()
        could_be_examples = all(map(is_sized, loaders)) and size <= sum(len(each.dataset) for each in loaders)
        if self._unit_in_doubt and not (plausible and could_be_examples):
            self.problem = f"{option} is {size:g}, but of what? Pass `count=` as 'tokens' or 'examples'"


def _uneven(times: Floats, sizes: Floats) -> tuple[float, float, float] | None:
    """The examples that are drawn far more than the rest: their number, their weight, and by what factor."""
    order = np.argsort(times)[np.count_nonzero(times == 0) :]
    times, sizes = times[order], sizes[order]
    often = times >= UNEVEN_FACTOR * times[np.searchsorted(sizes.cumsum(), sizes.sum() / 10)]
    if (weight := (times * sizes)[often].sum() / (times @ sizes)) < UNEVEN_SHARE:
        return None
    means = [np.average(times[part], weights=sizes[part]) for part in (often, ~often)]
    factor = means[0] / means[1]
    return (sizes[often].sum(), weight, factor) if factor >= UNEVEN_FACTOR else None


def _differ(one: float, other: float) -> bool:
    return not math.isclose(one, other, rel_tol=SAME_COUNT)
