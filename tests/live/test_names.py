"""Default studies and recipes join the runs that can be compared."""

import pytest
import torch
from advisor.callbacks import ScalingAdvisor
from lightning.pytorch import Trainer
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader, Subset, SubsetRandomSampler, random_split
from transformers import GPT2Config, GPT2LMHeadModel

from advisor import Study
from advisor.store import open_store
from tests.live.models import QUIET, Model, Numbered, Stream, loader, train

POOL = Numbered(9)
FOLDS = {
    "subsets": lambda rows: DataLoader(Subset(POOL, rows)),
    "joined subsets": lambda rows: DataLoader(ConcatDataset([Numbered(2, 50), Subset(POOL, rows)])),
    "samplers": lambda rows: DataLoader(POOL, sampler=SubsetRandomSampler(rows)),
    "random splits": lambda rows: DataLoader(
        random_split(POOL, [4, 5], torch.Generator().manual_seed(rows[0]))[0]
    ),
    "lengths": lambda rows: DataLoader(Numbered(2 + rows[0])),
}


def unnamed(store, model=None, data=None, **options):
    return train(store, model, data, advisor={"study": None}, **{"max_epochs": 1} | options)


def runs_in_studies(store):
    return sorted(len(Study(store, name).runs()) for name in open_store(store).studies())


@pytest.mark.parametrize("kind", FOLDS)
def test_each_fold_has_a_study_of_its_own(store, kind):
    for rows in ([0, 1, 2], [3, 4, 5], [0, 1, 2]):
        unnamed(store, val=FOLDS[kind](rows))
    assert runs_in_studies(store) == [1, 2]


class Augmented(Numbered):
    def __getitem__(self, index):
        example = super().__getitem__(index)
        return example | {"x": example["x"] + torch.rand(3)}


def test_one_script_has_one_study_at_any_size_and_batch_size(store):
    class Providing(Model):
        def val_dataloader(self):
            return DataLoader(Augmented(6), 2)

    unnamed(store, Providing(network=nn.Linear(3, 5)), val=DataLoader(Augmented(6), 3))
    unnamed(store, Providing(), loader(40), val=DataLoader(Augmented(6), 6), num_sanity_val_steps=1)
    late = {"check_val_every_n_epoch": 2, "max_epochs": 2}
    unnamed(store, Providing(), val=DataLoader(Augmented(6)), **late)
    # Here Lightning asks the module for its loader only in the second epoch.
    Trainer(**QUIET | late, callbacks=[ScalingAdvisor(store)]).fit(Providing(), loader())
    assert runs_in_studies(store) == [4]
    assert Study(store).runs().seen.tolist() == [20, 40, 40, 40]


def test_a_streams_length_may_be_one_ranks_and_names_no_study(store):
    class Dealt(Stream):
        def __len__(self):
            return len(self.source)

    for size in (8, 4):
        unnamed(store, val=DataLoader(Dealt(Numbered(size)), 2))
    assert runs_in_studies(store) == [2]


class HeadOnly(Model):
    def configure_optimizers(self):
        return torch.optim.SGD(self.network[1].parameters(), 0.1)


def test_a_model_that_is_trained_in_part_has_a_recipe_of_its_own(store):
    def network(trained=True):
        return nn.Sequential(nn.Linear(3, 8).requires_grad_(trained), nn.Linear(8, 1))

    for model in (Model(network=network()), Model(network=network(False)), HeadOnly(network=network())):
        done = train(store, model, max_epochs=1)
    assert done.study.runs().recipe.tolist() == ["sgd-constant", *["sgd-constant-frozen"] * 2]


def test_only_a_loaded_model_is_warm_whatever_the_weights_look_like(store):
    config = GPT2Config(vocab_size=9, n_embd=4, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
    GPT2LMHeadModel(config).save_pretrained("saved")
    normalised = nn.Linear(64, 64)
    normalised.weight.data /= normalised.weight.norm(dim=1, keepdim=True).detach()
    for body in (GPT2LMHeadModel(config), normalised, GPT2LMHeadModel.from_pretrained("saved")):
        model = Model()
        model.body = body
        done = train(store, model, max_epochs=1)
    assert done.study.runs().recipe.str.endswith("-warm").tolist() == [False, False, True]
