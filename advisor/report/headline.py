"""The advice in plain sentences and tiles, with which a report opens."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..advice.allocation.recommendation import Recommendation
from ..advice.findings import times_text
from ..data.intervals import Forecast
from ..data.quantities import epoch_text, format_quantity, metric_text, value_text
from ..errors import AdvisorError
from .content import Answer, ComputeScale, Tile, expected_label
from .listing import settings_text
from .run_summary import RunSummary

NO_RUNS = Answer(
    "This study has no evaluations yet",
    ("Train with the ScalingAdvisor callback, or bring runs with `advisor import`.",),
)
_STATES = {
    "running": "It is too early to judge this run",
    "improving": "This run is still improving",
    "plateaued": "This run has little left to gain",
    "counterproductive": "More epochs will make this run worse",
    "diverged": "This run has diverged",
}
# A choice this many times past the runs is said to be so.
_OUTSIDE = 1.1


def recommended(best: Recommendation, question: str, scale: ComputeScale, *, fresh: bool) -> Answer:
    forecast, cost = best.forecast, scale.write(scale.shown(best.params * best.seen))
    tiles = (
        _choice(best, "Model size", "params", ("smallest", "largest")),
        _length(best, fresh),
        _forecast(
            expected_label(best.metric),
            forecast,
            *([f"best so far: {metric_text(best.best_so_far.value)}"] if best.best_so_far else []),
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
    sentences = [question, *best.remarks]
    figures = {"params": best.params, "epochs": best.epochs, "unique": best.unique, "loss": forecast.loss}
    figures |= {name: value.value for name, value in best.tuned.items()}
    return Answer(
        best.headline,
        tuple(sentences),
        tiles,
        best.findings,
        {f"recommended_{name}": value for name, value in figures.items()},
    )


def without_fit(runs: Sequence[RunSummary], lack: AdvisorError, *, ranked: bool) -> Answer:
    """What the runs show by themselves: how the only one stands, or which is the best."""
    reason = f"No size can be recommended. {sentence_of(lack)}"
    if len(runs) == 1:
        (run,) = runs
        # A run to act on has its advice in a box of its own.
        sentences = (reason,) if run.needs_action else (run.sentence, reason)
        return Answer(_STATES.get(run.state) or _checkpoint(run), sentences, _run_tiles(run))
    sound = [run for run in runs if not run.diverged and run.epochs > 0]
    if not (ranked and sound):
        return Answer("No size or length can be recommended", (sentence_of(lack),))
    best = min(sound, key=lambda run: run.judged.rank)
    own = {
        name: x for name, x in best.curve.config.items() if any(y.curve.config.get(name) != x for y in runs)
    }
    described = (
        f"It has {format_quantity(best.curve.params)} parameters{f', with {settings_text(own)}' * bool(own)}."
    )
    sentence = best.outcome if best.needs_action else best.sentence
    headline = f"{best.name} has the best {best.judged.name} so far"
    return Answer(headline, (described, sentence, reason), _run_tiles(best))


def sentence_of(error: AdvisorError | OSError) -> str:
    text = re.sub(r"`(\w+)=`", lambda found: f"--{found[1].replace('_', '-')}", str(error))
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def _checkpoint(run: RunSummary) -> str:
    if run.judged.ends_at_best:
        return "Keep this run's last checkpoint"
    return f"Keep the checkpoint of epoch {epoch_text(run.judged.best_epoch)}"


def _run_tiles(run: RunSummary) -> tuple[Tile, ...]:
    series = run.judged
    if series.rank == float("inf"):
        return ()
    planned = run.curve.planned and f"of {epoch_text(run.curve.planned / run.curve.unique)} planned"
    tiles = [
        Tile(f"Best {series.name}", metric_text(series.best), (f"at epoch {epoch_text(series.best_epoch)}",)),
        Tile(f"{'Latest' if run.under_way else 'Last'} {series.name}", metric_text(series.last)),
        Tile("Epochs", epoch_text(run.epochs), (planned,) if planned else ()),
    ]
    if band := run.band(series):
        label = (
            f"{'To expect at' if run.under_way else 'Had it gone on to'} epoch {epoch_text(band.epochs[-1])}"
        )
        tiles.append(_forecast(label, Forecast(band.loss[-1], band.low[-1], band.high[-1])))
    return tuple(tiles)


def _forecast(label: str, forecast: Forecast[float], *notes: str) -> Tile:
    bounds = f"90% range: {metric_text(forecast.low)} to {metric_text(forecast.high)}"
    return Tile(label, metric_text(forecast.loss), (bounds, *notes))


def _length(best: Recommendation, fresh: bool) -> Tile:
    if fresh:
        return _choice(best, best.unit.capitalize(), "unique", ("least", "most"))
    if best.epochs >= 1:
        return _choice(best, "Epochs", "epochs", ("fewest", "most"))
    span = best.interval.epochs
    low, high = (format_quantity(epochs * best.unique) for epochs in (span.low, span.high))
    notes = (*[f"90% range: {low} to {high}"] * (low != high), "less than one epoch")
    return Tile(f"{best.unit.capitalize()} seen", format_quantity(best.seen), notes)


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
