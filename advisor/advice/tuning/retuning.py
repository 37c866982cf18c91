"""What to change in a run that is badly tuned."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...data.arrays import Points
from ...data.quantities import value_text
from ...forecast.hyperparameters.response import Response
from ...forecast.hyperparameters.space import REGULARISERS
from .best_values import SAME, config_text, usable

# A run hears of a change that is worth this much log loss, with this many standard deviations to spare.
_WORTHWHILE, _SURE = 0.02, 1.28
# One change is named alone if it gives this share of what changing everything would.
_MOST_OF_IT = 0.7


@dataclass(frozen=True)
class Retuning:
    """A change of hyperparameters under which the same run would end clearly better."""

    message: str
    config: dict[str, float]
    gain: float  # as a share of the loss
    # The run overfits, and more regularisation at its planned length would beat its best shorter one.
    beats_fewer_epochs: bool = False


def retuning(
    response: Response,
    run: Points,
    config: Mapping[str, float],
    shortening: float,
    tolerance: float,
    lowers: str,
) -> Retuning | None:
    """`shortening` is the log loss that the run would gain from fewer epochs, at its own hyperparameters.

    `lowers` names the fitted loss.
    """
    names = response.space.names
    own = {name: config[name] for name in names if name in config}
    if not own:
        return None
    regularisers = [name for name in own if name in REGULARISERS]
    freed = [[], *([name] for name in own), regularisers, list(own)]
    runs = run[[0] * len(freed)]
    given = {name: np.array([np.nan if name in free else x for free in freed]) for name, x in own.items()}
    places = response.complete(runs, given)
    loses, variance = response.excess(response.at(runs, places[[0] * len(freed)]), response.at(runs, places))
    sure = loses - _SURE * np.sqrt(variance) > max(_WORTHWHILE, tolerance)

    moves = places - places[0]
    stronger = moves[-2, [names.index(name) for name in regularisers]].sum() > SAME
    beats = bool(sure[-2] and stronger and tolerance < shortening < loses[-2] - tolerance)
    single = 1 + int(loses[1:-2].argmax())
    if beats:
        enough = loses[single] > max(shortening + tolerance, _MOST_OF_IT * loses[-2])
        row = single if enough and freed[single][0] in regularisers else -2
    else:
        row = single if sure[single] and loses[single] > _MOST_OF_IT * loses[-1] else -1
    changes = {
        axis.name: usable(axis, place)
        for axis, place, move in zip(response.space.axes, places[row], moves[row], strict=True)
        if axis.name in freed[row] and abs(move) > SAME
    }
    if not (changes and (beats or sure[row])):
        return None
    gain = float(-np.expm1(-loses[row]))
    faults = " and ".join(
        f"{name}={value_text(own[name])} is too {'low' if value > own[name] else 'high'}"
        for name, value in changes.items()
    )
    message = f"For this size and length, {faults}: "
    message += f"{config_text(changes)} should lower the final {lowers} by about {gain:.0%}"
    if beats:
        message += f", which beats the {-np.expm1(-shortening):.0%} that fewer epochs would give"
    return Retuning(f"{message}.", changes, gain, beats)
