"""A fitted law, as users hold it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..advice.allocation.costs import Budget
from ..advice.allocation.data_worth import DataWorth, data_needed, data_worth
from ..advice.allocation.frontier import Frontier, OutOfReach, cheapest, frontier, ratio_exponent
from ..advice.allocation.recommendation import Recommendation, Uncertain
from ..advice.findings import Finding, examine_fit, examine_question
from ..data import serialization
from ..data.arrays import Floats, Points
from ..data.quantities import Quantity, parse_quantity
from ..data.settings import Settings
from ..errors import AdvisorError
from ..forecast.curve.neighbours import Memory
from ..forecast.surface.auto.posterior import AutoSurface
from ..forecast.surface.base import Forecast, Surface, forecast
from ..forecast.surface.evidence import Evidence
from ..forecast.surface.named import NamedSurface
from .arguments import Sizes, checked_level, one_budget, several
from .logged import Logged
from .recommending import judged, money, question, stored_target


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    law: str
    surface: Surface
    evidence: Evidence
    settings: Settings
    memory: Memory
    recipe: str | None = None
    logged: Logged = field(default_factory=Logged)

    def __repr__(self) -> str:
        return f"Fit({self.law}, {len(self.evidence)} results from {len(self.evidence.names)} runs)"

    @property
    def constants(self) -> dict[str, float]:
        """In the paper's symbols and raw units. Empty for `auto`, which constants alone do not describe."""
        return {name: float(values[0]) for name, values in self._draws.items()}

    def constant_intervals(self, level: float = 0.9) -> dict[str, tuple[float, float]]:
        """From the bootstrap over runs; empty without draws."""
        tails = [(1 - checked_level(level)) / 2, (1 + level) / 2]
        return {
            name: tuple(np.quantile(x[1:], tails).tolist()) for name, x in self._draws.items() if len(x) > 1
        }

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """Reasons not to trust this fit."""
        return examine_fit(self.evidence, self.surface) + self.logged.confounds

    def findings_at(self, points: Points) -> tuple[Finding, ...]:
        """Further reasons not to trust its answer for these runs."""
        return examine_question(self.evidence, self.surface, points)

    def predict(
        self, params: ArrayLike, unique: ArrayLike, seen: ArrayLike, level: float = 0.9
    ) -> Forecast[Any]:
        """The loss of a run that is planned for, and ends at, `seen`. Arrays broadcast."""
        counts = [_counts(x, name) for x, name in ((params, "params"), (unique, "unique"), (seen, "seen"))]
        try:
            shape = np.broadcast_shapes(*(x.shape for x in counts))
        except ValueError:
            raise AdvisorError(
                f"params, unique and seen differ in shape: {[x.shape for x in counts]}"
            ) from None
        flat = forecast(self.surface, Points.of(*counts), checked_level(level))
        return Forecast(*(x.reshape(shape) if shape else x.item() for x in (flat.loss, flat.low, flat.high)))

    def recommend(
        self,
        unique: Quantity | None = None,
        compute: Quantity | None = None,
        *,
        params: Quantity | None = None,
        loss: float | None = None,
        gpu_hours: Quantity | None = None,
        work: float | None = None,
        sizes: Sizes | None = None,
        level: float = 0.9,
    ) -> Recommendation:
        """The best size and epochs on `unique` data, or on fresh data without it; by default for the target.

        `compute` (FLOPs), `gpu_hours` or `work` (params x seen) caps the cost. `params` fixes the model.
        With `loss`, the cheapest run that reaches it, or OutOfReach.
        """
        if all(given is None for given in (unique, compute, loss, gpu_hours, work)):
            unique, compute = stored_target(self)
        asked = question(self, unique, params, sizes, level)
        cap = one_budget(self.settings, self.logged.throughput, flops=compute, gpu_hours=gpu_hours, work=work)
        if loss is None:
            return judged(self, asked.recommend(cap), level)
        try:
            return judged(self, cheapest(asked, parse_quantity(loss, "the target loss"), cap), level)
        except OutOfReach as error:
            error.best = judged(self, error.best, level)
            raise

    def allocate(
        self,
        budget: Quantity,
        *,
        data_price: float,
        flop_price: float | None = None,
        hour_price: float | None = None,
        sizes: Sizes | None = None,
        level: float = 0.9,
    ) -> Recommendation:
        """The best params, unique and seen for a sum of money, given the price of one unit of unique data."""
        cap = money(self, budget, data_price, flop_price, hour_price)
        return judged(self, question(self, None, None, sizes, level).recommend(cap), level)

    def frontier(
        self,
        unique: Quantity,
        computes: Sequence[Quantity] | None = None,
        *,
        sizes: Sizes | None = None,
        level: float = 0.9,
    ) -> Frontier:
        """The best run on this data at each of a range of budgets, in FLOPs."""
        works = None
        if computes is not None:
            works = several(computes, "computes") * Budget.flops(1.0, self.settings).work_at(1.0)
        found = frontier(question(self, unique, None, sizes, level), works)
        steps = tuple(judged(self, step, level) for step in found.steps)
        return replace(found, steps=steps, best=judged(self, found.best, level))

    def data_worth(
        self,
        unique: Quantity,
        compute: Quantity | None = None,
        factor: float = 2.0,
        *,
        gpu_hours: Quantity | None = None,
        sizes: Sizes | None = None,
        level: float = 0.9,
    ) -> DataWorth:
        """What `factor` times the data would buy under the same budget, in loss and in compute."""
        cap = one_budget(self.settings, self.logged.throughput, flops=compute, gpu_hours=gpu_hours)
        worth = data_worth(question(self, unique, None, sizes, level), cap, parse_quantity(factor, "factor"))
        return replace(worth, best=judged(self, worth.best, level))

    def data_needed(self, params: Quantity, share: float = 0.02, *, level: float = 0.9) -> Uncertain:
        """The unique data at which this model's loss is within `share` of what unlimited data would give."""
        if not 0 < share < 1:
            raise AdvisorError(f"the share of overfitting lies between 0 and 1, such as 0.02, not {share}")
        return data_needed(question(self, None, params, level=level), share)

    def ratio_exponent(self, level: float = 0.9) -> Uncertain | None:
        """With fresh data, the best seen per parameter grows as compute to this power, if there is a best."""
        return ratio_exponent(question(self, None, sizes=(), level=level))

    def to_bytes(self) -> bytes:
        """An `auto` fit as plain data, for sharing through a store."""
        if not isinstance(self.surface, AutoSurface):
            raise AdvisorError(f"only auto fits are shared; keep a {self.law} fit by its constants")
        return serialization.encode(
            (self.surface, self.evidence, self.settings, self.memory, self.recipe, self.logged)
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Fit:
        return cls(
            "auto",
            *serialization.decode(data, tuple[AutoSurface, Evidence, Settings, Memory, str | None, Logged]),
        )

    @property
    def _draws(self) -> dict[str, Floats]:
        return self.surface.estimate.constants if isinstance(self.surface, NamedSurface) else {}


def _counts(given: ArrayLike, name: str) -> Floats:
    values = np.asarray(given)
    if values.dtype.kind not in "iuf" or not ((values > 0) & np.isfinite(values)).all():
        return np.reshape([parse_quantity(value, name) for value in values.ravel().tolist()], values.shape)
    return values.astype(float)
