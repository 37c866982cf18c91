import json
import os
import subprocess
import sys
from pathlib import Path

import advisor
from advisor.data import serialization
from advisor.data.curves import split_curves
from advisor.data.safe_text import to_csv
from advisor.report.wandb_panels import Drawings, draw
from tests.importers.wandb_server import Wandb, serving
from tests.report.studies import HOSTILE, study_table


def test_a_runs_drawings_grow_with_the_study_and_cross_processes():
    curve = split_curves(study_table())[-1]
    alone = draw(curve, advisor.advise(curve, metric=HOSTILE), None, None)
    assert list(alone["plotly"]) == ["advisor/curve"]
    assert "<img" not in alone["html"]["advisor/choices"]

    fit = advisor.fit(study_table())
    drawings = draw(curve, advisor.advise(curve, fit), fit, fit.recommend(curve.unique))
    assert list(drawings["plotly"]) == ["advisor/curve", "advisor/loss_by_epochs", "advisor/map"]
    assert "best for this data and compute" in drawings["html"]["advisor/choices"]
    assert serialization.decode(serialization.encode(drawings), Drawings) == drawings


def test_the_overview_is_a_run_of_its_own(tmp_path):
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
    environment = os.environ | {"WANDB_RUN_ID": "training", "HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)
    folder = Path(answer["wandb_run"])
    (file,) = folder.glob("*.wandb")
    inspect = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", file]
    records = subprocess.run(inspect, env=environment, capture_output=True, text=True, check=True).stdout
    for expected in (answer["headline"], "advisor/recommended_params", "lm overview", "advisor-report"):
        assert expected in records
    assert "private-name" not in records  # a command line may hold a store's password
    assert "training" not in folder.name

    logged = {path.name.split("_")[0]: path for path in (folder / "files/media").rglob("*.*")}
    assert {"map", "size", "auto", "runs", "next", "report"} <= logged.keys()
    assert json.loads(logged["runs"].read_text())["data"][0][:3] == [HOSTILE, "counterproductive", 5e8]
    assert json.loads(logged["1"].read_text())["layout"]["title"]["text"].startswith("=1+1&lt;/script&gt;")


def test_the_workspace_pins_the_advice(tmp_path):
    (tmp_path / "runs.csv").write_text(to_csv(study_table().head(1)), newline="")
    wandb = Wandb()
    with serving(wandb, tmp_path) as python:
        done = python("-m", "advisor", "report", "runs.csv", "--workspace", "--project", "team/lm")
    assert done.returncode == 0, done.stderr
    (saved,) = [variables for _, variables in wandb.calls if "spec" in variables]
    assert (saved["entityName"], saved["projectName"]) == ("team", "lm")
    for expected in ("summary:advisor/verdict", "advisor/final_loss", "advisor/map"):
        assert expected in saved["spec"]
