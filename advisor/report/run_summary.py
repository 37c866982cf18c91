"""How each run stands: its state in a word, its forecast, and the sentences about it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..advice.allocation.recommendation import figure_row
from ..advice.stopping.hindsight import overfitted
from ..advice.stopping.verdict import Advice, Band, Verdict
from ..data.arrays import Floats, Points
from ..data.curves import Curve
from ..data.display import Row
from ..data.intervals import Forecast
from ..data.metrics import Mode
from ..data.quantities import epoch_text, epochs_text, metric_text
from ..data.scales import MetricScale
from ..forecast.curve.history import with_score

# A run that ended with no plan left is forecast to this many times its length.
LONGER = 2.0
_HEADLINES = {
    "running": "It is too early to judge this run",
    "improving": "This run is still improving",
    "plateaued": "This run has little left to gain",
    "counterproductive": "More epochs will make this run worse",
    "off track": "This run is doing worse than its study foresaw",
    "diverged": "This run has diverged",
}


@dataclass(frozen=True, eq=False, slots=True)
class Series:
    """A run's loss or its score, at the validations that logged it."""

    name: str
    mode: Mode
    epochs: Floats
    values: Floats
    best: float
    best_epoch: float

    @classmethod
    def of(cls, name: str, mode: Mode, epochs: Floats, values: Floats) -> Series:
        row = np.where(np.isfinite(values), values if mode == "min" else -values, np.inf).argmin()
        return cls(name, mode, epochs, values, values.item(row), epochs.item(row))

    @property
    def rank(self) -> float:
        """Lower for a better run."""
        return (self.best if self.mode == "min" else -self.best) if math.isfinite(self.best) else math.inf

    @property
    def last(self) -> float:
        return float(self.values[-1])

    @property
    def given_back(self) -> float:
        """The share of its best that it lost by the end."""
        return abs((self.last - self.best) / (self.best or 1))

    @property
    def ends_at_best(self) -> bool:
        return self.last == self.best or not math.isfinite(self.best)

    @property
    def ending(self) -> str:
        last, end = metric_text(self.last), epoch_text(self.epochs[-1])
        if self.ends_at_best:
            return f"The last {self.name} was {last}, after epoch {end}."
        best = f"{metric_text(self.best)} at epoch {epoch_text(self.best_epoch)}"
        return f"The best {self.name} was {best}; the last was {last}, after epoch {end}."


@dataclass(frozen=True, eq=False, slots=True)
class Expected:
    """The study's forecasts for a run's size and data. A row has planned epochs, a value and its bounds."""

    scale: MetricScale
    rows: Floats
    #: Whether the study's cooldowns have made its fit one of runs that end with a decay.
    cooled: bool

    @property
    def subject(self) -> str:
        return f"a well-tuned run of that size and data{', cooled down at its end,' * self.cooled}"

    @property
    def sentence(self) -> str:
        ends = [
            f"{Forecast(*row[1:]).text()} if planned for {epochs_text(row[0])}" for row in self.rows.tolist()
        ]
        return f"By the study's fit, {self.subject} has {self.scale.name} {', and '.join(ends)}."


@dataclass(eq=False, slots=True)
class RunSummary:
    """Its forecast, if any, is either `advice` on its own curve or what the study's fit `expected`."""

    curve: Curve
    loss: Series | None
    score: Series | None
    finished: bool
    diverged: bool
    overfitted: bool = False
    advice: Advice | None = None
    expected: Expected | None = None

    @classmethod
    def of(cls, curve: Curve, *, finished: bool, diverged: bool, advice: Advice | None = None) -> RunSummary:
        own, epochs, loss, score = with_score(curve), curve.seen / curve.epoch_size, None, None
        if own.score is not None and (logged := ~np.isnan(own.score)).any():
            score = Series.of(own.score_name or "score", own.mode or "max", epochs[logged], own.score[logged])
        if own.has_loss or not score:
            loss = Series.of(own.loss_name or "loss", "min", epochs, own.loss)
        run = cls(curve, loss, score, finished, diverged, advice=advice)
        run.overfitted = not (run.under_way or diverged) and overfitted(curve)
        return run

    @property
    def name(self) -> str:
        return self.curve.run

    @property
    def under_way(self) -> bool:
        curve = self.curve
        if self.finished or curve.status is not None:
            return curve.status == "running" and not self.finished
        # A log states no status, and its last evaluation may come well before the last step.
        return not (
            self.has_curve and curve.planned and 2 * curve.seen[-1] - curve.seen[-2] > 1.01 * curve.planned
        )

    @property
    def has_curve(self) -> bool:
        return len(self.curve.seen) > 1

    @property
    def epochs(self) -> float:
        return float(self.curve.seen[-1]) / self.curve.epoch_size

    @property
    def point(self) -> Points:
        """As far as it has got."""
        curve = self.curve
        sources = {name: (x.unique or math.inf, x.weight) for name, x in curve.sources.items()}
        return Points.of(curve.params, curve.unique, curve.seen[-1], sources, curve.choice)

    @property
    def judged(self) -> Series:
        """As in a verdict, the score comes before the loss."""
        series = self.score or self.loss
        assert series is not None
        return series

    @property
    def needs_action(self) -> bool:
        """Whether its advice has anything for the user to do, beside the verdict's reason."""
        advice = self.advice
        if not (advice and self.under_way):
            return False
        return advice.warns or replace(advice, averaging=None).message != advice.reason  # that one can wait

    @property
    def state(self) -> str:
        if self.diverged:
            return "diverged"
        if self.under_way and self.advice and self.advice.off_track and not self.advice.warns:
            return "off track"
        if self.under_way:
            judged = self.advice and self.advice.verdict != Verdict.UNKNOWN
            return str(self.advice.verdict) if self.advice and judged else "running"
        if self.curve.status in (None, "finished", "running"):
            return "overfitted" if self.overfitted else "finished"
        return str(self.curve.status)

    def band(self, series: Series) -> Band | None:
        """The forecast of the rest of its loss or its score; for a run that has ended, had it gone on."""
        outlook = self.advice and (self.advice.score if series is self.score else self.advice)
        if not (outlook and (band := outlook.band)):
            return None
        rows = band.epochs > 1.001 * self.epochs
        if not self.under_way and (self.finished or not self.curve.planned):
            rows &= band.epochs <= 1.001 * LONGER * self.epochs
        return (
            Band(band.loss[rows], band.low[rows], band.high[rows], band.epochs[rows]) if rows.any() else None
        )

    @property
    def headline(self) -> str:
        if self.state in _HEADLINES:
            return _HEADLINES[self.state]
        if self.judged.ends_at_best:
            return "Keep this run's last checkpoint"
        return f"Keep the checkpoint of epoch {epoch_text(self.judged.best_epoch)}"

    @property
    def rows(self) -> list[Row]:
        """Its figures, laid out as those of a recommendation."""
        series, curve = self.judged, self.curve
        if series.rank == math.inf:
            return []
        planned = curve.planned and f"of {epoch_text(curve.planned / curve.epoch_size)} planned"
        best = f"at epoch {epoch_text(series.best_epoch)}"
        rows: list[Row] = [
            {"": f"Best {series.name}", "value": metric_text(series.best), "note": best},
            {
                "": f"{'Latest' if self.under_way else 'Last'} {series.name}",
                "value": metric_text(series.last),
            },
            {"": "Epochs", "value": epoch_text(self.epochs), "note": planned},
        ]
        if band := self.band(series):
            label = "To expect at" if self.under_way else "Had it gone on to"
            rows.append(figure_row(f"{label} epoch {epoch_text(band.epochs[-1])}", _end(band), metric_text))
        return rows

    @property
    def outcome(self) -> str:
        """Its verdict or how it ended, briefly."""
        if self.advice and self.under_way:
            off = self.advice.off_track
            return off.message if off and not self.advice.warns else self.advice.reason
        endings = [series.ending for series in (self.score, self.loss) if series]
        return " ".join(["It diverged."] * self.diverged + endings)

    @property
    def sentence(self) -> str:
        """All that there is to say."""
        if self.advice and self.under_way:
            return self.advice.message
        sentences = [self.outcome]
        if band := self.band(self.judged):
            epoch, end = epoch_text(band.epochs[-1]), _end(band)
            sentences.append(f"Had it gone on to epoch {epoch}, {self.judged.name} would be near {end}.")
        if self.advice and self.advice.verdict == Verdict.FINISHED and self.advice.action:
            sentences.append(self.advice.action)
        if self.advice and self.advice.early_word:
            sentences.append(self.advice.early_word.message)
        if self.expected:
            sentences.append(self.expected.sentence)
        return " ".join(sentences)


def _end(band: Band) -> Forecast[float]:
    return Forecast(band.loss[-1], band.low[-1], band.high[-1])


def in_table_order(runs: Iterable[RunSummary]) -> list[RunSummary]:
    """Those to act on, by the compute left to save; the rest of those under way; then the best first."""
    runs = list(runs)
    by_score = len({run.score and run.score.name for run in runs}) == 1 or not any(run.loss for run in runs)

    def place(run: RunSummary) -> tuple[bool, bool, float]:
        curve, series = run.curve, run.judged if by_score else run.loss
        if run.needs_action:
            return False, False, -curve.params * ((curve.planned or 0) - curve.seen[-1])
        return True, not run.under_way, series.rank if series else math.inf

    return sorted(runs, key=place)
