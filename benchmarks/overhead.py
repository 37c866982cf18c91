"""What the callback costs a Trainer: per batch, and in wall time with refits running.

The loop has Python-bound steps of 5 ms, validates every second, and joins a study of 300 runs.
"""

import logging
import tempfile
import time
import timeit
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import torch
from advisor.callbacks import ScalingAdvisor
from lightning.pytorch import Callback, LightningModule, Trainer
from torch.utils.data import DataLoader

from .live_study import curve, fill_study
from .options import parser, show

STEP_SECONDS = 0.005
STEPS_PER_VALIDATION = 200
RUNS = 300
PARAMS, TOKENS_PER_BATCH = 10**8, 10**6
BLOCK = 10
HOOKS = ("on_train_start", "on_train_batch_end", "on_validation_end", "on_train_epoch_end", "on_train_end")
QUIET = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}


def spin(seconds: float) -> None:
    """By this thread's own clock: waits for the GIL add to a step, and the machine's slow spells do not."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000):
            pass


class Busy(LightningModule):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.seconds, self.noise = seconds, np.random.default_rng(0)
        self.weight = torch.nn.Parameter(torch.ones(1))

    def training_step(self, batch):
        spin(self.seconds)
        return self.weight.sum()

    def validation_step(self, batch):
        unique, seen = STEPS_PER_VALIDATION * TOKENS_PER_BATCH, (self.global_step + 1) * TOKENS_PER_BATCH
        self.log("val_loss", float(curve(PARAMS, unique, np.array(seen), self.noise)), batch_size=1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


class Alternating(Busy):
    """Runs blocks of steps with, without, without and with the callbacks, so that drift cancels.

    Every other epoch has the opposite order, since the steps after a validation are slower either way.
    """

    def on_train_start(self):
        self.attached, self.starts = self.trainer.callbacks, []

    def on_train_batch_start(self, batch, batch_idx):
        self.starts.append(time.perf_counter())
        without = (batch_idx // BLOCK % 4 in (1, 2)) != self.current_epoch % 2
        without &= not self.trainer.is_last_batch  # which is not timed, and leads to the validation
        self.trainer.callbacks = [] if without else self.attached

    def added_share(self) -> tuple[float, float]:
        """The median over groups of four blocks, and its standard error."""
        blocks = np.diff(self.starts, append=np.nan).reshape(-1, 4, BLOCK)[..., 1:-1].mean(axis=2)
        logs = np.log(blocks[:, [0, 3]].sum(axis=1) / blocks[:, [1, 2]].sum(axis=1))
        logs *= 1 - 2 * (np.arange(len(logs)) // (STEPS_PER_VALIDATION // (4 * BLOCK)) % 2)
        draws = np.random.default_rng(0).choice(logs, (1000, len(logs)))
        return float(np.expm1(np.median(logs))), float(np.median(draws, axis=1).std())


def fit(callbacks: list[Callback], module: Busy, epochs: int, batch: object = 0) -> float:
    trainer = Trainer(accelerator="cpu", max_epochs=epochs, callbacks=callbacks, **QUIET)
    data = DataLoader([batch] * STEPS_PER_VALIDATION, batch_size=None), DataLoader([0])
    began = time.perf_counter()
    trainer.fit(module, *data)
    return time.perf_counter() - began


class Repeating(Callback):
    """Times all that the advisor does in a step, once it has started."""

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        if batch_idx == 1:
            advisor = trainer.callbacks[0]

            def hooks():
                advisor.on_train_batch_start(trainer, module, batch, batch_idx)
                advisor.on_before_optimizer_step(trainer, module, None)
                advisor.on_train_batch_end(trainer, module, outputs, batch, batch_idx)

            self.seconds = min(timeit.repeat(hooks, number=100, repeat=200)) / 100


def per_batch(store: str) -> pd.Series:
    ids = torch.ones(8, 512, dtype=torch.long)
    cases = {
        "examples": ((torch.ones(8, 3, 32, 32), torch.ones(8)), "examples"),
        "packed tokens": ({"input_ids": ids}, "tokens"),
        "masked tokens, 8 x 512": ({"input_ids": ids, "attention_mask": ids}, "tokens"),
        "labelled tokens, 8 x 512": ({"input_ids": ids, "labels": ids}, "tokens"),
    }
    costs = {}
    for name, (batch, count) in cases.items():
        fit([ScalingAdvisor(store, name, count=count, unique=1e6), timer := Repeating()], Busy(0), 1, batch)
        costs[name] = 1e6 * timer.seconds
    return pd.Series(costs, name="microseconds")


class Timed(ScalingAdvisor):
    """Notes the training thread's wall time in each hook, bar the batches after the first."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.spent = Counter()
        for hook in HOOKS:
            setattr(self, hook, self.timed(getattr(self, hook)))

    def timed(self, hook):
        def call(*arguments):
            began = time.perf_counter()
            hook(*arguments)
            name = hook.__name__
            if name == "on_train_batch_end":
                name = "first batch"
                del self.on_train_batch_end
            self.spent[name] += time.perf_counter() - began

        return call


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seconds", type=int, default=60, help="the length of each timed run")
    arguments.add_argument("--pairs", type=int, default=1, help="timed runs with and without the callback")
    options = arguments.parse_args()
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as store:
        show("Our batch hooks, per batch", per_batch(store).to_frame())
        study = fill_study(store, "sweep", RUNS)

        counting = {"count": lambda _: TOKENS_PER_BATCH, "unique": STEPS_PER_VALIDATION * TOKENS_PER_BATCH}
        joining = {"params": PARAMS, "unit": "tokens", "recipe": "all", **counting}
        fit(
            [ScalingAdvisor(store, study.name, **joining)],
            steps := Alternating(STEP_SECONDS),
            options.seconds,
        )
        rows = []
        for _ in range(options.pairs):
            advisor = Timed(store, study.name, **joining)
            alone = fit([], Busy(STEP_SECONDS), options.seconds)
            threads_before = time.process_time() - time.thread_time()
            advised = fit([advisor], Busy(STEP_SECONDS), options.seconds)
            threads = time.process_time() - time.thread_time() - threads_before
            shares = {name: 100 * seconds / alone for name, seconds in advisor.spent.items()}
            shares["steps, with Lightning's calls"], error = 100 * np.array(steps.added_share())
            rows.append(
                {
                    "wall time, with over without": 100 * (advised / alone - 1),
                    "training thread, sum of the parts": sum(shares.values()),
                    **shares,
                    "other threads' CPU": 100 * threads / alone,
                    "all threads": sum(shares.values()) + 100 * threads / alone,
                    "standard error, from the steps": error,
                }
            )
        show("Added time, in percent (target: 1 for all threads)", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
