"""Finished runs of many lengths from one trunk for each size: python examples/cooldown_sweep.py

Each trunk trains at a constant rate and saves its checkpoints. A branch resumes from one and decays the rate
to zero, so it costs only that decay.
"""

import argparse
import logging
import warnings

import lightning.pytorch as pl
from advisor.callbacks import ScalingAdvisor
from lightning.pytorch.callbacks import ModelCheckpoint

from advisor import Study
from advisor.demo.model import CharModel
from advisor.demo.text import CLASSES, count_tokens, loaders

STORE, STUDY = "advisor_runs", "cooldown-sweep"


def train(width, data, epochs, name, *, cooldown=None, resume=None):
    """Returns the folder of the run's checkpoints."""
    saver = ModelCheckpoint(f"checkpoints/{name}", "{step}", save_top_k=0 if resume else -1)
    advisor = ScalingAdvisor(
        STORE, STUDY, name=name, cooldown=cooldown, classes=CLASSES, count=count_tokens, unit="tokens"
    )
    trainer = pl.Trainer(
        max_epochs=epochs,
        callbacks=[advisor, saver],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(CharModel(width), *data, ckpt_path=resume)
    return saver.dirpath


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--widths", type=int, nargs="+", default=[16, 48, 160])
    arguments.add_argument("--unique", type=int, default=24_576, help="characters to train on")
    arguments.add_argument(
        "--starts", type=int, nargs="+", default=[2, 4, 6, 8, 12], help="epochs to branch at"
    )
    options = arguments.parse_args()
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="lightning")

    data, longest = loaders(options.unique), max(options.starts)
    for width in options.widths:
        pl.seed_everything(0)
        folder = train(width, data, longest, f"width{width}")
        for epoch in options.starts:
            start = epoch * len(data[0])
            decay = start, round(1.25 * start)
            train(
                width,
                data,
                2 * longest,
                f"width{width}-from{epoch}",
                cooldown=decay,
                resume=f"{folder}/step={start}.ckpt",
            )

    study = Study(STORE, STUDY)
    runs = study.table().groupby("run").last()
    branches = runs.dropna(subset="trunk")
    spent = (runs.params * (runs.seen - runs.branched_at.fillna(0))).sum()
    separate = (branches.params * branches.seen).sum()
    print(branches[["params", "seen", "loss"]].sort_values(["params", "seen"]).to_string())
    print(f"\n{len(branches)} finished runs for {1 - spent / separate:.0%} less compute than separate runs.")
    print(study.recommend(options.unique))
    costs = {"compute": 6 * separate, "budget": 6 * spent / 10}
    plan = study.plan(unique=options.unique, subsets=[options.unique], epochs=range(3, longest), **costs)
    print(plan.message)
    for run in plan:
        print(f"Next: {run.params:,.0f} parameters for {run.epochs:g} epochs. {run.reason}.")


if __name__ == "__main__":
    main()
