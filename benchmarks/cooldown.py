"""Real Trainers with over-long plans, under each way of ending a run: python -m benchmarks.cooldown

The tasks are held-out ones of benchmarks/sweeps, which shaped no weight or threshold. A study is one
architecture under one rule: three schedules at two sizes of data. It starts empty, and every run counts.
"""

import argparse
import contextlib
import io
import itertools
import logging
import tempfile
import warnings
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import lightning.pytorch as pl
import numpy as np
import pandas as pd
import torch
from advisor.callbacks import ScalingAdvisor
from lightning.pytorch.callbacks import EarlyStopping, EMAWeightAveraging
from torch import nn
from torch.utils.data import DataLoader

from .options import show
from .sweeps import models, tasks
from .sweeps.training import SCHEDULES

BATCH, VALIDATION, EPOCHS, AMOUNTS = 64, 2048, 30, (1536, 3072)
PLANS = ("constant", "cosine", "wsd")
BASELINE = "EarlyStopping"
# A fresh schedule is tried at these multiples of the unstopped run's best epoch.
FRESH_LENGTHS = (1.0, 1.5)
# The weights are averaged over about an epoch.
AVERAGING = 0.97


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.cell, self.head = nn.Embedding(32, 16), nn.GRUCell(16, 48), nn.Linear(48, 32)

    def forward(self, symbols):
        state = None
        for symbol in self.embedding(symbols[:, -3:]).unbind(1):
            state = self.cell(symbol, state)
        return self.head(state)


def convolutional():
    layers = nn.Unflatten(1, (1, 24)), nn.Conv1d(1, 16, 9), nn.BatchNorm1d(16), nn.ReLU(), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(256, 48), nn.ReLU(), nn.Linear(48, 6))


SUBJECTS = {
    "GRU language model": (tasks.skip_grams, Recurrent, 5e-3),
    "CNN classifier": (tasks.waveforms, convolutional, 3e-3),
    "gated MLP classifier": (tasks.forest, lambda: models.gated(14, 64, 4), 5e-3),
    "residual regressor": (tasks.counts, lambda: models.Residual(12, 128, 1), 5e-3),
}


@dataclass(frozen=True)
class Case:
    subject: str
    plan: str
    unique: int
    seed: int


class Model(pl.LightningModule):
    """Keeps the step, loss and accuracy of each validation."""

    def __init__(self, case: Case):
        super().__init__()
        self.network, self.case, self.validations = SUBJECTS[case.subject][1](), case, []

    def training_step(self, batch):
        return self._measure(self.network(batch[0]), batch[1])

    def validation_step(self, batch):
        said, truth = self.network(batch[0]), batch[1]
        loss = self._measure(said, truth).item()
        accuracy = np.nan if truth.is_floating_point() else (said.argmax(1) == truth).float().mean().item()
        self.log_dict({"val_loss": loss} | ({"val_acc": accuracy} if accuracy >= 0 else {}), batch_size=1)
        self.validations.append((self.global_step, loss, accuracy))

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), SUBJECTS[self.case.subject][2], fused=True)
        if self.case.plan == "constant":
            return optimizer
        steps, shape = self.trainer.estimated_stepping_batches, SCHEDULES[self.case.plan]
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: shape(step / steps))
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    @staticmethod
    def _measure(said, truth):
        return (nn.functional.mse_loss if truth.is_floating_point() else nn.functional.cross_entropy)(
            said, truth
        )


class Rows(torch.utils.data.TensorDataset):
    def __getitems__(self, indices):
        """A whole batch at once, which is far quicker than collating its rows."""
        return self[torch.tensor(indices)]


@cache
def data_of(subject: str, seed: int):
    torch.manual_seed(zlib.crc32(f"{subject} {seed}".encode()))
    return SUBJECTS[subject][0](max(AMOUNTS) + VALIDATION)


def train(case: Case, callbacks, epochs: int = EPOCHS) -> pd.DataFrame:
    data = data_of(case.subject, case.seed)
    torch.manual_seed(zlib.crc32(repr(case).encode()))
    model, quiet = (
        Model(case),
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"),
    )
    pl.Trainer(
        accelerator="cpu",
        max_epochs=epochs,
        callbacks=callbacks,
        num_sanity_val_steps=0,
        **dict.fromkeys(quiet, False),
    ).fit(
        model,
        DataLoader(Rows(*(x[: case.unique] for x in data)), BATCH, shuffle=True, collate_fn=tuple),
        DataLoader(Rows(*(x[-VALIDATION:] for x in data)), VALIDATION, collate_fn=tuple),
    )
    return pd.DataFrame(model.validations, columns=["step", "loss", "score"])


def compare(case: Case, store: Path, rules: list[str]) -> list[dict]:
    """One row for each rule. All but the fresh schedules share a run up to the moment that they act."""

    def ours(rule, stop, monitor="val_loss"):
        return ScalingAdvisor(store, f"study{list(callbacks).index(rule)}", monitor=monitor, stop=stop)

    callbacks = {
        "no stopping": lambda _: [],
        BASELINE: lambda _: [EarlyStopping("val_loss", patience=3)],
        "stop=True": lambda rule: [ours(rule, True)],
        "cooldown": lambda rule: [ours(rule, "cooldown")],
        "averaging, EarlyStopping": lambda _: [
            EMAWeightAveraging(decay=AVERAGING),
            EarlyStopping("val_loss", patience=3),
        ],
        "averaging, cooldown": lambda rule: [EMAWeightAveraging(decay=AVERAGING), ours(rule, "cooldown")],
        "EarlyStopping on accuracy": lambda _: [EarlyStopping("val_acc", patience=3, mode="max")],
        "cooldown on accuracy": lambda rule: [ours(rule, "cooldown", "val_acc")],
    }
    rows, curves = [], {}
    for rule, make in callbacks.items():
        if (rules and rule not in (BASELINE, *rules)) or ("accuracy" in rule and "regressor" in case.subject):
            continue
        chosen = make(rule)
        curves[rule] = curve = train(case, chosen)
        advice = getattr(chosen[-1], "advice", None) if chosen else None
        rows.append(summary(case, rule, curve) | forecast_of(advice, curve))
    if "no stopping" in curves:
        turn, decaying = (
            curves["no stopping"].loss.argmin() + 1,
            Case(case.subject, "linear", case.unique, case.seed),
        )
        fresh = [train(decaying, [], round(turn * factor) + 1) for factor in FRESH_LENGTHS]
        rows.append(summary(case, "best fresh schedule", min(fresh, key=lambda curve: curve.loss.min())))
    return rows


def summary(case: Case, rule: str, curve: pd.DataFrame) -> dict:
    return vars(case) | {
        "rule": rule,
        "loss": curve.loss.min(),
        "score": curve.score.max(),
        "steps": curve.step.max(),
    }


def forecast_of(advice, curve: pd.DataFrame) -> dict:
    """How the forecast that was made as the decay began turned out, beside the trunk's value then."""
    cooldown = advice and advice.cooldown
    if not cooldown or cooldown.moment != "now" or curve.step.max() != cooldown.end_step:
        return {}
    values, forecast = curve.loss if cooldown.metric == "val_loss" else curve.score, cooldown.forecast
    end, start = values.iloc[-1], values[curve.step == cooldown.start_step].item()
    errors = {"error": abs(np.log(forecast.loss / end)), "carried": abs(np.log(start / end))}
    return errors | {"covered": float(forecast.low <= end <= forecast.high)}


def report(results: pd.DataFrame) -> None:
    keys = ["subject", "plan", "unique", "seed"]
    baseline = results[results.rule == BASELINE]
    table = results.merge(baseline, on=keys, suffixes=("", "_base"))
    table = table.assign(
        change=100 * (table.loss / table.loss_base - 1), points=100 * (table.score - table.score_base)
    )
    by_rule = table.groupby("rule", sort=False)
    columns = {
        "runs": by_rule.size(),
        "loss %": by_rule.change.mean(),
        "worst %": by_rule.change.max(),
        "runs over +1%": by_rule.change.agg(lambda x: (x > 1).sum()),
        "accuracy, points": by_rule.points.mean(),
        "steps": by_rule.steps.sum() / by_rule.steps_base.sum(),
    }
    show(
        f"The best checkpoint and the steps, against {BASELINE}(patience=3) on the loss",
        pd.DataFrame(columns),
    )
    for key in ("subject", "plan"):
        show(f"Loss % by {key}", table.pivot_table("change", "rule", key, sort=False))
    cooled = table.dropna(subset="error").groupby("rule", sort=False)
    columns = {
        "cooled": cooled.size(),
        "error %": 100 * cooled.error.mean(),
        "carrying forward %": 100 * cooled.carried.mean(),
        "covered": cooled.covered.mean(),
    }
    show("The forecast of a cooldown's end", pd.DataFrame(columns))


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    arguments.add_argument("--rules", nargs="+", default=[], help="only these, beside EarlyStopping")
    arguments.add_argument("--save", type=Path, help="a CSV file for every run's result")
    options = arguments.parse_args()
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="lightning")
    torch.set_num_threads(1)
    rows = []
    for seed, subject in itertools.product(options.seeds, SUBJECTS):
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as store,
            contextlib.redirect_stderr(io.StringIO()),
        ):
            for unique, plan in itertools.product(AMOUNTS, PLANS):
                rows += compare(Case(subject, plan, unique, seed), Path(store), options.rules)
        print(f"Trained the {subject}s of seed {seed}.", flush=True)
        if options.save:
            pd.DataFrame(rows).to_csv(options.save, index=False)
    report(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
