"""The data seen in one attempt: counted by each rank alone, and added up when the ranks meet."""

import torch
from lightning.pytorch import Trainer

from .batches import Count
from .loaders import replicas


class Tally:
    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._replicas = replicas(trainer)
        self.agreed = 0
        # Since the ranks last met. A sum of masks stays on the device until then.
        self.local: Count = 0
        # In the whole attempt, and those of them since the ranks last met that could not be counted.
        self.batches = self.missed = 0

    def agree(self) -> int:
        """The exact total. Every rank must call this."""
        total, ranks = self._own(), self._trainer.world_size
        if ranks > 1:
            strategy = self._trainer.strategy
            summed = strategy.reduce(torch.tensor(total, device=strategy.root_device), reduce_op="sum")
            total = int(summed) * self._replicas // ranks
        self.agreed, self.local, self.missed = self.agreed + total, 0, 0
        return self.agreed

    def estimate(self) -> int:
        """The total if the other ranks' latest batches were like ours; safe in a signal handler."""
        return self.agreed + self._own() * self._replicas

    def _own(self) -> int:
        counted = int(self.local)
        average = (self.agreed / self._replicas + counted) / max(self.batches - self.missed, 1)
        return counted + round(self.missed * average)
