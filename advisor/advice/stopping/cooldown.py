"""When to decay the learning rate to zero and end the run, and what that is expected to reach."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...data.curves import Curve
from ...data.intervals import Forecast
from ...data.quantities import metric_text
from ...forecast.cooldown.network import FEWEST_POINTS, endings
from ...forecast.curve.history import TRAIN, History
from ...forecast.curve.outlook import Outlook
from ...forecast.schedule import COOLDOWN
from .cooldown_timing import DECAY_SHARE, timing
from .metric_state import MetricState, in_units, logged
from .rules import Rulings
from .verdict import Cooldown, Moment

# A decay has to end by this share of the plan; later, it is left to the plan.
LATEST_END = 0.9
# It is foretold at this chance of a large rise, once it is within this share of the run so far.
POSSIBLE, NOTICE = 0.75, 0.6
# It is worth a message at this chance, if it gains this much.
LIKELY, WORTH_GAINING = 0.9, 0.005
# Branches are sought between these multiples of the best checkpoint's length, among so many validations.
BRANCH_RANGE, MOST_BRANCHES = (0.55, 1.3), 8
# A curve is smooth with less noise than this over so many validations.
SMOOTH, SMOOTH_FOR = 0.003, 8


@dataclass(frozen=True)
class CooldownOptions:
    # Whether the run will follow the advice by itself, and so cannot go back to a checkpoint.
    automatic: bool = False
    # The run may not end before it has seen this much.
    least_seen: float = 0.0
    # The paths of the checkpoints that hold optimizer state, by the data seen; None where nobody knows.
    checkpoints: Mapping[float, str] | None = None


def rate_factor(position: float, start: float, end: float) -> float:
    """The share of its rate that a cooldown has left."""
    return 0.0 if position >= end else 1.0 if position <= start else (end - position) / (end - start)


@dataclass(frozen=True)
class CooldownAdvisor:
    """`series` is the row of the history to follow, and `state` is where that stands."""

    curve: Curve
    outlooks: Mapping[int, Outlook]
    rulings: Mapping[int, Rulings]
    series: int
    state: MetricState
    seen_per_step: float | None
    options: CooldownOptions

    @property
    def history(self) -> History:
        return self.outlooks[self.series].history

    def advise(self) -> Cooldown | None:
        if self.history.measured[self.series, -1] < FEWEST_POINTS or self.curve.schedule == COOLDOWN:
            return None
        now = float(self.curve.seen[-1])
        due, turned, large_rise = timing(
            self.outlooks, self.rulings, self.series, should_stop=self.state.verdict.should_stop
        )
        likely = large_rise >= LIKELY
        if not due:
            return self._foretold(now, likely) if large_rise >= POSSIBLE else None
        if self.options.automatic or not turned:
            present = self._best("now", {now: None}, likely)
            if present and self._gain(present.forecast.loss) > 0:
                return present
            if self.options.automatic:
                if not (present and self._overfits(turned)):
                    return None
                # Its run is about to end anyway. One that cannot win is kept short.
                may_win = self._gain(present.forecast.low) > 0
                return present if may_win else self._best("now", {now: None}, likely, share=0)
        branch = self._best("passed", self._checkpoints(), turned)
        return branch if branch and self._gain(branch.forecast.loss) > 0 else None

    def _overfits(self, turned: bool) -> bool:
        """Whether the forecast rise of a followed loss has more behind it than a few noisy validations."""
        smooth = self.state.validations >= SMOOTH_FOR and self.history.wobble[self.series, -1] < SMOOTH
        return not self.state.is_score and bool(turned or smooth or self.history.has(TRAIN))

    def _foretold(self, now: float, likely: bool) -> Cooldown | None:
        """From the most likely turn. A run that cools by itself waits until it is surer of that turn."""
        turn = self.outlooks[self.series].turn_quantile(0.5)
        wait = (turn or 0.0) / self.history.progress[-1] - 1
        if wait > NOTICE:
            return None
        # Past its best, a run has either turned or stalled, and the next validation or two will tell which.
        values = self.history.values[self.series]
        likely = likely and values[-1] <= np.fmin.reduce(values)
        if wait > 0 or self.options.automatic:
            return self._best("ahead", {self._after(now, wait): None}, likely)
        present = self._best("now", {now: None}, likely)
        return present if present and self._gain(present.forecast.loss) > 0 else None

    def _checkpoints(self) -> Mapping[float, str | None]:
        history, saved = self.history, self.options.checkpoints
        known = ~np.isnan(history.values[self.series])
        seen, values = history.seen[known], history.values[self.series, known]
        low, high = seen[values.argmin()] * np.array(BRANCH_RANGE)
        lengths = self.curve.seen if saved is None else np.array(sorted(saved))
        lengths = lengths[(lengths >= max(low, seen[FEWEST_POINTS - 1])) & (lengths <= high)]
        chosen = lengths[:: math.ceil(len(lengths) / MOST_BRANCHES) or 1].tolist()
        return {length: saved[length] if saved else None for length in chosen}

    def _best(
        self, moment: Moment, starts: Mapping[float, str | None], likely: bool, share: float = DECAY_SHARE
    ) -> Cooldown | None:
        """Of the decays from these lengths that fit in the plan, the one that is forecast to end best."""
        latest = LATEST_END * (self.curve.planned or math.inf)
        least = self.options.least_seen
        spans = [(start, max(self._after(start, share), least)) for start in starts]
        if not (spans := [(start, end) for start, end in spans if end <= latest]):
            return None
        values = endings(self.history, self.series, *np.array(spans).T)
        index = int(values[0].argmin())
        start, end = spans[index]
        scale, raw = self.history.scales[self.series], logged(self.curve, self.series)
        forecast = Forecast(*in_units(values[:, index], scale, raw, self.curve.score_name).tolist())
        gain = self.history.lowest[self.series, -1] - values[0, index]
        epoch_size, each = self.curve.epoch_size, self.seen_per_step
        return Cooldown(
            moment=moment,
            start=start,
            end=end,
            start_epoch=start / epoch_size,
            end_epoch=end / epoch_size,
            start_step=round(start / each) if each else None,
            end_step=round(end / each) if each else None,
            metric=self.state.name,
            forecast=forecast,
            checkpoint=starts[start],
            worthwhile=bool(likely and gain >= WORTH_GAINING and not self.options.automatic),
            message=self._message(moment, start, end, forecast, starts[start]),
        )

    def _after(self, start: float, share: float) -> float:
        """The validation that comes nearest to this share further on; the next one at least."""
        seen = self.curve.seen[-9:]
        spacing = float((seen[-1] - seen[0]) / (len(seen) - 1))
        return start + max(1, round(share * start / spacing)) * spacing

    def _gain(self, value: float) -> float:
        return (value - self.state.best_so_far) * (1 if self.state.mode == "max" else -1)

    def _message(
        self, moment: Moment, start: float, end: float, forecast: Forecast[float], checkpoint: str | None
    ) -> str:
        if each := self.seen_per_step:
            first, last = f"step {round(start / each):,}", f"step {round(end / each):,}"
        else:
            first, last = (f"epoch {round(x / self.curve.epoch_size, 2):g}" for x in (start, end))
        expected = f"{self.state.name} to end near {forecast.text()}"
        if moment == "passed":
            if checkpoint and each:
                how = f"resume from {checkpoint} with cooldown=({round(start / each)}, {round(end / each)})"
            else:
                kept = "" if checkpoint else " if you saved it with the optimizer's state"
                how = f"resume from the checkpoint of {first}{kept}, "
                how += f"decay the learning rate to zero by {last}"
            return f"A cooldown may beat the best checkpoint: {how}, and expect {expected}."
        outcome = f"Expect {expected}; the best so far is {metric_text(self.state.best_so_far)}."
        if self.options.automatic:
            verb = "is decaying" if moment == "now" else "is expected to decay"
            return f"The learning rate {verb} from {first} to zero at {last}, where the run ends. {outcome}"
        # Only a Trainer's callback knows the checkpoints, and only it has this option.
        how = "" if self.options.checkpoints is None else ' Pass stop="cooldown" to have that done for you.'
        return f"Start the decay of the learning rate at {first}, and end at zero at {last}. {outcome}{how}"
