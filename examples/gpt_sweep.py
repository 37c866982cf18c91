"""A sweep of small character GPTs on Python's own source text, on a GPU where there is one.

python examples/gpt_sweep.py               the sweep, and what to train next
python examples/gpt_sweep.py --wandb       the same, logged to W&B
python examples/gpt_sweep.py --overhead    one run with and without the callback
"""

import argparse
import tempfile
import time
from itertools import product

import torch
import wandb
from advisor.callbacks import ScalingAdvisor
from lightning.pytorch import LightningModule, Trainer, seed_everything
from lightning.pytorch.loggers import WandbLogger
from torch import nn
from torch.utils.data import DataLoader

from advisor import NotEnoughData, Study
from advisor.demo.text import CLASSES, source_text

CONTEXT = 64
VALIDATION_SEQUENCES = 256
ON_GPU = torch.cuda.is_available()


class GPT(LightningModule):
    def __init__(self, width: int, depth: int = 2, lr: float = 3e-3):
        super().__init__()
        self.save_hyperparameters()
        self.tokens, self.places = nn.Embedding(CLASSES, width), nn.Embedding(CONTEXT, width)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, width // 16, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(depth)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, CLASSES))
        self.register_buffer("causal", nn.Transformer.generate_square_subsequent_mask(CONTEXT))

    def loss(self, batch):
        hidden = self.tokens(batch["input_ids"]) + self.places.weight
        for block in self.blocks:
            hidden = block(hidden, self.causal, is_causal=True)
        return nn.functional.cross_entropy(self.head(hidden).flatten(0, 1), batch["labels"].flatten())

    def training_step(self, batch):
        loss = self.loss(batch)
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch):
        self.log("val_loss", self.loss(batch), batch_size=len(batch["labels"]), prog_bar=True)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), self.hparams.lr, weight_decay=0.01)
        cosine = torch.optim.lr_scheduler.CosineAnnealingLR(
            optimizer, self.trainer.estimated_stepping_batches
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cosine, "interval": "step"}}


def loaders(unique: int, batch_size: int = 16):
    """Sequences that do not overlap, so that the callback can count the distinct tokens itself."""
    windows = source_text().unfold(0, CONTEXT + 1, CONTEXT + 1)
    order = torch.randperm(len(windows), generator=torch.Generator().manual_seed(0))
    chosen = windows[order[: VALIDATION_SEQUENCES + unique // CONTEXT]]
    examples = [{"input_ids": window[:-1], "labels": window[1:]} for window in chosen]
    training, validation = examples[VALIDATION_SEQUENCES:], examples[:VALIDATION_SEQUENCES]
    return DataLoader(training, batch_size, shuffle=True), DataLoader(validation, 64)


def train(width: int, unique: int, epochs: int, callbacks: list, logger=False) -> float:
    """Returns the seconds that it took."""
    seed_everything(0, verbose=False)
    trainer = Trainer(
        devices=1,
        max_epochs=epochs,
        callbacks=callbacks,
        logger=logger,
        enable_checkpointing=False,
        enable_model_summary=False,
    )
    model, data, began = GPT(width), loaders(unique), time.perf_counter()
    trainer.fit(model, *data)
    return time.perf_counter() - began


def sweep(options: argparse.Namespace) -> None:
    for epochs, unique, width in product(options.epochs, options.unique, options.widths):
        advisor = ScalingAdvisor(options.store, "gpt-sweep", count="tokens", classes=CLASSES)
        name = f"width{width}-data{unique}-epochs{epochs}"
        train(width, unique, epochs, [advisor], options.wandb and WandbLogger(name, project="gpt-sweep"))
        wandb.finish()
    try:
        print(Study(options.store, "gpt-sweep").recommend(unique=max(options.unique)))
    except NotEnoughData as lack:
        print(lack)


def overhead(options: argparse.Namespace) -> None:
    size = max(options.widths), max(options.unique), max(options.epochs)
    train(*size[:2], 1, [])  # warms up
    with tempfile.TemporaryDirectory() as store:
        alone, advised = train(*size, []), train(*size, [ScalingAdvisor(store, count="tokens")])
        print(f"{alone:.1f} s alone and {advised:.1f} s with the callback: {advised / alone - 1:+.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--widths", type=int, nargs="+", default=[64, 128, 256] if ON_GPU else [16, 32, 64])
    parser.add_argument(
        "--unique", type=int, nargs="+", default=[2**15, 2**17, 2**19] if ON_GPU else [2**12, 2**13, 2**15]
    )
    parser.add_argument("--epochs", type=int, nargs="+", default=[8, 32])
    parser.add_argument("--store", help="a folder or a SQL URL")
    parser.add_argument("--wandb", action="store_true")
    parser.add_argument("--overhead", action="store_true")
    options = parser.parse_args()
    (overhead if options.overhead else sweep)(options)
