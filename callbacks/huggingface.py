"""The callback for Hugging Face's Trainer, as the list of the events that it uses."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from numbers import Real
from typing import Any, Literal

from advisor.advice.stopping.verdict import Advice
from advisor.data.metrics import Mode
from advisor.data.quantities import Quantity
from advisor.data.settings import Unit
from advisor.errors import AdvisorError
from advisor.forecast.schedule import Schedule

from .base_models import built_afresh
from .options import Options, StopOption, StoreOption, study_settings
from .tracker import Tracker

try:
    from transformers import Trainer, TrainerCallback

    from .trainers.huggingface import HuggingFaceLoop
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}; run `pip install 'scaling-advisor[huggingface]'`") from None

# What the Trainer adds to an evaluation's metrics, and says nothing of the model.
_TIMINGS = ("_runtime", "_per_second", "_time", "_mem_cpu_alloc_delta", "_mem_cpu_peaked_delta")


class ScalingAdvisorCallback(TrainerCallback):
    """Records a run of Hugging Face's Trainer into a study, and warns when more epochs do harm.

    The options are those of `ScalingAdvisor`. `monitor` may leave out the `eval_` prefix, and by default
    is the Trainer's `metric_for_best_model`, else `eval_loss` together with any well-known score.
    """

    def __init__(
        self,
        store: StoreOption = None,
        study: str | None = None,
        *,
        monitor: str | None = None,
        mode: Mode | None = None,
        stop: StopOption = False,
        cooldown: tuple[int, int] | None = None,
        count: Unit | Callable[[Any], Any] | None = None,
        unique: Quantity | None = None,
        sources: dict[str, dict[str, Any]] | None = None,
        params: Quantity | None = None,
        base_model: str | Literal[False] | None = None,
        recipe: str | None = None,
        schedule: str | Schedule | None = None,
        name: str | None = None,
        overview: bool = True,
        **settings: Any,
    ) -> None:
        monitor, given = monitor and f"eval_{monitor.removeprefix('eval_')}", study_settings(**settings)
        self._options = Options(
            store,
            study,
            monitor,
            mode,
            stop,
            cooldown,
            count,
            unique,
            sources,
            params,
            base_model,
            recipe,
            schedule,
            name,
            overview,
            given,
        )
        self._state_key = f"ScalingAdvisor[{monitor or HuggingFaceLoop.usual_loss}]"
        self._run: _Run | None = None
        self._advice: Advice | None = None
        self._built_afresh = False

    @property
    def advice(self) -> Advice | None:
        """The latest advice, on rank 0; it is still there after `train` returns."""
        return self._run.tracker.advice if self._run else self._advice

    def on_init_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._built_afresh = built_afresh(given["model"])

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        # The Trainer reports no exceptions, so an earlier call of `train` may never have ended.
        self._end(RuntimeError("training did not reach its end"))
        trainer = _calling_trainer()
        ours = (
            each for each in trainer.callback_handler.callbacks if isinstance(each, ScalingAdvisorCallback)
        )
        loader, is_first = given["train_dataloader"], next(ours) is self
        loop = HuggingFaceLoop(trainer, loader, is_first_advisor=is_first, built_afresh=self._built_afresh)
        tracker = Tracker(loop, self._options, state.stateful_callbacks.get(self._state_key, {}), [])
        self._run = _Run(trainer, loop, tracker, self._end)
        state.stateful_callbacks[self._state_key] = _LiveState(tracker)

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._run and self._run.tracker.begun:
            self._run.loop.next_epoch()

    def on_substep_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._run:
            self._run.batch_ended()

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._run:
            self._run.tracker.before_step()

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._run:
            self._run.batch_ended()
            if decay := self._run.tracker.decay:  # the optimizer may be saved before the next batch
                decay.lift()
            if control.should_save:
                self._run.tracker.agree()

    def on_epoch_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._run:
            self._run.tracker.epoch_ended()

    def on_evaluate(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._run and self._run.tracker.begun:
            self._run.evaluated(given["metrics"])

    def on_save(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._run:
            self._run.loop.saved_steps.add(state.global_step)

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if run := self._run:
            self._end(None)
            state.stateful_callbacks[self._state_key] = run.tracker.state()

    def __getstate__(self) -> dict[str, Any]:
        """The recorder and its thread stay behind."""
        return vars(self) | {"_run": None}

    def _end(self, error: BaseException | None) -> None:
        run, self._run = self._run, None
        if run:
            run.detach()
            run.tracker.end(error)
            self._advice = run.tracker.advice


class _Run:
    """The Trainer shows its callbacks no batch, so this stands in front of its `training_step`.

    A hook on the model would be compiled and saved with it, and would see each batch as often as the
    Trainer calls the model.
    """

    def __init__(
        self, trainer: Any, loop: HuggingFaceLoop, tracker: Tracker, fail: Callable[[BaseException], None]
    ) -> None:
        self._trainer, self.loop, self.tracker, self._fail = trainer, loop, tracker, fail
        self._loss: Any = 0
        self._evaluated: list[dict[str, float]] = []
        self._attached, self._replaced = True, vars(trainer).get("training_step")
        self._training_step, trainer.training_step = trainer.training_step, self

    def __call__(self, model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        if not self._attached:
            return self._training_step(model, inputs, *arguments, **options)
        self._evaluated.clear()
        self.tracker.before_batch(inputs)
        try:
            loss = self._training_step(model, inputs, *arguments, **options)
        except BaseException as error:
            self._fail(error)
            raise
        self._loss = self._loss + loss.detach()
        return loss

    def batch_ended(self) -> None:
        """Each batch's loss is its share of the step's, so the step's is counted once."""
        loss = None
        if self._trainer.accelerator.sync_gradients:
            loss, self._loss = self._loss, 0
        self.loop.batch_ended()
        self.tracker.after_batch(loss)

    def evaluated(self, metrics: dict[str, Any]) -> None:
        found = {
            name: float(value)
            for name, value in metrics.items()
            if name.startswith("eval_") and isinstance(value, Real) and not name.endswith(_TIMINGS)
        }
        if found:
            self._evaluated.append(found)
            if len(self._evaluated) == len(self.loop.evaluation_sets):
                self.tracker.validated(
                    {name: value for part in self._evaluated for name, value in part.items()}
                )
                self.tracker.check_metrics()

    def detach(self) -> None:
        """Another callback may stand in front of this one by now, and then goes on calling it."""
        self._attached = False
        while isinstance(front := vars(self._trainer).get("training_step"), _Run) and not front._attached:
            del self._trainer.training_step
            if front._replaced is not None:
                self._trainer.training_step = front._replaced


class _LiveState:
    """Becomes the state as it is when the Trainer copies it into a checkpoint.

    The Trainer's own way, `ExportableState`, builds a new callback from options in the checkpoint, where a
    store's password and a counting function cannot go.
    """

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self._tracker.state(),)


def _calling_trainer() -> Trainer:
    """The Trainer does not hand itself to its callbacks, and only it knows the evaluation data."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_varnames[:1] == ("self",) and isinstance(found := frame.f_locals["self"], Trainer):
            return found
    raise AdvisorError("ScalingAdvisorCallback needs a transformers.Trainer; use Recorder in other loops")
