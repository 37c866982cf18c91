"""Sums over a run's batches. They stay on their device until the ranks meet, so no batch waits for it."""

from torch import Tensor

from ..trainers.loop import Loop
from .batches import Count


class Tally:
    """The data seen since the Trainer started, and the training loss since the last validation."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        # Over all ranks, as of their last meeting: the count, and the batches with and without one.
        self._agreed = [0, 0, 0]
        # On this rank, since then.
        self._count: Count = 0
        self._counted = self._missed = 0
        self._loss: Tensor | float = 0.0
        self._losses = 0

    def add(self, count: Count | None, loss: Tensor | None) -> None:
        if count is None:
            self._missed += 1
        else:
            self._count = self._count + count
            self._counted += 1
        if loss is not None and loss.numel() == 1:
            # The sum is a new tensor. Under CUDA graphs, the next step writes over this one.
            self._loss = self._loss + loss.detach().float()
            self._losses += 1

    def agree(self) -> int:
        """The exact count. Every rank must call this."""
        own = self._own()
        more = self._loop.sum(own) if self._loop.world_size > 1 else own
        self._agreed = [a + b for a, b in zip(self._agreed, more, strict=True)]
        self._count = self._counted = self._missed = 0
        return self._total(*self._agreed)

    def estimate(self) -> int:
        """The count if the other ranks' latest batches were like ours; safe in a signal handler."""
        ranks = self._loop.world_size
        return self._total(*(a + ranks * b for a, b in zip(self._agreed, self._own(), strict=True)))

    def take_loss(self) -> float | None:
        total, losses, self._loss, self._losses = self._loss, self._losses, 0.0, 0
        return float(total) / losses if losses else None

    def _own(self) -> list[int]:
        return [int(self._count), self._counted, self._missed]

    def _total(self, count: int, counted: int, missed: int) -> int:
        """A batch with no count is an average one, and tensor-parallel ranks share theirs."""
        count += round(missed * count / max(counted, 1))
        return count * self._loop.replicas // self._loop.world_size
