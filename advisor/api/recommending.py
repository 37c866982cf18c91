"""From a user's arguments to a question for a fit, and from its answer to what that rests on."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from ..advice.allocation.costs import Budget
from ..advice.allocation.optimiser import Question
from ..advice.allocation.recommendation import Recommendation
from ..advice.findings import Finding
from ..data.quantities import Quantity, parse_quantity
from ..errors import AdvisorError
from ..fitting.holdout import repeats_data
from .arguments import Sizes, checked_level, optional, with_sizes

if TYPE_CHECKING:
    from .fit import Fit

_UNIT_ASSUMED = Finding(
    "unit-assumed",
    "The table states no unit, so it is taken to be in tokens.",
    "If it counts examples, give that as its unit.",
)
_CONSTANTS_ALONE = Finding(
    "form-alone", "This rests on the law's form and given constants alone.", "Fit your own runs to test it."
)
_ABOUT_EPOCHS = ("no-overfitting-seen", "law-cannot-turn")


def question(
    fit: Fit,
    unique: Quantity | None,
    params: Quantity | None = None,
    sizes: Sizes | None = None,
    level: float = 0.9,
) -> Question:
    """A named law is asked for its own optimum, however far away; `auto` needs a clear gain to go far."""
    settings = with_sizes(fit.settings, sizes)
    given = optional(unique, "unique"), optional(params, "params")
    return Question(
        fit.surface, fit.evidence.points, settings, *given, checked_level(level), fit.law == "auto"
    )


def stored_target(fit: Fit) -> tuple[float | None, float | None]:
    unique, compute = fit.settings.target_unique, fit.settings.target_compute
    if unique is None and compute is None:
        raise AdvisorError(
            "say what to recommend for: unique, compute or a target loss; or store a target with the study"
        )
    return unique, compute


def money(
    fit: Fit, budget: Quantity, data_price: float, flop_price: float | None, hour_price: float | None
) -> Budget:
    if (flop_price is None) == (hour_price is None):
        raise AdvisorError("give the price of compute once: per FLOP or per GPU-hour")
    if flop_price is not None:
        meter, price = Budget.flops(1.0, fit.settings), parse_quantity(flop_price, "the price of a FLOP")
    else:
        meter = Budget.hours(1.0, fit.logged.throughput)
        price = parse_quantity(hour_price or 0.0, "the price of a GPU-hour")
    per_unique = data_price and parse_quantity(data_price, "the price of data, unless it is 0,")
    return Budget(
        parse_quantity(budget, "the budget"), "in money", lambda n: price * meter.rate(n), per_unique
    )


def judged(fit: Fit, best: Recommendation, level: float = 0.9) -> Recommendation:
    """With the fit's findings that bear on this answer, and the settings that its size calls for."""
    epochs_matter = repeats_data(best.point)[0] or best.unspent
    findings = [
        *best.findings,
        *fit.findings_at(best.point),
        *(finding for finding in fit.findings if epochs_matter or finding.code not in _ABOUT_EPOCHS),
    ]
    if not len(fit.evidence):
        findings.append(_CONSTANTS_ALONE)
    elif best.regret > 2 * fit.settings.effective_tolerance:
        message = f"The runs do not settle this choice; it may give up about {best.regret:.1%} of loss."
        findings.append(Finding("unsettled", message, "advisor plan names the runs that would."))
    findings += [
        Finding(
            "tuning-at-edge",
            f"The best {trend.name} was mostly the highest or lowest tried.",
            "Try values beyond it before trusting its trend.",
        )
        for trend in fit.logged.trends
        if 2 * trend.bracketed < trend.cells
    ]
    if len(fit.evidence) and fit.settings.unit is None:
        findings.append(_UNIT_ASSUMED)
    tuned = {trend.name: trend.at(best.params, best.seen, level) for trend in fit.logged.trends}
    return replace(best, findings=tuple(findings), tuned=tuned)
