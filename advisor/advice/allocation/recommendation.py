"""A recommended run, with all that is needed to judge it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ...data.arrays import Points
from ...data.display import Displayed, Row, Summary
from ...data.intervals import Forecast, Interval
from ...data.quantities import epochs_text, format_quantity, metric_text, value_text
from ...data.recipes import parts_of
from ...data.run_text import model_text
from ..findings import GUESSWORK, Finding, FindingCode, times_text
from .costs import CostUnit, cost_text
from .trainer_arguments import call_text

# Data this many e-folds from any run's is another amount.
_OTHER_DATA = 0.25
# A choice that is expected to give up this share of the loss is a guess.
_WIDE_OPEN = 0.05
# A choice this many times past the runs is said to be so.
_OUTSIDE = 1.1


@dataclass(frozen=True)
class Spans:
    params: Interval[float]
    epochs: Interval[float]
    unique: Interval[float]


@dataclass(frozen=True)
class Choice:
    params: float
    epochs: float
    unique: float
    cost: float
    choice: str | None = None


@dataclass(frozen=True)
class Portion:
    """A source in a recommended mixture. `unique` is None, and `epochs` is 1, if it never repeats."""

    unique: float | None
    weight: float
    epochs: float
    interval: Interval[float]
    """Where the best weight may lie, at the recommended size and length."""

    def __str__(self) -> str:
        repeats = (
            f" ({epochs_text(self.epochs)} of its {format_quantity(self.unique)})" if self.unique else ""
        )
        return f"weight {self.weight:.3g}{repeats}"


@dataclass(frozen=True)
class OtherLoss:
    """What a recommended mixture does to another loss that the runs recorded."""

    forecast: Forecast[float]
    cost: float
    """The share by which it is higher than at the weights that are best for it."""
    weights: dict[str, float]
    """Those weights."""

    def sentence(self, name: str) -> str:
        weights = " and ".join(f"{source} at {weight:.2g}" for source, weight in self.weights.items())
        cost = (
            f"{self.cost:.1%} more than with {weights}"
            if self.cost >= 5e-4
            else "which no other weight would lower"
        )
        return f"That leaves {name} at {self.forecast.text()}, {cost}."


@dataclass(frozen=True)
class BestSoFar:
    """The best validation on no more data than is given, and the chance that the answer ends better."""

    run: str
    value: float
    chance: float
    params: float
    epochs: float
    unique: float
    allowed: bool = True
    """Whether its size is among those asked about."""
    choice: str | None = None
    source: str | None = None
    """In a mixture, the source whose `epochs` these are."""

    def __str__(self) -> str:
        return self.sentence()

    def sentence(self, unit: str | None = None) -> str:
        """With a unit, it also says how much data that run had."""
        chance = (
            "over 95%" if self.chance > 0.95 else "under 5%" if self.chance < 0.05 else f"{self.chance:.0%}"
        )
        model = f"{model_text(self.params, self.choice)} after {epochs_text(self.epochs)}"
        if self.source:
            model += f" of {self.source}"
        elif unit:
            model += f" on {format_quantity(self.unique)} unique {unit}"
        keep = ", so that checkpoint may be all you need" if self.allowed and self.chance < 1 / 3 else ""
        best = f"The best so far is {metric_text(self.value)} ({model})"
        return f"{best}; the chance of beating it is {chance}{keep}."


@dataclass(frozen=True, repr=False)
class Recommendation(Displayed):
    """`compute` is in FLOPs, or None where they are unknown; `cost` and `unspent` are in `cost_unit`."""

    params: float
    epochs: float
    forecast: Forecast[float]
    unique: float
    seen: float
    unit: str
    compute: float | None
    cost: float
    unspent: float
    cost_unit: CostUnit
    near_equal: Spans
    """Choices that are forecast within the study's tolerance of this one."""
    cheaper: Choice | None
    """The cheapest of those, where it saves much."""
    interval: Spans
    """Where the true optimum may lie, given what the fit does not know."""
    regret: float
    """The share of loss that knowing the true surface would be expected to save."""
    extrapolation: dict[str, float]
    """Params, unique, seen, epochs and compute as multiples of the nearest the runs reach; 1 is inside."""
    edges: tuple[str, ...]
    """The limits of the search that the answer touches."""
    findings: tuple[Finding, ...]
    """Reasons to trust the answer less."""
    metric: str = "loss"
    """What `forecast` is of."""
    size: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    tuned: dict[str, Interval[float]] = field(default_factory=dict)
    """The best value for this run of each hyperparameter that the sweep varied, and where it may lie."""

    held: tuple[str, ...] = ()
    """Of "params" and "epochs", those that stay as they were because the runs never varied them."""
    best_so_far: BestSoFar | None = None
    target: float | None = None
    least_data: Interval[float] | None = None
    """The unique data that reaches `target`, where that was the question; `high` may be infinite."""
    level: float = 0.9
    """The coverage of its intervals."""
    choice: str | None = None
    """The base model and how to tune it, such as "distilbert-base-uncased + lora"."""
    sources: dict[str, Portion] = field(default_factory=dict)
    """Of a mixture, whose `epochs` are those of the most repeated one, and whose `unique` is all its data."""
    other_losses: dict[str, OtherLoss] = field(default_factory=dict)
    training_arguments: dict[str, Any] = field(default_factory=dict)
    """For Hugging Face's `TrainingArguments`."""
    trainer_arguments: dict[str, Any] = field(default_factory=dict)
    """For Lightning's `Trainer`."""

    @property
    def base_model(self) -> str | None:
        return parts_of(self.choice)[0]

    @property
    def tuning(self) -> str | None:
        """Such as "lora"; None where every weight is trained."""
        return parts_of(self.choice)[1]

    @property
    def point(self) -> Points:
        sources = {name: (x.unique or math.inf, x.weight) for name, x in self.sources.items()}
        return Points.of(self.params, self.unique, self.seen, sources, self.choice)

    @property
    def model(self) -> str:
        params = f"{format_quantity(self.params)} parameters"
        return f"{name} ({params})" if (name := self.choice or self.size) else params

    @property
    def savings(self) -> list[str]:
        """What need not be spent, in sentences."""
        sentences = []
        # What is too little for one more epoch, or tenth of one, is left by rounding.
        step = 1.0 if self.epochs.is_integer() else 0.1 * (self.epochs > 1)
        if self.unspent > self.cost / self.epochs * step:
            unspent = f"the other {min(self.unspent / (self.cost + self.unspent), 0.99):.0%} of the budget"
            untested = self.held or any(x.code == FindingCode.EPOCHS_HELD_BACK for x in self.findings)
            sentences.append(
                f"The runs give no basis for spending {unspent}."
                if untested
                else f"Spending {unspent} is not expected to help."
            )
        if self.cheaper:
            model, epochs = model_text(self.cheaper.params, self.cheaper.choice), self.cheaper.epochs
            length = f"for {epochs_text(epochs)}"
            if epochs < 1 or self.cheaper.unique != self.unique:
                data = f"on {format_quantity(min(epochs, 1) * self.cheaper.unique)} {self.unit}"
                length = data if epochs <= 1 else f"{length} {data}"
            sentences.append(
                f"{model} {length} "
                f"is nearly as good, at {max(self.cheaper.cost / self.cost, 0.01):.0%} of the cost."
            )
        return sentences

    @property
    def headline(self) -> str:
        """The run, as the command line, the report and `message` all open."""
        data = f"{format_quantity(self.unique)} unique {self.unit}"
        length = f"for {epochs_text(self.epochs)} on {data}"
        if self.sources:
            weights = " and ".join(f"{name} at {x}" for name, x in self.sources.items())
            length = f"on {format_quantity(self.seen)} {self.unit}, with {weights}"
        elif self.epochs < 1:
            length = f"on {format_quantity(self.seen)} of the {data}, in one pass"
        return f"Train {self.model} {length}{', as a best guess' * self._is_guess}"

    @property
    def _is_guess(self) -> bool:
        """A narrow range of data matters only to an answer that chooses its data, or leaves that range."""
        chosen = self.interval.unique.low < self.interval.unique.high or self.epochs < 1
        leaves = abs(math.log(self.extrapolation.get("unique", 1.0))) > _OTHER_DATA
        codes = {finding.code for finding in self.findings}
        narrow = FindingCode.NARROW_DATA in codes and (chosen or leaves)
        return narrow or self.regret > _WIDE_OPEN or not codes.isdisjoint(GUESSWORK)

    @property
    def message(self) -> str:
        """The answer in a few sentences, without its findings."""
        # Where FLOPs are unknown, the size and the length already say what the run costs.
        lead = "at a price of" if self.cost_unit == "in money" else "for"
        cost = f", {lead} {cost_text(self.cost, self.cost_unit)}" if self.cost_unit != "params x seen" else ""
        sentences = [f"{self.headline}: {self.metric} {self.forecast.text()}{cost}.", *self.remarks]
        if self.least_data:
            amount = amount_text(self.least_data, f"unique {self.unit}")
            unsteady = any(x.code == FindingCode.UNSTEADY for x in self.findings)
            doubt = ", but that is not steady" * unsteady
            sentences.insert(0, f"Reaching {self.metric} {self.target:g} takes {amount}{doubt}.")
        return " ".join(sentences)

    @property
    def remarks(self) -> list[str]:
        """The sentences that follow the headline: its settings, the best run so far, and what to save."""
        sentences = []
        if config := self.config | {name: x.text(value_text) for name, x in self.tuned.items()}:
            sentences.append(f"Use {', '.join(f'{name}={value}' for name, value in config.items())}.")
        if self.choice:
            calls = {
                "TrainingArguments": self.training_arguments,
                "Lightning's Trainer": self.trainer_arguments,
            }
            if given := [call_text(name, x) for name, x in calls.items() if x]:
                sentences.append(f"That is {', or '.join(given)}.")
        sentences += [x.sentence(name) for name, x in self.other_losses.items()]
        if rival := self.best_so_far:
            same_data = format_quantity(rival.unique) == format_quantity(self.unique)
            sentences.append(rival.sentence(None if same_data else self.unit))
        return [*sentences, *self.savings]

    @property
    def row(self) -> Row:
        """For a table of several recommendations."""
        row = {"base model": self.choice, "params": self.params, "epochs": format_quantity(self.epochs)}
        return (
            row
            | {f"weight of {name}": x.weight for name, x in self.sources.items()}
            | {self.metric: self.forecast}
        )

    def summary(self) -> Summary:
        """A row for each choice and for the forecast. The report shows them as tiles."""
        rows = [self._choice("Model size", "params", "smallest", "largest")]
        if self.choice:
            rows = [{"": "Base model", "value": self.choice} | dict.fromkeys(list(rows[0])[2:])]
        for name, x in self.sources.items():
            note = epochs_text(x.epochs) if x.unique else "never repeats"
            rows.append(figure_row(f"Weight of {name}", x.interval, "{:.2g}".format, self.level, note))
        if not self.sources:
            if any(x.unique.low < x.unique.high for x in (self.near_equal, self.interval)):
                rows.append(self._choice(f"Unique {self.unit}", "unique", "least", "most"))
            rows.append(self._choice("Epochs", "epochs", "fewest", "most"))
        rival = f"best so far: {metric_text(self.best_so_far.value)}" if self.best_so_far else None
        rows.append(figure_row(expected_label(self.metric), self.forecast, metric_text, self.level, rival))
        rows += [figure_row(name, x, value_text, self.level) for name, x in self.tuned.items()]
        return Summary(self.message, rows, self.findings)

    def _choice(self, label: str, axis: str, least: str, most: str) -> Row:
        value, beyond = getattr(self, axis), self.extrapolation.get(axis, 1.0)
        if axis in self.held:
            return {"": label, "value": format_quantity(value), "note": "held: no run varied it"}
        times, note = 1.0, None
        if axis == "epochs" and value < 1:
            label, times, note = f"{self.unit.capitalize()} seen", self.unique, "less than one epoch"
        elif beyond >= _OUTSIDE:
            note = f"{times_text(beyond)} the {most} tried"
        elif beyond <= 1 / _OUTSIDE:
            note = f"{beyond:.0%} of the {least} tried" if beyond > 0.01 else f"far under the {least} tried"
        span, near = getattr(self.interval, axis), getattr(self.near_equal, axis)
        figure = Interval(value, span.low, span.high)
        return figure_row(label, figure, lambda x: format_quantity(times * x), self.level, note, near)

    def __str__(self) -> str:
        return " ".join([self.message, *(finding.message for finding in self.findings)])


def figure_row(
    label: str,
    figure: Interval[float] | Forecast[float],
    write: Callable[[float], str],
    level: float = 0.9,
    note: str | None = None,
    near_equal: Interval[float] | None = None,
) -> Row:
    """A range whose ends read the same is left blank."""
    row: dict[str, str | None] = {"": label, "value": write(figure.value)}
    for heading, span in ((f"{level:.0%} range", figure), ("about as good", near_equal)):
        differ = span and write(span.low) != write(span.high)
        row[heading] = f"{write(span.low)} to {write(span.high)}" if span and differ else None
    return row | {"note": note}


def expected_label(metric: str) -> str:
    return f"{'Loss' if metric == 'loss' else metric} to expect"


def plain_epochs(epochs: float) -> float:
    """Without the error that dividing seen by unique leaves in a round number."""
    return float(round(epochs, 1) if math.isclose(epochs, round(epochs, 1), rel_tol=1e-9) else epochs)


def amount_text(amount: Interval[float], noun: str) -> str:
    """For an amount that may be beyond reach, which is infinite."""
    value, low = format_quantity(amount.value), format_quantity(amount.low)
    if amount.value == math.inf:
        return f"more {noun} than the runs can speak for"
    if amount.high == math.inf:
        return f"about {value} {noun} (at least {low}, and perhaps far more)"
    high = format_quantity(amount.high)
    return f"about {value} {noun}" + ("" if low == high else f" ({low} to {high})")
