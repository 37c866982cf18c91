"""A claim and its run count once, however far the real model is from its nominal size."""

import os
from contextlib import nullcontext

import pytest

from advisor import Recorder
from tests.synthetic import true_loss


def train(study, claim, off):
    sizes = {"params": off * claim.params, "unique": claim.unique, "planned": claim.seen}
    with Recorder(study.store, "s", unit="tokens", **sizes) as run:
        run.record(claim.seen, float(true_loss("penalty2", sizes["params"], claim.unique, claim.seen)))


@pytest.mark.parametrize(("how", "off"), [("with", 3.0), ("environment", 0.4), ("nothing", 1.1)])
def test_a_sweep_gets_all_its_runs(study, monkeypatch, how, off):
    study.configure(unit="tokens", target_unique="1B", target_compute=1e20, sizes={"s": "10M", "m": "80M"})
    keys = []
    while claim := study.ask(max_runs=4):
        keys.append(claim.key)
        if how == "environment":
            monkeypatch.setenv("ADVISOR_CLAIM", claim.key)
        with claim if how == "with" else nullcontext():
            assert os.environ.get("ADVISOR_CLAIM") == (None if how == "nothing" else claim.key)
            train(study, claim, off)
        if how != "nothing":
            claim.release()  # as when its lease has run out
    assert len(set(keys)) == len(study.runs()) == 4
