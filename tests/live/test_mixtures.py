"""A scarce source inside fresh data: what is recorded, and what is said when no sources are given."""

import ast
import logging
import re
import runpy
import sys
from pathlib import Path

import pytest
import torch
from advisor.callbacks import ScalingAdvisor
from advisor.callbacks.huggingface import ScalingAdvisorCallback
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import ConcatDataset, DataLoader, Subset, WeightedRandomSampler

from advisor import AdvisorError, Recorder, Study
from tests.live import test_huggingface as huggingface
from tests.live.models import Model, Numbered, Padded, Stream, loader, real_tokens, train

FRESH, CODE = Numbered(300), Numbered(4, 300)
SOURCES = {"code": {"unique": 4, "weight": 0.25}}
ONE_PASS = {"max_epochs": 1, "val_check_interval": 5}
WEIGHTS = [0.75 / 300] * 300 + [0.25 / 4] * 4
MIXTURES = {
    "repeated dataset": lambda: DataLoader(ConcatDataset([FRESH, *[CODE] * 25]), 20, shuffle=True),
    "repeated indices": lambda: DataLoader(
        Subset(Numbered(304), [*range(300), *[300, 301, 302, 303] * 25]), 20
    ),
    "cycled loader": lambda: {"web": DataLoader(FRESH, 12), "code": DataLoader(CODE, 4)},
    "weighted": lambda: DataLoader(FRESH + CODE, 20, sampler=WeightedRandomSampler(WEIGHTS, 400)),
}


@pytest.mark.parametrize("kind", [*MIXTURES, "stream"])
def test_a_mixture_counts_its_scarce_sources_epochs_and_needs_no_unique(store, said, kind):
    data = MIXTURES[kind]() if kind in MIXTURES else DataLoader(Stream(Numbered(400)), 20)
    done = train(store, data=data, advisor={"sources": SOURCES}, **ONE_PASS)
    run = done.study.runs().iloc[0]
    assert (run.epochs, run["unique"], run["weight.code"], run["unique.code"]) == (25, 304, 0.25, 4)
    assert run.excluded is None and done.study.curves()[0].scarcest == "code"
    lines = said()
    assert "code (4 unique examples) at weight 0.25, fresh data at 0.75" in lines[0]
    assert kind == "stream" or "25 epochs of code planned" in lines[0]
    assert not [line for line in lines if "sources=" in line or "unique=" in line]


@pytest.mark.parametrize("kind", MIXTURES)
def test_uneven_repeats_are_mentioned_once_with_the_sources_to_give(store, said, kind):
    train(store, data=MIXTURES[kind](), max_epochs=2)
    (line,) = (line for line in said() if "sources=" in line)
    assert "4 of its examples 25 times as often" in line
    given = ast.literal_eval(re.search("`sources=(.*)`", line)[1])
    assert given == {"scarce": {"unique": "4", "weight": 0.25}}


@pytest.mark.parametrize(
    "data",
    [
        DataLoader(ConcatDataset([FRESH] * 5), 100),
        DataLoader(ConcatDataset([FRESH, CODE, CODE]), 100),
        DataLoader(FRESH, 100, sampler=WeightedRandomSampler([0, 1, 2] * 100, 300)),
    ],
)
def test_even_repeats_are_not_mentioned(store, said, data):
    train(store, data=data, max_epochs=1)
    assert not [line for line in said() if "sources=" in line or "could not" in line]


def test_data_that_is_called_fresh_but_repeats_is_pointed_out(store, said):
    train(store, data=MIXTURES["repeated dataset"](), advisor={"sources": SOURCES}, max_epochs=3)
    assert [line for line in said() if "sees 904 distinct examples, but its loaders hold 304" in line]


def test_the_first_line_says_what_a_count_of_tokens_assumes(store, said):
    for unique in (None, 60):
        train(
            store,
            Model(fed=real_tokens),
            DataLoader(Padded(8), 4),
            advisor={"count": "tokens", "unique": unique},
        )
        line = said()[0]
        assert ("if no two examples share text" in line) == ("`unique=`" in line) == (unique is None)


@pytest.mark.parametrize("tokens", [30, 5000])
def test_a_size_in_tokens_is_never_set_against_sequences(store, tokens):
    sources = {"code": {"unique": tokens, "weight": 0.2}}
    done = train(store, Model(fed=real_tokens), DataLoader(Padded(40), 4), advisor={"sources": sources})
    assert "`count=`" in done.run.excluded


@pytest.mark.parametrize(
    ("sources", "complaint"),
    [
        ({"code": 0.2}, "a name, a unique and a weight"),
        ({"code": {"size": 5, "weight": 0.2}}, "a name, a unique and a weight"),
        ({"code": {"unique": "2B"}}, "needs one weight"),
        ({"code": {"unique": "lots", "weight": 0.2}}, "the size of source 'code'"),
        ({"code": {"unique": 0, "weight": 0.2}}, "positive"),
        ({"code": {"unique": 5, "weight": 20}}, "from 0 to 1"),
        ({"code": {"unique": 5, "weight": [0.1, 0.2]}}, "needs one weight"),
        ({"a": {"weight": 0.6}, "b": {"weight": 0.6}}, "add up to 1.2"),
        (["code"], "maps names"),
    ],
)
def test_bad_sources_raise_before_training(store, sources, complaint):
    for attach in (ScalingAdvisor, ScalingAdvisorCallback):
        with pytest.raises(AdvisorError, match=complaint):
            attach(store, sources=sources)
    with pytest.raises(AdvisorError, match=complaint):
        Recorder(store, "s", params=5, unit="tokens", sources=sources)


def test_a_resume_goes_on_or_branches_and_one_with_other_weights_is_a_new_run(store, tmp_path):
    def run(sources=SOURCES, name=None, **options):
        return train(store, data=loader(40), advisor={"sources": sources, "name": name}, **options)

    saving = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    run(name="trunk", callbacks=[saving], enable_checkpointing=True, max_epochs=2)
    path = tmp_path / "epoch=1.ckpt"
    torch.load(path, weights_only=True)
    run(ckpt_path=path, max_epochs=4)
    run(name="branch", ckpt_path=path, max_epochs=3)
    runs = run({"code": {"unique": 4, "weight": 0.5}}, "more", ckpt_path=path).study.runs().set_index("run")
    assert runs.points.to_dict() == {"trunk": 4, "branch": 3, "more": 1}
    assert runs["unique"].tolist() == [124, 94, 24] and runs.epochs.tolist() == [10, 7.5, 5]
    assert runs.trunk["branch"] == "trunk" and runs.warm_start["more"]


def test_hugging_face_records_sources(store):
    done = huggingface.train(store, {"sources": SOURCES, "count": "tokens"}, num_train_epochs=1)
    assert Study(store).runs().epochs[0] == done.tokens[-1] / 16


def test_a_recorder_with_no_plan_has_the_distinct_data_seen_so_far(store):
    sources = SOURCES | {"maths": {"unique": "1k", "weight": 0.25}, "web": {"weight": 0.5}}
    with Recorder(store, "s", params=5, unit="tokens", sources=sources) as run:
        run.record(400, 3.0)
        run.record(8000, 2.0)
    assert run.curve.unique == Study(store).runs()["unique"][0] == 4 + 1000 + 4000
    assert run.scalars["advisor/epochs"] == 500
    with pytest.raises(AdvisorError, match=r"`unique=`.*`sources=`"):
        Recorder(store, "s", params=5, unit="tokens")


def test_the_example_trains_its_recommendation_beside_both_baselines(store, monkeypatch, capsys, request):
    examples = Path(__file__).parents[2] / "examples"
    sizes = "--unique 256 --widths 16 32 --seen 4096 8192 --weights 0.1 0.6 --final-seen 8192"
    monkeypatch.syspath_prepend(examples)
    monkeypatch.setattr(sys, "argv", ["mixture_sweep.py", "--store", str(store), *sizes.split()])
    request.addfinalizer(lambda: logging.disable(logging.NOTSET))
    runpy.run_path(str(examples / "mixture_sweep.py"), run_name="__main__")
    assert Study(store).runs().epochs.tolist() == pytest.approx([1.6, 9.6] * 2 + [3.2, 19.2] * 2)
    rows = capsys.readouterr().out.splitlines()[-3:]
    assert [row.split()[0] for row in rows] == ["recommended", "the", "four"]
    assert all(0 < float(row.split()[-2]) < 5 for row in rows)
