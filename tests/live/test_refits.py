"""Refits: in a real subprocess, shared between runs, and never in training's way."""

import math
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from advisor import Recorder, Study, advise
from advisor.forecast.surface.auto.posterior import AutoSurface
from advisor.live import shared_fit, study_client
from advisor.live.refit_client import NICENESS
from advisor.live.shared_fit import Refitter, SharedFit, fit_name
from advisor.store import open_store
from tests.live.models import OVERFITTING, AtEpoch, Model, earlier_runs, eventually, refit_processes, train


def published(store, recipe="sgd-constant"):
    found = open_store(store).fetch("s", fit_name(recipe))
    return found and SharedFit.read(found.data).fit


def has_ended(process):
    state = subprocess.run(["ps", "-o", "stat=", str(process)], capture_output=True, text=True).stdout
    return state[:1] in ("", "Z")


def test_a_run_planned_too_long_is_told_before_its_first_validation(store, refitting, said):
    Study(store, "s").add(earlier_runs())

    class Listening(Model):
        def on_validation_start(self):
            if not self.current_epoch:
                eventually(lambda: self.trainer.callbacks[0]._attempt._recording.recorder.news)
                self.heard, self.early = said(), self.trainer.callbacks[0].advice

    done = train(store, Listening(OVERFITTING), max_epochs=16)
    assert done.model.heard[1:] == [f"advisor: {done.model.early.early_word.message}"]
    assert 2 < done.model.early.epochs_to_plan < 8
    assert done.model.early.max_steps == pytest.approx(5 * done.model.early.epochs_to_plan, abs=1)
    assert sum("For this data and compute, the best choice" in line for line in said()) == 1
    assert not refit_processes()
    assert not done.study.store.leases("s")


def test_the_refit_process_answers_for_the_surface(store, refitting, monkeypatch):
    """In the training process, those products would wake every core's BLAS thread."""
    Study(store, "s").add(earlier_runs())
    asked = []
    monkeypatch.setattr(AutoSurface, "covariance", lambda *points: asked.append(points))
    with Recorder(store, "s", params=4, unique=20, unit="examples", planned=320) as run:
        eventually(lambda: run.news)
        advice = run.record(20, OVERFITTING[0])
    assert not asked
    monkeypatch.undo()
    alone = advise(run.curve, published(store, None))
    assert advice.epochs_to_plan == pytest.approx(alone.epochs_to_plan)
    assert advice.early_word.params == pytest.approx(alone.early_word.params)
    assert advice.final.loss == pytest.approx(alone.final.loss)


def test_runs_shorter_than_a_refit_still_leave_one_for_the_next(store, refitting):
    first, second = (add_run(store, params=params, schedule="constant", planned=320) for params in (5, 10))
    eventually(lambda: not refit_processes())
    assert set(published(store, "mine").evidence.names) == {first.name, second.name}
    assert not open_store(store).leases("s")
    with Recorder(store, "s", params=7, unique=20, unit="examples", planned=320, recipe="mine") as third:
        assert third.advice.final is not None


def test_a_neighbours_points_reach_a_run_under_way(store, refitting):
    def neighbours_finish(recorder):
        assert "advisor/recommended_params" not in recorder.scalars
        Study(store, "s").configure(target_unique=80, target_compute=1e5, flops_factor=6)
        Study(store, "s").add(earlier_runs())
        eventually(lambda: "advisor/target_params" in recorder.scalars)
        expected = published(store).recommend(20, work=4 * 60)
        assert recorder.scalars["advisor/recommended_epochs"] == pytest.approx(expected.epochs, rel=0.2)

    assert train(store, callbacks=[AtEpoch({0: neighbours_finish})]).run.points == 3


def test_a_killed_refit_process_is_replaced(store, refitting, said, tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit('a file of the user')")

    def kill(recorder):
        (victim,) = refit_processes()
        os.kill(victim, signal.SIGKILL)
        Study(store, "s").add(earlier_runs())
        eventually(lambda: "advisor/recommended_params" in recorder.scalars)

    assert train(store, callbacks=[AtEpoch({0: kill})]).run.points == 3
    assert sum("refit process ended" in line for line in said()) == 1
    assert not refit_processes()


def test_a_refit_process_that_cannot_start_costs_one_line(store, refitting, said, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/missing/python")
    assert train(store).run.points == 3
    assert sum("could not start the refit process" in line for line in said()) == 1


def test_a_crash_in_training_leaves_no_child_and_no_lease(store, refitting):
    def crash(recorder):
        eventually(lambda: recorder.store.leases("s"))
        raise RuntimeError("out of memory")

    with pytest.raises(RuntimeError):
        train(store, callbacks=[AtEpoch({1: crash})])
    run = Study(store).runs().iloc[0]
    assert (run.status, run.reason, run.points) == ("failed", "RuntimeError: out of memory", 2)
    assert not refit_processes()
    assert not open_store(store).leases("s")


UNGUARDED = """
from tests.live.models import *

class Acknowledging(pl.Callback):
    def on_train_epoch_end(self, trainer, _):
        if trainer.current_epoch % 50 == 1:
            trainer.callbacks[0]._attempt._recording.recorder._client._outbox.flush()
            print(trainer.current_epoch + 1, flush=True)

print("once", flush=True)
train("store", Model([2.0] * 10**6), loader(4), callbacks=[Acknowledging()], max_epochs=-1)
"""


def test_an_unguarded_script_that_is_killed_while_it_writes(tmp_path):
    (tmp_path / "train.py").write_text(UNGUARDED)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "train.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as job:
        try:
            assert [job.stdout.readline() for _ in range(3)] == ["once\n", "2\n", "52\n"]
            (child,) = refit_processes(job.pid)
            assert os.getpriority(os.PRIO_PROCESS, child) == NICENESS
        finally:
            job.kill()
        acknowledged = int([52, *job.stdout.read().split()][-1])

    eventually(lambda: has_ended(child))
    seen = Study(tmp_path / "store").table().seen.tolist()
    assert len(seen) >= acknowledged
    assert seen == list(range(4, 4 * len(seen) + 1, 4))


FORKING = """
import multiprocessing, sys
from advisor import Recorder
from advisor.live import refit_client

refit_client.NICENESS = 0
run = Recorder("store", "s", params=5, unique=20, unit="examples", recipe="mine")
if "forks" in sys.argv:
    child = multiprocessing.get_context("fork").Process(target=multiprocessing.Event().wait)
    child.start()
    print(child.pid, flush=True)
    sys.stdin.read()
run.record(20, 3.0)
run.close()
"""


def test_the_refit_process_ends_with_a_killed_run_whose_fork_lives_on(store):
    command = [sys.executable, "-c", FORKING, "forks"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        fork = int(job.stdout.readline())
        try:
            eventually(lambda: open_store(store).published("s"))
            (child,) = refit_processes(job.pid)
            job.kill()
            eventually(lambda: has_ended(child))
        finally:
            job.kill()
            os.kill(fork, signal.SIGKILL)
    assert not open_store(store).leases("s")


def test_a_short_script_leaves_a_fit_for_the_next(store):
    Study(store, "s").add(earlier_runs())
    subprocess.run([sys.executable, "-c", FORKING], check=True)
    eventually(lambda: published(store, "mine") and not open_store(store).leases("s"))


@pytest.mark.parametrize("address", ["{}/runs", "sqlite:///{}/runs.db"])
def test_a_last_refit_does_not_bring_back_a_deleted_store(store, refitting, address):
    Study(address.format(store), "s").add(earlier_runs())
    with Recorder(address.format(store), "s", params=5, unique=20, unit="examples"):
        (child,) = refit_processes()
        os.kill(child, signal.SIGSTOP)
    shutil.rmtree(store)
    os.kill(child, signal.SIGCONT)
    eventually(lambda: not refit_processes())
    assert not store.exists()


def test_a_run_after_a_long_one_reads_the_fit_only_if_its_refit_process_is_late(store, peers, monkeypatch):
    monkeypatch.setattr(shared_fit, "SHORT_RUN_SECONDS", 0)
    add_run(store)
    peers[0].look(1)
    options = {"params": 7, "unique": 20, "unit": "examples", "planned": 320, "recipe": "mine"}
    monkeypatch.setattr(study_client, "FIRST_REPLY_SECONDS", 600)
    with Recorder(store, "s", **options) as run:
        pass
    assert run.advice.final is None
    monkeypatch.setattr(study_client, "FIRST_REPLY_SECONDS", 0)
    with Recorder(store, "s", **options) as run:
        eventually(lambda: run.advice.final)


@pytest.fixture
def peers(store):
    Study(store, "s").add(earlier_runs())
    return [Refitter(open_store(store), "s", "mine", f"holder{number}") for number in range(8)]


def add_run(store, losses=OVERFITTING, **options):
    with Recorder(
        store, "s", **{"params": 5, "unique": 20, "unit": "examples", "recipe": "mine"} | options
    ) as run:
        for epoch, loss in enumerate(losses, start=1):
            run.record(20 * epoch, loss)
    return run.run


def test_live_runs_share_one_refit_and_none_is_made_without_news(store, peers):
    assert all(peer.look(1) for peer in peers)
    assert not any(peer.look(1) for peer in peers)
    add_run(store, name="new")
    assert all(peer.look(1) for peer in peers)
    assert [peer.refits for peer in peers] == [2, 0, 0, 0, 0, 0, 0, 0]
    assert all("new" in peer.shared.fit.evidence.names for peer in peers)


def test_a_dead_holder_is_replaced_when_its_lease_ends(store, peers, monkeypatch):
    monkeypatch.setattr(shared_fit, "LEASE_MARGIN_SECONDS", 0)
    monkeypatch.setattr(shared_fit, "REST_PER_WORK", 0)
    monkeypatch.setattr(shared_fit, "SHORTEST_PAUSE_SECONDS", 0.01)
    peers[0].look(0)
    add_run(store, name="new")
    time.sleep(0.05)
    peers[1].look(1)
    assert "new" in peers[1].shared.fit.evidence.names


def test_diverged_excluded_and_other_recipes_runs_stay_out_of_the_fit(store, peers):
    add_run(store, [3, math.nan], name="diverged")
    add_run(store, name="other", recipe="theirs")
    add_run(store, name="excluded")
    Study(store).exclude("excluded")
    add_run(store, name="twin")
    second = add_run(store, name="twin")
    peers[0].look(1)
    assert set(peers[0].shared.fit.evidence.names) - set(earlier_runs().run) == {"twin", "twin (2)"}
    assert peers[0].shared.renamed == {second.attempt: "twin (2)"}


def test_a_damaged_fit_is_replaced(store, peers):
    open_store(store).publish("s", fit_name("mine"), b"\xc1 not a fit")
    add_run(store)
    peers[0].look(1)
    assert published(store, "mine") is not None
