"""A run's learning rate: what it is now, and what it was expected to be."""

import math
from concurrent.futures import Future
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.parameter import is_lazy

from advisor.data.arrays import Floats
from advisor.data.background import at_hand, failed
from advisor.forecast.schedule import Schedule

from ..counting.params import whole_shape
from ..loop import Loop
from .horizon import Horizon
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
        self._optimizer, self._group = _main_group(loop)
        # Strategies may have wrapped a lone optimizer since its scheduler was made.
        alone = len(loop.optimizers) == 1
        self._configs = [
            each for each in loop.schedulers if alone or each.scheduler.optimizer is self._optimizer
        ]
        self.has_scheduler = bool(self._configs)
        self._on_plateau = any(config.reduce_on_plateau for config in self._configs)
        self._foreseeable = bool(self._configs) and not self._on_plateau
        group = self._optimizer.param_groups[self._group]
        self._initial = _number(group.get("lr"))
        self._noted: Any = self._initial
        self._asked = _number(group.get("max_lr", group.get("initial_lr")))
        # Of the steps taken. A rate that is a tensor joins them only when it is read from its device.
        self._lowest, self._highest, self._stepped = math.inf, 0.0, False
        self._updates = 0
        self._coming: Future[Floats | None] = at_hand(None)
        self._read_at: list[float] | None = None
        self._expected: Floats | None = None
        #: The rate of the latest step, as of the last `update`.
        self.now: float | None = None
        #: Whether the rate has changed though the Trainer knows of no scheduler.
        self.by_hand = False
        #: Pairs of (batches done, rate) over the whole run; a resume starts from those in its checkpoint.
        self.known: list[list[float]] = []
        #: Batches that the run's length includes, and that an earlier Trainer's schedule covered.
        self.earlier = 0.0
        self._hook = None
        # An optimizer's hook costs a step less than a callback's does. DeepSpeed's optimizers take none,
        # and a rate is made a tensor for a compiled step, which the hook would become part of.
        is_tensor = isinstance(group.get("lr"), Tensor)
        if "_optimizer_step_post_hooks" in vars(self._optimizer) and not is_tensor:
            self._hook = self._optimizer.register_step_post_hook(self.note)
        #: Whether to `note` before each batch too, since the Trainer may not see a compiled step.
        self.by_batch = is_tensor and self.has_scheduler

    @property
    def notes_itself(self) -> bool:
        return self._hook is not None

    def note(self, *_: object) -> None:
        """At an optimizer step: the user's code may set the rate until then, and a scheduler right after."""
        rate = self._optimizer.param_groups[self._group].get("lr")
        self._stepped = True
        if isinstance(rate, (float, int)):
            self._noted = rate
            if rate > self._highest:
                self._highest = rate
            if rate < self._lowest:
                self._lowest = rate
        else:  # schedulers change a tensor in place
            self._noted = rate.detach().clone() if isinstance(rate, Tensor) else _number(rate)

    def update(self) -> None:
        """After the first batch and at each validation. This may wait for the device."""
        self._updates += 1
        first = self._updates == 1
        if not (self._stepped or first):
            self.note()  # the optimizer is stepped in some way of its own
        if self._noted is not None:
            self.now = float(self._noted)
        if self.now is not None and self._stepped:
            self._lowest, self._highest = min(self._lowest, self.now), max(self._highest, self.now)
            # Until more steps come, a first one at another rate than the optimizer's is of a warm-up.
            varies = self.now != self._initial if first else self._lowest < self._highest
            self.by_hand = varies and not self._configs
        self._stepped = False

    def release(self) -> None:
        if self._hook is not None:
            self._hook.remove()

    def resume(self, state: dict[str, Any]) -> None:
        self.known, self.earlier = state["rates"], state.get("earlier", 0.0)
        if highest := state.get("highest_by_hand"):
            self.by_hand, self._lowest, self._highest = True, 0.0, max(self._highest, highest)

    def state(self) -> dict[str, Any]:
        by_hand = {"highest_by_hand": float(self._highest)} if self.by_hand else {}
        return {"rates": self.known, "earlier": self.earlier} | by_hand

    def family(self, schedule: Schedule | None) -> str:
        if self._on_plateau:
            return "plateau"
        if not self._configs:
            return "custom" if self.by_hand else "constant"
        shape = schedule.name if schedule else None
        return self._loop.schedule_family or family_of(self._configs[-1].scheduler, shape)

    def look_ahead(self, horizon: Horizon) -> Future[Any]:
        """Start reading the schedulers. `read` gives the result, or raises what this did."""
        self._read_at = None if self.now is None else [horizon.done - 1, self.now]
        if self._read_at and self._foreseeable:
            try:
                self._coming = coming_rates(self._loop, horizon, self._configs, self._group)
            except Exception as error:
                self._coming = failed(error)
        return self._coming

    def read(self) -> Schedule | None:
        """The whole schedule, or None if it cannot be known."""
        if self._read_at is None:
            return None
        self.known = [*(pair for pair in self.known if pair[0] < self._read_at[0]), self._read_at]
        if not self._foreseeable:
            return self._unscheduled()
        self._expected = self._coming.result()
        if self._expected is None:
            return None
        self.known += self._expected.tolist()
        batches, rates = np.maximum(self.known, 0).T
        shape = shape_of(batches / batches[-1], rates)
        return Schedule.sampled((self.earlier + batches) / (self.earlier + batches[-1]), rates, shape)

    def revised(self, schedule: Schedule | None, horizon: Horizon, *, newly_planned: bool) -> Schedule | None:
        """What the latest rate, or a planned end that was unknown before, makes of `schedule`."""
        if not self._foreseeable:
            fresh = self._unscheduled() if self.now is not None else None
            return schedule if schedule and fresh and schedule.name == fresh.name else fresh
        if not self._as_expected(batch := horizon.done - 1):
            self._expected, self.known = None, [pair for pair in self.known if pair[0] < batch]
            return None
        if schedule is None and newly_planned:
            self.look_ahead(horizon)
            return self.read()
        return schedule

    def peak(self) -> float | None:
        """The highest rate of the run. None if only the start of a warm-up or the end of a decay is known."""
        unread = self._expected is None and self._updates == 1
        if self._foreseeable and (unread or not self.known or self.known[0][0] > 0):
            return None
        if self.by_hand and self._lowest == self._highest:
            return None
        peak = float(max([self._highest, *(rate for _, rate in self.known)]))
        # The samples of a schedule may straddle the peak that the user asked for.
        asked = self._asked or peak
        return (asked if math.isclose(peak, asked, rel_tol=SAME_PEAK) else peak) or None

    def _as_expected(self, batch: int) -> bool:
        if self._expected is None or self.now is None:
            return True
        at = int(np.searchsorted(self._expected[:, 0], batch))
        near = self._expected[max(at - 2, 0) : at + 2, 1]
        margin = SURPRISE * max(rate for _, rate in self.known)
        return bool(at == 0 or near.min() - margin <= self.now <= near.max() + margin)

    def _unscheduled(self) -> Schedule | None:
        return None if self.by_hand else Schedule(self.family(None))


def _number(rate: object) -> float | None:
    return float(rate) if isinstance(rate, Real | Tensor) else None


def _main_group(loop: Loop) -> tuple[Any, int]:
    def size(place: tuple[Any, int]) -> int:
        group = place[0].param_groups[place[1]]["params"]
        return sum(math.prod(whole_shape(param)) for param in group if not is_lazy(param))

    places = [(each, index) for each in loop.optimizers for index in range(len(each.param_groups))]
    return max(places, key=size, default=(SimpleNamespace(param_groups=[{}]), 0))
