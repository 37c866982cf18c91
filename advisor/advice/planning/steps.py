"""How many optimizer steps a run would take. One of a few steps says nothing about a real run."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Mask
from ...data.settings import Unit
from ...forecast.hyperparameters.space import Trials

# Runs shorter than this mostly measure their warm-up. A short target or a tight budget lowers it.
ENOUGH_STEPS, FEWEST_STEPS = 64, 20
# Until a run or the user says otherwise. Toy language models take far fewer tokens, and thousands of steps.
USUAL_EXAMPLES, USUAL_TOKENS, USUAL_STEPS = 64.0, 4096.0, 5000


@dataclass(frozen=True, eq=False)
class Batches:
    """What a study's runs saw in one step."""

    params: Floats  # ascending
    seen_per_step: Floats
    seen_per_item: float  # of a batch: the sequence length, where the unit is tokens

    @classmethod
    def of(cls, params: Floats, seen_per_step: Floats, batch_size: Floats) -> Batches:
        known = np.flatnonzero(np.isfinite(seen_per_step))
        known = known[np.argsort(params[known], kind="stable")]
        ratios = (seen_per_step / batch_size)[np.isfinite(seen_per_step / batch_size)]
        return cls(params[known], seen_per_step[known], float(np.median(ratios)) if len(ratios) else 1.0)

    def holding(self, seen_per_step: float) -> Batches:
        """With this batch at every size."""
        return Batches(np.ones(1), np.array([seen_per_step]), self.seen_per_item)

    def steps(self, runs: Trials) -> Floats:
        """By each run's own batch size, else by that of the runs of its size; NaN if neither is known."""
        usual = np.full(len(runs), np.nan)
        if len(self.params):
            usual = np.interp(np.log(runs.points.params), np.log(self.params), self.seen_per_step)
        own = runs.config["batch_size"] * self.seen_per_item
        return runs.points.seen / np.where(np.isnan(own), usual, own)


def assumed_batch(unit: Unit | None, target_seen: float) -> float:
    return USUAL_EXAMPLES if unit == "examples" else min(USUAL_TOKENS, target_seen / USUAL_STEPS)


def long_enough(steps: Floats, target_steps: float, shares: Floats, owed: int) -> Mask:
    """Runs whose steps are unknown pass. `shares` are of the budget, which must still buy `owed` runs."""
    wanted = np.nan_to_num(np.clip(target_steps / 8, FEWEST_STEPS, ENOUGH_STEPS), nan=ENOUGH_STEPS)
    for least in (wanted, max(wanted / 2, FEWEST_STEPS), FEWEST_STEPS):
        kept: Mask = ~(steps < np.fmin(least, target_steps))
        if np.sort(np.append(shares[kept], np.full(owed, np.inf)))[:owed].sum() <= 1:
            break
    return kept
