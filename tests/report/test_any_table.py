"""Whatever a study holds, its report is written, and has no broken words."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from advisor.api.report import build_report
from advisor.report.page import render_page
from advisor.report.wandb_panels import media

BROKEN = r"\bnan\b|\binf\b|np\.|None|params x seen|\d{7}%|\dKx| 1 (runs|epochs)\b"


def random_study(rng):
    sizes, amounts = (10 ** rng.uniform(3, 9) * 3.0 ** np.arange(rng.integers(1, 4)) for _ in range(2))
    lengths, points = rng.choice([1, 4, 20], rng.integers(1, 4)), rng.choice([1, 2, 12])
    signed, scored, tuned, loss_logged = rng.random(4) < [0.15, 0.4, 0.3, 0.8]
    runs = []
    for _ in range(rng.choice([2, 8, 20])):
        params, unique, lr = rng.choice(sizes), rng.choice(amounts), 10 ** rng.uniform(-4, -2)
        epochs = np.linspace(0, rng.choice(lengths), points + 1)[int(rng.random() < 0.9) :]
        loss = 1 + (params / sizes[0]) ** -0.3 + (0.2 + epochs * unique / amounts[0]) ** -0.4 + 0.02 * epochs
        loss = loss * np.exp(rng.normal(0, 0.01, len(loss)) + tuned * 0.02 * np.log(1e3 * lr) ** 2)
        run = pd.DataFrame({"params": params, "unique": unique, "seen": unique * epochs, "loss": loss})
        run["planned"], run["config.lr"] = run["seen"].max(), lr if tuned else 1e-3
        if scored:
            run["score"], run["score_name"] = np.exp(-loss / 5), "acc"
        run["loss"] -= 3 * signed
        fate = rng.choice(["finished", "running", "failed", "blown", "nan"], p=[0.7, 0.15, 0.05, 0.05, 0.05])
        run.loc[len(run) - 1, "loss"] *= {"blown": 1e9, "nan": np.nan}.get(fate, 1)
        if fate in ("running", "failed"):
            run = run.head(max(len(run) // 2, 1)).assign(status=fate)
        runs.append(run.assign(run=f"r{len(runs)}"))
    table = pd.concat(runs, ignore_index=True).assign(
        unit=rng.choice(["tokens", "examples"]), schedule=rng.choice(["constant", "cosine"])
    )
    return table if loss_logged or not scored else table.drop(columns="loss")


@pytest.mark.parametrize("seed", range(6))
def test_any_study_gets_a_readable_report(seed):
    table = random_study(np.random.default_rng(seed))
    report = build_report(table)
    assert len(report.runs) == table["run"].nunique()
    words = re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", render_page(report), flags=re.DOTALL)
    ended = [run.sentence for run in report.runs if run.state != "diverged"]
    assert not re.search(BROKEN, " ".join([words, *ended]).replace("loss is nan", ""))
    assert json.dumps([chart.figure for chart in report.charts], allow_nan=False)
    assert len(media(report.listings)["advisor/runs"].data) == len(report.runs)
