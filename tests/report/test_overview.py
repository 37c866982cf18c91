"""The study's overview, written by W&B's real client to a service on loopback."""

import json
import subprocess
import sys

import pytest

from advisor import Study
from advisor.live.overview import overview_id
from tests.report.studies import HOSTILE, tuned_table
from tests.report.wandb_service import Service, serving

# Runs that end one after another, each as a callback ends it. Its arguments are their names.
TRAINING = """
import os, sys, threading, wandb
from advisor import Recorder
from advisor.callbacks.loggers import Loggers, Publisher
from advisor.live import overview
if os.environ.get("PATIENT"):  # so that no test depends on the machine's speed
    overview.EXIT_SECONDS = 100
for name in sys.argv[1:]:
    run = wandb.init(name=name, resume="auto" if name == "resumable" else None)
    recorder = Recorder(
        "store", os.environ["STUDY"], params=3e7, unique=1e9, planned=2e9, unit="tokens", name=name,
        details={"config": {"lr": 3e-3, "weight_decay": 0.1}},
    )
    publisher = Publisher(Loggers([lambda: run], []), recorder, "advisor/", overview=name != "off")
    for seen, loss in ((1e9, 4.2), (2e9, 4.0)):
        recorder.record(seen, loss)
        publisher.publish()
        run.log({"loss": loss})
    recorder.close()
    publisher.publish()
    assert wandb.run is run
    if name == "resumable":
        for thread in threading.enumerate():
            if thread.name == "advisor-overview":
                thread.join()
        assert os.path.exists("wandb/wandb-resume.json")
    if name != sys.argv[-1]:
        run.finish()
"""


@pytest.fixture
def study(tmp_path):
    study = Study(tmp_path / "store", "lm <b>")
    study.add(tuned_table())
    study.configure(target_unique="1B", target_compute="1e19")
    return study


def start(environment, study, *names, **variables):
    variables = {"STUDY": study.name, "PATIENT": "1"} | variables
    command, folder = [sys.executable, "-c", TRAINING, *names], environment["HOME"]
    return subprocess.Popen(
        command, env=environment | variables, cwd=folder, stderr=subprocess.PIPE, text=True
    )


def said(process):
    _, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors
    return errors


def card(run):
    return run.files[run.summary["advisor/answer"]["path"]].decode()


def test_in_a_sweeps_trial_it_is_a_run_of_its_own_that_leads_with_the_big_run(study, tmp_path):
    (tmp_path / "trial.yaml").write_text("wandb_version: 1\nwidth:\n  value: 64\n")
    sweep = {"WANDB_SWEEP_ID": "s1", "WANDB_RUN_ID": "trial", "WANDB_SWEEP_PARAM_PATH": "trial.yaml"}
    with serving(service := Service(), tmp_path) as environment:
        assert "could not" not in said(start(environment, study, HOSTILE, **sweep))
    assert service.runs.keys() == {"trial", overview_id(study.name)}
    trial, overview, best = service.runs["trial"], service.runs[overview_id(study.name)], study.recommend()

    assert (trial.fields["sweep"], trial.exits, trial.fields["displayName"]) == ("s1", [0], HOSTILE)
    assert [row["loss"] for row in trial.history if "loss" in row] == [4.2, 4.0]
    assert not any(str(text).startswith("Train") for text in trial.summary.values())
    assert (tmp_path / "wandb/latest-run").resolve().name.endswith("-trial")

    assert (overview.fields["displayName"], overview.exits) == ("lm <b> overview", [0])
    assert "sweep" not in overview.fields
    assert "width" not in overview.fields["config"]
    shown = {
        name: overview.summary[f"advisor/recommended_{name}"] for name in ("params", "epochs", *best.tuned)
    }
    assert shown == pytest.approx({"params": best.params, "epochs": best.epochs} | best.config, rel=1e-3)
    assert overview.summary["advisor/advice"] == f"{best.headline}."
    assert all(text in card(overview) for text in (best.headline, "90% range", "Next runs", "lm &lt;b&gt;"))
    assert str(tmp_path) not in card(overview)
    figures = [
        key for key, x in overview.summary.items() if isinstance(x, dict) and x.get("_type") == "plotly-file"
    ]
    assert len(figures) == 4
    planned = study.plan()
    assert overview.summary["advisor/next"]["nrows"] == len([*planned, *planned.later]) * (
        not planned.settled
    )
    assert all(json.loads(overview.files[overview.summary[key]["path"]])["data"] for key in figures)


def test_it_follows_runs_that_end_together_and_comes_back_after_it_was_deleted(study, tmp_path):
    with serving(service := Service(deleted=[overview_id(study.name)]), tmp_path) as environment:
        workers = [start(environment, study, f"a{n}", f"b{n}") for n in range(2)]
        assert "could not" not in "".join(map(said, workers))
    overview = service.runs.pop(overview_id(study.name, 1))
    assert f"{len(tuned_table()) + 4} runs" in card(overview)
    assert [[row["loss"] for row in run.history if "loss" in row] for run in service.runs.values()] == [
        [4.2, 4.0]
    ] * 4
    assert not any("advisor/answer" in run.summary for run in service.runs.values())


def test_a_service_that_never_answers_about_it_holds_up_no_run(study, tmp_path):
    with serving(service := Service(hangs="advisor-"), tmp_path) as environment:
        said(start(environment, study, "first", "second", PATIENT=""))
    assert [run.exits for run in service.runs.values()] == [[0], [0]]


def test_it_leaves_the_file_by_which_a_run_resumes(study, tmp_path):
    with serving(service := Service(), tmp_path) as environment:
        said(start(environment, study, "resumable"))
    assert "Train" in card(service.runs[overview_id(study.name)])


def test_offline_it_waits_to_be_synced_unless_it_is_turned_off(study, tmp_path):
    with serving(service := Service(), tmp_path) as environment:
        said(start(environment, study, "off", "on", WANDB_MODE="offline"))
    (folder,) = tmp_path.glob(f"wandb/offline-run-*-{overview_id(study.name)}-*")
    (page,) = folder.rglob("*.html")
    assert study.recommend().headline in page.read_text(encoding="utf-8")
    assert not service.runs
