"""Default studies and recipes join the runs that can be compared, and no others."""

import copy

import numpy as np
import pytest
import torch
from advisor.callbacks import warm_start
from advisor.callbacks.warm_start import Weights
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader, Subset, SubsetRandomSampler, random_split

from advisor import Study
from advisor.store import open_store
from tests.live.models import Model, Numbered, Stream, train, validation


def test_a_study_keeps_the_name_that_the_first_release_gave_it(store):
    done = train(store, advisor={"study": None}, val=validation())
    assert done.study.name == "Model-val_loss-examples-2acb7f"


class Augmented(Numbered):
    def __getitem__(self, index):
        example = super().__getitem__(index)
        return example | {"x": example["x"] + torch.rand(3)}


POOL = Numbered(9)
FOLDS = {
    "subsets": lambda rows: DataLoader(Subset(POOL, rows)),
    "joined subsets": lambda rows: DataLoader(ConcatDataset([Numbered(2, 50), Subset(POOL, rows)])),
    "samplers": lambda rows: DataLoader(POOL, sampler=SubsetRandomSampler(rows)),
    "augmented": lambda rows: DataLoader(Augmented(3, rows[0])),
    "texts": lambda rows: DataLoader([(f"text {row}", 0) for row in rows]),
    "one first example": lambda rows: DataLoader([POOL[row] for row in (8, *rows)]),
    "one first image": lambda rows: DataLoader([POOL[row]["x"] for row in (8, *rows)]),
    "streams": lambda rows: DataLoader(Stream(Numbered(3, rows[0]))),
    "streams with one first example": lambda rows: DataLoader(Stream([POOL[row] for row in (8, *rows)])),
    "streams of batches": lambda rows: DataLoader(Stream([torch.tensor(rows)]), None),
    "lists of batches": lambda rows: [[torch.tensor(rows)]],
}


@pytest.mark.parametrize("kind", FOLDS)
def test_each_fold_has_a_study_of_its_own(store, kind):
    for rows in ([0, 1, 2], [3, 4, 5], [0, 1, 2]):
        train(store, advisor={"study": None}, val=FOLDS[kind](rows), max_epochs=1)
    assert sorted(len(Study(store, name).runs()) for name in open_store(store).studies()) == [1, 2]


def split(seed):
    return DataLoader(random_split(POOL, [4, 5], torch.Generator().manual_seed(seed))[0])


@pytest.mark.parametrize("random", [True, False])
def test_a_study_that_the_first_release_named_goes_on(store, random):
    first, second = (split(0), split(1)) if random else map(FOLDS["subsets"], ([0, 1, 2, 3], [4, 5, 6, 7]))
    old = "Model-val_loss-examples-0c27da"
    for study, val in ((old, first), (None, first), (None, second), (None, first)):
        train(store, advisor={"study": study}, val=val, max_epochs=1)
    assert len(Study(store, old).runs()) == (4 if random else 3)


@pytest.mark.parametrize("kind", ["one first example", "streams"])
def test_a_study_that_two_folds_shared_goes_on_with_the_first_to_come(store, kind):
    old = train(store / "named", advisor={"study": None}, val=FOLDS[kind]([0, 1]), max_epochs=1).study.name
    for study, rows in ((old, [3, 4]), (None, [3, 4]), (None, [0, 1]), (None, [3, 4])):
        train(store, advisor={"study": study}, val=FOLDS[kind](rows), max_epochs=1)
    assert len(Study(store, old).runs()) == 3


def test_a_run_is_told_when_its_random_split_parts_it_from_the_others(store, said):
    for seed, told in ((0, False), (0, False), (1, True)):
        train(store, advisor={"study": None}, val=split(seed), max_epochs=1)
        assert any("same seeded generator" in line for line in said()) == told


def test_naming_leaves_no_half_made_cache(store, tmp_path):
    class Cached(Numbered):
        def __getitem__(self, index):
            if not (cache := tmp_path / "cache").exists():
                cache.mkdir()
                (cache / "made").write_text("yes")
            assert (cache / "made").read_text() == "yes"
            return super().__getitem__(index)

    assert len(train(store, advisor={"study": None}, val=DataLoader(Cached(2))).table) == 3


class Adapted(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer.requires_grad_(False)
        self.a, self.b = nn.Parameter(torch.randn(3, 2)), nn.Parameter(torch.zeros(2, 8))

    def forward(self, x):
        return self.layer(x) + x @ self.a @ self.b


class HeadOnly(Model):
    def configure_optimizers(self):
        return torch.optim.SGD(self.network[1].parameters(), 0.1)


def test_full_frozen_and_lora_fine_tunes_have_recipes_of_their_own(store):
    def network(change=lambda layer: layer):
        return nn.Sequential(change(nn.Linear(3, 8)), nn.Linear(8, 1))

    frozen = network(lambda layer: layer.requires_grad_(False))
    for model in (
        *(Model(network=n) for n in (network(), frozen, network(Adapted))),
        HeadOnly(network=network()),
    ):
        done = train(store, model, max_epochs=1)
    recipes = ["sgd-constant", "sgd-constant-frozen", "sgd-constant-lora", "sgd-constant-frozen"]
    assert done.study.runs().recipe.tolist() == recipes


def test_a_last_block_that_is_trained_is_no_adapter(store):
    blocks = [nn.Sequential(nn.Linear(3, 12), nn.Linear(12, 3)) for _ in range(2)]
    blocks[0].requires_grad_(False)
    assert (
        train(store, Model(network=nn.Sequential(*blocks)), max_epochs=1).run.recipe == "sgd-constant-frozen"
    )


def test_the_same_weights_under_a_second_trainer_go_on_counting(store):
    model = train(store).model
    twin = Model(network=copy.deepcopy(model.network))
    train(store, model)
    train(store, twin)
    model.network.reset_parameters()
    runs = train(store, model).study.runs()
    assert runs.seen.tolist() == [60, 120, 60, 60]
    assert [recipe.removeprefix("sgd-constant") for recipe in runs.recipe] == ["", "-continued", "-warm", ""]


def mlp(width):
    return nn.Sequential(
        nn.Linear(24, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)
    )


def test_weights_that_were_trained_elsewhere_are_recognised(store, monkeypatch):
    torch.manual_seed(0)
    network, x = mlp(48), torch.randn(64, 24)
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(60):
        optimizer.zero_grad()
        (network(x)[:, 0] - x[:, 0] * x[:, 1]).square().mean().backward()
        optimizer.step()
    monkeypatch.setattr(warm_start, "_TRAINED", set())
    done = train(store, Model(network=nn.Sequential(nn.Linear(3, 24), network), lr=1e-3), max_epochs=1)
    assert done.run.recipe == "sgd-constant-warm"


def is_warm(network):
    return Weights(network).were_trained(set(network.modules()))


def test_a_frozen_backbone_counts_alike_beside_heads_of_any_size():
    torch.manual_seed(0)
    backbone = nn.Linear(32, 32).requires_grad_(False)
    backbone.weight += torch.randn(32, 1) * torch.randn(32)
    assert all(is_warm(nn.ModuleList([backbone, mlp(width)])) for width in (8, 256))


INITIALISERS = [
    lambda weight: weight,
    nn.init.xavier_uniform_,
    nn.init.kaiming_normal_,
    nn.init.orthogonal_,
    nn.init.eye_,
    nn.init.zeros_,
    nn.init.uniform_,
    lambda weight: nn.init.trunc_normal_(weight, std=0.02, a=-0.04, b=0.04),
    lambda weight: nn.init.trunc_normal_(weight, std=0.1, a=-0.1, b=0.1),
    lambda weight: nn.init.sparse_(weight, 0.9),
]


def test_no_initialiser_passes_for_training():
    torch.manual_seed(0)
    for width in np.geomspace(2, 200, 15).astype(int):
        for initialise in INITIALISERS:
            network = mlp(int(width))
            for layer in network[::2]:
                initialise(layer.weight)
            assert not is_warm(network)
            for layer in network[::2]:
                nn.init.normal_(layer.bias)
            assert not is_warm(network)


def trained(network):
    x, optimizer = torch.randn(32, 24), torch.optim.Adam(network.parameters(), 1e-2)
    for _ in range(40):
        optimizer.zero_grad()
        (network(x) - x[:, :1] - 1).square().mean().backward()
        optimizer.step()
    return network


def test_a_tiny_model_is_warm_from_its_training_until_it_is_reset():
    network = trained(mlp(4))
    assert is_warm(network)
    for initialise in INITIALISERS:
        for layer in network[::2]:
            layer.reset_parameters()
            initialise(layer.weight.data)
        assert not is_warm(network)


def test_a_trained_normalisation_shows_in_loaded_weights():
    network = nn.Sequential(nn.Linear(24, 4), nn.LayerNorm(4), nn.Linear(4, 1))
    assert not is_warm(network)
    network.load_state_dict(trained(copy.deepcopy(network)).state_dict())
    assert is_warm(network)
