"""How often to repeat a little code inside plenty of prose, for small character GPTs.

It trains a sweep over the code's weight. Then it trains a larger, longer run at the recommended weight, and
at those of two rules of thumb. Code and prose both come from Python's standard library.

The default runs suit a laptop, and end before a GPT's loss falls fastest. Expect the final runs to beat their
forecasts, or lengthen the sweep with --seen.
"""

import argparse
import logging
import re
import sysconfig
import warnings
from functools import cache
from itertools import product
from pathlib import Path

import pandas as pd
import torch
from advisor.callbacks import ScalingAdvisor
from gpt_sweep import CONTEXT, GPT, VALIDATION_SEQUENCES
from lightning.pytorch import Trainer, seed_everything
from torch.utils.data import DataLoader

from advisor import Study
from advisor.demo.text import CLASSES

BATCH_SIZE = 16
VALIDATIONS = 4


class TwoLosses(GPT):
    def validation_step(self, batch, batch_idx, dataloader_idx):
        name = ("val_loss", "val_prose_loss")[dataloader_idx]
        self.log(name, self.loss(batch), batch_size=len(batch["labels"]), add_dataloader_idx=False)


@cache
def texts() -> tuple[list, list]:
    """Shuffled sequences of code, and of prose: the docstrings, the comments and the language's manual."""
    library = Path(sysconfig.get_path("stdlib"))
    source = "".join(file.read_text("latin-1") for file in sorted(library.glob("*.py")))
    parts = re.split(r'("""[\s\S]*?"""|# .*)', source)
    manual = (library / "pydoc_data/topics.py").read_text("latin-1")
    return sequences("".join(parts[::2])), sequences("".join(parts[1::2]) + manual)


def sequences(text: str) -> list:
    codes = torch.frombuffer(bytearray(re.sub(" +", " ", text), "latin-1"), dtype=torch.uint8).long()
    windows = torch.where((codes >= 32) & (codes < 127), codes - 31, 0).unfold(0, CONTEXT + 1, CONTEXT + 1)
    order = torch.randperm(len(windows), generator=torch.Generator().manual_seed(0))
    return [{"input_ids": window[:-1], "labels": window[1:]} for window in windows[order]]


def train(width: int, seen: int, unique: int, weight: float, callbacks=(), seed: int = 0) -> dict:
    """One pass over `seen` tokens, of which `weight` go round `unique` tokens of code. Returns its losses."""
    (code, prose), total = (text[VALIDATION_SEQUENCES:] for text in texts()), seen // CONTEXT
    repeated = [code[index % (unique // CONTEXT)] for index in range(round(weight * total))]
    if total - len(repeated) > len(prose):
        raise SystemExit(f"there are only {len(prose) * CONTEXT:,} tokens of prose; choose a shorter run")
    seed_everything(seed, verbose=False)
    mixture = DataLoader(repeated + prose[: total - len(repeated)], BATCH_SIZE, shuffle=True)
    trainer = Trainer(
        devices=1,
        max_epochs=1,
        val_check_interval=1 / VALIDATIONS,
        num_sanity_val_steps=0,
        callbacks=list(callbacks),
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )
    trainer.fit(TwoLosses(width), mixture, [DataLoader(text[:VALIDATION_SEQUENCES], 64) for text in texts()])
    return {name: float(trainer.callback_metrics[name]) for name in ("val_loss", "val_prose_loss")}


def sweep(study: Study, options: argparse.Namespace) -> None:
    done = set(study.runs().query("status == 'finished'").run)
    for seen, width, weight in product(options.seen, options.widths, options.weights):
        if (name := f"width{width}-seen{seen}-weight{weight}") not in done:
            sources = {"code": {"unique": options.unique, "weight": weight}}
            advisor = ScalingAdvisor(
                study.store, study.name, sources=sources, count="tokens", classes=CLASSES, name=name
            )
            train(width, seen, options.unique, weight, [advisor])


def compare(study: Study, options: argparse.Namespace) -> None:
    width, seen, unique = options.final_width, options.final_seen, options.unique
    fit, params = study.fit(), sum(weights.numel() for weights in GPT(width).parameters())
    best = fit.recommend(params=params, seen=seen, sources={"code": {"unique": unique}})
    print(best, end="\n\n")

    nearest = study.runs().query("params == params.max() and seen == seen.max()")
    epochs = {
        "recommended": best.sources["code"].epochs,
        "the nearest run's epochs": nearest.epochs[nearest.loss.idxmin()],
        "four epochs": 4,
    }
    rows = {}
    for name, count in epochs.items():
        weight = min(count * unique / seen, 1)
        forecast = fit.predict(
            params=params, seen=seen, sources={"code": {"unique": unique, "weight": weight}}
        )
        rows[name] = {"weight": weight, "epochs": count, "forecast": forecast.loss}
        rows[name] |= {"low": forecast.low, "high": forecast.high}
        losses = [train(width, seen, unique, weight, seed=seed) for seed in range(options.seeds)]
        rows[name] |= pd.DataFrame(losses).mean().to_dict()
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--unique", type=int, default=2**12, help="tokens of code")
    parser.add_argument("--widths", type=int, nargs="+", default=[16, 32, 48])
    parser.add_argument("--seen", type=int, nargs="+", default=[2**17, 2**18])
    parser.add_argument("--weights", type=float, nargs="+", default=[0.05, 0.15, 0.4, 0.8])
    parser.add_argument("--final-width", type=int, default=64)
    parser.add_argument("--final-seen", type=int, default=2**20)
    parser.add_argument("--seeds", type=int, default=1, help="of each final run")
    parser.add_argument("--store", help="a folder or a SQL URL")
    options = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="lightning")
    study = Study(options.store, "mixture-sweep")
    sweep(study, options)
    compare(study, options)
