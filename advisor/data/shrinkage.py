"""The loss as evidence about a noisy score.

A score counts right answers, so on a small validation set it jumps about. The loss sees how sure each answer
was. Each score is drawn towards what the study's runs score at that loss, as far as its noise explains.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .curves import Curves

# Fewer validations than this cannot show how the score goes with the loss.
FEWEST_ROWS = 16
# One run's validations share about half of their luck, so runs differ by this many times their jitter.
BETWEEN_RUNS = 2.0
# The median of a squared standard normal.
_MEDIAN_SQUARE = 0.455


def shrunk(curves: Curves) -> tuple[Curves, float]:
    """With the standard deviation of log error that this took out.

    The curves hold a score's error as their loss, and the loss that they logged as the metric `loss`.
    """
    loss = curves.metrics.get("loss", np.zeros(len(curves.loss)))
    known = (loss > 0) & np.isfinite(loss) & (curves.loss > 0) & np.isfinite(curves.loss) & (curves.seen > 0)
    run = np.repeat(np.arange(len(curves)), curves.last - curves.first + 1)[known]
    follows = np.diff(run) == 0
    if follows.sum() < FEWEST_ROWS:
        return curves, 0.0
    error, logs = np.log(curves.loss[known]), np.log(loss[known])
    # An overconfident model's loss rises while its score holds, so that rise has a slope of its own.
    # Each run is shifted far below the one before it, so that one running minimum serves them all.
    lowest = np.minimum.accumulate(logs - 1e3 * run) + 1e3 * run
    terms = np.c_[np.vander(lowest - lowest.mean(), 3), logs - lowest]
    misses = error - terms @ np.linalg.lstsq(terms, error)[0]
    noise = BETWEEN_RUNS * np.median(np.diff(misses)[follows] ** 2) / (2 * _MEDIAN_SQUARE)
    share = min(1.0, noise / (np.mean(misses**2) + 1e-12))
    steadied = curves.loss.copy()
    steadied[known] = np.exp(error - share * misses)
    return replace(curves, loss=steadied), float(np.sqrt(share * noise))
