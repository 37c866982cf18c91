"""A run's learning rate: what it is now, and what it was expected to be."""

from typing import Any

import numpy as np
from lightning.pytorch import Trainer

from advisor.data.arrays import Floats
from advisor.forecast.schedule import Schedule

from .horizon import Horizon
from .lookahead import coming_rates, main_group, schedulers_of
from .shapes import family_of, shape_of

# A rate this far from the expected one, as a share of the peak, shows that something else is setting it.
SURPRISE = 0.1


class Rates:
    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._optimizer, self._group = main_group(trainer)
        self._configs = schedulers_of(trainer, self._optimizer)
        self._noted: Any = None
        self._expected: Floats | None = None
        #: Pairs of (batches done, rate) over the whole run; a resume starts from those in its checkpoint.
        self.known: list[list[float]] = []

    def note(self) -> None:
        """Call it before each batch: by validation the scheduler has already moved on."""
        self._noted = self._optimizer.param_groups[self._group].get("lr")

    @property
    def now(self) -> float | None:
        """The rate of the latest batch."""
        return None if self._noted is None else float(self._noted)

    def family(self, schedule: Schedule | None) -> str:
        if self._on_plateau or not self._configs:
            return "plateau" if self._on_plateau else "constant"
        return family_of(self._configs[-1].scheduler, schedule.name if schedule else None)

    def read(self, horizon: Horizon) -> Schedule | None:
        """The whole schedule, or None if it cannot be known."""
        if (now := self.now) is None:
            return None
        self.known = [pair for pair in self.known if pair[0] < horizon.done - 1] + [[horizon.done - 1, now]]
        if self._on_plateau or not self._configs:
            self._expected = None if self._on_plateau else np.array([[0.0, now]])
            return Schedule(self.family(None))
        self._expected = coming_rates(self._trainer, horizon, self._configs, self._group)
        if self._expected is None:
            return None
        self.known += self._expected.tolist()
        batches, rates = np.maximum(self.known, 0).T
        progress = batches / batches[-1]
        return Schedule.sampled(progress, rates, shape_of(progress, rates))

    @property
    def peak(self) -> float | None:
        return max((rate for _, rate in self.known), default=None)

    def surprising(self, batch: int) -> bool:
        """Whether the latest rate, that of this batch, is not the one that `read` expected."""
        if self._expected is None or self.now is None or self.peak is None:
            return False
        at = int(np.searchsorted(self._expected[:, 0], batch))
        near, margin = self._expected[max(at - 2, 0) : at + 2, 1], SURPRISE * self.peak
        return at > 0 and not near.min() - margin <= self.now <= near.max() + margin

    @property
    def _on_plateau(self) -> bool:
        return any(config.reduce_on_plateau for config in self._configs)
