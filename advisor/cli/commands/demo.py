"""advisor demo: train a small sweep here and now, and watch the advisor follow it."""

import shlex
import time
from pathlib import Path
from typing import Annotated

import typer

from ..output import say


def demo(
    folder: Annotated[Path, typer.Option(help="Where the runs, the W&B logs and the report go.")] = Path(
        "advisor_demo"
    ),
) -> None:
    """Train a dozen character models on Python's own source text, with the callback attached."""
    say("Training character models of four sizes on three amounts of Python's own source text.")
    from ...api.study import Study
    from ...demo.sweep import UNIQUES, train_sweep

    folder.mkdir(parents=True, exist_ok=True)
    # A study of its own each time, so that the demo always starts from nothing.
    study = Study(folder / "runs", time.strftime("demo-%Y%m%d-%H%M%S"))
    train_sweep(folder / "runs", study.name, folder)

    fit = study.fit()
    say("", "What the sweep says to train, for each amount of data:")
    say(*(f"  {fit.recommend(unique)}" for unique in UNIQUES))
    where = f"{shlex.quote(str(folder / 'runs'))} --study {study.name}"
    say(
        "",
        f"Offline W&B runs: {folder / 'wandb'}",
        f"Ask your own question: advisor recommend {where} --unique 100K --compute 1e11",
        f"Open the report: {study.report(folder / 'report.html')}",
    )
