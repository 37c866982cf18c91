import json

import numpy as np
import pandas as pd
import pytest
from plotly.graph_objects import Figure

import advisor
from advisor.api.report import build_report, write_report
from advisor.data.curves import Curve
from advisor.data.settings import Settings
from advisor.report.sections.curves import MOST_POINTS, curve_figure
from advisor.report.sections.loss_map import turning_epochs
from advisor.report.sections.runs import MOST_ROWS
from tests.report.studies import HOSTILE, study_table
from tests.synthetic import sweep, true_loss


def charts(overview):
    return {chart.key: chart for section in overview.sections for chart in section.charts}


def traces(figure):
    return {trace["name"]: trace for trace in figure["data"] if trace.get("name")}


def test_every_figure_is_valid_plotly_and_holds_no_text_of_the_users(overview):
    assert [section.key for section in overview.sections] == [
        "map",
        "curves",
        "epochs",
        "frontier",
        "laws",
        "next",
        "runs",
    ]
    for chart in charts(overview).values():
        Figure(chart.figure)  # raises on anything outside Plotly's schema
        assert "onerror" not in json.dumps(chart.figure, allow_nan=False)


def test_the_headline_and_the_star_are_the_recommendation(overview):
    best = advisor.fit(study_table()).recommend("1B", "1e20")
    star = traces(charts(overview)["map"].figure)["recommended"]
    assert (star["x"][0], star["y"][0]) == pytest.approx((best.epochs, best.params), rel=1e-4)
    assert f"for {best.epochs:.3g} epochs on 1B tokens" in overview.lead.title


def test_the_map_costs_and_hatches_what_the_law_says():
    table = sweep(params=(1e7, 1e8, 1e9), unique=(1e8, 1e9, 1e10), epochs=(1, 4, 16, 64), noise=0)
    figure = charts(build_report(table, law="penalty2", unique="100M"))["map"].figure
    drawn = traces(figure)
    assert len(drawn["runs on this data"]["x"]) == 12
    line = drawn["equal compute (FLOPs)"]
    label = advisor.data.quantities.parse_quantity(figure["layout"]["annotations"][0]["text"])
    assert 6 * 1e8 * np.multiply(line["x"], line["y"]) == pytest.approx(label, rel=1e-4)
    hatched, epochs = drawn["more epochs hurt"], np.geomspace(1, 100, 2000)
    turn, params = hatched["x"][-10], hatched["y"][-10]
    losses = true_loss("penalty2", params, 1e8, 1e8 * epochs)
    assert turn > epochs[losses.argmin()]
    assert true_loss("penalty2", params, 1e8, 1e8 * turn) / losses.min() == pytest.approx(1.004, abs=0.001)


def test_a_size_whose_loss_recovers_is_not_hatched():
    epochs = np.array([1.0, 2, 4, 8])
    assert turning_epochs(epochs, np.array([[3, 2, 2.5, 1], [3, 1, 2, 3]]), 0.5).tolist() == pytest.approx(
        [8, 8**0.5]
    )


def test_a_running_curve_has_its_band_its_best_and_its_planned_end(overview):
    chart = charts(overview)["curves/1"]
    drawn = traces(chart.figure)
    live = study_table().query("run == @HOSTILE")
    assert (chart.title, chart.badge) == (HOSTILE, "counterproductive")
    assert drawn["observed"]["y"] == pytest.approx(live["loss"].tolist(), rel=1e-5)
    assert drawn["planned end"]["x"] == [60, 60]
    assert drawn["forecast"]["x"][-1] == 60
    assert drawn["best"]["y"][0] == pytest.approx(live["loss"].min(), rel=0.01)
    assert chart.figure["data"][0]["fill"] == "toself"


def test_a_long_curve_is_thinned_but_keeps_its_best_and_its_spikes():
    loss = np.linspace(3, 2, 100_000)
    loss[[777, 55_555]] = 9, 1
    observed = traces(curve_figure(Curve("a", 1e6, 1e3, np.arange(1.0, 100_001), loss), None))["observed"]
    assert len(observed["y"]) <= MOST_POINTS + 2
    assert (max(observed["y"]), min(observed["y"])) == (9, 1)


def test_the_law_that_made_the_runs_forecasts_them(overview):
    errors = {
        chart.title: float(chart.caption.split()[-1][:-1])
        for key, chart in charts(overview).items()
        if "held_out" in key
    }
    assert list(errors.values()) == sorted(errors.values())
    assert errors["penalty2"] < 2 < errors["chinchilla"]
    assert "auto" in errors


ONE_RUN = study_table().tail(30)
TOO_LITTLE = {
    "no rows": (ONE_RUN.head(0), "advisor import"),
    "one row": (ONE_RUN.head(1), "A fit needs"),
    "one run": (ONE_RUN, "A fit needs"),
    "before the first step": (ONE_RUN.head(1).assign(seen=0), "A fit needs"),
    "diverged": (ONE_RUN.assign(loss=np.nan), "1 diverged"),
    "negative": (study_table().eval("loss = -loss"), "positive loss"),
}


@pytest.mark.parametrize(("table", "reason"), TOO_LITTLE.values(), ids=TOO_LITTLE)
def test_too_little_gives_a_page_that_says_so_and_no_number(table, reason, tmp_path):
    lead = build_report(table).lead
    assert (lead.tiles, lead.figures) == ((), {})
    assert reason in lead.sentences[0]
    assert lead.title in write_report(table, tmp_path / "report.html").read_text(encoding="utf-8")


def test_an_empty_study_with_a_target_gets_its_first_runs():
    (section,) = build_report(ONE_RUN.head(0), Settings(target_unique=1e9, target_compute=1e20)).sections
    assert (section.key, len(section.listing.rows)) == ("next", 4)


def test_a_doubtful_answer_is_called_a_guess():
    lead = build_report(sweep(params=[1e8], unique=[1e9])).lead
    assert lead.title.startswith("Best guess so far")
    assert "narrow-sizes" in [finding.code for finding in lead.findings]


def test_the_commonest_recipe_leads_and_the_others_are_still_judged():
    common = sweep(epochs=(1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64)).assign(recipe="adam", unit="examples")
    overview = build_report(pd.concat([ONE_RUN.assign(recipe="sgd", unit="examples"), common]))
    assert "recipe adam, one of 2" in overview.scope
    assert overview.lead.warnings[0].startswith(HOSTILE)
    assert overview.lead.tiles[-1].detail == "params x seen"
    runs = overview.sections[-1]
    assert len(runs.listing.rows) == MOST_ROWS
    assert f"first {MOST_ROWS} of 221" in runs.text
