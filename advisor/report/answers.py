"""What a report opens with: the answer for each amount of data and compute that its controls offer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..advice.allocation.recommendation import Recommendation
from ..data.arrays import Points
from ..data.display import as_sentence
from ..data.progress import tracked
from ..data.quantities import format_quantity
from ..errors import AdvisorError
from ..fitting.holdout import repeats_data
from .content import Amount, Answer, ComputeScale, Controls, Section, Tile
from .questions import Questions
from .results import Results
from .run_summary import RunSummary
from .sections.base_models import BaseModels
from .sections.frontier import frontier_sections
from .sections.hyperparameters import SettingCosts
from .sections.loss_map import LossMap
from .sections.mixtures import Weights
from .tables import settings_text

NO_RUNS = Answer(
    "This study has no evaluations yet",
    ("Train with the ScalingAdvisor callback, or bring runs with `advisor import`.",),
)


class Answers:
    """`cooled` says that the study's cooldowns have made its fit one of runs that end with a decay.

    `next_runs` gives the section of that name for a question, and its answer with remedies from those runs.
    """

    def __init__(
        self,
        questions: Questions,
        results: Results,
        next_runs: Callable[[Amount, Amount, Recommendation], tuple[Section, Recommendation]],
        *,
        cooled: bool,
    ) -> None:
        self._questions, self._results, self._next_runs, self._cooled = questions, results, next_runs, cooled
        fit = questions.fit
        self._costs = SettingCosts(fit, results)
        #: Of a mixture's sources.
        self.weights = Weights(fit, results) if questions.source_name else None
        # A map of size against epochs shows neither weights nor models that have names.
        self._by_name = self.weights or (
            BaseModels(fit, results) if any(fit.evidence.points.choices) else None
        )

    def controls(self, data: Amount, cap: Amount, earlier: Controls | None) -> Controls:
        """Around the question `data` and `cap`. A watched page keeps the options that it had `earlier`."""
        amounts = self._questions.data_options(data, earlier.data if earlier else ())
        caps = self._questions.compute_options(data, cap, earlier.compute if earlier else ())
        answers = {
            (row, column): answer
            for row, amount in enumerate(tracked(amounts, "Answering other budgets"))
            for column, answer in enumerate(self.on(amount, list(caps)))
        }
        return Controls(amounts, caps, answers, (list(amounts).index(data), list(caps).index(cap)))

    def on(self, data: Amount, caps: Sequence[Amount]) -> list[Answer]:
        """For each cap."""
        questions, fit = self._questions, self._questions.fit
        steps, answers = {}, {}
        for cap in caps:
            try:
                if not (data or cap):
                    raise AdvisorError("with no limit on either, a larger run is always better; choose one")
                steps[cap] = questions.recommend(data, cap)
            except AdvisorError as error:
                answers[cap] = Answer("There is no run to recommend here", (as_sentence(error),))
        if steps:
            marked = Points.join(*(best.point for best in steps.values()))
            landscape = self._by_name or LossMap(fit, self._results, data, marked)
            frontiers = frontier_sections(
                steps, questions.data_text(data), questions.scale, fit.scale, fresh=not data
            )
        for cap, found in steps.items():
            planned, best = self._next_runs(data, cap, found)
            sections = (
                landscape.section(best, cap),
                planned,
                self._costs.section(best),
                frontiers.get(cap),
            )
            opening = [f"This is the run to choose on {questions.text(data, cap)}.", *self._premises(data)]
            answers[cap] = replace(
                _answer(best, " ".join(opening), questions.scale),
                command=questions.recommend_command(data, cap),
                sections=tuple(filter(None, sections)),
            )
        return [answers[cap] for cap in caps]

    def _premises(self, data: Amount) -> list[str]:
        premises = ["The forecast assumes that it ends with a cooldown of the learning rate."] * self._cooled
        if data and not repeats_data(self._questions.fit.evidence.points).any():
            premises.append("No run has repeated its data, so nothing past one epoch has been tested.")
        return premises


def _answer(best: Recommendation, opening: str, scale: ComputeScale) -> Answer:
    tiles = [Tile.of(row) for row in best.summary().rows]
    cost, unit = scale.write(scale.shown(best.params * best.seen)), "FLOPs"
    if not scale.flops_factor:
        cost, unit = f"{cost}\N{MULTIPLICATION SIGN}", "your costliest run"
    tiles.append(Tile("Cost", cost, (unit,)))
    figures: dict[str, float | str] = {
        "params": best.params,
        "epochs": best.epochs,
        "unique": best.unique,
        "seen": best.seen,
    }
    figures |= {"loss": best.forecast.loss, "loss_low": best.forecast.low, "loss_high": best.forecast.high}
    figures |= {name: value.value for name, value in best.tuned.items()}
    figures |= {f"weight_{name}": source.weight for name, source in best.sources.items()}
    figures |= {"base_model": best.choice} if best.choice else {}
    figures = {f"recommended_{name}": value for name, value in figures.items()}
    return Answer(best.headline, (opening, *best.remarks), tuple(tiles), best.findings, figures)


def without_fit(runs: Sequence[RunSummary], lack: AdvisorError, *, ranked: bool) -> Answer:
    """What the runs show by themselves: how the only one stands, or which is the best."""
    reason = f"No size can be recommended. {as_sentence(lack)}"
    if len(runs) == 1:
        (run,) = runs
        # A run to act on has its advice in a box of its own.
        sentences = (reason,) if run.needs_action else (run.sentence, reason)
        return Answer(run.headline, sentences, tuple(map(Tile.of, run.rows)))
    sound = [run for run in runs if not run.diverged and run.epochs > 0]
    if not (ranked and sound):
        return Answer("No size or length can be recommended", (as_sentence(lack),))
    best = min(sound, key=lambda run: run.judged.rank)
    own = {
        name: x for name, x in best.curve.config.items() if any(y.curve.config.get(name) != x for y in runs)
    }
    own |= {f"weight.{name}": source.weight for name, source in best.curve.sources.items()}
    model = (
        f"tunes {x}" if (x := best.curve.choice) else f"has {format_quantity(best.curve.params)} parameters"
    )
    described = f"It {model}{f', with {settings_text(own)}' * bool(own)}."
    sentence = best.outcome if best.needs_action else best.sentence
    headline = f"{best.name} has the best {best.judged.name} so far"
    return Answer(headline, (described, sentence, reason), tuple(map(Tile.of, best.rows)))
