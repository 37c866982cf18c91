"""Checks the whole GPU path, and exits with status 1 if the callback miscounts, waits or changes a run.

It trains small character GPTs. Without a GPU it runs on the CPU at a small size, which shows that the checks
work, but says nothing of waits or of a GPU's overhead.
"""

import argparse
import io
import logging
import os
import tempfile
import time
import warnings
from contextlib import redirect_stderr
from itertools import product

import numpy as np
import pandas as pd
import torch
from advisor.callbacks import ScalingAdvisor
from lightning.pytorch import Callback, Trainer, seed_everything
from torch.utils.data import DataLoader

from advisor import Study
from advisor.demo.text import CLASSES
from examples.gpt_sweep import CONTEXT, GPT, ON_GPU, loaders

from .options import show

WIDTHS = (64, 128, 256, 384) if ON_GPU else (16, 32, 48)
UNIQUE = (2**16, 2**18, 2**20) if ON_GPU else (2**11, 2**12, 2**13)
EPOCHS = (4, 12, 32) if ON_GPU else (6, 20)
BATCH_SIZE = 64 if ON_GPU else 8
SETUPS = {
    "plain": {},
    "bf16": {"precision": "bf16-mixed"},
    "compiled": {"compiled": True},
    "fused, with a tensor rate": {"fused": True},
    "pinned workers": {"workers": 2},
}
SETUPS["all at once"] = {key: value for setup in SETUPS.values() for key, value in setup.items()}
PARTS = ("exactness", "overhead", "recommendation", "cooldown")


class Configured(GPT):
    def __init__(self, width: int, fused: bool = False, decays: bool = True) -> None:
        super().__init__(width)
        self.fused, self.decays = fused, decays

    def configure_optimizers(self):
        rate = torch.tensor(self.hparams.lr, device=self.device) if self.fused else self.hparams.lr
        optimizer = torch.optim.AdamW(self.parameters(), rate, weight_decay=0.01, fused=self.fused)
        if not self.decays:
            return optimizer
        steps = self.trainer.estimated_stepping_batches
        cosine = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda t: (1 + np.cos(np.pi * t / steps)) / 2)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cosine, "interval": "step"}}


class Losses(Callback):
    def __init__(self) -> None:
        self.values = []

    def on_validation_end(self, trainer, module):
        self.values.append(float(trainer.callback_metrics["val_loss"]))


def waits_in(work) -> int:
    """How often it waits for the GPU."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


class Watched(ScalingAdvisor):
    """Times our batch hooks, and counts their waits for the GPU. The first batch may wait."""

    seconds, waits, debug = 0.0, 0, False

    def on_train_batch_start(self, *arguments):
        self.watch(super().on_train_batch_start, *arguments)

    def on_before_optimizer_step(self, *arguments):
        self.watch(super().on_before_optimizer_step, *arguments)

    def on_train_batch_end(self, *arguments):
        self.watch(super().on_train_batch_end, *arguments)

    def watch(self, hook, trainer, *arguments):
        if trainer.fit_loop.epoch_loop.total_batch_idx == 0:
            hook(trainer, *arguments)
        elif self.debug:
            self.waits += waits_in(lambda: hook(trainer, *arguments))
        else:
            began = time.perf_counter()
            hook(trainer, *arguments)
            self.seconds += time.perf_counter() - began


def train(model, data, epochs, *callbacks, **options):
    trainer = Trainer(
        accelerator="cuda" if ON_GPU else "cpu",
        devices=1,
        max_epochs=epochs,
        callbacks=[*callbacks, losses := Losses()],
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
        **options,
    )
    trainer.fit(model, *data)
    return losses.values, trainer.global_step


def seeded(width, **options):
    seed_everything(0, verbose=False)
    return Configured(width, **options)


def padded(workers):
    """Sequences of uneven length with a short last batch, and the number of their tokens."""
    training, validation = loaders(UNIQUE[0] - 3 * CONTEXT, BATCH_SIZE)
    lengths = [CONTEXT - index % 17 for index in range(len(training.dataset))]
    masks = [(torch.arange(CONTEXT) < length).long() for length in lengths]
    examples = [row | {"attention_mask": mask} for row, mask in zip(training.dataset, masks, strict=True)]
    pinned = {"num_workers": workers, "pin_memory": ON_GPU and workers > 0}
    few = DataLoader(validation.dataset[:BATCH_SIZE], BATCH_SIZE)
    return (DataLoader(examples, BATCH_SIZE, shuffle=True, **pinned), few), sum(lengths)


def exactness(store, backend) -> bool:
    def weights(*callbacks, compiled=False, fused=False, workers=0, **options):
        model, (data, _) = seeded(WIDTHS[0], fused=fused), padded(workers)
        if compiled:
            torch.compiler.reset()
            model.loss = torch.compile(model.loss, backend=backend)
        train(model, data, 2, *callbacks, deterministic=True, **options)
        return torch.cat([param.detach().flatten().cpu() for param in model.parameters()])

    if ON_GPU and not waits_in(torch.ones(1, device="cuda").item):
        raise SystemExit("CUDA's sync debug mode missed a wait, so it cannot show that the hooks have none")
    rows, tokens = {}, padded(0)[1]
    for name, setup in SETUPS.items():
        advisor = Watched(store, name, count="tokens")
        advisor.debug = ON_GPU
        equal = torch.equal(weights(advisor, **setup), weights(**setup))
        table = Study(store, name).table()
        exact = (table["unique"][0], table.seen.tolist()) == (tokens, [tokens, 2 * tokens])
        rows[name] = {
            "exact counts": exact,
            "equal weights": equal,
            "waits": advisor.waits if ON_GPU else None,
        }
    torch.use_deterministic_algorithms(False)
    show("Each setup, with and without the callback", pd.DataFrame(rows).T)
    return all(row["exact counts"] and row["equal weights"] and not row["waits"] for row in rows.values())


def overhead(store) -> None:
    def seconds(*callbacks):
        model, data, began = seeded(WIDTHS[1]), loaders(UNIQUE[1], BATCH_SIZE), time.perf_counter()
        train(model, data, EPOCHS[-1] if ON_GPU else 2, *callbacks)
        return time.perf_counter() - began

    seconds()  # warms up
    advisors = [Watched(store, "overhead", count="tokens") for _ in range(2)]
    alone, first, second, again = seconds(), seconds(advisors[0]), seconds(advisors[1]), seconds()
    shares = {
        "wall time, with over without": (first + second) / (alone + again) - 1,
        "between the two runs without": abs(again / alone - 1),
        "inside our batch hooks": sum(advisor.seconds for advisor in advisors) / (alone + again),
    }
    show(f"Added time in percent, in runs of {alone:.1f} s", 100 * pd.Series(shares, name="share").to_frame())


def sweep(store) -> Study:
    for epochs, unique, width in product(EPOCHS, UNIQUE, WIDTHS):
        advisor = ScalingAdvisor(store, "sweep", count="tokens", classes=CLASSES)
        train(seeded(width), loaders(unique, BATCH_SIZE), epochs, advisor)
    return Study(store, "sweep")


def recommendation(study) -> None:
    """Trains what is recommended for the largest data, among the widths that can be built."""
    sizes = {str(w): sum(p.numel() for p in GPT(w).parameters()) for w in range(16, 2 * WIDTHS[-1] + 1, 16)}
    study.configure(sizes=sizes)
    table, best = study.table(), study.recommend(unique=UNIQUE[-1])
    epochs = max(round(best.epochs), 1)
    losses, _ = train(seeded(int(best.size)), loaders(UNIQUE[-1], BATCH_SIZE), epochs)
    row = {"width": int(best.size), "epochs": epochs, "trained loss": losses[-1]}
    row |= {"forecast": best.forecast.loss, "low": best.forecast.low, "high": best.forecast.high}
    row["the sweep's best"] = table.loss[table["unique"] == UNIQUE[-1]].min()
    show("The recommended run, trained", pd.DataFrame([row]))


def cooldown(store) -> None:
    """A constant rate for far too long, left alone, stopped, and cooled down."""
    rows, data = {}, loaders(UNIQUE[1], BATCH_SIZE)
    for stop in (False, True, "cooldown"):
        advisor = ScalingAdvisor(store, f"stop={stop}", count="tokens", classes=CLASSES, stop=stop)
        losses, steps = train(seeded(WIDTHS[-1], decays=False), data, 2 * EPOCHS[-1], advisor)
        rows[f"stop={stop!r}"] = {"best loss": min(losses), "last loss": losses[-1], "steps": steps}
    show("An over-long run", pd.DataFrame(rows).T)


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments.add_argument("--backend", default="inductor" if ON_GPU else "eager", help="of torch.compile")
    options = arguments.parse_args()
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # for deterministic matrix products
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    print(
        torch.cuda.get_device_name() if ON_GPU else "There is no GPU, so this says nothing of the GPU path."
    )
    with tempfile.TemporaryDirectory() as store, redirect_stderr(io.StringIO()) as said:
        passed = "exactness" not in options.only or exactness(store, options.backend)
        if "overhead" in options.only:
            overhead(store)
        if "recommendation" in options.only:
            recommendation(sweep(store))
        if "cooldown" in options.only:
            cooldown(store)
    failures = {line for line in said.getvalue().splitlines() if line.startswith("advisor: could not")}
    print(*failures, sep="\n")
    raise SystemExit(bool(failures) or not passed)


if __name__ == "__main__":
    main()
