"""A run's learning rate: what it is now, and what it was expected to be."""

import math
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.parameter import is_lazy

from advisor.data.arrays import Floats
from advisor.forecast.schedule import Schedule

from ..counting.horizon import Horizon
from ..counting.params import whole_shape
from ..trainers.loop import Loop
from .lookahead import coming_rates
from .shapes import family_of, shape_of

# A rate this far from the expected one, as a share of the peak, shows that something else is setting it.
SURPRISE = 0.1
# Two readings of one schedule's peak differ by less than this share.
SAME_PEAK = 0.03


class Rates:
    """Those of the parameter group that holds most of the model."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._optimizer, self._index = _main_group(loop)
        # Strategies may have wrapped a lone optimizer since its scheduler was made.
        alone = len(loop.optimizers) == 1
        self._configs = [x for x in loop.schedulers if alone or x.scheduler.optimizer is self._optimizer]
        self.has_scheduler = bool(self._configs)
        self._on_plateau = any(config.reduce_on_plateau for config in self._configs)
        self._foreseeable = self.has_scheduler and not self._on_plateau
        group = self._optimizer.param_groups[self._index]
        self._initial = _number(group.get("lr"))
        self._asked = _number(group.get("max_lr", group.get("initial_lr")))
        self._noted: Any = None
        # Of the batches so far. A rate that is a tensor joins them only when it is read from its device.
        self._lowest, self._highest = math.inf, 0.0
        self._updates = 0
        # Whether the rate has changed though the Trainer knows of no scheduler.
        self._by_hand = False
        # Pairs of (batches done, rate): over the whole run, and as they were read ahead.
        self._known: list[list[float]] = []
        self._expected: Floats | None = None
        #: The rate of the latest batch, as of the last `update`.
        self.now: float | None = None
        #: The highest that the checkpoint knew of.
        self.earlier_peak = 0.0

    def note(self, *, in_step: bool = False) -> None:
        """Before a batch, and again in its step: the user's code may set the rate until then."""
        rate = self._optimizer.param_groups[self._index].get("lr")
        if not isinstance(rate, Tensor):
            self._noted = rate
        elif not in_step:  # schedulers change a tensor in place, and the step may be compiled
            self._noted = rate.detach().clone()

    def batch_ended(self) -> None:
        if isinstance(self._noted, float):
            self._lowest, self._highest = min(self._lowest, self._noted), max(self._highest, self._noted)

    def update(self) -> None:
        """After the first batch and at each validation. This may wait for the device."""
        self._updates += 1
        self.now = _number(self._noted)
        if self.now is not None:
            self._lowest, self._highest = min(self._lowest, self.now), max(self._highest, self.now)
            # Until more steps come, a first one at another rate than the optimizer's is of a warm-up.
            varies = self.now != self._initial if self._updates == 1 else self._lowest < self._highest
            self._by_hand = varies and not self.has_scheduler

    def resume(self, saved: dict[str, Any]) -> None:
        """Call it after the first batch, whose rate it adds to what the checkpoint knew."""
        first, earlier = self._loop.position.batches - 1, saved.get("rates", [])
        self.earlier_peak = max((rate for _, rate in earlier), default=0.0)
        self._known = [*(pair for pair in earlier if pair[0] < first), [first, self.now or 0.0]]
        if highest := saved.get("highest_by_hand"):
            self._by_hand, self._lowest, self._highest = True, 0.0, max(self._highest, highest)

    def state(self) -> dict[str, Any]:
        return {"rates": self._known, "highest_by_hand": float(self._highest) if self._by_hand else None}

    def family(self, schedule: Schedule | None) -> str:
        """The schedule's name in a recipe."""
        if self._on_plateau:
            return "plateau"
        if not self.has_scheduler:
            return "custom" if self._by_hand else "constant"
        shape = schedule.name if schedule else None
        return self._loop.schedule_family or family_of(self._configs[-1].scheduler, shape)

    def read(self, horizon: Horizon) -> Schedule | None:
        """The whole schedule, or None if it cannot be known."""
        if self.now is None:
            return None
        last = horizon.done - 1
        self._known = [*(pair for pair in self._known if pair[0] < last), [last, self.now]]
        if not self._foreseeable:
            return self._unscheduled()
        self._expected = coming_rates(self._loop, horizon, self._configs, self._index)
        if self._expected is None:
            return None
        self._known += self._expected.tolist()
        batches, rates = np.maximum(self._known, 0).T
        return Schedule.sampled(batches / batches[-1], rates, shape_of(batches / batches[-1], rates))

    def revised(self, schedule: Schedule | None, horizon: Horizon, *, newly_planned: bool) -> Schedule | None:
        """What the latest rate, or a planned end that was unknown before, makes of `schedule`."""
        if not self._foreseeable:
            fresh = self._unscheduled() if self.now is not None else None
            return schedule if schedule and fresh and schedule.name == fresh.name else fresh
        if not self._as_expected(batch := horizon.done - 1):
            self._expected, self._known = None, [pair for pair in self._known if pair[0] < batch]
            return None
        return self.read(horizon) if schedule is None and newly_planned else schedule

    def peak(self) -> float | None:
        """The highest rate of the run. None if only the start of a warm-up or the end of a decay is known."""
        unread = self._expected is None and self._updates == 1
        if self._foreseeable and (unread or not self._known or self._known[0][0] > 0):
            return None
        if self._by_hand and self._lowest == self._highest:
            return None
        peak = float(max([self._highest, *(rate for _, rate in self._known)]))
        # The samples of a schedule may straddle the peak that the user asked for.
        asked = self._asked or peak
        return (asked if math.isclose(peak, asked, rel_tol=SAME_PEAK) else peak) or None

    def _as_expected(self, batch: int) -> bool:
        if self._expected is None or self.now is None:
            return True
        at = int(np.searchsorted(self._expected[:, 0], batch))
        near = self._expected[max(at - 2, 0) : at + 2, 1]
        margin = SURPRISE * max(rate for _, rate in self._known)
        return bool(at == 0 or near.min() - margin <= self.now <= near.max() + margin)

    def _unscheduled(self) -> Schedule | None:
        return None if self._by_hand else Schedule(self.family(None))


def _number(rate: object) -> float | None:
    return float(rate) if isinstance(rate, Real | Tensor) else None


def _main_group(loop: Loop) -> tuple[Any, int]:
    def size(place: tuple[Any, int]) -> int:
        group = place[0].param_groups[place[1]]["params"]
        return sum(math.prod(whole_shape(param)) for param in group if not is_lazy(param))

    places = [(each, index) for each in loop.optimizers for index in range(len(each.param_groups))]
    return max(places, key=size, default=(SimpleNamespace(param_groups=[{}]), 0))
