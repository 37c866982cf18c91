"""Sums over an attempt's batches. They stay on their device until a validation, so no batch waits for it."""

import torch
from torch import Tensor

from ..loop import Loop
from .batches import Count

# Losses that are added up in one operation, which costs about as much as adding two.
LOSSES_AT_ONCE = 256


class Seen:
    """The data seen: counted by each rank alone, and added up when the ranks meet."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self.agreed = 0
        # Since the ranks last met.
        self.local: Count = 0
        # In the whole attempt, and those of them since the ranks last met that could not be counted.
        self.batches = self.missed = 0

    def agree(self) -> int:
        """The exact total. Every rank must call this."""
        total, loop = self._own(), self._loop
        if loop.world_size > 1:
            total = loop.sum([total])[0] * loop.replicas // loop.world_size
        self.agreed, self.local, self.missed = self.agreed + total, 0, 0
        return self.agreed

    def estimate(self) -> int:
        """The total if the other ranks' latest batches were like ours; safe in a signal handler."""
        return self.agreed + self._own() * self._loop.replicas

    def _own(self) -> int:
        counted = int(self.local)
        average = (self.agreed / self._loop.replicas + counted) / max(self.batches - self.missed, 1)
        return counted + round(self.missed * average)


class MeanLoss:
    """The mean of the batches' training losses since it was last taken."""

    def __init__(self) -> None:
        self._losses: list[Tensor] = []
        self._factor = 1
        self._sum: Tensor | float = 0.0
        self._batches = 0

    def add(self, loss: Tensor, factor: int) -> None:
        """`loss` is detached, and has been divided by `factor`."""
        if factor != self._factor or len(self._losses) == LOSSES_AT_ONCE:
            self._add_up()
            self._factor = factor
        self._losses.append(loss)

    def take(self) -> float | None:
        self._add_up()
        total, batches, self._sum, self._batches = self._sum, self._batches, 0.0, 0
        return float(total) / batches if batches else None

    def _add_up(self) -> None:
        losses, self._losses = self._losses, []
        if losses:
            total = torch.stack(losses).float().mean() * (len(losses) * self._factor)
            self._sum, self._batches = self._sum + total, self._batches + len(losses)
