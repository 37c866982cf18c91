import json

from advisor import Study
from tests.importers.wandb_server import Wandb, serving


def lightning_run(name, epochs, sweep="s1", state="finished", step_size=1):
    """Five training rows and a validation row an epoch, as WandbLogger writes them."""
    rows = []
    for epoch in range(epochs):
        counters = [{"epoch": epoch, "trainer/global_step": 5 * epoch + step} for step in range(5)]
        rows += [{**counter, "train_loss": 3.0} for counter in counters]
        rows.append({**counters[-1], "val_loss": 2 + 1 / (1 + epoch), "val_acc": epoch / 1000, "val_gain": 7})
    history = [{**row, "_step": step * step_size, "_runtime": step} for step, row in enumerate(rows)]
    config = {"data": {"unique_tokens": "2M"}, "max_epochs": epochs, "lr": 0.01}
    return {
        "name": name,
        "sweep": sweep,
        "state": state,
        "config": config,
        "summary": {"n_params": 1e6},
        "history": history,
    }


def scanned(wandb):
    return {variables["run"] for operation, variables in wandb.calls if operation == "SampledHistoryPage"}


def test_a_project_imports_in_full_and_resumes_after_a_failure(tmp_path):
    wandb = Wandb(
        {
            "long": lightning_run("fox", 700),
            "sparse": lightning_run("fox", 3, step_size=10**7),
            "empty": lightning_run("owl", 0, state="crashed"),
            "ours": lightning_run("overview", 0) | {"job_type": "advisor-overview"},
            "last": lightning_run("elk", 2, sweep="s2", state="killed"),
        }
    )
    wandb.runs["last"]["history"][-1]["val_loss"] = "NaN"
    command = ["-m", "advisor", "import", "--store", "store", "--study", "lm", "--json"]
    with serving(wandb, tmp_path) as python:
        wandb.forbidden = {"last"}
        failed = python(*command, "wandb://team/lm")
        assert failed.returncode == 2
        assert "resumes where it stopped" in failed.stderr.splitlines()[-1]
        assert not (tmp_path / "store").exists()

        wandb.forbidden, wandb.calls = set(), []
        resumed = python(*command, "wandb://team/lm")
        assert resumed.returncode == 0, resumed.stderr
        assert scanned(wandb) == {"last"}
        assert "Left out runs with no val_loss: owl." in resumed.stderr

        wandb.runs["last"]["history"] += [{"_step": 12, "epoch": 2, "trainer/global_step": 14, "val_loss": 9}]
        sweep = json.loads(python(*command, "wandb://team/lm/sweeps/s2").stdout)
        assert (sweep["runs"], sweep["added"]) == (1, {"runs": 0, "observations": 1})

    runs = dict(list(Study(tmp_path / "store", "lm").table().groupby("run")))
    assert {name: len(rows) for name, rows in runs.items()} == {"fox": 700, "fox / sparse": 3, "elk": 3}
    assert runs["fox"]["seen"].tolist() == [2e6 * epoch for epoch in range(1, 701)]
    assert runs["fox"]["loss"].tolist() == [2 + 1 / epoch for epoch in range(1, 701)]
    fields = ["params", "planned", "train_loss", "seconds", "config.lr", "unit", "status"]
    assert runs["fox"].iloc[0][fields].tolist() == [1e6, 1.4e9, 3, 5, 0.01, "tokens", "finished"]
    assert runs["fox"]["score"].tolist() == [epoch / 1000 for epoch in range(700)]
    names = ["loss_name", "score_name", "mode", "metric.val_gain"]
    assert runs["fox"].iloc[0][names].tolist() == ["val_loss", "val_acc", "max", 7]
    assert runs["elk"]["loss"].isna().tolist() == [False, True, False]


def test_loops_of_ones_own_are_read_by_their_own_counters_in_few_scans(tmp_path):
    def run(rows, **config):
        history = [row | {"_step": step} for step, row in enumerate(rows)]
        return {"name": None, "sweep": None, "state": "finished", "summary": {}} | {
            "config": config,
            "history": history,
        }

    others = {f"val_f1_class{number}": 0.5 for number in range(20)}
    by_epoch = [{"epoch": epoch, "loss": 9, "val_loss": 40 - epoch, **others} for epoch in range(30)]
    apart = [
        row
        for step in (500, 1000)
        for row in ({"iter": step, "valid/loss": 1000 / step}, {"iter": step, "val_acc": step / 1000})
    ]
    wandb = Wandb({"epochs": run(by_epoch), "apart": run(apart, per_step=2)})
    command = "-m advisor import wandb://team/lm --set params=1M --set unique=100 --dry-run --json"
    with serving(wandb, tmp_path) as python:
        outcome = python(*command.split())
    assert outcome.returncode == 0, outcome.stderr
    rows = json.loads(outcome.stdout)["table"]
    assert [(row["seen"], row["loss"]) for row in rows[:30]] == [(100 * n, 41 - n) for n in range(1, 31)]
    assert [(row["seen"], row["loss"], row["score"]) for row in rows[30:]] == [(1000, 2, 0.5), (2000, 1, 1)]
    scans = [variables["run"] for operation, variables in wandb.calls if operation == "SampledHistoryPage"]
    assert scans.count("epochs") == 2
