"""How much distinct data a run has: the user's word, or the samplers' examples times their mean count."""

import math
from typing import Any

from advisor.data.quantities import format_quantity

from ..trainers.loop import Loop
from .batches import BatchCounter
from .length import Length
from .loaders import Unknowable, distinct_examples, is_sized

# The count of a pass may differ by this share from what was expected, as padded and dropped batches make it.
SAME_COUNT = 0.05


class Unique:
    """Made at the end of the first batch.

    `source` is "given" or "sampler"; in tokens "estimated" and after a whole pass "pass"; or else
    "unknown", and then `size` is that of an epoch, which serves to judge the run's curve.
    """

    def __init__(self, loop: Loop, length: Length, counter: BatchCounter, given: float | None) -> None:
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
            if counter.unit_in_doubt and not self._could_be_examples():
                self.problem = f"`unique=` is {given:g}, but of what? Pass `count=` as 'tokens' or 'examples'"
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

    def state(self) -> dict[str, Any]:
        return {"examples": self._examples}

    def resume(self, saved: dict[str, Any]) -> bool:
        """Whether the checkpoint is of the same data, whose size then goes on as it was."""
        size, settled = saved["identity"][1], saved.get("unique_source") not in ("estimated", "unknown")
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
        elif self.source == "given" and _differ(counted, self.size) and not self._loop.limits_epochs:
            # It may be meant, as with windows of a text that overlap or are drawn at random.
            return (
                f"a pass over the training data held {format_quantity(counted)} {self._unit}, but `unique=` "
                f"is {format_quantity(self.size)}, so each counts as {counted / self.size:.3g} epochs. If "
                "that is not so, correct `unique=` or `count=`, or give ranks and workers different data."
            )
        return None

    def _could_be_examples(self) -> bool:
        """A size in tokens must never be set against a count of sequences."""
        loaders = self._loop.training_loaders()
        return all(map(is_sized, loaders)) and self.size <= sum(len(loader.dataset) for loader in loaders)


def _differ(one: float, other: float) -> bool:
    return not math.isclose(one, other, rel_tol=SAME_COUNT)
