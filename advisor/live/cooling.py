"""A live run's cooldown: whether it may have one, and the one that it is committed to."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from ..advice.stopping.cooldown import CooldownOptions
from ..advice.stopping.verdict import Advice, Cooldown, Verdict
from ..data.curves import Curve
from ..data.quantities import parse_quantity
from ..errors import AdvisorError
from ..forecast.schedule import COOLDOWN, Schedule


@dataclass
class Cooling:
    options: CooldownOptions
    #: The amounts of data seen at which the decay starts and ends, once they are settled.
    span: tuple[float, float] | None = None
    #: The advice that settled them, unless the user did.
    advised: Cooldown | None = None

    @classmethod
    def of(cls, automatic: bool, saved: Mapping[str, Any] | None) -> Cooling:
        """`saved` is a checkpoint's `state()`, which holds only for a run that still asks for a cooldown."""
        if not (automatic and saved):
            return cls(CooldownOptions(automatic))
        advised = msgspec.convert(saved["advised"], Cooldown | None)
        return cls(CooldownOptions(automatic=True), (saved["span"][0], saved["span"][1]), advised)

    def state(self) -> dict[str, Any] | None:
        return {"span": list(self.span), "advised": msgspec.to_builtins(self.advised)} if self.span else None

    def begin(self, advice: Advice) -> tuple[float, float] | None:
        """Adopts the advised cooldown if it is due, and gives its span."""
        advised = advice.cooldown
        if self.span or not (self.options.automatic and advised and advised.moment == "now"):
            return None
        self.advised = replace(advised, worthwhile=True)
        return advised.start, advised.end

    def ends_run(self, advice: Advice, seen: float) -> bool | None:
        """None for a run that has no cooldown to wait for."""
        if advice.verdict == Verdict.DIVERGED or not (self.span or self.options.automatic):
            return None
        if self.span is None:  # one would have begun if the plan had room for it
            return advice.verdict == Verdict.COUNTERPRODUCTIVE
        return self.is_over(seen)

    def is_over(self, seen: float) -> bool:
        return self.span is not None and (seen >= self.span[1] or math.isclose(seen, self.span[1]))

    def applied_to(self, advice: Advice) -> Advice:
        """A run that is being landed needs no word on stopping or on its length."""
        if self.span is None or advice.verdict == Verdict.DIVERGED:
            return advice
        return replace(advice, cooldown=self.advised, warns=False, early_word=None, action=None)

    def schedule(self, curve: Curve) -> Schedule:
        """The rates so far, and then the decay."""
        assert self.span is not None
        start, end = self.span
        seen, rates = np.array([0.0]), np.array([1.0])
        if curve.lr is not None and (before := (curve.seen <= start) & (curve.lr > 0)).any():
            seen, rates = curve.seen[before], curve.lr[before]
        if start > seen[-1]:
            seen, rates = np.append(seen, start), np.append(rates, rates[-1])
        return Schedule.sampled(np.append(seen / end, 1), np.append(rates, 0), COOLDOWN)


def parse_span(span: Any) -> tuple[float, float]:
    if isinstance(span, tuple | list) and len(span) == 2:
        start, end = (0.0 if x == 0 else parse_quantity(x, "cooldown") for x in span)
        if start < end < math.inf:
            return start, end
    raise AdvisorError(f"cooldown is {span!r}; give where the decay starts and ends, such as (4200, 5600)")
