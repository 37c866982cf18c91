"""A whole sweep that plans itself: two workers ask the study what to train until the budget is gone.

python examples/ask_sweep.py [STORE] [BUDGET]

On a cluster, run `work` as a job, as many times as you have GPUs.
"""

import logging
import multiprocessing
import sys

import torch
from advisor.callbacks import ScalingAdvisor
from lightning.pytorch import Trainer

import advisor
from advisor.demo.model import CharModel
from advisor.demo.text import CLASSES, count_tokens, loaders

STUDY = "characters"


def work(store: str, budget: str) -> None:
    torch.set_num_threads(1)
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    study = advisor.Study(store, STUDY)
    while run := study.ask(budget, max_runs=16, batch_size=256, subsets=[2048, 4096, 8192, 16384, 32768]):
        print(f"{run.size} on {run.unique:,.0f} tokens, {run.epochs:g} epoch(s). {run.reason}.", flush=True)
        with run:  # if this worker dies, the run goes to another
            trainer = Trainer(
                max_epochs=round(run.epochs),
                callbacks=[ScalingAdvisor(store, STUDY, count=count_tokens, unit="tokens")],
                accelerator="cpu",
                logger=False,
                enable_checkpointing=False,
                enable_progress_bar=False,
                enable_model_summary=False,
            )
            trainer.fit(CharModel(**run.config, schedule="cosine"), *loaders(int(run.unique)))


def main(store: str = "advisor_runs", budget: str = "1e11") -> None:
    study = advisor.Study(store, STUDY)
    study.configure(
        unit="tokens",
        classes=CLASSES,
        target_unique=65536,
        target_compute=5e11,
        sizes={
            f"w{w}": {"params": CharModel.params_at(w), "width": w} for w in (16, 32, 64, 128, 256, 512, 1024)
        },
    )
    with multiprocessing.get_context("spawn").Pool(2) as workers:
        workers.starmap(work, [(store, budget)] * 2)
    print(study.recommend())


if __name__ == "__main__":
    main(*sys.argv[1:])
