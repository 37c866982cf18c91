"""A run's learning rate: what it is now, and what it was expected to be."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.parameter import is_lazy

from advisor.data.arrays import Floats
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
        self._noted: Any = None
        self._highest = 0.0
        self._expected: Floats | None = None
        #: Pairs of (batches done, rate) over the whole run; a resume starts from those in its checkpoint.
        self.known: list[list[float]] = []
        #: Batches that the run's length includes, and that an earlier Trainer's schedule covered.
        self.earlier = 0.0

    def note(self) -> None:
        """Call it before each batch: by validation the scheduler has already moved on."""
        rate = self._optimizer.param_groups[self._group].get("lr")
        if isinstance(rate, Tensor):
            rate = rate.detach().clone()  # schedulers change it in place
        elif rate is not None and rate > self._highest:
            self._highest = rate
        self._noted = rate

    @property
    def now(self) -> float | None:
        """The rate of the latest batch."""
        return None if self._noted is None else float(self._noted)

    def family(self, schedule: Schedule | None) -> str:
        if self._on_plateau or not self._configs:
            return "plateau" if self._on_plateau else "constant"
        shape = schedule.name if schedule else None
        return self._loop.schedule_family or family_of(self._configs[-1].scheduler, shape)

    def read(self, horizon: Horizon) -> Schedule | None:
        """The whole schedule, or None if it cannot be known."""
        if (now := self.now) is None:
            return None
        self.known = [pair for pair in self.known if pair[0] < horizon.done - 1] + [[horizon.done - 1, now]]
        if self._on_plateau or not self._configs:
            self._expected = None if self._on_plateau else np.array([[0.0, now]])
            return Schedule(self.family(None))
        self._expected = coming_rates(self._loop, horizon, self._configs, self._group)
        if self._expected is None:
            return None
        self.known += self._expected.tolist()
        batches, rates = np.maximum(self.known, 0).T
        shape = shape_of(batches / batches[-1], rates)
        return Schedule.sampled((self.earlier + batches) / (self.earlier + batches[-1]), rates, shape)

    def peak(self, horizon: Horizon) -> float | None:
        """The highest rate of the run. None if only the start of a warm-up or the end of a decay is known."""
        self._highest = max(self._highest, self.now or 0.0)
        if self._configs and not self._on_plateau:
            unread = self._expected is None and horizon.done == 1
            if unread or not self.known or self.known[0][0] > 0:
                return None
        peak = float(max([self._highest, *(rate for _, rate in self.known)]))
        # The samples of a schedule may straddle the peak that the user asked for.
        group = self._optimizer.param_groups[self._group]
        asked = float(group.get("max_lr", group.get("initial_lr", peak)))
        return (asked if math.isclose(peak, asked, rel_tol=SAME_PEAK) else peak) or None

    def check(self, horizon: Horizon) -> bool:
        """Whether the latest rate is the one that `read` expected. If not, the reading is dropped."""
        if self._expected is None or self.now is None:
            return True
        batch = horizon.done - 1
        at = int(np.searchsorted(self._expected[:, 0], batch))
        near, margin = (
            self._expected[max(at - 2, 0) : at + 2, 1],
            SURPRISE * max(rate for _, rate in self.known),
        )
        if at == 0 or near.min() - margin <= self.now <= near.max() + margin:
            return True
        self._expected, self.known = None, [pair for pair in self.known if pair[0] < batch]
        return False

    @property
    def _on_plateau(self) -> bool:
        return any(config.reduce_on_plateau for config in self._configs)


def _main_group(loop: Loop) -> tuple[Any, int]:
    def size(place: tuple[Any, int]) -> int:
        group = place[0].param_groups[place[1]]["params"]
        return sum(math.prod(whole_shape(param)) for param in group if not is_lazy(param))

    places = [(each, index) for each in loop.optimizers for index in range(len(each.param_groups))]
    return max(places, key=size, default=(SimpleNamespace(param_groups=[{}]), 0))
