"""Which of the logged metrics is a run's loss, and which is its score."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from advisor.data.metrics import (
    Mode,
    is_loss,
    is_score,
    is_training,
    is_validation,
    mode_of,
    pick_loss,
    pick_score,
)

# What the Trainers themselves count, by which a checkpoint may keep the latest few.
_COUNTERS = ("step", "global_step", "epoch")


class Followed(NamedTuple):
    """A metric by which the Trainer keeps checkpoints or stops early."""

    name: str
    mode: Mode


class Watched(NamedTuple):
    loss: str | None
    score: str | None = None
    mode: Mode | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.score, self.loss) if name]

    def filled(self, later: Watched) -> Watched:
        """With what was unknown taken from a later choice. A column that has values keeps its meaning."""
        loss = self.loss or (later.loss if later.loss != self.score else None)
        scored = self if self.score or later.score == loss else later
        return Watched(loss, scored.score, scored.mode)


class Monitor(NamedTuple):
    """`name` and `mode` are the user's. `usual` is the framework's name for the validation loss."""

    name: str | None
    mode: Mode | None
    followed: Sequence[Followed]
    usual: str

    @property
    def label(self) -> str:
        """For the study's name, which must not depend on what has been logged so far."""
        losses = (name for name, _ in self._followed() if is_loss(name) and is_validation(name))
        return self.name or next(losses, self.usual)

    @property
    def named(self) -> list[str]:
        """The metrics that the user has named, to us or to the Trainer."""
        return [self.name] if self.name else [name for name, _ in self._followed()]

    def choose(self, logged: Collection[str] = ()) -> Watched:
        """From the validation metrics logged so far. With none, it is what is to be expected."""
        usual = self.usual if self.usual in logged else pick_loss(logged)
        if self.name:
            mode = self._mode(self.name)
            judged = mode == "max" or is_score(self.name)
            return Watched(usual, self.name, mode) if judged else Watched(self.name)

        # What the Trainer follows in validation may be logged only every few times.
        expected = [name for name in self.named if name in logged or is_validation(name)]
        loss = self.label if self.label in (*logged, *expected) else usual
        others = [name for name in self.named if name != self.label]
        if not logged:  # a study would refuse a loss that was guessed wrongly
            return Watched(None, others[0], self._mode(others[0])) if others else Watched(self.label)
        for name in (name for name in others if name in expected):
            mode = self._mode(name)
            if mode == "min" and not (loss or is_score(name)):
                loss = name
            elif name != loss and not is_loss(name):
                return Watched(loss, name, mode)
        score = pick_score(logged)
        return Watched(loss, score, mode_of(score) if score else None)

    def missing(self, logged: Collection[str]) -> str | None:
        """What is wrong, if none of these can be watched."""
        if any(name in logged for name in ([self.name] if self.name else self.choose(logged).names)):
            return None
        return (
            f"validation did not log {self.label!r}; it logged {', '.join(sorted(logged)) or 'nothing'}. "
            f"Pass one of these as `monitor=`, or log {self.label!r} in validation"
        )

    def is_validation_metric(self, name: str) -> bool:
        """Whether a metric that was logged outside validation is known to be of it."""
        return name in self.named or is_validation(name)

    def _followed(self) -> list[Followed]:
        return [each for each in self.followed if not is_training_metric(each.name)]

    def _mode(self, name: str) -> Mode:
        """The Trainer's "min" may be a default that nobody chose, so a well-known name overrules it."""
        theirs = dict(self.followed).get(name)
        return (self.name and self.mode) or (theirs == "max" and theirs) or mode_of(name) or "min"


def is_training_metric(name: str) -> bool:
    return is_training(name) or name in _COUNTERS
