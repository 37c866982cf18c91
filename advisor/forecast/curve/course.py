"""The course that a study foresees for a run's loss, and what the run's own validations add to that.

Under one schedule, curves nearly coincide once time is a share of the plan and the loss a multiple of its
final value (Qiu et al., arXiv 2507.02119). So the fitted surface gives the end, and finished runs the way
there. A run departs from that by an error in the end, which lasts, and one in the way, which fades.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats
from ...data.curves import FINISHED_SHARE
from .history import LOSS, History
from .outlook import PastRun
from .run_spec import RunSpec

SHARES = np.linspace(0.04, 1, 49)
FEWEST_RUNS = 4
# A finished run shows the way if its first validation came by this share of it.
LATEST_START = 0.26
# The height above the end is regressed in logs from about this much up, where it is a power of the length.
LOW = 0.01
# The regression on the logs of size, length and settings: a plane, a bend of this reach, and a noise.
PLANE, REACH, NOISES = 1.5, 3.0, (0.003, 0.03, 0.3)
# The way is in doubt by this share of its height at least, and stays wrong for so many e-folds of the run.
LEAST_DOUBT, PERSISTENCE = 0.02, 2.0
# Where ends are in doubt by this much, runs also surprise more often, and doubt grows by this multiple.
ROUGH, WIDER = 0.02, 2.0
# The end is in doubt by this much more for each e-fold to the nearest run, past the first so many.
DRIFT, NEAR = 0.005, 0.55
# The least noise of a validation, in log loss.
LEAST_NOISE = 1e-3
MOST_POINTS = 48
# A departure is judged on so many of the latest points, and on all within this share of the plan.
LATEST, LATELY = 3, 0.06
# Together they must be this far above what was foreseen, in log loss and in standard deviations.
DEPARTED, SURE = 0.01, 3.0
# Early on the curve is steep, and a slight delay lifts it by up to this share of its height above the end.
STEEP = 0.15


class Ending(NamedTuple):
    """The final log loss, and its standard deviation."""

    centre: float
    doubt: float


class Departure(NamedTuple):
    # The share of the run at which it began, which is 0 for a run that was never on course.
    since: float
    excess: float


@dataclass(frozen=True, eq=False)
class Course:
    """The log loss at these shares of the plan. `doubt` is that of the way alone."""

    shares: Floats
    centre: Floats
    doubt: Floats
    ending: Ending

    @property
    def is_sharp(self) -> bool:
        """Where it is not, the runs differ in shape too, and the networks read a curve better."""
        return self.ending.doubt < ROUGH

    def follow(self, history: History) -> tuple[Ending, Departure | None]:
        """The ending as the run's points correct it, and whether they have left the course."""
        (rows,) = (~np.isnan(history.values[LOSS]) & (history.progress >= self.shares[0])).nonzero()
        if not len(rows):
            return self.ending, None
        rows = rows[:: -int(np.ceil(len(rows) / MOST_POINTS))][::-1]
        shares, lasting = history.progress[rows], self.ending.doubt**2
        times, doubt = np.log(shares), np.interp(shares, self.shares, self.doubt)
        above = history.values[LOSS, rows] - np.interp(times, np.log(self.shares), self.centre)
        noise = np.median(abs(np.diff(above, 2))) / 1.65 if len(rows) > 4 else doubt.min() / 3
        fading = np.outer(doubt, doubt) * np.exp(-abs(times[:, None] - times) / PERSISTENCE)
        root = np.linalg.cholesky(lasting + fading + (noise**2 + LEAST_NOISE**2) * np.eye(len(rows)))
        # What was new in each point, and how far that moves the end.
        news, pull = np.linalg.solve(root, np.column_stack([above, np.full(len(rows), lasting)])).T
        ending = Ending(self.ending.centre + pull @ news, np.sqrt(max(lasting - pull @ pull, 1e-12)))

        latest = max(LATEST, int((shares > shares[-1] - LATELY).sum()))
        if len(rows) < latest or above[-latest:].min() < DEPARTED / 2:
            return ending, None
        # A run that is merely late halves its excess as it doubles its length; a fault lasts.
        level = float(np.median(above[-latest:]))
        if 2 * level - np.interp(shares[-1] / 2, shares, above) < DEPARTED:
            return ending, None
        # Entry k is for the forecast from the first k points, so that a step shows where the level is vague.
        lately = root[-latest:].mean(axis=0)
        excess, variance = (x[::-1].cumsum()[: latest - 2 : -1] for x in (lately * news, lately**2))
        excess -= max(above[-latest:].mean() - level, 0)  # a spike is no departure
        height = np.interp(shares[-latest], self.shares, self.centre) - self.ending.centre
        sureness = np.where(excess > max(DEPARTED, STEEP * height), excess / np.sqrt(variance), 0)
        if sureness[known := int(sureness.argmax())] < SURE:
            return ending, None
        # A fault that came on gradually is dated from the last point before half of it had come.
        (sound,) = (above[: known + 1] < level - excess[known] / 2).nonzero()
        return ending, Departure(float(shares[sound[-1]]) if len(sound) else 0.0, max(level, DEPARTED))


def guides(run: RunSpec, nearest: Sequence[PastRun]) -> list[PastRun]:
    """Those that went all the way under the same schedule."""
    return [
        x
        for x in nearest
        if x.spec.schedule == run.schedule
        and x.history.scales[LOSS].link != "exp"
        and len(shares := x.history.progress[~np.isnan(x.history.values[LOSS])])
        and shares[0] <= LATEST_START
        and np.isfinite(x.last_loss)
        and x.ended >= FINISHED_SHARE
    ]


def course_of(run: RunSpec, others: Sequence[PastRun], ending: Ending, settings: Sequence[str]) -> Course:
    """`others` are `guides`, `FEWEST_RUNS` of them at least. `settings` may shape a curve."""
    curves = [x.log_losses for x in others]
    shares = SHARES[max(progress[0] for progress, _ in curves) <= SHARES]
    heights = np.array([np.interp(np.log(shares), np.log(at), values - values[-1]) for at, values in curves])
    logs = np.arcsinh(heights / LOW)
    places = _places([*(x.spec for x in others), run], settings)
    apart = ((places[:, None] - places) ** 2).sum(axis=2)
    kernel = 100 + PLANE * places @ places.T + np.exp(-apart / 2 / REACH**2)
    fits = [_regression(kernel + noise * np.eye(len(kernel)), logs - logs.mean(axis=0)) for noise in NOISES]
    _, change, variance = min(fits, key=lambda fit: fit[0])
    height = LOW * np.sinh(np.clip(logs.mean(axis=0) + change, logs.min(axis=0) - 1, logs.max(axis=0) + 1))
    # A few runs understate how much they differ.
    variance = variance * (height**2 + LOW**2) * (1 + 4 / len(others)) + (LEAST_DOUBT * height) ** 2
    beyond = DRIFT * max(np.linalg.norm(places[:-1, :2], axis=1).min() - NEAR, 0)
    doubt, rough = np.sqrt(variance), min(ending.doubt / ROUGH, 1) ** 2
    wider = 1 + WIDER * rough
    return Course(
        shares,
        ending.centre + height,
        wider * doubt,
        Ending(ending.centre, float(np.hypot(wider * ending.doubt, beyond))),
    )


def _places(runs: Sequence[RunSpec], names: Sequence[str]) -> Floats:
    """Relative to the last run's, with the settings that all of them state."""
    configs = [dict(x.config) for x in runs]
    settings = np.array([[x[name] for name in names if all(name in y for y in configs)] for x in configs])
    lengths = np.array([(x.params, x.planned, max((x.planned or 0) / x.epoch_size, 1)) for x in runs], float)
    places = np.log(np.hstack([lengths, settings + 0.02 * settings.max(axis=0) + 1e-30]))
    return np.asarray(places - places[-1])


def _regression(kernel: Floats, values: Floats) -> tuple[float, Floats, Floats]:
    """How badly it foretells each run from the others; and the mean and variance for the kernel's last."""
    inverse, link = np.linalg.inv(kernel[:-1, :-1]), kernel[-1, :-1]
    weights, precision = inverse @ values, inverse.diagonal()
    size = (weights**2 / precision[:, None]).mean(axis=0)
    badness = np.log(size + 1e-9).mean() - np.log(precision).mean()
    return badness, link @ weights, size * (kernel[-1, -1] - link @ inverse @ link)
