"""The advice in plain sentences and tiles, with which a report opens."""

from __future__ import annotations

from ..advice.allocation.recommendation import Recommendation
from ..advice.findings import FindingCode, times_text
from ..data.quantities import epochs_text, format_quantity, value_text
from ..errors import AdvisorError
from .content import Answer, ComputeScale, Tile, expected_label, metric_text, settings_text

# Any other finding makes the headline a guess.
_HARMLESS = (FindingCode.UNIT_ASSUMED, FindingCode.RUNS_LEFT_OUT, FindingCode.TUNING_AT_EDGE)
# A choice this many times past the runs is said to be so.
_OUTSIDE = 1.1


def recommended(best: Recommendation, question: str, scale: ComputeScale, *, fresh: bool) -> Answer:
    forecast, cost = best.forecast, format_quantity(scale.shown(best.params * best.seen))
    tiles = (
        _choice(best, "Model size", "params", ("smallest", "largest")),
        _choice(best, "Epochs", "epochs", ("fewest", "most"))
        if not fresh
        else _choice(best, best.unit.capitalize(), "unique", ("least", "most")),
        Tile(
            expected_label(best.metric),
            metric_text(forecast.loss),
            (
                f"90% range: {metric_text(forecast.low)} to {metric_text(forecast.high)}",
                *([f"best so far: {metric_text(best.best_so_far.value)}"] if best.best_so_far else []),
            ),
        ),
        Tile("Cost", cost, ("FLOPs",))
        if scale.flops_factor
        else Tile("Cost", f"{cost}\N{MULTIPLICATION SIGN}", ("your costliest run",)),
        *(
            Tile(
                name,
                value_text(x.value),
                (f"90% range: {value_text(x.low)} to {value_text(x.high)}",) * (x.low < x.high),
            )
            for name, x in best.tuned.items()
        ),
    )
    sentences = [question, *best.comparison, *best.savings]
    if config := best.config | {name: value.value for name, value in best.tuned.items()}:
        sentences.insert(1, f"Use {settings_text(config)}.")
    figures = {"params": best.params, "epochs": best.epochs, "unique": best.unique, "loss": forecast.loss}
    figures |= {name: value.value for name, value in best.tuned.items()}
    verb = "Train" if all(finding.code in _HARMLESS for finding in best.findings) else "Best guess so far:"
    return Answer(
        f"{verb} {best.model} for {epochs_text(best.epochs)} on {format_quantity(best.unique)} {best.unit}",
        tuple(sentences),
        tiles,
        best.findings,
        {f"recommended_{name}": value for name, value in figures.items()},
    )


def sentence_of(error: AdvisorError | OSError) -> str:
    return f"{str(error)[:1].upper()}{str(error)[1:].removesuffix('.')}."


def _choice(best: Recommendation, label: str, axis: str, ends: tuple[str, str]) -> Tile:
    value, notes = format_quantity(getattr(best, axis)), []
    if axis in best.held:
        return Tile(label, value, ("held: no run varied it",))
    for name, spans in (("90% range", best.interval), ("about as good", best.near_equal)):
        span = getattr(spans, axis)
        low, high = format_quantity(span.low), format_quantity(span.high)
        notes += [f"{name}: {low} to {high}"] * (low != high)
    beyond = best.extrapolation.get(axis, 1.0)
    if beyond >= _OUTSIDE:
        notes.append(f"{times_text(beyond)} the {ends[1]} tried")
    elif 1 / beyond >= _OUTSIDE:
        notes.append(
            f"{beyond:.0%} of the {ends[0]} tried" if beyond > 0.01 else f"far under the {ends[0]} tried"
        )
    return Tile(label, value, tuple(notes))
