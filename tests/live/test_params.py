"""Parameter counts and the compute factor, against arithmetic and PyTorch's own FLOP counter."""

import copy

import pytest
import torch
from advisor.callbacks import ScalingAdvisor
from torch import nn
from torch.optim.swa_utils import AveragedModel
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader
from torch.utils.flop_counter import FlopCounterMode
from torchmetrics import Metric

from advisor import Study
from tests.live.models import Model, nothing, train


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.body, self.head = (
            nn.Embedding(10, 3),
            nn.Linear(3, 3),
            nn.Linear(3, 10, bias=False),
        )
        self.head.weight = self.embedding.weight

    def forward(self, x):
        return self.head(self.body(x))


def lora():
    return nn.Sequential(
        nn.Linear(3, 8).requires_grad_(False), nn.Linear(8, 2, False), nn.Linear(2, 8, False)
    )


def partitioned():
    """As DeepSpeed's stage 3 leaves a layer between uses."""
    network = nn.Linear(3, 1)
    network.spare = nn.Parameter(torch.empty(0))
    network.spare.ds_numel = 1000
    return network


NETWORKS = {
    "tied": (Tied, (42, 42, 30)),
    "LoRA": (lora, (64, 32, 0)),
    "lazy": (lambda: nn.LazyLinear(5), (20, 20, 0)),
    "compiled": (lambda: torch.compile(Tied(), backend="eager"), (42, 42, 30)),
    "partitioned": (partitioned, (1004, 1004, 0)),
}


@pytest.mark.parametrize("case", NETWORKS)
def test_every_parameter_counts_once(store, case):
    network, expected = NETWORKS[case]
    run = train(store, Model(network=network())).run
    assert (run.total_params, run.trainable_params, run.embedding_params) == expected


def test_a_compiled_module_keeps_its_study_and_its_graph(store):
    graphs = []

    class Plain(Model):
        def training_step(self, batch, batch_idx):
            return self.network(batch["x"]).sum()

    def backend(graph, _):
        graphs.append(graph)
        return graph

    train(store, Plain(), advisor={"study": None})
    done = train(store, torch.compile(Plain(), backend=backend), advisor={"study": None})
    assert done.study.runs().params.tolist() == [4, 4]
    assert sum("linear" in graph.code for graph in graphs) == 1


def test_a_model_made_on_the_meta_device_or_in_configure_model_is_counted_as_trained(store):
    class Late(Model):
        def configure_model(self):
            with torch.device("meta"):
                self.network = Tied()
            self.network.to_empty(device="cpu")

    done = train(store, Late())
    assert done.run.total_params == sum(param.numel() for param in done.model.parameters())


def test_the_convention_is_chosen_at_fit_time_and_a_given_size_overrides_all(store):
    train(store, Model(network=Tied()))
    done = train(store, Model(network=Tied()), advisor={"params": "1.5K"})
    assert done.study.runs().params.tolist() == [42, 1500]
    done.study.configure(params_convention="non_embedding")
    assert done.study.runs().params.tolist() == [12, 1500]


class Recomputed(nn.Linear):
    def __call__(self, x):
        return checkpoint(super().__call__, x.requires_grad_(), use_reentrant=True)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRU(64, 64, batch_first=True, bias=False)

    def forward(self, x):
        return self.cell(x)[0]


WORKLOADS = {
    "dense": (lambda: nn.Linear(64, 64), (64,)),
    "recomputed": (lambda: Recomputed(64, 64), (64,)),
    "convolution": (
        lambda: nn.Sequential(nn.Conv2d(4, 8, 3, 2, groups=2), nn.ConvTranspose2d(8, 4, 2)),
        (4, 9, 9),
    ),
    "transformer": (lambda: nn.TransformerEncoderLayer(64, 2, 128, batch_first=True), (5, 64)),
    "recurrent": (Recurrent, (5, 64)),
}


@pytest.mark.parametrize("case", WORKLOADS)
def test_compute_in_examples_is_measured(store, case):
    class Fed(Model):
        def training_loss(self, batch):
            return self.network(batch).sum()

    make, shape = WORKLOADS[case]
    data = torch.zeros(8, *shape)
    done = train(store, Fed(fed=nothing, network=make()), DataLoader(data, 4), max_epochs=1)
    with FlopCounterMode(display=False) as counter:
        make()(data)
    compute = done.study.settings.flops_factor * done.run.params * done.run.seen
    assert compute == pytest.approx(3 * counter.get_total_flops(), rel=0.03)
    assert not any(layer._forward_hooks for layer in done.model.modules())


def test_two_callbacks_both_measure(store):
    second = ScalingAdvisor(store, "t", monitor="val_other")
    train(store, callbacks=[second])
    assert Study(store, "s").settings.flops_factor == Study(store, "t").settings.flops_factor > 0


def test_a_copy_made_during_the_first_batch_carries_nothing_of_ours(store):
    class Averaging(Model):
        def training_loss(self, batch):
            self.copies = getattr(self, "copies", None) or [copy.deepcopy(self.network)]
            return super().training_loss(batch)

    (average,) = train(store, Averaging()).model.copies
    assert torch.jit.script(average)(torch.ones(3)) == average(torch.ones(3))


def test_compute_that_cannot_be_measured_stays_unknown(store):
    class Functional(Model):
        def training_loss(self, batch):
            return (batch["x"] @ self.network.weight.T).sum()

    assert train(store, Functional()).study.settings.known_flops_factor is None


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.router, self.experts = nn.Linear(3, 4), nn.Parameter(torch.randn(4, 3, 8))

    def forward(self, x):
        return self.router(x) @ (x @ self.experts)


def test_the_compute_of_experts_is_unknown(store):
    assert train(store, Model(network=Experts())).study.settings.known_flops_factor is None


def student():
    return nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 3))


class Holding(Model):
    def __init__(self, other, name="other"):
        super().__init__(network=student())
        self.add_module(name, other)


class Scorer(Metric):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3).requires_grad_(False)

    def update(self):
        pass

    compute = update


@pytest.mark.parametrize("other", [lambda: AveragedModel(student()), Scorer])
def test_an_average_or_a_metric_is_no_part_of_the_model(store, other):
    run = train(store, Holding(other()), max_epochs=1).run
    assert (run.total_params, run.trainable_params, run.recipe) == (59, 59, "sgd-constant")


@pytest.mark.parametrize("name", ["backbone", "ema_encoder", "teacher"])
def test_a_frozen_network_counts_whatever_its_name(store, name):
    run = train(store, Holding(student().requires_grad_(False), name), max_epochs=1).run
    assert (run.total_params, run.trainable_params, run.recipe) == (118, 59, "sgd-constant-frozen")


def test_a_run_resumes_at_the_size_that_an_earlier_release_gave_it(store):
    train(store, Holding(student()), advisor={"params": 59}).trainer.save_checkpoint("last.ckpt")
    done = train(store, Holding(student()), max_epochs=4, ckpt_path="last.ckpt")
    assert done.study.runs()[["params", "points"]].to_numpy().tolist() == [[59, 4]]
