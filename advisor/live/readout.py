"""The advice for a run as a sentence, and as the numbers that loggers get."""

from ..advice.allocation.recommendation import Recommendation
from ..advice.stopping.verdict import Advice
from ..data.intervals import Forecast
from ..data.quantities import epochs_text, format_quantity, value_text
from ..data.records import Run
from ..data.sources import scarcest
from .membership import Outlook
from .refits import Outline


def opening_line(study: str, run: Run, outline: Outline | None) -> str:
    """What was counted and whose runs it joins, where a user who knows better will see it."""
    of_source = f" of {name}" if (name := scarcest(run.sources)) else ""
    plan = (
        f"{epochs_text(run.planned / run.epoch_size)}{of_source} planned" if run.planned else "no planned end"
    )
    resumed = f", resumed after {epochs_text(run.resumed_at / run.epoch_size)}" if run.resumed_at else ""
    company = f" {_company(outline)}" if outline and not run.parent else ""
    recipe = f", recipe {run.recipe}" if run.recipe else ""
    model = f"{run.choice} with " if run.choice else ""
    # Only the user knows how the examples were cut from the text.
    assumed = " Pass `unique=` if examples overlap or are drawn at random." * (
        run.unique_source == "estimated"
    )
    return (
        f"{run.name} in study {study}{recipe}: {model}{format_quantity(run.params)} params, "
        f"{_data(run)}, {plan}{resumed}.{assumed}{company}"
    )


def _data(run: Run) -> str:
    if not run.sources:
        size = f"{format_quantity(run.unique)} unique {run.unit}"
        return f"about {size} if no two examples share text" if run.unique_source == "estimated" else size
    parts = []
    for name, source in run.sources.items():
        size = f"{format_quantity(source.unique)} unique {run.unit}" if source.unique else "never repeated"
        parts.append(f"{name} ({size}) at weight {source.weight:.3g}")
    rest = round(1 - sum(source.weight for source in run.sources.values()), 3)
    return ", ".join(parts) + (f", fresh data at {rest:.3g}" if rest > 0 else "")


def _company(outline: Outline) -> str:
    names = " and ".join(outline.latest)
    if outline.runs > len(outline.latest):
        return f"It joins {outline.runs:,} runs, most recently {names}."
    return f"It joins {names}." if names else "The study has no results yet."


def summary(advice: Advice, study: Outlook) -> dict[str, str]:
    """The texts that go with `scalars`. Only `advice` tells the reader what to do: it is about this run."""
    best, target = study.recommendation, study.target
    texts = {
        "verdict": advice.verdict,
        "advice": advice.message,
        "cooldown": advice.cooldown and advice.cooldown.message,
        "recommendation": best and f"On this run's data and compute, the best would be {_in_brief(best)}.",
        "target_advice": target and f"As this run last saw the study, its big run is {_in_brief(target)}.",
    }
    return {name: str(text) for name, text in texts.items() if text}


def _in_brief(run: Recommendation) -> str:
    settings = ", ".join(f"{name}={value_text(x.value)}" for name, x in run.tuned.items())
    what = run.headline.removeprefix("Train ")
    return f"{what}{f', with {settings}' * bool(settings)}: {run.metric} {run.forecast.text()}"


def scalars(advice: Advice, study: Outlook) -> dict[str, float]:
    """Only what is known: a number that the evidence cannot give is left out."""
    values = {
        **_interval("final_loss", advice.final),
        **_interval("best_loss", advice.best),
        "expected_gain": advice.expected_gain,
        "best_checkpoint_epoch": advice.best_checkpoint_epoch,
        "epochs_to_plan": advice.epochs_to_plan,
        "max_steps": advice.max_steps,
        "should_stop": advice.should_stop,
    }
    if advice.foreseen:
        values["off_track"] = advice.off_track is not None
    if advice.score:
        values |= _interval("final_score", advice.score.final) | _interval("best_score", advice.score.best)
        values["expected_score_gain"] = advice.score.expected_gain
    if cooldown := advice.cooldown:
        values |= _interval("cooldown_score" if advice.score else "cooldown_loss", cooldown.forecast)
        values |= {"cooldown_start_step": cooldown.start_step, "cooldown_end_step": cooldown.end_step}
        values |= {"cooldown_start_epoch": cooldown.start_epoch, "cooldown_end_epoch": cooldown.end_epoch}
    for name, run in (("recommended", study.recommendation), ("target", study.target)):
        if run:
            values |= {f"{name}_params": run.params, f"{name}_epochs": run.epochs}
            values |= _interval(f"{name}_loss", run.forecast)
    return {name: float(value) for name, value in values.items() if value is not None}


def _interval(name: str, forecast: Forecast[float] | None) -> dict[str, float]:
    return (
        {name: forecast.loss, f"{name}_low": forecast.low, f"{name}_high": forecast.high} if forecast else {}
    )
