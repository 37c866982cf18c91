"""Many fits on two real CPU ranks, in one launch. Run as `python -m tests.live.ranks` in an empty folder.

Each rank writes what it was fed to CASE.RANK.json.
"""

import json
from pathlib import Path

import lightning.pytorch as pl
import torch
from advisor.callbacks import ScalingAdvisor
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import DDPStrategy, FSDPStrategy, ModelParallelStrategy
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
from torch.utils.data import DataLoader, DistributedSampler, RandomSampler, SubsetRandomSampler

from tests.live.models import (
    OVERFITTING,
    QUIET,
    TURNING,
    Model,
    Numbered,
    Padded,
    Stream,
    loader,
    real_tokens,
    validation,
)


class TensorParallel(Model):
    def configure_model(self):
        parallelize_module(self.network, self.device_mesh["tensor_parallel"], ColwiseParallel())


class Sharded(Model):
    def configure_model(self):
        fully_shard(self.network, mesh=self.device_mesh["data_parallel"])


class Synced(Model):
    def training_loss(self, batch):
        self.log("train_loss", 1.0 + self.global_rank, on_epoch=True, sync_dist=True, batch_size=1)
        return super().training_loss(batch)


class Late(Model):
    def validation_step(self, *_):
        if self.global_rank == 0:
            self.log("val_entropy", 7.0, batch_size=1, rank_zero_only=True)

    def on_train_epoch_end(self):
        self.log("val_loss", OVERFITTING[self.current_epoch] + self.global_rank, sync_dist=True)


class Named(Model):
    """Sharded as a whole, or with a sharded optimizer."""

    def configure_model(self):
        if self.device_mesh is not None:
            fully_shard(self.network, mesh=self.device_mesh["data_parallel"])
            fully_shard(self, mesh=self.device_mesh["data_parallel"])

    def configure_optimizers(self):
        if self.device_mesh is not None:
            return super().configure_optimizers()
        return ZeroRedundancyOptimizer(self.parameters(), torch.optim.SGD, lr=0.1)


class OwnState(ScalingAdvisor):
    def load_state_dict(self, state):
        """Under ZeRO-3 each rank loads what it saved itself, and only rank 0 has saved anything."""
        super().load_state_dict({} if torch.distributed.get_rank() else state)


def fit(case, model=None, data=None, advisor=None, callbacks=(), ckpt_path=None, study=None, **options):
    model, callback = (
        model or Model(),
        OwnState(**{"store": "store", "study": study or case} | (advisor or {})),
    )
    options = QUIET | {"devices": 2, "strategy": DDPStrategy(), "max_epochs": 4} | options
    trainer = pl.Trainer(**options, callbacks=[callback, *callbacks])
    trainer.fit(model, loader(21) if data is None else data, validation(), ckpt_path=ckpt_path)
    report(case, fed=model.fed, at_validation=model.fed_at_validation, rates=model.rates)


def report(case, **facts):
    Path(f"{case}.{torch.distributed.get_rank()}.json").write_text(json.dumps(facts))


class FSDPOnCpu(FSDPStrategy):
    """Lightning refuses a CPU to its own class only. PyTorch's FSDP runs on one if it is told the device."""

    def _setup_model(self, model):
        return FullyShardedDataParallel(model, device_id=self.root_device, **self.kwargs)


class Forward(Model):
    """It has tied weights in FSDP's root unit, and a layer that may be a unit of its own."""

    def __init__(self):
        super().__init__(network=nn.Sequential(nn.Embedding(10, 3), nn.Conv1d(1, 1, 1), nn.Linear(3, 10)))
        self.network[2].weight = self.network[0].weight

    def training_loss(self, batch):
        return self.network(torch.tensor([1])).sum()


def main():
    fit("padded sampler", Synced())
    fit("accumulation", accumulate_grad_batches=2, val_check_interval=2)
    fit("replaced sampler", data=loader(20, sampler=RandomSampler(range(20), num_samples=6)))
    fit("wrapped sampler", data=loader(50, sampler=SubsetRandomSampler(range(5, 50, 5))))
    rank = torch.distributed.get_rank()
    in_order = DistributedSampler(Numbered(41), 2, rank, shuffle=False, drop_last=True)
    fit("own sampler", data=loader(41, sampler=in_order), limit_train_batches=3)
    fit("limited", data=loader(40), limit_train_batches=2)
    fit("unsharded", use_distributed_sampler=False)
    fit("stream", data=DataLoader(Stream(Numbered(10)), 4), advisor={"unique": 10})
    fit("masked", Model(fed=real_tokens), DataLoader(Padded(21), 4), {"count": "tokens"})
    fit("in examples")
    tokens = Model(fed=real_tokens), DataLoader(Padded(21), 4), {"count": "tokens"}
    fit("another unit", *tokens, study="in examples")
    fit("one rank's mistake", advisor={"count": lambda batch: 4 // (1 - rank)})
    fit("late", Late(), advisor={"stop": True}, max_epochs=16)
    fit("stop", Model(OVERFITTING), advisor={"stop": True}, max_epochs=16)
    saving = {
        "callbacks": [ModelCheckpoint("cooling", "{step}", save_top_k=-1)],
        "enable_checkpointing": True,
    }
    # `min_epochs` stretches the decay over several checkpoints, wherever it starts.
    cooling = {"advisor": {"stop": "cooldown"}, "study": "cooldown", "min_epochs": 20, "max_epochs": 40}
    fit("cooldown", Model(TURNING), **cooling, **saving)
    last = sorted(Path("cooling").iterdir(), key=lambda path: int(path.stem[5:]))[-2]
    fit("cooldown resumed", Model(TURNING), **cooling, ckpt_path=last)
    fit(
        "first",
        study="resumed",
        callbacks=[ModelCheckpoint(".", "{step}", every_n_train_steps=4, save_top_k=-1)],
        enable_checkpointing=True,
    )
    fit("second", study="resumed", ckpt_path="step=4.ckpt")
    fit("tensor parallel", TensorParallel(network=nn.Linear(3, 8)), strategy=ModelParallelStrategy(1, 2))
    fit("fully sharded", Sharded(network=nn.Linear(3, 8)), strategy=ModelParallelStrategy(2, 1))
    unnamed = {"store": "unnamed", "study": None}
    fit("zero", Named(), advisor=unnamed)
    fit("sharded whole", Named(), advisor=unnamed, strategy=ModelParallelStrategy(2, 1))
    flat = {"store": "flat", "study": None}
    fit("whole", Forward(), advisor=flat)
    for options in ({}, {"auto_wrap_policy": {nn.Conv1d}}, {"use_orig_params": False}):
        fit("flat", Forward(), advisor=flat, strategy=FSDPOnCpu(**options))


if __name__ == "__main__":
    main()
