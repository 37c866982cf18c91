import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import wandb

import advisor
from advisor.api.report import build_report
from advisor.data.curves import split_curves
from advisor.data.safe_text import to_csv
from advisor.report.content import Column, Listing
from advisor.report.plotting import standalone
from advisor.report.wandb_overview import log_overview
from advisor.report.wandb_panels import MOST_ROWS, draw, log_panels, media
from tests.importers.wandb_server import Wandb, serving
from tests.report.studies import HOSTILE, study_table
from tests.synthetic import sweep
from tests.versions import skip_below


def test_a_runs_panels_grow_with_the_study():
    curve = split_curves(study_table())[-1]
    alone = media(draw(curve, advisor.advise(curve, metric=HOSTILE), None, None))
    assert list(alone) == ["advisor/curve", "advisor/choices"]
    assert alone["advisor/choices"].data[0][:3] == ["as planned", 5e8, 60]

    fit = advisor.fit(study_table())
    panels = media(draw(curve, advisor.advise(curve, fit), fit, fit.recommend(curve.unique)), prefix="")
    assert list(panels) == ["curve", "loss_by_epochs", "map", "choices"]
    assert panels["choices"].data[-1][0] == "best for this data and compute"


def test_what_is_sent_keeps_to_the_limits_of_wandb():
    long = sweep(params=[5e8], unique=[1e8], epochs=np.linspace(0.01, 30, 20_000)).assign(
        run="a", planned=6e9
    )
    curve, fit = split_curves(long)[0], advisor.fit(study_table())
    drawings = draw(curve, advisor.advise(curve), fit, fit.recommend(curve.unique))
    assert all(len(json.dumps(standalone(x))) < 1e6 for key, x in drawings.items() if key != "choices")

    listing = Listing({"run": Column(["a", *"b" * MOST_ROWS]), "loss": Column.of([None, *[1] * MOST_ROWS])})
    ((key, table),) = media({"1.5B runs": listing}).items()
    assert (key, len(table.data)) == ("advisor/1_5B_runs", wandb.Table.MAX_ROWS)


def test_a_published_report_is_a_run_of_its_own(tmp_path):
    (tmp_path / "private-name.csv").write_text(to_csv(study_table()), newline="")
    command = [
        "advisor",
        "report",
        "private-name.csv",
        "--study",
        "lm",
        "--wandb",
        "--project",
        "sweeps",
        "--json",
    ]
    environment = os.environ | {"WANDB_RUN_ID": "training", "WANDB_SWEEP_ID": "sweep", "HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)
    folder = Path(answer["wandb_run"])
    (file,) = folder.glob("*.wandb")
    skip_below("wandb", "0.32", "it has no command that prints a run's records")
    inspect = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", file]
    records = subprocess.run(inspect, env=environment, capture_output=True, text=True, check=True).stdout
    for expected in (answer["headline"], "advisor/recommended_params", "lm report", "advisor-report"):
        assert expected in records
    assert "private-name" not in records  # a command line may hold a store's password
    assert "training" not in folder.name

    logged = {path.name.rsplit("_", 2)[0]: path for path in (folder / "files/media").rglob("*.*")}
    assert {"map", "size", "auto", "runs", "report"} <= logged.keys()
    assert "private-name" not in logged["report"].read_text(encoding="utf-8")
    assert all(re.fullmatch(r"\w+", name) for name in logged)  # W&B's rule for names
    assert json.loads(logged["runs"].read_text())["data"][0][:3] == [HOSTILE, "counterproductive", 5e8]
    assert json.loads(logged["1"].read_text())["layout"]["title"]["text"].startswith("=1+1&lt;/script&gt;")


def test_the_workspace_pins_the_advice(tmp_path):
    (tmp_path / "runs.csv").write_text(to_csv(study_table().head(1)), newline="")
    server = Wandb()
    with serving(server, tmp_path) as python:
        done = python("-m", "advisor", "report", "runs.csv", "--workspace", "--project", "team/lm")
    assert done.returncode == 0, done.stderr
    (saved,) = [variables for _, variables in server.calls if "spec" in variables]
    assert (saved["entityName"], saved["projectName"]) == ("team", "lm")
    for expected in ("summary:advisor/verdict", "advisor/final_loss", "advisor/map", "choices"):
        assert expected in saved["spec"]


def test_a_runs_panels_are_stored_with_it(tmp_path):
    curve = split_curves(study_table())[-1]
    with wandb.init(dir=tmp_path, mode="offline", reinit="create_new") as run:
        log_panels(run, draw(curve, advisor.advise(curve), None, None), prefix="ours/")
        run.log({"loss": 1.0})
    stored = {path.name.split("_")[0] for path in tmp_path.glob("wandb/*/files/media/*/ours/*")}
    assert stored == {"curve", "choices"}


def test_an_overview_without_a_fit_names_the_best_run_and_clears_the_next_runs(tmp_path):
    with wandb.init(dir=tmp_path, mode="offline", reinit="create_new") as run:
        log_overview(run, build_report(study_table().head(2), brief=True))
        assert run.summary["advisor/advice"] == "run1 has the best loss so far."
    (table,) = tmp_path.glob("wandb/offline*/files/media/table/advisor/next*")
    assert json.loads(table.read_text())["data"] == []
