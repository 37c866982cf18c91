"""Takes over the learning rate for a cooldown. Every rank has one, and all follow the same steps."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor

from advisor.advice.stopping.cooldown import rate_factor

from ..trainers.loop import Loop


class Decay:
    """Lowers the rate of every parameter group in a straight line to zero, and then ends the run.

    `steps` are those at which it is to start and to end. `start` is where it did start, in an earlier job.
    """

    def __init__(self, loop: Loop, steps: tuple[int, int], start: int | None = None) -> None:
        self._loop, self._steps = loop, steps
        self._start = max(steps[0], loop.position.step) if start is None else start
        #: Each group's rate when the decay began.
        self.undecayed: list[float] = []

    @property
    def is_over(self) -> bool:
        return self._loop.position.step >= self._steps[1]

    def apply(self) -> None:
        """Call it before each batch and again before each step, since a module may set rates in between."""
        loop = self._loop
        if (step := loop.position.step) < self._start:
            return
        # A group that is added in mid-decay, as when layers are unfrozen, joins it.
        self.undecayed += [float(group["lr"]) for group in loop.param_groups[len(self.undecayed) :]]
        factor = 0.0 if self.is_over else rate_factor(step, self._start, self._steps[1])
        set_rates(loop.param_groups, (rate * factor for rate in self.undecayed))
        loop.overrule_schedulers()

    def lift(self) -> None:
        """Give the rates back, so that what is saved or trained next does not start from zero."""
        set_rates(self._loop.param_groups, self.undecayed)

    def batch_ended(self) -> None:
        if self.undecayed:
            self.apply()  # for whatever logs the next batch's rate before we are called again
        if self.is_over:
            self._loop.validate_and_stop()

    def state(self) -> dict[str, Any]:
        return {"steps": list(self._steps), "start": self._start, "rates": list(self.undecayed)}


def set_rates(groups: Iterable[dict[str, Any]], rates: Iterable[float]) -> None:
    for group, rate in zip(groups, rates, strict=False):
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(rate)  # a compiled step holds on to this tensor
        else:
            group["lr"] = rate


def obstacle(loop: Loop) -> str | None:
    """Why the rate cannot be taken over, if it cannot."""
    groups = loop.param_groups
    if not loop.automatic:
        return "the module uses manual optimization"
    if not groups or any(group.get("lr") is None for group in groups):
        return "the optimizer has no learning rate to set"
    return loop.rate_owner and f"{loop.rate_owner} sets it"
