"""advisor replay: what the advisor would have said over a finished sweep."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from ...data.display import Summary
from ...data.quantities import epoch_text, metric_text, range_text
from ...errors import AdvisorError
from ..output import Json, print_json, show
from ..sources import Source, reads_runs

if TYPE_CHECKING:
    from ...advice.stopping.hindsight import Outcome
    from ...advice.stopping.verdict import Cooldown
    from ...api.replay import Replay, ReplayedRun


@reads_runs
def replay(
    source: Source,
    tolerance: Annotated[
        float | None, typer.Option(help="The share of the loss that going on must be expected to buy.")
    ] = None,
    patience: Annotated[
        list[int] | None, typer.Option(help="A patience rule to compare with; repeat it for several.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show when each run would have been warned, what that saves and gives up, beside patience rules."""
    from ...api import replay as replaying
    from ...data.progress import working

    if patience and min(patience) < 1:
        raise AdvisorError(f"--patience counts validations, from 1 up, not {min(patience)}")
    settings = source.settings if tolerance is None else replace(source.settings, tolerance=tolerance)
    with working("Replaying"):
        result = replaying.replay(source.table, settings, sorted(set(patience or replaying.PATIENCES)))
    if as_json:
        print_json(result)
    else:
        _show(result)


def _show(result: Replay) -> None:
    scores = {run.score_name for run in result.runs}
    metric = "loss" if scores == {None} else "loss or score" if None in scores else "score"
    runs = [
        {
            "run": run.run,
            "epochs": run.epochs,
            "shorter plan": _shorter_plan(run),
            "verdict": ("not learning" if run.not_learning else run.verdict) if run.advisor.saved else None,
            "advisor": _stop(run.advisor),
            **{f"patience {count}": _stop(outcome) for count, outcome in run.patience.items()},
            "cooldown": _decay(run.cooldown),
            "off track": _off_track(run),
        }
        for run in result.runs
    ]
    rules = [
        {
            "rule": rule.name,
            "compute saved": f"{rule.compute_saved:.1%}",
            f"{metric} given up": f"{rule.regret:.2%}",
            "waste": f"{rule.waste:.1%}",
            "wrong stops": rule.wrong_stops,
        }
        for rule in filter(None, [*result.rules, result.cooldowns])
    ]
    legend = f"Each rule shows the epoch of its stop, the share of the run saved and the {metric} given up."
    if any(run.cooldown for run in result.runs):
        legend += ' A cooldown is the decay that stop="cooldown" would have made, and a forecast of its end.'
    show(Summary(legend, runs), Summary("", rules))


def _shorter_plan(run: ReplayedRun) -> str | None:
    if run.epochs_to_plan is None:
        return None
    return f"{run.epochs_to_plan:.3g} epochs, told at {run.early_word_epoch:.3g}"


def _off_track(run: ReplayedRun) -> str | None:
    fault = run.off_track
    return f"{fault.excess:+.1%} since epoch {epoch_text(fault.since_epoch)}" if fault else None


def _decay(cooldown: Cooldown | None) -> str | None:
    if cooldown is None:
        return None
    epochs = range_text(cooldown.start_epoch, cooldown.end_epoch, epoch_text)
    return f"epochs {epochs}, to about {metric_text(cooldown.forecast.loss)}"


def _stop(outcome: Outcome) -> str | None:
    return f"{outcome.epoch:.3g} {outcome.saved:4.0%} {outcome.regret:+7.2%}" if outcome.saved else None
