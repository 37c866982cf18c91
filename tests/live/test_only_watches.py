"""A run gives the same weights, bit for bit, with and without the callback."""

import multiprocessing
import random
import sqlite3
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import lightning.pytorch as pl
import numpy as np
import torch
from advisor.callbacks import ScalingAdvisor
from hypothesis import example, given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from torch import nn
from torch.optim import lr_scheduler as lrs
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset, random_split

from advisor import Study
from tests.live.models import QUIET, AtEpoch, Model, Numbered, train

ROWS = torch.randint(20, (24, 8), generator=torch.Generator().manual_seed(0))


class Tokens(Dataset):
    """Each subclass has a state that fetching changes, and that shows in a later example's weight."""

    def __init__(self, folder):
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.path = self.folder / "weights"
        self.path.write_bytes(bytes(range(1, 241)))

    def __len__(self):
        return len(ROWS)

    def __getitem__(self, index):
        return ROWS[index], str(1 + self.weight(int(index)) % 7)


class LazyFile(Tokens):
    file = None

    def weight(self, index):
        self.file = self.file or self.path.open("rb", buffering=0)
        return index + (self.file.read(1) or b"0")[0]


class OpenFile(LazyFile):
    def __init__(self, folder):
        super().__init__(folder)
        self.file = self.path.open("rb", buffering=0)


class OwnGenerator(Tokens):
    def __init__(self, folder):
        self.generator = np.random.default_rng(0)

    def weight(self, index):
        return int(self.generator.integers(7))


class GlobalGenerators(Tokens):
    def weight(self, index):
        return random.randrange(7) + np.random.randint(7) + int(torch.randint(7, ()))  # noqa: NPY002


class SharedCounter(Tokens):
    def __init__(self, folder):
        self.fetched = multiprocessing.Value("i")

    def weight(self, index):
        self.fetched.value += 1
        return self.fetched.value


class DiskCache(GlobalGenerators):
    def weight(self, index):
        if not (cached := self.folder / str(index)).exists():
            cached.with_suffix(".part").write_text(str(weight := super().weight(index)))
            cached.with_suffix(".part").replace(cached)
            return weight
        return int(cached.read_text())


class MemmapCache(GlobalGenerators):
    def __init__(self, folder):
        super().__init__(folder)
        np.zeros(len(ROWS), np.uint8).tofile(self.path)

    def weight(self, index):
        cache = np.memmap(self.path, mode="r+")
        cache[index] = cache[index] or 1 + super().weight(index)
        return int(cache[index])


class SqliteCache(GlobalGenerators):
    def weight(self, index):
        with closing(sqlite3.connect(self.folder / "cache")) as cache, cache:
            cache.execute("PRAGMA synchronous = OFF")
            cache.execute("CREATE TABLE IF NOT EXISTS weights (id PRIMARY KEY, weight)")
            cache.execute("INSERT OR IGNORE INTO weights VALUES (?, ?)", (index, super().weight(index)))
            return cache.execute("SELECT weight FROM weights WHERE id = ?", (index,)).fetchone()[0]


class SafetensorsCache(GlobalGenerators):
    def weight(self, index):
        if not (cached := self.folder / str(index)).exists():
            save_file({"weight": torch.tensor(super().weight(index))}, cached)
        return int(load_file(cached)["weight"])


class Initial(lrs.LRScheduler):
    def get_lr(self):
        return [group["initial_lr"] if self.last_epoch < 8 else 1e-3 for group in self.optimizer.param_groups]


def counting(optimizer):
    calls = []
    return lrs.LambdaLR(optimizer, lambda _: calls.append(0) or 1 / len(calls))


def reaching(optimizer):
    return lrs.LambdaLR(optimizer, lambda step: optimizer.param_groups[0].update(momentum=step % 9 / 10) or 1)


CACHES = [DiskCache, MemmapCache, SqliteCache, SafetensorsCache]
DATASETS = [LazyFile, OwnGenerator, GlobalGenerators, OpenFile, SharedCounter, *CACHES]
WRAPPERS = {
    "bare": lambda dataset: dataset,
    "joined": lambda dataset: ConcatDataset([dataset]),
    "part": lambda dataset: Subset(ConcatDataset([dataset]), range(2, 22)),
    "split": lambda dataset: random_split(dataset, [20, 4])[0],
}
SCHEDULERS = {
    "none": None,
    "one cycle": lambda optimizer: lrs.OneCycleLR(optimizer, 0.1, 50),
    "chained": lambda optimizer: lrs.ChainedScheduler(
        [lrs.ExponentialLR(optimizer, 0.9), Initial(optimizer)]
    ),
    "initial": Initial,
    "random": lambda optimizer: lrs.LambdaLR(optimizer, lambda _: random.random() * torch.rand(()).item()),
    "counting": counting,
    "reaching": reaching,
}


class Learner(pl.LightningModule):
    def __init__(self, folder, case):
        super().__init__()
        self.folder, self.case, self.graphs, self.validated = folder, case, [], []
        self.embedding, self.dropout = nn.Embedding(20, 4), nn.Dropout(0.2)
        self.network = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
        if case["compiled"] == "forward":
            self.forward = torch.compile(self.forward, backend=self.backend)
        elif case["compiled"] == "layer":
            self.network.compile(backend=self.backend)

    def backend(self, graph, _):
        self.graphs.append(graph.code)
        return graph

    def forward(self, tokens):
        return self.network(self.dropout(self.embedding(tokens))).square().mean((1, 2))

    def training_step(self, batch):
        return (self(batch[0]) * torch.tensor(list(map(float, batch[1])))).mean()

    def validation_step(self, batch):
        self.validated += batch[1]
        self.log("val_loss", float(batch[1][0]), batch_size=4)

    def train_dataloader(self):
        return self.loader(shuffle=self.case["shuffle"])

    def val_dataloader(self):
        return self.loader()

    def loader(self, **options):
        kind = self.case["dataset"]
        # Workers that share a state race for it, with or without us.
        workers = self.case["workers"] if kind in DATASETS[:3] else 0
        dataset = WRAPPERS[self.case["wrapper"]](kind(self.folder))
        return DataLoader(dataset, 4, num_workers=workers, **options)

    def configure_optimizers(self):
        rate = torch.tensor(0.02) if self.case["tensor_rate"] else 0.02
        optimizer = torch.optim.SGD(self.parameters(), rate, momentum=0.5)
        if scheduler := SCHEDULERS[self.case["scheduler"]]:
            config = {"scheduler": scheduler(optimizer), "interval": self.case["interval"]}
            return {"optimizer": optimizer, "lr_scheduler": config}
        return optimizer


def outcome(folder, case, *callbacks):
    folder.mkdir()
    if case["compiled"]:
        torch.compiler.reset()
    random.seed(case["seed"]), np.random.seed(case["seed"]), torch.manual_seed(case["seed"])  # noqa: NPY002
    model = Learner(folder, case)
    names = ("num_sanity_val_steps", "check_val_every_n_epoch", "accumulate_grad_batches")
    options = QUIET | {name: case[name] for name in names}
    pl.Trainer(**options, max_epochs=2, callbacks=list(callbacks)).fit(model)
    draws = random.random(), np.random.random(), torch.rand(()).item()  # noqa: NPY002
    return (
        [param.detach().numpy().tobytes() for param in model.parameters()],
        model.validated,
        model.graphs,
        draws,
        sorted(path.name for path in folder.glob("*/*")),
    )


CHOICES = {
    "dataset": DATASETS,
    "wrapper": list(WRAPPERS),
    "shuffle": [False, True],
    "workers": [0, 0, 0, 2],
    "scheduler": list(SCHEDULERS),
    "interval": ["step", "epoch"],
    "tensor_rate": [False, True],
    "compiled": [None] * 6 + ["forward", "layer"],
    "count": [None, "tokens"],
    "num_sanity_val_steps": [0, 1],
    "check_val_every_n_epoch": [1, 2],
    "accumulate_grad_batches": [1, 2],
    "seed": list(range(100)),
}
PLAIN = {name: choices[0] for name, choices in CHOICES.items()}


@settings(max_examples=14)
@given(st.fixed_dictionaries({name: st.sampled_from(choices) for name, choices in CHOICES.items()}))
@example(PLAIN | {"wrapper": "joined", "workers": 2, "count": "tokens"})
@example(PLAIN | {"dataset": OpenFile, "scheduler": "initial", "tensor_rate": True, "count": "tokens"})
@example(PLAIN | {"dataset": DiskCache, "scheduler": "counting", "compiled": "forward"})
@example(PLAIN | {"dataset": MemmapCache, "scheduler": "reaching", "count": "tokens"})
@example(PLAIN | {"dataset": SqliteCache, "count": "tokens", "compiled": "layer"})
@example(PLAIN | {"dataset": SafetensorsCache, "count": "tokens", "shuffle": True})
@example(
    PLAIN
    | {"dataset": SharedCounter, "scheduler": "random", "wrapper": "split", "check_val_every_n_epoch": 2}
)
def test_weights_are_equal_bit_for_bit(case):
    with tempfile.TemporaryDirectory() as folder:
        callback = ScalingAdvisor(Path(folder, "store"), count=case["count"])
        assert outcome(Path(folder, "with"), case, callback) == outcome(Path(folder, "without"), case)
        assert len(Study(Path(folder, "store")).table()) == 2 // case["check_val_every_n_epoch"]


def test_a_compiled_optimizer_step_is_left_as_it_is(store):
    graphs = []

    class Stepping(Model):
        def on_train_start(self):
            optimizer = self.trainer.optimizers[0]
            self.step = torch.compile(
                lambda: optimizer.step(), backend=lambda g, _: graphs.append(g.code) or g
            )

        def training_step(self, batch, batch_idx):
            self.manual_backward(self.training_loss(batch))
            self.step()

    model = Stepping(lr=torch.tensor(0.5))
    model.automatic_optimization = False
    assert train(store, model).table.lr.tolist() == [0.5] * 3
    assert graphs and not [code for code in graphs if "clone" in code]


def test_a_run_starts_one_thread_and_fetches_no_example(store):
    class Fetched(Numbered):
        times = 0

        def __getitem__(self, index):
            Fetched.times += 1
            return super().__getitem__(index)

    before, started = set(threading.enumerate()), []
    note = AtEpoch({1: lambda _: started.extend(x.name for x in set(threading.enumerate()) - before)})
    train(
        store,
        data=DataLoader(Fetched(20), 4),
        val=DataLoader(Fetched(2)),
        advisor={"study": None},
        callbacks=[note],
    )
    assert Fetched.times == 3 * (20 + 2)
    assert [name for name in started if "advisor" in name] == ["advisor"]
