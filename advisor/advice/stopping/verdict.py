"""What we tell one running run."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from ...data.arrays import Floats
from ...data.display import Displayed, Summary, attributes
from ...data.intervals import Forecast
from ..tuning.retuning import Retuning

# Two points cannot show a bend.
FEWEST_VALIDATIONS = 3

# A 90% interval reaches this many standard deviations.
SPREAD = 1.645

Moment = Literal["ahead", "now", "passed"]


class Verdict(StrEnum):
    IMPROVING = "improving"
    PLATEAUED = "plateaued"
    COUNTERPRODUCTIVE = "counterproductive"
    DIVERGED = "diverged"
    FINISHED = "finished"
    UNKNOWN = "unknown"

    @property
    def should_stop(self) -> bool:
        return self in (Verdict.PLATEAUED, Verdict.COUNTERPRODUCTIVE, Verdict.DIVERGED)


@dataclass(frozen=True, eq=False)
class Band(Forecast[Floats]):
    """The forecast of the rest of a curve at each of these epochs, with its 90% interval."""

    epochs: Floats


@dataclass(frozen=True)
class ScoreOutlook:
    """The forecast of a run's score, in the score's own unit. Each `.loss` here holds a score."""

    name: str
    mode: str
    final: Forecast[float] | None
    best: Forecast[float]
    expected_gain: float
    band: Band
    # What the loss alone would have been told.
    loss_verdict: Verdict


@dataclass(frozen=True)
class ShorterPlan:
    """The run is planned past its best length, which is the advice's `epochs_to_plan`."""

    message: str
    share_saved: float
    seconds_saved: float | None = None
    # The better run for the same data and at most the same compute, where the study knows one.
    params: float | None = None
    epochs: float | None = None
    # In a mixture the length stays, and the scarcest source is given this weight, by its name.
    weights: dict[str, float] | None = None


@dataclass(frozen=True)
class OffTrack:
    """The loss has been clearly above what the study foresaw since this epoch, by this share of it."""

    message: str
    since_epoch: float
    excess: float


@dataclass(frozen=True)
class Cooldown:
    """A decay of the rate in a straight line to zero. `start` and `end` are amounts of data seen."""

    # Whether `start` is still to come, is the latest validation, or is a checkpoint to branch from.
    moment: Moment
    start: float
    end: float
    start_epoch: float
    end_epoch: float
    start_step: int | None
    end_step: int | None
    # The value of `metric` at the end: the score if the run has one, and else the loss.
    metric: str
    forecast: Forecast[float]
    # The file to branch from, where it is known.
    checkpoint: str | None
    # Whether it is likely to gain enough to interrupt the user for.
    worthwhile: bool
    message: str


@dataclass(frozen=True, repr=False)
class Advice(Displayed):
    """A field is None while the evidence cannot give it."""

    verdict: Verdict
    reason: str
    # The loss at the planned end, and at the best checkpoint if the run goes on to that end.
    final: Forecast[float] | None = None
    best: Forecast[float] | None = None
    # The share by which going on is expected to lower the best loss so far.
    expected_gain: float | None = None
    best_checkpoint_epoch: float | None = None
    # The best length for a schedule planned afresh.
    epochs_to_plan: float | None = None
    max_steps: int | None = None
    early_word: ShorterPlan | None = None
    band: Band | None = None
    # Whether the verdict is worth interrupting for: a stop with a worthwhile share of the run left to save.
    warns: bool = False
    # With a score, `verdict`, `best_checkpoint_epoch` and the length to plan are about it.
    score: ScoreOutlook | None = None
    # What to do now, where the verdict `warns` or a finished run was still learning fast.
    action: str | None = None
    # Hyperparameters under which the study expects the same run to end clearly better.
    retuning: Retuning | None = None
    # The decay that would end the run better than a bare stop, once it is near.
    cooldown: Cooldown | None = None
    # The run has stopped or finished no better than it began.
    not_learning: bool = False
    # The loss that the study expected of this run, from its start to its planned end.
    foreseen: Band | None = None
    off_track: OffTrack | None = None
    # What weight averaging should gain and how to add it, where the curve is noisy enough.
    averaging: str | None = None

    @property
    def message(self) -> str:
        """All that there is to say."""
        shorter = self.early_word.message if self.early_word else None
        cooldown = self.cooldown.message if self.cooldown and self.cooldown.worthwhile else None
        change = self.retuning.message if self.retuning else None
        fault = self.off_track.message if self.off_track else None
        parts = [self.reason, fault, cooldown or self.action, shorter, change, self.averaging]
        return " ".join(filter(None, parts))

    @property
    def should_stop(self) -> bool:
        return self.verdict.should_stop

    def summary(self) -> Summary:
        shown = ("score.final", "score.best", "final", "best", "best_checkpoint_epoch", "epochs_to_plan")
        return Summary(self.message, [attributes(self, "verdict", *shown, "max_steps")])
