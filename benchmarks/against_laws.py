"""Train what our law, Chinchilla's and Muennighoff's each recommend, at equal data and compute.

All three are fitted to one small sweep of the demo's character model, and choose among the same widths.
Every run has a cosine schedule planned for its own length, and is scored by its last validation loss.
"""

import argparse
import itertools
import logging
import warnings

import pandas as pd
from lightning.pytorch import Trainer, seed_everything

import advisor
from advisor.demo.model import CharModel
from advisor.demo.text import CLASSES, loaders

from .options import show

LAWS = ("auto", "chinchilla", "muennighoff")
BATCH = 256
SWEEP = {"width": (24, 64, 192), "unique": (2048, 6144, 16384), "epochs": (1, 4, 12, 32)}
WIDTHS = (24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
# Unique tokens and FLOPs: twice the sweep's data on a tight budget and an ample one, then scarce data.
TARGETS = ((32768, 2e10), (32768, 2e11), (8192, 5e10))


def train(width: int, unique: int, seen: float, seed: int) -> dict[str, float]:
    seed_everything(seed, verbose=False)
    steps = max(1, int(seen / BATCH))
    trainer = Trainer(max_steps=steps, barebones=True, limit_val_batches=0)
    model, (training, validation) = CharModel(width, schedule="cosine"), loaders(unique, BATCH)
    trainer.fit(model, training)
    scorer = Trainer(logger=False, enable_progress_bar=False)
    loss = scorer.validate(model, validation, verbose=False)[0]["val_loss"]
    return {"params": CharModel.params_at(width), "unique": unique, "seen": steps * BATCH, "loss": loss}


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--seeds", type=int, default=3, help="times to train each recommendation")
    seeds = range(1, arguments.parse_args().seeds + 1)
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")

    cells = itertools.product(*SWEEP.values())
    sweep = pd.DataFrame(train(width, unique, unique * epochs, 0) for width, unique, epochs in cells)
    fits = {law: advisor.fit(sweep, law, classes=CLASSES) for law in LAWS}
    sizes = {str(width): {"params": CharModel.params_at(width), "width": width} for width in WIDTHS}
    for unique, compute in TARGETS:
        rows = {}
        for law, fit in fits.items():
            best = fit.recommend(unique, compute, sizes=sizes)
            losses = pd.Series(train(best.config["width"], unique, best.seen, seed)["loss"] for seed in seeds)
            rows[law] = {
                "params": best.params,
                "epochs": best.epochs,
                "budget used": best.cost / compute,
                "forecast": best.forecast.loss,
                "loss": losses.mean(),
                "sd": losses.std(),
            }
        show(f"{unique} unique tokens, {compute:g} FLOPs, {len(seeds)} seeds", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
