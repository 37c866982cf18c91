"""Refits: on the run's one thread, shared between runs, and never in training's way."""

import math
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

from advisor import Recorder, Study, advise
from advisor.live import refits
from advisor.live.refits import Refitter
from advisor.store import open_store
from tests.live.models import OVERFITTING, earlier_runs, eventually

PLAN = {"params": 4, "unique": 20, "unit": "examples", "planned": 320, "recipe": "mine"}


def start(store, **options):
    return Recorder(store, "s", **PLAN | options)


def add_run(store, losses=OVERFITTING, **options):
    with start(store, **options) as run:
        for epoch, loss in enumerate(losses, start=1):
            run.record(20 * epoch, loss)
    return run.run


def advised(run):
    """Waits until the run has its study's forecast."""
    eventually(lambda: "advisor/recommended_params" in run.scalars)
    return run


def our_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("advisor")}


@pytest.fixture
def filled(store):
    Study(store, "s").add(earlier_runs())
    return store


def test_a_run_planned_too_long_is_told_before_its_first_validation(filled, said):
    with start(filled) as run:
        eventually(lambda: run.news)
        opening, warning = said()
        assert opening.endswith("It joins 12 runs, most recently 16-20 and 16-40.")
        assert warning == f"advisor: {run.advice.early_word.message}"
        assert 2 < run.advice.epochs_to_plan < 8


def test_a_run_gets_the_advice_that_the_fit_of_its_study_gives(filled):
    fit = Study(filled, "s").fit()
    with start(filled) as run:
        advice = advised(run).record(20, OVERFITTING[0])
    alone = advise(run.curve, fit)
    assert advice.epochs_to_plan == pytest.approx(alone.epochs_to_plan)
    assert advice.final.loss == pytest.approx(alone.final.loss)


def test_a_revised_plan_is_never_judged_by_the_forecast_for_the_old_one(filled):
    with start(filled) as run:
        assert advised(run).record(20, OVERFITTING[0]).early_word
        run.revise(planned=80)
        assert not run.record(40, OVERFITTING[1]).early_word


def test_short_runs_inform_the_next(store):
    for params in (5, 10):
        add_run(store, params=params, schedule="constant")
        eventually(lambda: not open_store(store).leases("s"))
    with start(store, params=7) as third:
        eventually(lambda: third.advice.final)


def test_a_neighbours_points_reach_a_run_under_way(store):
    with start(store, target_unique=80, target_compute=1e5, flops_factor=6) as run:
        assert "advisor/recommended_params" not in run.scalars
        Study(store, "s").add(earlier_runs())
        eventually(lambda: "advisor/target_params" in run.scalars and run.news)
        expected = Study(store, "s").fit().recommend(20, work=4 * 320)
        assert run.scalars["advisor/recommended_epochs"] == pytest.approx(expected.epochs, rel=0.2)


@pytest.mark.parametrize("error", [RuntimeError("out of memory"), KeyboardInterrupt()], ids=repr)
def test_a_crash_leaves_no_thread_and_no_lease(filled, error):
    before = our_threads()
    with pytest.raises(type(error)), start(filled) as run:
        advised(run).record(20, 3.0)
        assert open_store(filled).leases("s")
        assert [thread.name for thread in our_threads() - before].count("advisor") == 1
        raise error
    eventually(lambda: our_threads() <= before)
    assert not open_store(filled).leases("s")
    assert Study(filled).runs().status.iloc[-1] == ("failed" if error.args else "preempted")


def test_a_refit_leaves_the_pools_and_the_random_state_of_training_alone(store, monkeypatch):
    pools, during = ThreadpoolController().select(threading_layer="pthreads"), []
    solve = refits.fit
    resized = []
    monkeypatch.setattr(refits, "fit", lambda *given, **more: during.append(1) or solve(*given, **more))
    with pools.limit(limits=2), start(store) as run:
        monkeypatch.setattr("advisor.threads._resize", lambda *given: resized.append(given))
        before = np.random.get_state()[1:3]  # noqa: NPY002
        Study(store, "s").add(earlier_runs())
        advised(run)
        assert during and not resized
        np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002


def test_a_refit_that_fails_costs_one_line(filled, monkeypatch, said):
    monkeypatch.setattr(refits, "fit", lambda *_, **__: 1 / 0)
    with start(filled) as run:
        eventually(lambda: any("could not refit the study (ZeroDivisionError" in line for line in said()))
        run.record(20, 3.0)
    assert Study(filled).runs().points.iloc[-1] == 1


def test_a_run_ends_during_a_refit_and_loses_nothing(store, monkeypatch):
    fitting, done, solve, before = threading.Event(), threading.Event(), refits.fit, our_threads()
    with start(store) as run:
        monkeypatch.setattr(
            refits, "fit", lambda *given, **_: fitting.set() or (done.wait() and solve(*given))
        )
        Study(store, "s").add(earlier_runs())
        assert fitting.wait(120)
        run.record(20, 3.0)
    try:
        assert Study(store).runs().set_index("run").loc[run.run.name, ["points", "status"]].tolist() == [
            1,
            "stopped",
        ]
    finally:
        done.set()
    eventually(lambda: our_threads() <= before)


ENDLESS = """
import itertools
from advisor import Recorder

run = Recorder("store", "s", params=5, unique=4, unit="examples")
for epoch in itertools.count(1):
    run.record(4 * epoch, 2.0)
    if epoch % 20 == 0 and run.flush():
        print(epoch, flush=True)
"""


def test_a_run_that_is_killed_while_it_writes_leaves_its_points_and_no_process(store):
    with subprocess.Popen([sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE, text=True) as job:
        try:
            assert [job.stdout.readline() for _ in range(2)] == ["20\n", "40\n"]
            assert str(job.pid) not in subprocess.check_output(["ps", "-A", "-o", "ppid="], text=True).split()
        finally:
            job.kill()
        acknowledged = int([40, *job.stdout.read().split()][-1])
    seen = Study(store).table().seen.tolist()
    assert len(seen) >= acknowledged
    assert seen == list(range(4, 4 * len(seen) + 1, 4))


def test_a_script_that_never_closes_its_run_still_stores_it(store):
    code = ENDLESS.partition("for epoch")[0] + "run.record(4, 2.0)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert Study(store).runs()[["points", "status"]].to_numpy().tolist() == [[1, "failed"]]


def look(refitter, lease=600):
    refitter.fetch()
    if refitter.hold(lease):
        list(refitter.refit())


@pytest.fixture
def peers(filled):
    return [Refitter(open_store(filled), "s", "mine") for _ in range(8)]


def another_run(store, name):
    Study(store, "s").add(earlier_runs().query("run == '4-20'").assign(run=name, params=5))


def test_live_runs_share_one_refit_and_none_is_made_without_news(store, peers, monkeypatch):
    made, solve = [], refits.fit
    monkeypatch.setattr(refits, "fit", lambda *given, **more: made.append(1) or solve(*given, **more))
    for peer in peers * 2:
        look(peer)
    assert len(made) == 1
    another_run(store, "new")
    for peer in peers:
        look(peer)
    assert len(made) == 2
    assert all("new" in peer.fit.evidence.names for peer in peers)


def test_a_dead_holder_is_replaced_when_its_lease_ends(store, peers):
    look(peers[0], lease=0.01)
    another_run(store, "new")
    eventually(lambda: look(peers[1]) or "new" in peers[1].fit.evidence.names)


def test_a_large_study_is_read_in_steps(peers, monkeypatch):
    for number in range(3):
        another_run(peers[0]._store, f"new{number}")
    monkeypatch.setattr(refits, "RECORDS_A_STEP", len(earlier_runs()) + 20)
    assert list(peers[0].read())
    assert peers[0].outline.runs == 15


def test_a_run_that_follows_a_large_study_reads_only_its_fit(store, peers, monkeypatch):
    look(peers[0])
    monkeypatch.setattr("advisor.live.membership.QUICKLY_READ_RUNS", 5)
    monkeypatch.setattr(Refitter, "read", lambda _: pytest.fail("it read the study"))
    with start(store) as run:
        assert advised(run).scalars["advisor/recommended_epochs"] < 16


def test_diverged_excluded_and_other_recipes_runs_stay_out_of_the_fit(store, peers):
    assert peers[0].hold(600)
    add_run(store, [3, math.nan], name="diverged")
    add_run(store, name="other", recipe="theirs")
    add_run(store, name="excluded")
    Study(store).exclude("excluded")
    add_run(store, name="twin")
    second = add_run(store, name="twin")
    Study(store).runs()  # delivers whatever a busy machine left in the spool
    look(peers[0])
    assert set(peers[0].fit.evidence.names) - set(earlier_runs().run) == {"twin", "twin (2)"}
    assert peers[0].outline.renamed == {second.attempt: "twin (2)"}


def test_a_fit_under_another_calibration_is_neither_fetched_nor_waited_for(filled, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(refits, "CALIBRATION", replace(refits.CALIBRATION, noise=2 * refits.CALIBRATION.noise))
        look(theirs := Refitter(open_store(filled), "s", "mine"))
    ours = Refitter(open_store(filled), "s", "mine")
    ours.fetch()
    assert theirs.fit and theirs.holding and not ours.fit
    look(ours)
    assert ours.fit.evidence.names == theirs.fit.evidence.names


def test_a_fit_that_cannot_be_read_is_replaced(store, peers):
    look(peers[0])
    peers[0].release()
    (name,) = open_store(store).published("s")
    open_store(store).publish("s", name, b"\xc1 not a fit")
    look(peers[1])
    look(peers[2])
    assert peers[2].fit is not None
