"""The run that a sweep prepares: all that it may turn out to be, and the smaller runs that stand in."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Floats, Ints, Points
from ...data.settings import Settings, Size
from ...data.sources import SourceArrays
from ...errors import AdvisorError
from ...fitting.solver import spread_evenly
from ...forecast.surface.evidence import same_point
from ..allocation.base_models import models_of, tried_models
from ..allocation.costs import Budget
from ..allocation.mixture import Mixture, scarce_names
from .candidates import Candidates

# Whole epochs, which any Trainer can be told to run.
EPOCHS: Floats = np.array([1.0, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64])
# Before any run exists, the big one is placed by Chinchilla's rule of thumb, or else at these epochs.
_SEEN_PER_PARAM, _USUAL_EPOCHS = 20.0, 8.0
# With no sizes named, it may be these multiples of the likeliest.
_OTHER_SIZES = 2 ** np.arange(-3, 3.1, 0.5)
# Subsets and unnamed sizes are its own, halved up to this many times.
_HALVINGS = 8
_BELOW_TRIED = 3.0
# The mixes that each size and length may have, for each free weight.
_MIXES = 10


@dataclass(frozen=True, eq=False)
class BigRun:
    settings: Settings
    sizes: list[Size]  # none if any can be built
    choices: list[str] | None  # the base model of each, where the runs are fine-tunes
    mixture: Mixture | None

    @classmethod
    def of(cls, settings: Settings, runs: Points, sources: Mapping[str, SourceArrays]) -> BigRun:
        mixture = Mixture.of(sources, runs) if sources or scarce_names(runs) else None
        settings = replace(settings, target_unique=None) if mixture else settings
        if runs.choice is None:
            return cls(settings, list(settings.sizes), None, mixture)
        tried = tried_models(runs)
        named = {model: size for size in settings.sizes for model in models_of(size, tried)}
        models = named or dict.fromkeys(tried, Size("", 1.0))
        sizes = [replace(size, params=model.params) for model, size in models.items()]
        return cls(settings, sizes, [model.choice for model in models], mixture)

    def guess(self) -> Points:
        """With no evidence."""
        unique, compute = self.settings.target_unique, self.settings.target_compute
        sizes = [size.params for size in self.sizes]
        if compute is not None:
            work = Budget.flops(compute, self.settings).work_at(1.0)
            ideal = math.sqrt(work / _SEEN_PER_PARAM)
            params = min(sizes, key=lambda size: abs(math.log(size / ideal)), default=ideal)
            return self._mixed(Points.of(params, unique or work / params, work / params), 0)[0]
        if unique is None:
            needs = "`compute=`" if self.mixture else "`unique=` and `compute=`"
            raise AdvisorError(f"say which run to plan for: give its {needs}, or store a target")
        seen = unique * _USUAL_EPOCHS
        return Points.of(max(sizes, default=seen / _SEEN_PER_PARAM), unique, seen)

    def options(self, likely: Points) -> Points:
        """Whether or not any run so far comes near them: doubt is a reason to plan one."""
        unique, compute = self.settings.target_unique, self.settings.target_compute
        sizes = np.array([x.params for x in self.sizes]) if self.sizes else likely.params * _OTHER_SIZES
        seen = np.full(len(sizes), np.inf)
        if compute:
            seen = compute / Budget.flops(compute, self.settings).rate(sizes)
        if unique:
            octaves = np.log2(max(EPOCHS[-1], 2 * likely.epochs[0]))
            seen = np.minimum(seen, unique * np.round(2 ** np.arange(0, octaves + 0.25, 0.5))[:, None])
        runs = self._mixed(Points.of(sizes, unique, seen, choice=self.choices), _MIXES)[0]
        return runs[np.unique(same_point(runs), return_index=True)[1]]

    def stand_ins(
        self, likely: Points, tried: Points, subsets: Floats | None, epochs: Floats | None
    ) -> Candidates:
        """In a mixture, `subsets` are amounts of its first scarce source, and the others shrink alike."""
        sizes = self.sizes or _unnamed_sizes(tried, float(likely.params[0]))
        if not self.mixture:
            repeats = self.settings.target_unique is not None or bool((likely.epochs > 1).any())
            subsets = _halvings(likely.unique.max(), tried.used) if subsets is None else subsets
            epochs = (EPOCHS if repeats else EPOCHS[:1]) if epochs is None else epochs
            return Candidates.grid(sizes, subsets, epochs, self.choices)
        if epochs is not None:
            raise AdvisorError("a mixture's epochs follow from its weights; leave out `epochs=`")
        fresh = Candidates.grid(sizes, _halvings(likely.seen.max(), tried.seen), EPOCHS[:1], self.choices)
        # With all of each source, or with the share of it that repeats as often as in the big run.
        # As with lengths, never far below the least that was tried.
        had = [tried.share(name).unique / x for name, x in self.mixture.sizes.items() if x < np.inf]
        least = max(np.fmin.reduce(x, initial=1.0) for x in had) / _BELOW_TRIED if len(tried) else 0.0
        shares = [np.ones(len(fresh.points)), (fresh.points.seen / likely.seen.max()).clip(least)]
        if subsets is not None:
            first = next(x for x in self.mixture.sizes.values() if x < np.inf)
            shares = [np.full(len(fresh.points), x / first) for x in subsets]
        parts = []
        for share in shares:
            for value in np.unique(share).tolist():
                some = fresh[np.flatnonzero(share == value)]
                smaller = {name: float(np.ceil(value * x)) for name, x in self.mixture.sizes.items()}
                points, rows = replace(self, mixture=replace(self.mixture, sizes=smaller))._mixed(
                    some.points, _MIXES
                )
                parts.append(replace(some[rows], points=points))
        every = sum(parts[1:], parts[0])
        return every[np.unique(same_point(every.points), return_index=True)[1]]

    def _mixed(self, runs: Points, others: int) -> tuple[Points, Ints]:
        """Each run with middling weights and `others` for each free one, and which of the runs each is."""
        if not (mixture := self.mixture):
            return runs, np.arange(len(runs))
        places = spread_evenly(1 + others * len(mixture.free), len(mixture.free) or 1)
        rows = np.arange(len(runs)).repeat(len(places))
        weights = {}
        for name, place in zip(mixture.free, np.tile(places, (len(runs), 1)).T, strict=False):
            low, high = mixture.bounds(name, runs.seen[rows], EPOCHS[-1])
            weights[name] = low * (high / low) ** place
        return mixture.runs_with(runs[rows], weights, rounded=True), rows


def _halvings(largest: float, tried: Floats) -> Floats:
    """Never far below the least that the user has tried, since a toy run may not train at all."""
    ladder = np.unique(np.ceil(largest / 2.0 ** np.arange(_HALVINGS + 1)))
    return ladder[ladder >= min(largest, tried.min() / _BELOW_TRIED)] if len(tried) else ladder


def _unnamed_sizes(runs: Points, target_params: float) -> list[Size]:
    """The sizes trained so far, then halvings of the target's wherever those leave a gap."""
    trained = np.unique(runs.params)
    trained = trained[np.unique(np.round(np.log(trained) * 4), return_index=True)[1]]
    ladder = [
        size for size in _halvings(target_params, trained) if (np.abs(np.log2(size / trained)) > 0.75).all()
    ]
    return [Size("", float(params)) for params in sorted([*trained, *ladder])]
