"""Fit a law to runs, and ask the fit for forecasts and recommendations."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..advice.allocation.base_models import model_called, tried_models
from ..advice.allocation.costs import Budget
from ..advice.allocation.data_worth import DataWorth, data_needed, data_worth
from ..advice.allocation.frontier import Frontier, frontier, ratio_exponent
from ..advice.allocation.mixture import scarce_names
from ..advice.allocation.recommendation import OtherLoss, Recommendation
from ..advice.allocation.recommender import forecast_of, recommend
from ..advice.allocation.search import Search
from ..advice.allocation.targets import least_compute, least_data
from ..advice.findings import (
    Finding,
    FindingCode,
    examine_config,
    examine_fit,
    examine_points,
    left_out_text,
    require_comparable,
)
from ..advice.tuning.best_values import best_values, edge_findings
from ..data import serialization
from ..data.arrays import Floats, Points
from ..data.curves import Curves
from ..data.display import Displayed, Summary
from ..data.intervals import Forecast, Interval, ScoredForecast, interval_tails
from ..data.metrics import is_loss, is_training
from ..data.quantities import Quantity, counted, parse_quantity, range_text
from ..data.scales import MetricScale
from ..data.settings import Settings
from ..errors import AdvisorError, NotEnoughData
from ..fitting.estimation import Estimate, estimate, resample
from ..fitting.objectives import Protocol
from ..forecast.hyperparameters.response import Response
from ..forecast.hyperparameters.space import e_folds_outside
from ..forecast.hyperparameters.tuned import ConfiguredSurface, calibration_for
from ..forecast.surface.auto.posterior import AutoSurface
from ..forecast.surface.base import Surface, forecast
from ..forecast.surface.evidence import Evidence, gather_evidence, same_point
from ..forecast.surface.named import NamedSurface
from ..laws.catalog import find_law, law_for
from ..laws.law import Law
from .arguments import (
    Sizes,
    Sources,
    checked_level,
    one_budget,
    optional,
    read_points,
    read_sources,
    several,
    with_sizes,
)
from .evidence import checked_evidence
from .hyperparameters import read_config
from .logged import Logged, at_best_value, confounds_in
from .tables import Runs, Table, select_runs

if TYPE_CHECKING:
    from ..advice.stopping.study_forecast import StudyForecast
    from ..forecast.curve.memory import Memory

# With fewer distinct runs than this, a forecast from `auto` would be mostly its priors.
FEWEST_POINTS = 5
DRAWS = 200
# Each of these takes a fit of its own.
MOST_OTHER_LOSSES, MOST_LEFT_OUT = 8, 12
# Among more runs than this, no single one decides an answer.
SMALL_STUDY = 40


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Displayed):
    law: str
    surface: Surface
    evidence: Evidence
    settings: Settings
    recipe: str | None = None
    logged: Logged = field(default_factory=Logged)
    #: Between the fitted metric, in which answers are given, and the loss that `surface` describes.
    scale: MetricScale = field(default_factory=MetricScale)
    #: The runs, or in a shared fit what `advise` needs of them.
    curves: Curves | Memory | None = None
    #: In a shared fit, whether any of the runs' curves ended overfitted.
    overfitted: bool = False
    #: The runs that were fitted, or in a shared fit of a score the bytes of `of_loss`.
    origin: Runs | bytes | None = None
    #: How far one run's score strays from what its loss implies, which `surface` leaves out; in log error.
    scatter: float = 0.0

    @property
    def is_default_metric(self) -> bool:
        """Whether the metric was left to the study."""
        return isinstance(self.origin, Runs) and self.origin.is_default_metric

    @property
    def is_pretrained(self) -> bool:
        """Whether the runs start from trained weights, so that other sizes cannot be built."""
        return self.evidence.points.choice is not None or "-warm" in (self.recipe or "")

    @property
    def is_mixture(self) -> bool:
        return bool(scarce_names(self.evidence.points))

    @cached_property
    def of_loss(self) -> Fit | None:
        """The same runs' fit of their loss; None if they have too few losses."""
        if self.scale.is_run_loss:
            return self
        if not isinstance(self.origin, Runs):
            return Fit.from_bytes(self.origin) if self.origin else None
        try:
            return None if np.isnan(self._as_logged.curves.loss).all() else self.of_metric("loss")
        except NotEnoughData:
            return None

    def of_metric(self, metric: str) -> Fit:
        """The same law, fitted to another metric that these runs recorded."""
        if metric not in self._other_fits:
            law = self.surface.law if isinstance(self.surface, NamedSurface) else self.law
            self._other_fits[metric] = fit(self._as_logged, law, metric=metric)
        return self._other_fits[metric]

    @property
    def other_losses(self) -> list[str]:
        """The names of the validation losses that the runs recorded beside the fitted metric."""
        if not isinstance(self.origin, Runs):
            return []
        curves = self._as_logged.curves
        names = [x for x in curves.metrics if is_loss(x) and not is_training(x) and x != self.scale.name]
        return names if self.scale.is_run_loss or np.isnan(curves.loss).all() else ["loss", *names]

    @cached_property
    def jackknife(self) -> list[Surface]:
        """In a small study, its surface fitted anew without each of the runs on the most data."""
        runs, found = self.origin, []
        if isinstance(runs, Runs) and self.law == "auto" and len(runs.curves) <= SMALL_STUDY:
            for index in np.argsort(-runs.curves.unique, kind="stable")[:MOST_LEFT_OUT]:
                others = runs.curves.select(np.arange(len(runs.curves)) != index)
                with suppress(NotEnoughData):
                    found.append(fit(replace(runs, curves=others), previous=self).surface)
        return found

    @property
    def _as_logged(self) -> Runs:
        if not (isinstance(self.origin, Runs) and self.origin.as_logged):
            raise AdvisorError("this fit does not hold its runs; call `advisor.fit` on them with `metric=`")
        return self.origin.as_logged

    @cached_property
    def _other_fits(self) -> dict[str, Fit]:
        return {}

    @property
    def response(self) -> Response | None:
        """How the loss depends on the hyperparameters that the runs vary. Named laws leave that out."""
        return self.logged.response if self.law == "auto" else None

    def __repr__(self) -> str:
        return f"Fit({self.law}, {len(self.evidence)} results from {len(self.evidence.names)} runs)"

    def summary(self) -> Summary:
        runs = self.evidence.points
        spans = {
            x: range_text(getattr(runs, x).min(), getattr(runs, x).max())
            for x in ("params", "unique", "epochs")
            if runs
        }
        count = counted(len(self.evidence.names), "run")
        sentence = f"The law {self.law}, fitted to the {self.scale.name} of {count}."
        return Summary(sentence, [spans | self.constants], self.findings)

    @property
    def constants(self) -> dict[str, float]:
        """In the paper's symbols and raw units, or NaN if not identified. Empty for `auto`."""
        return {name: float(values[0]) for name, values in self._draws.items()}

    def constant_intervals(self, level: float = 0.9) -> dict[str, tuple[float, float]]:
        """From the bootstrap over runs; empty without draws, and unbounded for a constant not identified."""
        tails = interval_tails(checked_level(level))
        return {
            name: (-np.inf, np.inf) if np.isnan(x[0]) else tuple(np.quantile(x[1:], tails).tolist())
            for name, x in self._draws.items()
            if len(x) > 1
        }

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """Reasons not to trust this fit."""
        overfitted = self._curve_overfitted or bool(self.response and self.response.shows_overfitting)
        found = examine_fit(self.evidence, self.surface, self.settings.unit, overfitted, self.recipe)
        return found + self.logged.confounds

    @cached_property
    def _curve_overfitted(self) -> bool:
        from ..advice.stopping.hindsight import overfitted

        if not isinstance(curves := self.curves, Curves):
            return self.overfitted
        if not self.scale.is_run_loss and self.scale.name in (*curves.score_name, "score"):
            curves = self._as_logged.curves  # a score overfits by points, not by a share of its error
        repeating = (curves.last > curves.first) & (curves.seen[curves.last] > curves.epoch_size)
        return any(overfitted(curves[index]) for index in np.flatnonzero(repeating).tolist())

    @property
    def overfitting_unseen(self) -> bool:
        """Whether the findings say that no run has overfitted yet."""
        return any(finding.code == FindingCode.NO_OVERFITTING_SEEN for finding in self.findings)

    @property
    def varied(self) -> tuple[str, ...]:
        """The hyperparameters that are axes of the fit."""
        return self.response.space.names if self.response else ()

    @cached_property
    def memory(self) -> Memory:
        """Its curves, as a running curve is compared with them."""
        from ..forecast.curve.memory import remember

        return remember(self._as_logged.curves if isinstance(self.origin, Runs) else self.curves)

    @cached_property
    def _forecast_run(self) -> Callable[..., StudyForecast]:
        """Memoised for `advise`, which puts the same question to one fit at every validation of a run."""
        from ..advice.stopping.study_forecast import forecast_run

        return lru_cache(maxsize=2)(partial(forecast_run, self))

    @cached_property
    def _last_search(self) -> dict[float | None, Search]:
        """By its data, since the budgets on one amount of data share most of their search."""
        return {}

    def findings_at(self, points: Points, config: Mapping[str, float] | None = None) -> tuple[Finding, ...]:
        """Further reasons not to trust its answer for these runs, trained with these hyperparameters."""
        untried = examine_config(read_config(config or {}, self.logged.ranges), self.logged.ranges)
        return (*examine_points(self.evidence, self.surface, points, self.settings.unit), *untried)

    def predict(
        self,
        params: ArrayLike | None = None,
        unique: ArrayLike | None = None,
        seen: ArrayLike | None = None,
        level: float = 0.9,
        *,
        config: Mapping[str, ArrayLike] | None = None,
        sources: Sources | None = None,
        base_model: str | None = None,
    ) -> Forecast[Any]:
        """The fitted metric of a run that is planned for, and ends at, `seen`. Arrays broadcast.

        `config` gives its `lr`, `weight_decay`, `batch_size` or `dropout`. Those left out are well tuned.
        A mixture has `sources` in place of `unique`. A `base_model` that was tried needs no `params`.

        Where the runs have a loss and a score and no `metric` was named, the forecast is of the loss, and its
        `score` is that of the score.
        """
        if config and self.law != "auto":
            raise AdvisorError(f"{self.law} describes well-tuned runs only; fit auto to forecast a config")
        given = read_config({} if config is None else config, self.logged.ranges)
        points, shape = read_points(self.evidence.points, params, unique, seen, sources, base_model, given)
        flat = self.predict_at(
            points, level, {name: np.broadcast_to(x, shape).ravel() for name, x in given.items()}
        )
        values: list[Any] = [
            x.reshape(shape) if shape else x.item() for x in (flat.loss, flat.low, flat.high)
        ]
        own = Forecast(*values)
        if (of_loss := self.meant_by_loss) is self:
            return own
        loss = of_loss.predict(
            params, unique, seen, level, config=config, sources=sources, base_model=base_model
        )
        return ScoredForecast(loss.loss, loss.low, loss.high, own, self.scale.name)

    def predict_at(
        self, points: Points, level: float = 0.9, config: Mapping[str, Floats] | None = None
    ) -> Forecast[Floats]:
        ceiling = None if config else self.settings.uninformed_loss  # a badly tuned run can end anywhere
        scatter = math.hypot(self.evidence.disagreement, self.scatter)
        flat = forecast(self.surface_for(config or {}), points, checked_level(level), ceiling, scatter)
        value, low, high = self.scale.interval(flat.loss, flat.low, flat.high)
        return Forecast(value, low, high)

    def tuned(
        self,
        params: Quantity | None = None,
        unique: Quantity | None = None,
        seen: Quantity | None = None,
        level: float = 0.9,
        *,
        sources: Sources | None = None,
        base_model: str | None = None,
    ) -> dict[str, Interval[float]]:
        """The best value for this run of each hyperparameter that the study varies, and its range."""
        run, shape = read_points(self.evidence.points, params, unique, seen, sources, base_model)
        if shape:
            raise AdvisorError("the best hyperparameters are for one run; give numbers, not arrays")
        return self.tuned_at(run, level)

    def tuned_at(self, run: Points, level: float = 0.9) -> dict[str, Interval[float]]:
        response = self.logged.response
        return best_values(response, run, checked_level(level)) if response else {}

    def tuning_findings(self, tuned: Mapping[str, Interval[float]]) -> list[Finding]:
        """Of these best values, those that lie at the edge of what was tried."""
        return edge_findings(self.logged.response, tuned) if self.logged.response else []

    def surface_for(self, config: Mapping[str, Floats]) -> Surface:
        """Of runs with these hyperparameters, where `surface` is of well-tuned ones."""
        varied = {name: values for name, values in config.items() if name in self.varied}
        untried = self.untried(config)
        if not (varied or untried.any()):
            return self.surface
        return ConfiguredSurface(self.surface, self.response if varied else None, varied, untried)

    def untried(self, config: Mapping[str, Floats]) -> Floats:
        """How many e-folds these hyperparameters lie from those that the study holds fixed."""
        ranges = self.logged.ranges
        fixed = (config.keys() & ranges.keys()) - set(self.varied)
        return np.asarray(np.sqrt(sum(e_folds_outside(x, config[x], *ranges[x]) ** 2 for x in fixed)))

    def recommend(
        self,
        unique: Quantity | None = None,
        compute: Quantity | None = None,
        *,
        params: Quantity | None = None,
        target: float | None = None,
        loss: float | None = None,
        gpu_hours: Quantity | None = None,
        work: float | None = None,
        sizes: Sizes | None = None,
        seen: Quantity | None = None,
        sources: Sources | None = None,
        base_model: str | None = None,
        level: float = 0.9,
    ) -> Recommendation:
        """The best model and length on `unique` data, or on fresh data without it; by default for the target.

        `compute` (FLOPs), `gpu_hours` or `work` (params x seen) caps the cost. `params` or `base_model` fixes
        the model, and `seen` the length. With `sources`, it also chooses each weight that is left out.

        With `target`, a value of the fitted metric, it is the cheapest run that reaches it on this data, or
        with none given the run that needs the least. If none is expected to, it raises OutOfReach.
        `loss` is a target too: for the loss, unless the fit was asked for another metric.
        """
        if loss is not None and target is not None:
            raise AdvisorError("the target is given twice; give only `target=`")
        fitted, target = (self, target) if loss is None else (self.meant_by_loss, loss)
        if all(given is None for given in (unique, compute, target, gpu_hours, work, seen)):
            unique, compute = stored_target(self)
        asked = search_for(
            fitted, unique, params, sizes, level, sources=sources, seen=seen, base_model=base_model
        )
        cap = one_budget(self.settings, self.logged.throughput, flops=compute, gpu_hours=gpu_hours, work=work)
        if target is None:
            if not (cap or asked.unique or (asked.seen and asked.named_sizes.size)):
                raise AdvisorError("give a budget with `compute=`, or fix the run with `params=` and `seen=`")
            best = recommend(asked, cap)
            if all(x is None for x in (params, gpu_hours, work, seen, base_model)):
                best = _with_plan(best, fitted, asked, compute)
        elif seen is not None:
            raise AdvisorError("a target decides the run's length; leave out `seen=`")
        else:
            least = least_compute if asked.unique or asked.mixture else least_data
            best = least(asked, fitted.scale.target(target), cap)
        return replace(best, other_losses=_other_losses(fitted, asked, best)) if asked.mixture else best

    @property
    def meant_by_loss(self) -> Fit:
        """The fit that `loss` refers to, as a target or in a forecast: this one, if its metric was named."""
        return (self.is_default_metric and self.of_loss) or self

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
        _require_one_source(self, "allocate")
        cap = _money(self, budget, data_price, flop_price, hour_price)
        return recommend(search_for(self, None, None, sizes, level), cap)

    def frontier(
        self,
        unique: Quantity,
        computes: Sequence[Quantity] | None = None,
        *,
        sizes: Sizes | None = None,
        base_model: str | None = None,
        level: float = 0.9,
    ) -> Frontier:
        """The best run on this data at each of a range of budgets, in FLOPs."""
        _require_one_source(self, "frontier")
        works = None
        if computes is not None:
            works = several(computes, "computes") * Budget.flops(1.0, self.settings).work_at(1.0)
        return frontier(search_for(self, unique, None, sizes, level, base_model=base_model), works)

    def data_worth(
        self,
        unique: Quantity,
        compute: Quantity | None = None,
        factor: float = 2.0,
        *,
        gpu_hours: Quantity | None = None,
        work: float | None = None,
        sizes: Sizes | None = None,
        base_model: str | None = None,
        level: float = 0.9,
    ) -> DataWorth:
        """What `factor` times the data would buy under the same budget, in loss and in compute."""
        _require_one_source(self, "data_worth")
        cap = one_budget(self.settings, self.logged.throughput, flops=compute, gpu_hours=gpu_hours, work=work)
        asked = search_for(self, unique, None, sizes, level, base_model=base_model)
        return data_worth(asked, cap, parse_quantity(factor, "factor"))

    def data_needed(
        self, params: Quantity, share: float = 0.02, *, base_model: str | None = None, level: float = 0.9
    ) -> Interval[float]:
        """The unique data at which this model's loss is within `share` of what unlimited data would give."""
        _require_one_source(self, "data_needed")
        if not 0 < share < 1:
            raise AdvisorError(f"the share of overfitting lies between 0 and 1, such as 0.02, not {share}")
        return data_needed(search_for(self, None, params, level=level, base_model=base_model), share)

    def ratio_exponent(self, level: float = 0.9) -> Interval[float] | None:
        """With fresh data, the best seen per parameter grows as compute to this power, if there is a best."""
        return None if self.is_mixture else ratio_exponent(search_for(self, None, sizes=(), level=level))

    def to_bytes(self) -> bytes:
        """An `auto` fit as plain data, for sharing through a store."""
        if not isinstance(self.surface, AutoSurface):
            raise AdvisorError(f"only auto fits are shared; keep a {self.law} fit by its constants")
        loss = None if self.scale.is_run_loss else self.of_loss
        origin = loss.to_bytes() if loss else None
        shared = replace(self, curves=self.memory, overfitted=self._curve_overfitted, origin=origin)
        return serialization.encode([getattr(shared, each.name) for each in fields(self)[1:]])

    @classmethod
    def from_bytes(cls, data: bytes) -> Fit:
        from ..forecast.curve.memory import Memory

        kinds: Any = tuple[
            AutoSurface,
            Evidence,
            Settings,
            str | None,
            Logged,
            MetricScale,
            Memory,
            bool,
            bytes | None,
            float,
        ]
        return cls("auto", *serialization.decode(data, kinds))

    @property
    def _draws(self) -> dict[str, Floats]:
        return self.surface.estimate.constants if isinstance(self.surface, NamedSurface) else {}


def _other_losses(fit: Fit, asked: Search, best: Recommendation) -> dict[str, OtherLoss]:
    """Each is set against its own best weights for the same model and length."""
    found = {}
    for name in fit.other_losses[:MOST_OTHER_LOSSES] if asked.mixture and asked.mixture.free else ():
        with suppress(NotEnoughData):
            other, run = fit.of_metric(name), best.point
            fixed = replace(asked, params=best.params, seen=best.seen, choice=best.choice)
            own = replace(fixed, fit=other, surface=other.surface).best(None)
            chosen, least = other.predict_at(Points.join(run, own)).loss.tolist()
            weights = {source: float(x.weight[0]) for source, x in own.sources.items()}
            cost = max(chosen - least, 0.0) / abs(least)
            found[name] = OtherLoss(forecast_of(other, run, asked.level), cost, weights)
    return found


def fit(
    table: Table | Runs,
    law: str | Law = "auto",
    classes: int | None = None,
    recipe: str | None = None,
    draws: int = DRAWS,
    previous: Fit | None = None,
    *,
    metric: str | None = None,
    mode: str | None = None,
    ceiling: float | None = None,
    settings: Settings | None = None,
    protocol: Protocol | None = None,
) -> Fit:
    """Fit `law` to the runs of one recipe, or raise NotEnoughData.

    `draws` is the number of bootstrap resamples, and `protocol` departs from the paper's method; both are
    for named laws. `previous`, an earlier `auto` fit of the same study, makes a refit quicker.

    `metric` is "loss" or any other recorded metric; by default the runs' score if they have one, else their
    loss. `mode` says whether its "max" or its "min" is best, where neither the table nor its name does.
    """
    runs = select_runs(
        table, recipe, settings, metric=metric, mode=mode, law=law, classes=classes, ceiling=ceiling
    )
    if previous is not None and previous.scale != runs.scale:
        previous = None
    evidence, response = checked_evidence(runs, law, previous.response if previous else None)
    return fit_evidence(runs, evidence, response, law, draws=draws, protocol=protocol, previous=previous)


def fit_evidence(
    runs: Runs,
    evidence: Evidence,
    response: Response | None,
    law: str | Law,
    *,
    draws: int,
    protocol: Protocol | None,
    previous: Fit | None = None,
) -> Fit:
    """If a logged setting shifts the loss of some runs, the fit is for its best value."""
    modelled = response if law == "auto" else None
    refit = partial(
        fit_surface, law=law, settings=runs.settings, draws=draws, protocol=protocol, response=modelled
    )
    surface, findings = refit(evidence, previous=previous), []
    axes = modelled.space.names if modelled else ()
    confounds = confounds_in(runs, evidence, surface, axes)
    if worst := next((each for each in confounds if each.separable), None):
        evidence = at_best_value(runs, evidence, worst)
        surface, findings = refit(evidence), [worst.finding(corrected=True)]
        confounds = confounds_in(runs, evidence, surface, (*axes, worst.name))
    logged = Logged.of(runs, [*findings, *(each.finding() for each in confounds)], response)
    name = law if isinstance(law, str) else law.name
    scale, scatter = runs.scale or MetricScale(), runs.steadied[1] if law == "auto" else 0.0
    return Fit(
        name,
        surface,
        evidence,
        runs.settings,
        runs.recipe,
        logged,
        scale,
        runs.curves,
        origin=runs,
        scatter=scatter,
    )


def published(law: str | Law, constants: Mapping[str, float], settings: Settings | None = None) -> Fit:
    """A law with given constants, such as its paper's. Its intervals say nothing of their uncertainty."""
    found = find_law(law)
    if constants.keys() != found.constants.keys():
        raise AdvisorError(f"{found.name} takes {', '.join(found.constants)}, not {', '.join(constants)}")
    if unknown := [name for name, value in constants.items() if not np.isfinite(value)]:
        raise AdvisorError(f"give a finite value for {', '.join(unknown)}")
    given = Estimate({name: np.array([float(constants[name])]) for name in found.constants}, ())
    return Fit(found.name, NamedSurface(found, given), gather_evidence(Curves.of([])), settings or Settings())


def fit_surface(
    evidence: Evidence,
    law: str | Law,
    settings: Settings,
    *,
    draws: int = 0,
    previous: Fit | None = None,
    protocol: Protocol | None = None,
    response: Response | None = None,
) -> Surface:
    if draws < 0:
        raise AdvisorError(f"draws must be 0 or more, not {draws}")
    if not (response and response.distinct >= FEWEST_POINTS and len(evidence)):
        _require_runs(evidence, law)
    if law == "auto":
        from ..forecast.surface.auto.inference import fit_auto, refit_auto

        if protocol not in (None, Protocol()):
            raise AdvisorError("auto has its own objective and priors; to change the fitting, name a `law=`")
        if previous is not None and isinstance(previous.surface, AutoSurface):
            return refit_auto(evidence, settings.uninformed_loss, previous.surface, calibration_for(response))
        return fit_auto(evidence, settings.uninformed_loss, calibration_for(response))
    found, protocol = law_for(law, evidence.points), protocol or Protocol()
    if "L0" in found.constants and settings.uninformed_loss:
        protocol = replace(protocol, hold={"L0": settings.uninformed_loss} | protocol.hold)
    sample = resample(evidence.points, evidence.loss, evidence.run, draws)
    return NamedSurface.fitted(found, estimate(found, sample, protocol), evidence)


def _require_runs(evidence: Evidence, law: str | Law) -> None:
    distinct = int(same_point(evidence.points).max(initial=-1)) + 1
    if not distinct or (law == "auto" and distinct < FEWEST_POINTS):
        lack = f"{FEWEST_POINTS} results that differ in size, data or length, and there"
        lack += " is 1" if distinct == 1 else f" are {distinct}"
    elif law == "auto" and len(evidence.names) < 2:
        lack = "at least 2 runs, and there is 1"
    else:
        return
    require_comparable(evidence)
    left_out = f" (left out: {left_out_text(evidence)})" if evidence.left_out else ""
    fix = "add runs of other sizes or amounts of data"
    if evidence.points.sources and not scarce_names(evidence.points):
        fix += ", or give a scarce source its size as unique.NAME, without which its weight is not fitted"
    raise NotEnoughData(f"a fit needs {lack}{left_out}; {fix}")


def search_for(
    fit: Fit,
    unique: Quantity | None,
    params: Quantity | None = None,
    sizes: Sizes | None = None,
    level: float = 0.9,
    *,
    sources: Sources | None = None,
    seen: Quantity | None = None,
    base_model: str | None = None,
) -> Search:
    data, mixed = optional(unique, "unique"), read_sources(sources, unique, fit.evidence.points)
    search = fit._last_search.get(data) or Search.of(fit, data)
    fit._last_search.clear()
    fit._last_search[data] = search
    if all(x is None for x in (params, sizes, seen, base_model)) and not mixed and level == search.level:
        return search
    size, choice, settings = optional(params, "params"), None, with_sizes(fit.settings, sizes)
    if base_model is not None:
        size = size or next((x.params for x in settings.sizes if x.name == base_model), None)
        size, choice = model_called(base_model, size, tried_models(fit.evidence.points))
    return replace(
        search,
        params=size,
        choice=choice,
        seen=optional(seen, "seen"),
        sources=mixed,
        settings=settings,
        level=checked_level(level),
    )


def _with_plan(best: Recommendation, fit: Fit, asked: Search, compute: Quantity | None) -> Recommendation:
    """For a question that `plan` takes too, where the fit holds its runs."""
    if not isinstance(fit.origin, Runs):
        return best
    from .planner import Request, next_plan
    from .remedies import with_planned_remedies

    settings = replace(
        asked.settings, target_unique=asked.unique, target_compute=optional(compute, "compute")
    )
    planned = partial(next_plan, fit.origin, fit, fit.logged, Request(settings, asked.sources))
    return with_planned_remedies(best, planned, settings.unit)


def _require_one_source(fit: Fit, question: str) -> None:
    if fit.is_mixture:
        raise AdvisorError(f"{question} is for runs of one source; ask `recommend` about a mixture")


def stored_target(fit: Fit) -> tuple[float | None, float | None]:
    """The study's data and compute. A mixture's data is given by its sources."""
    unique, compute = fit.settings.target_unique, fit.settings.target_compute
    if fit.is_mixture:
        return None, compute
    if unique is None and compute is None:
        raise AdvisorError(
            "say what to recommend for, with `unique=`, `compute=` or `target=`; or give the study a target"
        )
    return unique, compute


def _money(
    fit: Fit, budget: Quantity, data_price: float, flop_price: float | None, hour_price: float | None
) -> Budget:
    if (flop_price is None) == (hour_price is None):
        raise AdvisorError("give the price of compute once, as `flop_price=` or `hour_price=`")
    if flop_price is not None:
        meter, price = Budget.flops(1.0, fit.settings), parse_quantity(flop_price, "the price of a FLOP")
    else:
        meter = Budget.hours(1.0, fit.logged.throughput, fit.settings, "the price of a FLOP as `flop_price=`")
        price = parse_quantity(hour_price or 0.0, "the price of a GPU-hour")
    per_unique = data_price and parse_quantity(data_price, "the price of data, unless it is 0,")
    return Budget(
        parse_quantity(budget, "the budget"), "in money", lambda n: price * meter.rate(n), per_unique
    )
