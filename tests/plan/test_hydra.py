import shlex
from dataclasses import make_dataclass

import hydra
import pytest
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

import advisor
from advisor.advice.launching import to_hydra

OWN = {"size": "s", "params": 10**7, "unique": 10**8, "seen": 2 * 10**8, "epochs": 2}
FILES = {
    "config": "defaults: [_self_, model: big, optim/schedule: flat]\nnorm: layer\nepochs: 9",
    "experiment/long": "warmup: 5",
    "model/big": "width: 512",
    "model/small": "width: 64",
    "model/7e3": "width: 7",
    "optim/schedule/flat": "end: 1",
    "optim/schedule/cosine": "end: 0",
}


@pytest.fixture
def compose(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.yaml").write_text(text)

    def run(config, name="config", **options):
        sizes = [{"name": "s", "params": "10M", "config": config}]
        plan = advisor.plan(None, unique="1B", compute=1e19, sizes=sizes, subsets=["100M"], epochs=[2])
        with hydra.initialize_config_dir(str(tmp_path), version_base=None):
            composed = hydra.compose(name, shlex.split(to_hydra(plan, **options)))
        return OmegaConf.to_container(composed, resolve=True)

    return run


def test_groups_are_chosen_and_plain_keys_are_set_whether_or_not_they_exist(compose):
    plain = {"norm": "rms", "activation": "gelu", "tag": "true", "note": 'a "b", ${c}', "heads": [4, 8]}
    composed = compose({"model": "small", "optim/schedule": "cosine", "model.depth": 3, **plain})
    assert composed == OWN | plain | {"model": {"width": 64, "depth": 3}, "optim": {"schedule": {"end": 0}}}


def test_an_option_that_looks_like_a_number_is_still_chosen(compose):
    assert compose({"model": "7e3"})["model"] == {"width": 7}


def test_naming_the_groups_serves_a_structured_config(compose):
    ConfigStore.instance().store("typed", make_dataclass("Typed", [("norm", str, "layer")]))
    assert compose({"norm": "rms"}, "typed", groups=()) == OWN | {"norm": "rms"}
    assert compose({"model": "small"}, groups=["model"])["model"] == {"width": 64}


def test_the_command_line_names_groups_in_and_outside_the_defaults_list(compose, cli, tmp_path):
    options = "--new --unique 1B --compute 1e19 --subset 100M --epochs 2 --export hydra"
    size = "s=10M:model=small:experiment=long:norm=rms"
    outcome = cli("plan", *options.split(), "--size", size, "--groups", "model,+experiment")
    with hydra.initialize_config_dir(str(tmp_path), version_base=None):
        composed = hydra.compose("config", shlex.split(outcome.out))
    assert (composed.model.width, composed.experiment.warmup, composed.norm) == (64, 5, "rms")
