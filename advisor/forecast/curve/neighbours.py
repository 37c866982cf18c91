"""What a running curve can learn from the study's other curves: where the forecaster misjudged them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Ints
from .features import FEATURES, Features, squashed
from .history import SCORE, History
from .network import GAINS, RISES, TURNS, Precedents, Prediction, chances, horizons_after, outcomes_of, spread

# A run that got this far is taken to have ended where it was planned to.
NEARLY_FINISHED = 0.93
# A neighbour's first point stands in for moments back to this share of it.
EARLIEST = 0.6

STATE, MISSED = 16, 22
_STATE_INPUTS = [
    [
        FEATURES.index(name)
        for name in (f"{x}.slope_3", f"{x}.slope_8", f"{x}.last_less_best", "gap", "gap_slope_8")
    ]
    for x in ("loss", "score")
]
# Averages the chances of small gains, of large gains, of rises and of turns.
_KINDS = np.repeat(np.eye(4), [6, len(GAINS) - 6, len(RISES), len(TURNS)], axis=0)
_KINDS /= _KINDS.sum(axis=0)


def place_of(params: float, epoch_size: float, planned: float | None) -> Floats:
    return np.log([params, epoch_size, planned or np.nan])


def state_of(features: Features, alone: Prediction, target: int) -> Floats:
    """How a run stands at each point, (point, STATE)."""
    return np.concatenate(
        [
            squashed(alone.change),
            np.log(spread(alone).take([1, -1], axis=1)) / 2,
            alone.odds.take([5, len(GAINS) + 1], axis=1) / 4,
            features.inputs.take(_STATE_INPUTS[target], axis=1),
            features.last[:, target, None] * (10 if target == SCORE else 5),
        ],
        axis=1,
    )


def hindsight(history: History, features: Features, alone: Prediction, target: int) -> Floats:
    """For each point: its state, what the first network missed from there, and the share of that known."""
    progress, values, lowest = history.progress, history.values[target], history.lowest[target]
    last, count = features.last[:, target], len(history.seen)
    known = np.ones(count)
    if progress[-1] < NEARLY_FINISHED:
        # A stopped run is taken to have gone on as it was last forecast to.
        known = 1 - np.log(progress[-1]) / np.log(progress)
        rest = last[-1] + alone.change[-1]
        progress, values, last = (
            np.append(progress, horizons_after(progress[-1:])),
            np.append(values, rest),
            np.append(last, rest),
        )
        lowest = np.fmin.accumulate(np.append(lowest, rest))
    change, gain, rise, turn = (x[:count] for x in outcomes_of(progress, values, lowest, last))
    passed = np.concatenate([gain[:, None] > GAINS, rise[:, None] > RISES, turn[:, None] > TURNS], axis=1)
    miss = change - alone.change
    missed = (
        3 * np.arcsinh(miss / spread(alone) / 3),
        np.arcsinh(miss),
        change.clip(-5, 5),
        2 * (passed - chances(alone.odds)) @ _KINDS,
    )
    known *= history.measured[target] > 0
    return np.concatenate([state_of(features, alone, target), *missed, known[:, None]], axis=1)


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The `hindsight` of several runs, one after another."""

    places: Floats
    # The share of each run done at its first and last point.
    first: Floats
    last: Floats
    # That at each row, plus twice the run's number, which makes one rising column for a single search.
    keys: Floats
    rows: Floats

    @classmethod
    def of(cls, runs: Sequence[tuple[History, Floats]]) -> Neighbours:
        progress = np.concatenate([history.progress for history, _ in runs])
        lengths = np.array([len(rows) for _, rows in runs])
        ends = lengths.cumsum()
        return cls(
            np.log([(x.params, x.epoch_size, x.planned or x.seen[-1]) for x, _ in runs]),
            progress[ends - lengths],
            progress[ends - 1],
            progress + np.arange(0, 2 * len(runs), 2).repeat(lengths),
            np.concatenate([rows for _, rows in runs]),
        )

    def at(self, history: History, points: slice | Ints, state: Floats) -> Precedents:
        """Beside these points of a running history, whose `state` at them is given."""
        count, first, last = len(self.places), self.first, self.last
        place = np.zeros((1, count + 1, 3), np.float32)
        place[0, :-1] = self.places - place_of(history.params, history.epoch_size, history.planned)
        if history.planned:
            wanted, trust = history.progress[points, None], 1.0
        else:  # met at equal epochs, and trusted less as their ends are not this run's
            epochs = history.seen[points, None] / history.epoch_size
            wanted, trust, place[..., 2] = epochs * np.exp(self.places[:, 1] - self.places[:, 2]), 0.3, 0
        keys = np.minimum(np.maximum(wanted, first), last) + np.arange(0, 2 * count, 2)
        row = np.minimum(self.keys.searchsorted(keys, "right"), len(self.keys) - 1) - 1
        share = (keys - self.keys[row]) / np.maximum(self.keys[row + 1] - self.keys[row], 1e-12)
        earlier, later = self.rows.take(row, axis=0), self.rows.take(row + 1, axis=0)
        table = np.zeros((len(state), count + 1, STATE + MISSED + 1), np.float32)
        table[:, :-1] = earlier + share[..., None].astype(np.float32) * (later - earlier)
        table[:, :-1, -1] *= trust * ((wanted >= EARLIEST * first) & (wanted < last))
        table[:, -1, :STATE] = state
        return Precedents(place, table[..., :STATE], table[..., STATE:-1], table[..., -1])
