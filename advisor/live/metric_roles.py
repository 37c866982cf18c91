"""Which of a run's metrics is its loss, and which its score."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..data.metrics import is_score, is_training, mode_of, parse_mode, pick_loss, pick_score
from ..errors import AdvisorError
from ..store.history import same_loss

DEFAULT_LOSS = "val_loss"


class MetricRoles:
    """The arguments are the `Recorder`'s. A monitor that is no loss is the score."""

    def __init__(self, monitor: str | None, score: str | None, mode: str | None) -> None:
        self._picks_score = monitor is None and score is None
        self._assign(DEFAULT_LOSS if self._picks_score else monitor, score, mode)
        self._picks_loss = monitor is None or self._loss is None
        self._monitors_score = monitor is not None and monitor == self._score

    @property
    def fields(self) -> dict[str, Any]:
        """Those of the run's record."""
        return {"loss_name": self._loss, "score_name": self._score, "mode": self._mode}

    def revise(self, **given: str | None) -> dict[str, Any]:
        """Change `monitor`, `score` or `mode`, and return the fields."""
        mode = None if "score" in given else self._mode
        self._assign(**{"monitor": self._loss, "score": self._score, "mode": mode} | given)
        self._picks_score &= "score" not in given and self._score is None
        self._picks_loss = self._loss is None or (self._picks_loss and "monitor" not in given)
        return self.fields

    def sort(
        self, loss: float | None, score: float | None, metrics: Mapping[str, float], study_loss: str | None
    ) -> tuple[dict[str, str], float | None, float | None, dict[str, float | None]]:
        """The names that this validation brings, as arguments of `revise`; its loss; its score; the rest."""
        others: dict[str, float | None] = {}
        for key, value in metrics.items():
            with suppress(TypeError, ValueError, RuntimeError):  # not a scalar
                others[str(key)] = float(value)
        named = {}
        if self._score is None and score is not None:
            raise AdvisorError("the score needs a name; give the Recorder score='val_acc', for example")
        if self._picks_score and (found := pick_score(others)):
            named["score"] = found
        score = others.pop(named.get("score", self._score or ""), score)
        if self._loss is None and score is None and self._monitors_score:
            return named, None, loss, others  # the value given as the loss is the score
        if loss is not None or self._loss in others:
            self._picks_loss = False
            if self._loss is None:
                named["monitor"] = DEFAULT_LOSS
        elif self._picks_loss:
            studys = (x for x in others if study_loss and same_loss(x, study_loss) and not is_training(x))
            if found := next(studys, None) or pick_loss(others):
                named["monitor"] = found
        return named, others.pop(named.get("monitor", self._loss or ""), loss), score, others

    def _assign(self, monitor: str | None, score: str | None, mode: str | None) -> None:
        mode = None if mode is None else parse_mode(mode)
        if monitor and score in (None, monitor) and (score or is_score(monitor) or mode == "max"):
            monitor, score = None, monitor
        if score and not (mode := mode or mode_of(score)):
            raise AdvisorError(f"is a higher or a lower {score} better? Give mode='max' or mode='min'")
        self._loss, self._score, self._mode = monitor, score, mode if score else None
