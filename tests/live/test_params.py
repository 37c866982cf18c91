"""Parameter counts and the compute factor, against arithmetic and PyTorch's own FLOP counter."""

import copy

import pytest
import torch
from advisor.callbacks import ScalingAdvisor, warm_start
from advisor.callbacks.counting import auxiliary
from torch import nn
from torch.nn.functional import dropout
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


def student():
    return nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 3))


def pretrained(outputs=3):
    """Its dropout and its weights would each show in a recipe."""
    network = nn.Sequential(nn.Linear(3, 32), nn.Dropout(0.5), nn.Linear(32, 32), nn.Linear(32, outputs))
    network.requires_grad_(False)[2].weight += torch.randn(32, 1) * torch.randn(32)
    return network


class Holding(Model):
    """A network beside the trained one, under a name that says nothing unless one is given."""

    def __init__(self, other, loss=None, name="other", network=student):
        super().__init__(network=network())
        self.add_module(name, other(self.network))
        self.loss = loss or (lambda network, other, x: network(x).sum())
        self.held = name

    def training_loss(self, batch):
        return self.loss(self.network, getattr(self, self.held), batch["x"])


class Scorer(Metric):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)

    def update(self):
        pass

    compute = update


def frozen_copy(network):
    return copy.deepcopy(network).requires_grad_(False)


def compiled():
    return torch.compile(student(), backend="eager")


BESIDE = {
    "a frozen copy": (frozen_copy,),
    "a copy left in the optimizer": (copy.deepcopy,),
    "a copy of a compiled model": (lambda n: frozen_copy(n._orig_mod), None, "other", compiled),
    "a momentum encoder": (frozen_copy, lambda n, o, x: (o(x + 1) - n(x - 1)).sum()),
    "AveragedModel": (lambda _: AveragedModel(student()),),
    "a teacher": (lambda _: pretrained(), lambda n, o, x: (o(x) - n(x)).sum()),
    "a teacher that comes second": (lambda _: pretrained(), lambda n, o, x: (n(x + 1) - o(x)).sum()),
    "a teacher of another view": (
        lambda _: pretrained(1),
        lambda n, o, x: (o(x[None] + 1) - n(x[None] - 1)).sum(),
    ),
    "a teacher of loose layers": (
        lambda _: pretrained(),
        lambda n, o, x: (o(x) - n[2](dropout(n[0](x).relu()))).sum(),
    ),
    "a named teacher of a compiled model": (lambda _: pretrained(), None, "teacher_net", compiled),
    "a teacher left in the optimizer": (
        lambda _: student(),
        lambda n, o, x: (torch.no_grad()(o)(x) - n(x)).sum(),
    ),
    "a perceptual loss": (lambda _: pretrained(5), lambda n, o, x: (o(n(x)) - o(x)).sum()),
    "a network for validation": (lambda _: pretrained(),),
    "a metric": (lambda _: Scorer(),),
}


@pytest.mark.parametrize("case", BESIDE)
def test_a_network_beside_the_model_is_no_part_of_it(store, case):
    done = train(store, Holding(*BESIDE[case]), max_epochs=1)
    assert (done.run.total_params, done.run.trainable_params, done.run.recipe) == (59, 59, "sgd-constant")
    assert done.study.settings.known_flops_factor in (None, pytest.approx(6 * 48 / 59))


WITHIN = {
    "a backbone": (3, lambda n, o, x: n(o(x)).sum()),
    "pooled features": (6, lambda n, o, x: n(o(x).view(-1, 2, 3).mean(1)).sum()),
    "a second stream": (3, lambda n, o, x: n[2](n[0](x) + o(x).sum()).sum()),
    "a decoder": (3, lambda n, o, x: o(n(x)).sum()),
    "a head that is not called": (3, lambda n, o, x: (o(x) @ n[0].weight.T).sum()),
}


@pytest.mark.parametrize("case", WITHIN)
def test_a_frozen_part_of_the_model_counts(store, case):
    outputs, loss = WITHIN[case]
    done = train(store, Holding(lambda _: pretrained(outputs), loss), max_epochs=1)
    assert done.run.total_params == sum(param.numel() for param in done.model.parameters())
    assert done.run.recipe == "sgd-constant-dropout0.5-frozen-warm"


def test_a_backbone_under_no_grad_is_frozen(store):
    run = train(store, Holding(lambda _: student(), lambda n, o, x: n(torch.no_grad()(o)(x)).sum())).run
    assert (run.total_params, run.trainable_params, run.recipe) == (118, 59, "sgd-constant-frozen")


def test_a_backbone_that_prepares_the_batch_counts(store):
    class Preparing(Holding):
        def on_after_batch_transfer(self, batch, _):
            return batch | {"x": self.other(batch["x"])}

    assert train(store, Preparing(lambda _: frozen_copy(student()))).run.total_params == 118


def test_a_frozen_block_that_was_made_as_a_copy_counts(store):
    def stack():
        block = nn.Linear(3, 3)
        return nn.Sequential(frozen_copy(block), block)

    assert train(store, Model(network=stack()), max_epochs=1).run.total_params == 24


@pytest.mark.parametrize("older", [False, True])
def test_a_run_with_a_copy_resumes_at_the_size_that_it_had(store, monkeypatch, older):
    with monkeypatch.context() as patch:
        if older:
            patch.setattr(auxiliary.Flow, "is_apart", lambda *_: False)
            patch.setattr(warm_start, "_marks", lambda _: {})
        train(store, Holding(copy.deepcopy)).trainer.save_checkpoint("last.ckpt")
    done = train(store, Holding(copy.deepcopy), max_epochs=4, ckpt_path="last.ckpt")
    assert done.study.runs()[["params", "points"]].to_numpy().tolist() == [[118 if older else 59, 4]]
