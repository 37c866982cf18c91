"""The recorder in plain PyTorch and Fabric loops, and what it chooses to say."""

import json
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.fabric import Fabric

from advisor import Advice, AdvisorError, Recorder, Study, Verdict
from advisor.advice.stopping.policy import RunAdvisor
from advisor.advice.stopping.verdict import ShorterPlan
from advisor.data.curves import Curve
from advisor.live.alerts import Said, next_alert
from tests.live.models import OVERFITTING, loader


def recorder(store, **options):
    return Recorder(
        store, "s", **{"params": "1K", "unique": 20, "unit": "examples", "planned": 320} | options
    )


def test_a_fabric_loop_that_stops_when_advised(store):
    fabric, network = Fabric(accelerator="cpu"), torch.nn.Linear(3, 1)
    model, optimizer = fabric.setup(network, torch.optim.SGD(network.parameters(), lr=0.1))
    seen = 0
    with recorder(store, schedule="constant") as run:
        for loss in OVERFITTING:
            for batch in fabric.setup_dataloaders(loader()):
                fabric.backward(model(batch["x"]).sum())
                optimizer.step()
                seen += len(batch["x"])
            if run.record(seen, torch.tensor(loss), lr=np.float32(0.1)).should_stop:
                break
    row = Study(store).runs().iloc[0]
    assert (row.seen, row.status) == (seen, "stopped")
    assert (run.scalars["advisor/T"], run.scalars["advisor/should_stop"]) == (seen, 1)


def test_a_resume_from_plain_state(store):
    with recorder(store, planned=60) as first:
        first.record(20, 3.0)
        state = json.loads(json.dumps(first.state_dict()))
        first.record(40, 9.0)
    with recorder(store, state=state, planned=60) as second:
        second.record(40, 2.0)
        second.record(60, 1.5)
    assert Study(store).table().loss.tolist() == second.curve.loss.tolist() == [3, 2, 1.5]
    assert Study(store).runs().status.tolist() == ["finished"]


def test_misuse_under_way_is_said_and_never_raised(store, said):
    with recorder(store) as run:
        for seen, loss in [(40, 2.0), (40, 2.0), (20, 2.0), (60, "high"), (float("nan"), 2.0), (80, 1.0)]:
            assert run.record(seen, loss).verdict in Verdict
    run.record(100, 1.0)
    assert Study(store).table().seen.tolist() == [40, 80]
    assert "seen went back from 40 to 20" in said()[1]


@pytest.mark.parametrize(
    "options", [{"unit": "words"}, {"unique": 0}, {"planned": "soon"}, {"clases": 3}], ids=str
)
def test_mistakes_raise_at_the_start_and_store_nothing(store, options):
    with pytest.raises(AdvisorError):
        recorder(store, **options)
    assert not store.exists()


def test_names_stay_text_on_the_console(store, capsys):
    recorder(store, name="\x1b[2Jrun\nadvisor: all is well").close()
    assert capsys.readouterr().err.startswith("advisor: \\x1b[2Jrun\\nadvisor: all is well in study s")


def told(verdicts, said=None):
    said, titles = said or Said(), []
    for seen, verdict in enumerate(verdicts, start=1):
        curve = Curve("run", 1, 1, np.array([seen]), np.ones(1), planned=100)
        said, news = next_alert(said, Advice(Verdict(verdict), "", warns=Verdict(verdict).should_stop), curve)
        titles += [news.title.split()[2]] if news else []
    return said, titles


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ("unknown improving improving", ""),
        (
            "improving plateaued plateaued counterproductive plateaued counterproductive",
            "plateaued counterproductive",
        ),
        ("counterproductive unknown counterproductive", "counterproductive"),
        ("plateaued improving improving plateaued diverged", "plateaued improving plateaued diverged"),
    ],
)
def test_a_warning_is_given_again_only_if_the_advice_changes(verdicts, expected):
    assert told(verdicts.split())[1] == expected.split()


@pytest.mark.parametrize(
    ("advised", "expected"),
    [
        # The best length at each validation, and whether a shorter plan is advised.
        ([(7, True), (7, True), (8, False), (7, True)], ["Run is planned too long"]),
        ([(7, True), (30, False), (None, False)], ["Run is planned too long", "Run is not planned too long"]),
        ([(7, True), (None, False)] * 4, ["Run is planned too long", "Run is not planned too long"] * 2),
    ],
)
def test_a_shorter_plan_is_withdrawn_when_the_run_outgrows_it(advised, expected):
    said, titles = Said(), []
    for seen, (epochs, shorter) in enumerate(advised, start=1):
        plan = ShorterPlan("Plan fewer.", 0.5) if shorter else None
        advice = Advice(Verdict.IMPROVING, "", epochs_to_plan=epochs, early_word=plan)
        said, alert = next_alert(said, advice, Curve("run", 1, 1, np.array([seen]), np.ones(1), planned=40))
        titles += [alert.title] if alert else []
    assert titles == expected


def test_a_run_that_was_told_to_stop_hears_only_what_is_new():
    advice = Advice(Verdict.COUNTERPRODUCTIVE, "Epoch 9: more will raise it. Best was 2.5.", warns=True)
    curve = Curve("run", 1, 1, np.array([9]), np.ones(1), planned=40)
    _, alert = next_alert(Said(Verdict.PLATEAUED), advice, curve)
    assert alert.message == "Epoch 9: more will raise it. The advice to stop stands."


@pytest.mark.parametrize(("claim", "told"), [("claim//1,2,3,0", True), ("claim//1,2,3,0,0.1,nan", False)])
def test_a_run_is_not_blamed_for_settings_that_ask_chose(store, monkeypatch, claim, told):
    monkeypatch.setenv("ADVISOR_CLAIM", claim)
    advice = Advice(Verdict.UNKNOWN, "", retuning=SimpleNamespace(message="Try another rate."))
    monkeypatch.setattr(RunAdvisor, "advise", lambda *_: advice)
    with recorder(store) as run:
        assert bool(run.news) == ("another rate" in run.sentence) == told


def test_a_healthy_run_hears_one_line(store, said):
    with recorder(store, schedule="cosine") as run:
        for epoch in range(1, 17):
            run.record(20 * epoch, 2 + np.exp(-epoch / 3))
    assert len(said()) == 1


def test_a_long_run_is_judged_often_enough_and_at_its_end(store, monkeypatch):
    lengths, advise = [], RunAdvisor.advise
    monkeypatch.setattr(
        RunAdvisor, "advise", lambda *given: lengths.append(len(given[1].seen)) or advise(*given)
    )
    seen = np.arange(1.0, 10_001)
    with recorder(
        store, planned=None, state={"trace": {"seen": list(seen), "loss": list(2 + 1 / seen)}}
    ) as run:
        for step in range(10_001, 10_026):
            run.record(step, 2 + 1 / step)
    assert lengths == [10_000, 10_011, 10_022, 10_025]


@given(st.lists(st.sampled_from(Verdict), max_size=30))
def test_nothing_is_said_twice_in_a_row_or_again_on_a_replay(verdicts):
    said, titles = told(verdicts)
    assert all(a != b for a, b in pairwise(titles))
    assert told(verdicts, said)[1] == []
