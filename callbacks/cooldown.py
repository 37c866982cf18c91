"""Takes over the learning rate for a cooldown. Every rank has one, and all follow the same steps."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from advisor.advice.stopping.cooldown import rate_factor

from .loop import Loop


class RateController:
    """Lowers the rate of every parameter group in a straight line to zero, and then ends the run.

    `steps` are those at which the decay starts and ends, and `saved` is the `state()` of a checkpoint.
    """

    def __init__(self, loop: Loop, steps: tuple[int, int], saved: dict[str, Any] | None = None) -> None:
        self._loop, self.steps = loop, steps
        resumed = saved if saved and tuple(saved["steps"]) == steps else {}
        self._start: int = resumed.get("start", max(steps[0], loop.position.step))
        # Each group's rate when the decay began.
        self._rates: list[float] | None = resumed.get("rates")

    def set_rates(self) -> None:
        """Call it before each batch and again before each step, since a module may set rates in between."""
        loop = self._loop
        if (step := loop.position.step) < self._start:
            return
        groups = loop.param_groups
        # A group that is added in mid-decay, as when layers are unfrozen, joins it.
        known = self._rates or []
        self._rates = known + [float(group["lr"]) for group in groups[len(known) :]]
        factor = rate_factor(step, self._start, self.steps[1])
        for group, rate in zip(groups, self._rates, strict=False):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate * factor)  # a compiled step holds on to this tensor
            else:
                group["lr"] = rate * factor
        loop.overrule_schedulers()

    def batch_ended(self) -> None:
        if self._rates is not None:
            self.set_rates()  # for whatever logs the next batch's rate before we are called again
        if self._loop.position.step >= self.steps[1]:
            self._loop.validate_and_stop()

    def state(self) -> dict[str, Any]:
        return {"steps": list(self.steps), "start": self._start, "rates": self._rates}


def obstacle(loop: Loop) -> str | None:
    """Why the rate cannot be taken over, if it cannot."""
    groups = loop.param_groups
    if not loop.automatic:
        return "the module uses manual optimization"
    if not groups or any(group.get("lr") is None for group in groups):
        return "the optimizer has no learning rate to set"
    return loop.rate_owner and f"{loop.rate_owner} sets it"
