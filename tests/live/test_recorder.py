"""The recorder in plain PyTorch and Fabric loops, and what it chooses to say."""

import json
import sqlite3
from contextlib import closing
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.fabric import Fabric

from advisor import Advice, AdvisorError, Recorder, Study, Verdict
from advisor.advice.stopping.verdict import ShorterPlan
from advisor.data.curves import Curve
from advisor.live.alerts import Said, next_alert
from tests.live.models import OVERFITTING, eventually, loader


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
    "options",
    [{"unit": "words"}, {"unique": 0}, {"planned": "soon"}, {"clases": 3}, {"seen_per_step": 0}],
    ids=str,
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
    curve = Curve("run", 1, 1, np.array([9]), np.ones(1), planned=40, loss_name="val_loss")
    _, alert = next_alert(Said(Verdict.PLATEAUED), advice, curve)
    assert alert.message == "More epochs will probably make val_loss worse. The advice to stop stands."


@pytest.mark.parametrize(("claim", "told"), [("claim//1,2,3,0", True), ("claim//1,2,3,0,0.1,nan", False)])
def test_a_run_is_not_blamed_for_settings_that_ask_chose(store, monkeypatch, claim, told):
    monkeypatch.setenv("ADVISOR_CLAIM", claim)
    advice = Advice(Verdict.UNKNOWN, "", retuning=SimpleNamespace(message="Try another rate."))
    monkeypatch.setattr("advisor.live.recorder.judge", lambda *_: advice)
    with recorder(store) as run:
        assert bool(run.news) == ("another rate" in run.sentence) == told


def test_a_healthy_run_hears_one_line(store, said):
    with recorder(store, schedule="cosine") as run:
        for epoch in range(1, 17):
            run.record(20 * epoch, 2 + np.exp(-epoch / 3))
    assert len(said()) == 1


def test_a_second_record_fills_in_the_point(store):
    with recorder(store) as run:
        run.record(20, metrics={"val_acc": 0.5, "other": 1}, lr=0.1)
        run.record(20, 3.0)
        run.record(40, 9.0)
        run.record(40, 2.0, metrics={"val_acc": 0.6})
    table = Study(store).table()
    assert table.loss.tolist() == run.curve.loss.tolist() == [3, 2]
    assert table.score.tolist() == run.curve.score.tolist() == [0.5, 0.6]
    assert (table.lr[0], table["metric.other"][0]) == (0.1, 1)


def test_the_loss_and_the_score_are_picked_as_everywhere_else(store):
    with recorder(store) as run:
        run.record(20, metrics={"train/loss": 1, "val/loss": 3, "val/precision": 0.9, "val/f1": 0.5})
    row = Study(store).table().iloc[0]
    assert (row.loss_name, row.loss, row.score_name, row.score) == ("val/loss", 3, "val/f1", 0.5)


def test_the_first_line_says_whose_runs_it_has_joined(store, said):
    for name in "abcd":
        with recorder(store, name=name) as run:
            run.record(20, 3.0)
        Study(store).runs()  # delivers whatever a busy machine left in the spool
        eventually(lambda: not run.store.leases("s"))
    assert [line.partition("planned. ")[2] for line in said()] == [
        "The study has no results yet.",
        "It joins a.",
        "It joins a and b.",
        "It joins 3 runs, most recently b and c.",
    ]


def test_an_estimate_of_the_data_is_revised_for_all_points_and_across_a_resume(store, said):
    estimated = {"details": {"unique_source": "estimated"}}
    with pytest.raises(KeyboardInterrupt), recorder(store, unique=30, **estimated) as first:
        first.record(10, 3.0)
        raise KeyboardInterrupt
    with recorder(store, unique=25, state=first.state_dict(), **estimated) as second:
        second.revise(unique=20, unique_source="counted")
        second.record(20, 2.0)
    assert "about 30 unique examples" in said()[0]
    assert Study(store).table()[["unique", "seen"]].to_numpy().tolist() == [[20, 10], [20, 20]]


def test_a_run_that_is_kept_out_of_the_fits_is_still_judged(store, said):
    with pytest.raises(KeyboardInterrupt), recorder(store, schedule="constant") as first:
        for epoch, loss in enumerate(OVERFITTING[:11], start=1):
            first.keep_out("its data could not be counted; give `unique=`")
            first.record(20 * epoch, loss)
        raise KeyboardInterrupt
    assert sum("give `unique=`. This run is judged by its curve" in line for line in said()) == 1
    with recorder(store, schedule="constant", state=first.state_dict()) as second:
        assert second.record(240, OVERFITTING[11]).verdict == "counterproductive"
    assert Study(store).runs().excluded.tolist() == ["its data could not be counted; give `unique=`"]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [({"unit": "tokens"}, "counts data in"), ({"monitor": "bpb"}, "compared"), ({"classes": 5}, "classes=3")],
)
def test_a_mismatch_raises_before_training_and_costs_one_line_after(store, said, mistake, words):
    with recorder(store, classes=3) as first:
        first.record(20, 3.0)
    with pytest.raises(AdvisorError, match=words):
        recorder(store, **mistake)
    with recorder(store, under_way=True, **mistake) as late:
        late.record(20, 2.0)
    runs = Study(store).runs()
    assert (runs.points.tolist(), runs.excluded.notna().tolist()) == ([1, 1], [False, True])
    assert sum(words in line and "kept out" in line for line in said()) == 1
    assert (Study(store).settings.classes, Study(store).settings.unit) == (3, "examples")


@pytest.mark.parametrize(
    ("mistake", "words"),
    [({"unit": "tokens"}, "counts data in"), ({"monitor": "bpb"}, "compared"), ({"classes": 5}, "classes=3")],
)
def test_a_locked_database_holds_up_no_run_and_hides_no_mismatch(store, said, mistake, words):
    address = f"sqlite:///{store}"
    with recorder(address, classes=3) as first:
        first.record(20, 3.0)
    Study(address).runs()  # delivers whatever a busy machine left in the spool
    with closing(sqlite3.connect(store, timeout=60)) as busy:
        busy.execute("BEGIN EXCLUSIVE")
        with recorder(address, **mistake) as late:
            late.record(20, 2.0)
    eventually(lambda: any(words in line and "kept out" in line for line in said()))
    eventually(lambda: Study(address).runs().excluded.notna().tolist() == [False, True])
    assert Study(address).runs()[["points", "status"]].to_numpy().tolist() == [[1, "stopped"]] * 2


def test_resuming_a_finished_cooled_run_adds_no_branch(store):
    with recorder(store, cooldown=True, schedule="constant") as first:
        first.cool(40, 80)
        for epoch in range(1, 5):
            first.record(20 * epoch, 3 / epoch)
    with recorder(store, cooldown=True, schedule="constant", state=first.state_dict()) as second:
        assert second.should_stop
        second.record(100, 0.7)
    assert Study(store).runs()[["points", "status"]].to_numpy().tolist() == [[4, "finished"]]


def test_a_resume_from_an_older_checkpoint_repeats_no_warning(store):
    with pytest.raises(KeyboardInterrupt), recorder(store, schedule="constant") as first:
        state = first.state_dict()
        for epoch, loss in enumerate(OVERFITTING[:10], start=1):
            first.record(20 * epoch, loss)
        raise KeyboardInterrupt
    eventually(lambda: any(name.startswith("said/") for name in first.store.published("s")))
    with recorder(store, schedule="constant", state=state) as second:
        for epoch, loss in enumerate(OVERFITTING[:10], start=1):
            second.record(20 * epoch, loss)
    assert first.news and not second.news


def test_a_pruned_trial_is_stopped_with_its_plan(store):
    optuna = pytest.importorskip("optuna")
    with pytest.raises(optuna.TrialPruned), recorder(store) as run:
        run.record(20, 3.0)
        raise optuna.TrialPruned
    row = Study(store).runs().iloc[0]
    assert (row.status, row.planned, row.points) == ("stopped", 320, 1)


@given(st.lists(st.sampled_from(Verdict), max_size=30))
def test_nothing_is_said_twice_in_a_row_or_again_on_a_replay(verdicts):
    said, titles = told(verdicts)
    assert all(a != b for a, b in pairwise(titles))
    assert told(verdicts, said)[1] == []
