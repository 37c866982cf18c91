"""Small real models and data, and a count of what they were fed that owes nothing to the callback."""

import time
from types import SimpleNamespace

import lightning.pytorch as pl
import pandas as pd
import torch
from advisor.callbacks import ScalingAdvisor
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset

from advisor import Study

QUIET = {
    "accelerator": "cpu",
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
}
FALLING = [1 + 2 / (epoch + 1) for epoch in range(100)]
OVERFITTING = [3.0, 2.4, 2.1, 2.0, 2.02, 2.1, 2.2, 2.35, 2.5, 2.65, 2.8, 2.95, 3.1, 3.2, 3.3, 3.4]
# It is lowest at the ninth epoch.
TURNING = [1 + 2 / epoch + epoch**2 / 700 for epoch in range(1, 61)]


class Numbered(Dataset):
    """Each example carries its own number."""

    def __init__(self, size, start=0):
        self.size, self.start = size, start

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return {"x": torch.full((3,), (self.start + index) / 100), "id": self.start + index}


class Stream(IterableDataset):
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        return (self.source[index] for index in range(len(self.source)))


class Padded(Dataset):
    """Sequences of 3 to 12 tokens in the style of Hugging Face."""

    def __init__(self, size):
        self.ids = torch.randint(1, 50, (size, 12), generator=torch.Generator().manual_seed(0))
        self.lengths = [3 + index * 7 % 10 for index in range(size)]

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, index):
        mask = (torch.arange(12) < self.lengths[index]).long()
        return {"input_ids": self.ids[index] * mask, "attention_mask": mask}


def ids_in(batch):
    if isinstance(batch, dict) and "id" in batch:
        return batch["id"].tolist()
    parts = batch.values() if isinstance(batch, dict) else batch
    return [number for part in parts if part is not None for number in ids_in(part)]


class Behaviour:
    """Trains on anything, logs the losses it is given, and keeps what `fed` finds in each batch."""

    def __init__(
        self, losses=FALLING, *, fed=ids_in, network=None, scheduler=None, interval="step", **optimizer
    ):
        super().__init__()
        self.network = nn.Linear(3, 1) if network is None else network
        self.losses, self.find = losses, fed
        self.scheduler, self.interval, self.optimizer_options = scheduler, interval, {"lr": 0.1} | optimizer
        self.fed, self.fed_at_validation, self.rates, self.rates_at_validation = [], [], [], []

    def training_step(self, batch, batch_idx):
        self.fed += self.find(batch)
        self.rates.append(self.trainer.optimizers[0].param_groups[0]["lr"])
        return self.training_loss(batch)

    def training_loss(self, batch):
        return self.network(torch.ones(3, device=self.device)).sum()

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        self.log("val_loss", self.losses[self.current_epoch] + self.global_rank, batch_size=1)

    def on_validation_end(self):
        if not self.trainer.sanity_checking and self.rates:
            self.fed_at_validation.append(len(self.fed))
            self.rates_at_validation.append(self.rates[-1])

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), **self.optimizer_options)
        if self.scheduler is None:
            return optimizer
        config = {"scheduler": self.scheduler(optimizer), "interval": self.interval, "monitor": "val_loss"}
        return {"optimizer": optimizer, "lr_scheduler": config}


class Model(Behaviour, pl.LightningModule):
    pass


def real_tokens(batch):
    ids = batch["input_ids"]
    return ids[ids > 0].tolist()


def nothing(batch):
    return []


def loader(size=20, batch_size=4, **options):
    return DataLoader(Numbered(size), batch_size, **options)


def earlier_runs():
    """A study in which every model is at its best after four epochs, and overfits from there."""
    rows = [
        {
            "run": f"{params}-{unique}",
            "params": params,
            "unique": unique,
            "seen": unique * epoch,
            "loss": loss * (params / 4) ** -0.02 * (unique / 20) ** -0.1,
            "planned": unique * len(OVERFITTING),
        }
        for params in (2, 4, 8, 16)
        for unique in (10, 20, 40)
        for epoch, loss in enumerate(OVERFITTING, start=1)
    ]
    return pd.DataFrame(rows).assign(schedule="constant", unit="examples")


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class AtEpoch(pl.Callback):
    """Calls `actions[epoch](recorder)` when that epoch has ended."""

    def __init__(self, actions):
        self.actions = actions

    def on_train_epoch_end(self, trainer, _):
        if action := self.actions.get(trainer.current_epoch):
            action(trainer.callbacks[0]._tracker.recorder)


def validation():
    return DataLoader(Numbered(2, start=1000), 2)


def train(store, model=None, data=None, *, advisor=None, callbacks=(), ckpt_path=None, val=None, **trainer):
    """Fit with a callback of these options, into the study "s". Returns what a test may look at."""
    options = {"study": "s"} | (advisor or {}) if not isinstance(advisor, ScalingAdvisor) else None
    callback = advisor if options is None else ScalingAdvisor(store, **options)
    model = Model() if model is None else model
    fitter = pl.Trainer(**QUIET | {"max_epochs": 3} | trainer, callbacks=[callback, *callbacks])
    fitter.fit(
        model, loader() if data is None else data, validation() if val is None else val, ckpt_path=ckpt_path
    )
    return Trained(store, callback, model, fitter)


class Trained:
    def __init__(self, store, callback, model, trainer):
        self.store, self.callback, self.model, self.trainer = store, callback, model, trainer

    @property
    def study(self):
        return Study(self.store)

    @property
    def table(self):
        return self.study.table()

    @property
    def run(self):
        return SimpleNamespace(**self.study.runs().dropna(subset="unique_source").iloc[-1])
