"""Reports of mixtures and of fine-tunes."""

import json
import shlex
from itertools import product

import numpy as np
import pandas as pd
import pytest
from plotly.graph_objects import Figure

import advisor
from advisor.api.report import build_report
from advisor.data.curves import split_curves
from advisor.report.page import render_card, render_page
from advisor.report.plotting import panel
from advisor.report.wandb_overview import figures, summary
from advisor.report.wandb_panels import draw
from tests.report.studies import HOSTILE


def mixtures(*others):
    """Code is scarce, and overfits past a few epochs. The `others` are further columns' values."""
    rows = []
    for params, seen, weight in product((1e7, 4e7), (2e8, 8e8), (0, 0.05, 0.1, 0.2, 0.4)):
        epochs = weight * seen / 2e7
        useful = 0.02 * seen + 2e7 * 5 * -np.expm1(-epochs / 5)
        loss = 1 + 60 / params**0.3 + 150 / useful**0.3 + 0.002 * epochs**2
        rows.append({"params": params, "seen": seen, "loss": loss, "weight.code": weight, **dict(others)})
    return pd.DataFrame(rows).assign(run=[f"r{n}" for n in range(20)], unit="tokens", **{"unique.code": 2e7})


def fine_tunes():
    models = {"org/small": (4e6, 1.0), HOSTILE: (2e7, 0.8), "org/large": (6e7, 0.9)}
    rows = [
        (f"{n}", name, params, unique, epochs * unique, 1 - level * 2 / (unique * epochs**0.3) ** 0.3)
        for n, ((name, (params, level)), unique, epochs) in enumerate(
            product(models.items(), (100, 400), (2, 8))
        )
    ]
    table = pd.DataFrame(rows, columns=["run", "base_model", "params", "unique", "seen", "score"])
    return table.assign(score_name="eval_accuracy", unit="examples")


def named(chart):
    Figure(panel(chart))  # raises on anything outside Plotly's schema
    return {trace["name"]: trace for trace in chart.figure["data"] if trace.get("name")}


def test_a_mixture_is_drawn_against_its_weight_for_each_size_and_length(cli, tmp_path):
    mixtures().to_csv(tmp_path / "runs.csv", index=False)
    report = build_report(tmp_path / "runs.csv", compute=3e17)
    charts, best = (
        {chart.key: chart for chart in report.charts},
        advisor.fit(mixtures()).recommend(compute=3e17),
    )
    assert "map" not in charts
    drawn = named(charts["weights/code"])
    star, curve = drawn["recommended"], drawn["the recommended size and length"]
    assert (*star["x"], *star["y"]) == pytest.approx(
        (best.sources["code"].weight, best.forecast.loss), rel=1e-4
    )
    assert np.interp(star["x"], curve["x"], curve["y"]) == pytest.approx(star["y"], rel=1e-4)
    for size, params in (("10M", 1e7), ("40M", 4e7)):
        for label, seen in (("200M seen", 2e8), ("800M seen", 8e8)):
            rows, dots = (
                mixtures().query(f"params == {params} and seen == {seen}"),
                named(charts[f"weights/code/{size}"])[label],
            )
            assert dots["x"] + dots["y"] == pytest.approx([*rows["weight.code"], *rows["loss"]], rel=1e-5)
    assert summary(report)["advisor/recommended_weight_code"] == best.sources["code"].weight
    assert "weight.code" in report.listings["runs"].columns

    twice = report.controls.answers[list(report.controls.data).index(4e7), report.controls.chosen[1]]
    assert json.loads(cli(*shlex.split(twice.command)[1:], "--json").out)["message"].startswith(
        twice.headline
    )
    assert twice.figures["recommended_weight_code"] > best.sources["code"].weight


def test_a_mixtures_overview_is_what_recommend_says_and_a_source_takes_only_data_that_is_asked_for():
    math = mixtures(("weight.math", 0.1), ("unique.math", 5e7)).query("params == 1e7 and seen == 2e8")
    table = pd.concat([mixtures(), math.assign(run="math-" + math["run"])])
    settings = advisor.Settings(target_unique=5e9, target_compute=3e17)
    best = advisor.fit(table, settings=settings).recommend()
    assert build_report(table, settings, brief=True).answer.headline == best.headline
    assert "on 40M tokens of code" in build_report(table, unique=4e7, brief=True).answer.text


@pytest.mark.parametrize("others", [[("weight.web", 0.5)], [("weight.math", 0.1), ("unique.math", 5e7)]])
def test_further_sources_leave_the_overview_and_a_runs_page_their_weights(others):
    table = mixtures(*others)
    report, fit, curve = build_report(table, brief=True), advisor.fit(table), split_curves(table)[8]
    assert "weights/code" in figures(report)
    assert all(map(named, (x for key, x in figures(report).items() if key.startswith("weights/"))))
    own = named(draw(curve, advisor.advise(curve), fit, None)["weights/code"])
    assert own["this run"]["x"] + own["this run"]["y"] == pytest.approx([0.2, curve.loss[-1]], rel=1e-5)


@pytest.mark.parametrize("table", [mixtures(), fine_tunes()], ids=["mixtures", "fine-tunes"])
def test_a_study_that_also_varies_its_rate_has_trends(table):
    name = "loss" if "loss" in table else "score"
    table = pd.concat(
        table.assign(run=table["run"] + f"-{lr}", **{"config.lr": lr, name: table[name] * factor})
        for lr in (3e-4, 1e-3, 3e-3, 1e-2)
        for factor in [(1 + 0.02 * np.log(lr / 2e-3) ** 2) ** (1 if name == "loss" else -1)]
    )
    if "base_model" in table:
        table = pd.concat([table, table.assign(run=table["run"] + "-lora", tuning="lora")])
    charts = {chart.key: chart for chart in build_report(table).charts}
    assert {"settings/lr", "settings/lr/parameters", "settings/lr/data"} <= charts.keys()


def test_the_plan_names_no_winning_size_beside_a_size_that_is_held():
    report = build_report(mixtures().query("params == 1e7"), compute=3e17, brief=True)
    (planned,) = (section for section in report.sections if section.key == "next")
    assert "held" in report.answer.tiles[0].notes[0]
    assert planned.listing and "sizes (about" not in planned.text


def test_base_models_go_by_name_which_stays_text():
    report = build_report(fine_tunes(), unique=400)
    charts = {chart.key: chart for chart in report.charts}
    assert "map" not in charts
    assert report.answer.tiles[0].value == summary(report)["advisor/recommended_base_model"] == HOSTILE
    assert "org/large" in report.listings["runs"].columns["base_model"].texts
    colours = [
        named(charts[key])["org/small"]["marker"]["color"] for key in ("models", "epochs/100", "epochs/400")
    ]
    assert len(set(colours)) == 1
    best = fine_tunes().query("base_model == 'org/small'").groupby("unique")["score"].max()
    assert named(charts["models"])["org/small"]["y"] == pytest.approx(best.tolist(), rel=1e-4)
    for text in (render_card(report), *(json.dumps(panel(chart)) for chart in report.charts)):
        assert "<img" not in text
    assert "<img src=x" not in render_page(report)
