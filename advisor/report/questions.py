"""The amounts of data and compute that a report offers, and the command that asks about any other."""

from __future__ import annotations

import math
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..advice.allocation.costs import Budget
from ..advice.allocation.fitted import Fitted
from ..advice.allocation.mixture import Mixture
from ..advice.allocation.recommendation import Recommendation
from ..data.display import option_name
from ..data.quantities import format_quantity, parse_quantity
from ..data.secrets import hide_password
from .content import Amount, ComputeScale, Controls, data_text

# Multiples of the opening question. Each pair costs a recommendation when the page is written.
DATA_STEPS, COMPUTE_STEPS = [1 / 2, 2, 4], [1 / 16, 1 / 4, 1 / 2, 2, 4, 16]
# Options closer than this ratio would give much the same answer.
_DISTINCT = 1.3
# Fewer epochs than this say little about repeating that data.
_REPEATED = 1.5


@dataclass(frozen=True)
class Questions:
    """`arguments` are those that the fit was made with.

    `source` is how the command line names the runs, or else the Python that stands for them.
    """

    fit: Fitted
    source: Sequence[str] | str
    arguments: Mapping[str, str | None]

    @property
    def scale(self) -> ComputeScale:
        return ComputeScale.of(self.fit.evidence.points, self.fit.settings)

    @cached_property
    def _sizes(self) -> dict[str, float]:
        """The scarce sources that `recommend` assumes, with the one that is repeated most first."""
        runs = self.fit.evidence.points
        sizes = Mixture.of({}, runs).sizes
        return dict(sorted(sizes.items(), key=lambda x: -np.nanmax(runs.source_epochs[x[0]])))

    @property
    def source_name(self) -> str | None:
        """In a mixture, the source whose size the amount of data is."""
        return next(iter(self._sizes), None)

    def _sources(self, data: Amount) -> dict[str, float]:
        return self._sizes | {self.source_name: data} if self.source_name and data else {}

    def about(self, data: Amount) -> dict[str, Any]:
        """The arguments that give this data to `recommend` or `plan`."""
        sources = {name: {"unique": size} for name, size in self._sources(data).items()}
        return {"unique": None, "sources": sources} if sources else {"unique": data}

    def recommend(self, data: Amount, cap: Amount) -> Recommendation:
        return self.fit.recommend(**self.about(data), work=cap)

    def opening(self, earlier: Controls | None, *, asked_data: bool) -> tuple[Amount, Amount]:
        """The study's target; without one, a question that the runs answer without extrapolating.

        A stored amount of data names no source, so in a mixture it counts only if the caller `asked_data`.
        """
        settings, runs = self.fit.settings, self.fit.evidence.points
        scarce, flops = next(iter(self._sizes.values()), None), settings.target_compute
        data = scarce if scarce and not asked_data else settings.target_unique
        if settings.has_target and (flops or not scarce):
            return data, flops and Budget.flops(flops, settings).work_at(1.0)
        repeated, cap = runs.unique[runs.epochs >= _REPEATED], self._round_cap(float(runs.work.max()))
        # Or a watched page would gain an option with every costlier run.
        cap = next((x for x in (earlier.compute if earlier else ()) if x and _near(x, cap)), cap)
        return data or (float(repeated.max()) if len(repeated) else None), cap

    def data_options(self, data: Amount, earlier: Iterable[Amount]) -> dict[Amount, str]:
        """With their labels. All that was offered `earlier` stays, since a reader may have chosen it."""
        largest = next(iter(self._sizes.values()), float(self.fit.evidence.points.unique.max()))
        unit = self.fit.settings.effective_unit + (f" of {self.source_name}" if self.source_name else "")
        steps = [largest, *(_round((data or largest) * step) for step in DATA_STEPS)]
        return {
            x: f"{format_quantity(x)} {unit}{' (your largest)' * (x == largest)}"
            if x
            else "fresh data, never repeated"
            for x in _options({data, *earlier}, steps)
        }

    def compute_options(self, data: Amount, cap: Amount, earlier: Iterable[Amount]) -> dict[Amount, str]:
        """Without a cap, they lead up to what the data can use."""
        scale, centre = self.scale, cap or float(self.recommend(data, None).point.work[0]) / 8
        centre = cap or float(f"{scale.shown(centre):.1g}") / scale.per_work
        # A mixture's recommendation takes several times as long, so it goes without the furthest.
        multiples = COMPUTE_STEPS[1:-1] if self.source_name else COMPUTE_STEPS
        steps = [centre, *(self._round_cap(centre * step) for step in multiples)]

        # A mixture's fresh data never runs out, so it can use any compute.
        kept = {cap, *earlier} if self.source_name else {cap, None, *earlier}

        def label(work: float) -> str:
            own = scale.flops_factor and math.isclose(work, scale.costliest, rel_tol=0.01)
            return scale.text(work) + (" (your costliest)" if own else "")

        return {x: label(x) if x else "no limit" for x in _options(kept, steps)}

    def data_text(self, data: Amount) -> str:
        unit, sources = self.fit.settings.effective_unit, self._sources(data)
        sizes = " and ".join(f"{format_quantity(size)} {unit} of {name}" for name, size in sources.items())
        return sizes or data_text(data, unit)

    def text(self, data: Amount, cap: Amount) -> str:
        within = f"within {self.scale.text(cap)}" if cap else "at any compute"
        recipe = f", with the recipe {name}" if (name := self.arguments.get("recipe")) else ""
        return f"{self.data_text(data)} {within}{recipe}"

    def recommend_command(self, data: Amount, cap: Amount) -> str:
        limit = "compute" if self.scale.flops_factor else "work"
        asked = self._typed_data(data) | {limit: self._typed_cap(cap)}
        if isinstance(self.source, str):
            return f"advisor.fit({_python(self.arguments, self.source)}).recommend({_python(asked)})"
        return _shell("recommend", self.source, asked | dict(self.arguments))

    def plan_command(self, data: Amount, cap: Amount, budget: Amount) -> str:
        """A plan's amounts are in FLOPs, and where those are unknown any factor gives the same plan."""
        asked = self._typed_data(data) | {"compute": self._typed_cap(cap)}
        asked |= {"budget": self._typed_cap(budget), **self.arguments}
        factor = "1" if cap and not self.scale.flops_factor else None
        if not isinstance(self.source, str):
            return _shell("plan", self.source, asked | {"flops_factor": factor})
        return "" if factor else f"advisor.plan({_python(asked, self.source)})"

    def _typed_data(self, data: Amount) -> dict[str, object]:
        sizes = {name: _typed(size) for name, size in self._sources(data).items()}
        if sizes and isinstance(self.source, str):
            return {"sources": {name: {"unique": size} for name, size in sizes.items()}}
        return {"source": list(map("=".join, sizes.items()))} if sizes else {"unique": data and _typed(data)}

    def _typed_cap(self, cap: Amount) -> str | None:
        scale = self.scale
        return _typed(cap * (scale.flops_factor or 1), _in_powers) if cap else None

    def _round_cap(self, work: float) -> float:
        factor = self.scale.flops_factor
        return _round(factor * work) / factor if factor else work


def anywhere(location: str) -> str:
    """As a command would name it from any folder, without a password."""
    return hide_password(location) if "://" in location else str(Path(location).expanduser().absolute())


def _options(kept: set[Amount], steps: Iterable[float]) -> list[Amount]:
    """All that are `kept`, and those of the `steps` that are not near another; None comes last."""
    for step in steps:
        if not any(other and _near(step, other) for other in kept):
            kept = kept | {step}
    return sorted(kept, key=lambda amount: amount or math.inf)


def _near(one: float, other: float) -> bool:
    return max(one / other, other / one) < _DISTINCT


def _round(value: float) -> float:
    return float(f"{value:.3g}")


def _in_powers(value: float) -> str:
    return np.format_float_scientific(value, 2, trim="-", exp_digits=1).replace("+", "")


def _typed(value: float, write: Callable[[float], str] = format_quantity) -> str:
    """In short, if that reads back as the same amount."""
    short = write(value)
    return short if math.isclose(parse_quantity(short), value, rel_tol=1e-12) else f"{value:.15g}"


def _shell(verb: str, source: Sequence[str], options: Mapping[str, object]) -> str:
    pairs = [(name, x) for name, xs in options.items() for x in (xs if isinstance(xs, list) else [xs]) if x]
    words = [word for name, x in pairs for word in (option_name(name), str(x))]
    return shlex.join(["advisor", verb, *source, *words])


def _python(arguments: Mapping[str, object], *first: str) -> str:
    return ", ".join([*first, *(f"{name}={x!r}" for name, x in arguments.items() if x)])
