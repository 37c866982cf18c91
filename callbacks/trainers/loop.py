"""One rank's view of a training loop. All that the callbacks share is written against this."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from lightning.pytorch.utilities.types import LRSchedulerConfig
from torch import nn

from advisor.advice.stopping.options import OWN_AVERAGING

from ..loggers import Loggers
from ..monitor import Followed

T = TypeVar("T")

_COMPILED_CALLS = ("forward", "training_step", "_compiled_call_impl")


class Position(NamedTuple):
    step: int  # as `max_steps` counts them
    epoch: int  # from 0
    batches: int  # done in the whole run
    place: int  # batches done in this epoch


class Validations(NamedTuple):
    number: int
    last: int  # the batch after which the last one comes


class Checkpoint(NamedTuple):
    step: int
    path: str
    has_optimizer: bool


class Loop(ABC):
    trainer: Any
    #: With the wrappers of its strategy, which may hold its weights.
    model: nn.Module
    optimizers: Sequence[Any]
    schedulers: Sequence[LRSchedulerConfig]
    world_size: int
    #: The number of different batches in a step. Tensor-parallel ranks share theirs.
    replicas: int
    is_main: bool

    #: The validation loss's usual name, and the metrics that the Trainer itself selects models by.
    usual_loss: str
    followed: Sequence[Followed]
    #: Whether no other callback of ours comes before this one.
    is_first_advisor: bool
    #: What messages tell the user to set.
    epochs_option: str
    validation_option: str

    #: Whether the Trainer steps the optimizer, and whether it steps the schedulers in the usual way.
    automatic = plain_scheduling = True
    #: Whether an epoch's last batch takes an optimizer step however few were accumulated.
    steps_at_epoch_end = True
    #: Whether later epochs may bring other loaders, and whether one training step may draw many batches.
    reloads = draws_freely = False
    #: Whether each step takes a batch of every training loader, and starts again those that have run out.
    cycles = False
    #: Whether `validation_sets` hold examples, rather than batches.
    validates_datasets = False
    #: Whether an epoch is cut short by an option of the Trainer.
    limits_epochs = False
    #: Whether the model is known to have been built from a configuration, whatever it is named after.
    built_afresh = False
    #: Whether metrics may come at the end of a training epoch, if only of every few.
    logs_at_epoch_end = False
    #: Whether this is a resume inside an epoch that starts the epoch's data again.
    replays = False
    #: The schedule's name, where the Trainer has one for it.
    schedule_family: str | None = None
    #: What sets the learning rate in a way that cannot be overruled, if anything does.
    rate_owner: str | None = None
    #: What the Trainer itself adds to the meaning of the validation loss.
    objective: object = None
    #: How to add weight averaging, with a place for the decay; None if the Trainer averages already.
    averaging: str | None = OWN_AVERAGING
    #: The run's name in the Trainer's own options.
    run_name: str | None = None

    @property
    @abstractmethod
    def position(self) -> Position: ...

    @property
    @abstractmethod
    def accumulation(self) -> int: ...

    @property
    @abstractmethod
    def epoch_batches(self) -> float:
        """Infinite if the loaders do not say."""

    @property
    @abstractmethod
    def max_steps(self) -> int | None: ...

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

    @property
    def max_epochs(self) -> int | None:
        return None

    @property
    def min_steps(self) -> int:
        return 0

    @property
    def min_epochs(self) -> int:
        return 0

    @property
    @abstractmethod
    def ends_by_steps(self) -> bool:
        """Whether the user gave the run's length in steps."""

    @property
    def seconds_left(self) -> float | None:
        return None

    @property
    def at_last_batch(self) -> bool:
        return self.position.place >= self.epoch_batches

    @property
    def is_compiled(self) -> bool:
        """Whether `torch.compile` has been applied to any layer, or to the training step."""
        calls = (getattr(x, name, None) for x in self.model.modules() for name in _COMPILED_CALLS)
        return any(hasattr(call, "_torchdynamo_orig_callable") for call in calls)

    @property
    @abstractmethod
    def told_to_stop(self) -> bool: ...

    @property
    def ended_early(self) -> bool:
        """Ask once training has ended."""
        return self.told_to_stop

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def validate_and_stop(self) -> None:
        """After this batch, so that its weights can be kept as the best checkpoint."""

    @abstractmethod
    def overrule_schedulers(self) -> None:
        """The groups' rates are ours from here on, also in what the Trainer logs."""

    @abstractmethod
    def checkpoints(self) -> list[Checkpoint]:
        """This run's, without those that the Trainer is about to delete. Call it at every validation."""

    def recall(self, checkpoints: list[Checkpoint]) -> None:  # noqa: B027
        """At a resume, what `checkpoints` gave before."""

    @abstractmethod
    def how_to_keep_best(self, metric: str, mode: str) -> str | None:
        """What would make the Trainer save the best validation's weights; None if it does."""

    def release(self) -> None:  # noqa: B027
        """Undo any change to the Trainer's options."""

    @abstractmethod
    def validations(self, batches: int | None, epoch_batches: float) -> Validations | None:
        """Those of a run of so many batches; None if they cannot be known."""

    @abstractmethod
    def training_loaders(self) -> list[Any]: ...

    def split(self, batch: Any) -> list[Any]:
        """One batch for each of `training_loaders`."""
        return [batch]

    def batches_taken(self, loader: Any) -> int:
        """From this loader in an epoch."""
        return len(loader)

    @abstractmethod
    def validation_sets(self) -> list[Any] | None:
        """Loaders or datasets. None until the Trainer has made them, since that runs the user's code."""

    def validation_batches(self, loader: Any) -> int:
        """The most that this rank takes from one of `validation_sets`."""
        return len(loader)

    @abstractmethod
    def hyperparameters(self) -> dict[str, Any]: ...

    @abstractmethod
    def loggers(self) -> Loggers: ...

    @abstractmethod
    def sum(self, values: list[Any]) -> list[Any]:
        """Whole numbers or floats, each summed over the ranks. Every rank must call this."""

    @abstractmethod
    def broadcast(self, value: T) -> T:
        """Rank 0's value. Every rank must call this."""

    def mean(self, values: dict[str, float]) -> dict[str, float]:
        """Each of rank 0's values, averaged over the ranks that have it. Every rank must call this."""
        if self.world_size == 1:
            return values
        names = self.broadcast(list(values))
        own = [values.get(name, 0.0) for name in names] + [float(name in values) for name in names]
        sums = self.sum(own) if names else []
        return {name: sums[index] / sums[len(names) + index] for index, name in enumerate(names)}
