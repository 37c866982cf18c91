import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from markupsafe import escape
from plotly.graph_objects import Figure

import advisor
from advisor.advice.stopping.verdict import Band, Cooldown, OffTrack, Verdict
from advisor.api.report import build_report, write_report
from advisor.data.curves import split_curves
from advisor.data.quantities import parse_quantity
from advisor.data.safe_text import to_csv
from advisor.data.settings import Settings
from advisor.report.plotting import SHADES, standalone
from advisor.report.sections.curves import MOST_POINTS
from advisor.report.sections.epochs import epochs_section
from advisor.report.sections.loss_map import turning_epochs
from advisor.report.wandb_panels import draw, media
from tests.report.studies import HOSTILE, study_table, tuned_table
from tests.synthetic import sweep, true_loss

ONE_RUN = study_table().tail(30)


def charts(report):
    return {chart.key: chart for chart in report.charts}


def traces(figure):
    return {trace["name"]: trace for trace in figure["data"] if trace.get("name")}


def section(report, key):
    return next(part for part in report.sections if part.key == key)


def run(name, loss, **columns):
    seen = 100.0 * np.arange(1, len(loss) + 1)
    return pd.DataFrame({"run": name, "params": 1e3, "unique": 100.0, "seen": seen, "loss": loss, **columns})


def test_every_figure_is_valid_plotly_and_holds_no_markup_of_the_users(report):
    keys = ["map", "next", "frontier", "curves", "epochs", "laws", "runs"]
    assert [section.key for section in report.sections] == keys
    for chart in report.charts:
        Figure(standalone(chart))  # raises on anything outside Plotly's schema
        assert "<img" not in json.dumps(standalone(chart), allow_nan=False)


def test_the_headline_the_star_and_the_tiles_are_the_recommendation(report):
    best = advisor.fit(study_table()).recommend("1B", "1e20")
    star = traces(charts(report)["map"].figure)["recommended"]
    assert (star["x"][0], star["y"][0]) == pytest.approx((best.epochs, best.params), rel=1e-4)
    assert best.message.startswith(f"{report.answer.headline}: ")
    low, high = re.fullmatch(r"90% range: (\S+) to (\S+)", report.answer.tiles[0].notes[0]).groups()
    assert str(best.best_so_far) in report.answer.sentences
    span = best.interval.params
    assert (parse_quantity(low), parse_quantity(high)) == pytest.approx((span.low, span.high), rel=0.01)


def test_the_page_the_terminal_and_a_notebook_give_the_same_figures(report, cli, tmp_path):
    (tmp_path / "runs.csv").write_text(to_csv(study_table()), newline="")
    best = advisor.fit(study_table()).recommend("1B", "1e20")
    terminal = cli("recommend", tmp_path / "runs.csv", "--unique", "1B", "--compute", "1e20").out
    for shown in (terminal, repr(best), best._repr_html_()):
        assert all(text in shown for text in (report.answer.headline, *report.answer.sentences[1:]))
        for tile in report.answer.tiles[:3]:
            cells = [tile.label, tile.value, *(note.rpartition(": ")[2] for note in tile.notes)]
            assert re.search(".*".join(map(re.escape, cells)), shown)


def test_a_size_beyond_the_runs_is_said_to_be(report):
    beyond = [a for a in report.controls.answers.values() if a.figures.get("recommended_params", 0) > 1.2e9]
    assert beyond
    assert all(answer.tiles[0].notes[-1].endswith("times the largest tried") for answer in beyond)


def test_the_map_costs_and_hatches_what_the_law_says():
    table = sweep(params=(1e7, 1e8, 1e9), unique=(1e8, 1e9, 1e10), epochs=(1, 4, 16, 64), noise=0)
    figure = charts(build_report(table, law="penalty2", unique="100M"))["map"].figure
    drawn = traces(figure)
    assert len(drawn["runs on this data"]["x"]) == 12
    line = drawn["equal compute"]
    label = parse_quantity(figure["layout"]["annotations"][0]["text"])
    assert 6 * 1e8 * np.multiply(line["x"], line["y"]) == pytest.approx(label, rel=1e-4)
    hatched, epochs = drawn["more epochs hurt"], np.geomspace(1, 100, 2000)
    turn, params = hatched["x"][-10], hatched["y"][-10]
    losses = true_loss("penalty2", params, 1e8, 1e8 * epochs)
    assert turn > epochs[losses.argmin()]
    assert true_loss("penalty2", params, 1e8, 1e8 * turn) / losses.min() == pytest.approx(1.004, abs=0.001)


def test_hover_names_a_run_its_loss_and_the_best_epoch_with_billions_as_b(report):
    figure, row = charts(report)["map"].figure, study_table().set_index("run").loc["run29"]
    (text,) = [text for text in traces(figure)["runs on this data"]["hovertext"] if "run29" in text]
    assert "1B parameters" in text
    assert "runs on other data" not in traces(figure)  # they would lie under these, and take their hover
    assert f"loss {row['loss']:#.4g}" in text
    assert "this size is best at" in figure["data"][1]["hovertext"][-1][0]
    assert not re.search(r"~s\}", json.dumps([chart.figure for chart in report.charts]))  # which writes G


def test_the_map_shows_runs_that_were_stopped_under_a_constant_rate():
    table = study_table().head(36)
    stopped = table.assign(planned=2 * table["seen"], schedule="constant", status="stopped")
    assert (
        len(traces(charts(build_report(stopped, unique="100M"))["map"].figure)["runs on this data"]["x"])
        == 12
    )


def test_a_size_whose_loss_recovers_is_not_hatched():
    epochs = np.array([1.0, 2, 4, 8])
    assert turning_epochs(epochs, np.array([[3, 2, 2.5, 1], [3, 1, 2, 3]]), 0.5).tolist() == pytest.approx(
        [8, 8**0.5]
    )


def test_a_running_curve_has_its_band_its_best_and_its_planned_end(report):
    chart = charts(report)["curves/1"]
    drawn = traces(chart.figure)
    assert (chart.title, chart.badge) == (HOSTILE, "counterproductive")
    assert drawn["observed"]["y"] == pytest.approx(ONE_RUN["loss"].tolist(), rel=1e-5)
    assert drawn["planned end"]["x"] == [60, 60]
    assert drawn["forecast"]["x"][-1] == 60
    assert drawn["best so far"]["y"][0] == pytest.approx(ONE_RUN["loss"].min(), rel=1e-5)
    assert chart.figure["data"][0]["fill"] == "toself"
    assert report.warnings == {0: advisor.advise(ONE_RUN, advisor.fit(study_table())).message}


def test_a_long_curve_is_thinned_but_keeps_its_best_and_its_spikes():
    loss = np.linspace(3, 2, 100_000)
    loss[[777, 55_555]] = 9, 1
    observed = traces(charts(build_report(run("a", loss)))["curves/1"].figure)["observed"]
    assert len(observed["y"]) <= MOST_POINTS + 2
    assert (max(observed["y"]), min(observed["y"])) == (9, 1)


def test_ended_runs_are_called_what_they_are():
    rising = [2, 1, 1.1, 1.2, 1.3, 1.4]
    runs = {
        "diverged": [run("exploded", [2, 1, 0.9, 50, 4e6]), run("nan", [2, 1, np.nan])],
        "overfitted": [run("rose", rising), run("signed", [0.5, -0.3, -0.2, -0.1])],
        "finished": [
            run("noisy", 1 + np.random.default_rng(0).normal(0, 0.05, 60)),
            run("one spike", [2, 1.2, 1.1, 1.05, 1.01, 1, 1.3]),
            run("score still gains", rising, score=np.linspace(0.5, 0.9, 6), score_name="acc"),
        ],
    }
    report = build_report(pd.concat([table for tables in runs.values() for table in tables]))
    expected = {table["run"][0]: state for state, tables in runs.items() for table in tables}
    assert {run.name: run.state for run in report.runs} == expected
    assert "2 of 7 ended runs" in section(report, "curves").text


@pytest.mark.parametrize("rise", [0.0, 0.005, 0.015, 0.025])
@pytest.mark.parametrize("metric", ["loss", "score"])
def test_a_page_never_says_both_that_a_run_overfitted_and_that_none_has(rise, metric):
    table = sweep("chinchilla", params=(1e7, 1e8, 1e9), unique=(1e8, 1e9, 1e10), epochs=range(1, 5), noise=0)
    table["run"], table["planned"] = table["params"].map(str) + table["unique"].map(str), 4 * table["unique"]
    table = table.assign(schedule="cosine", status="finished").sort_values(["run", "seen"])
    if metric == "score":
        table = table.assign(score=1 - table["loss"] / 10, score_name="val_acc")
    before, last = table.index[-2:]
    table.loc[last, metric] = table.loc[before, metric] * (1 + rise if metric == "loss" else 1 - 1.5 * rise)
    report = build_report(table)
    assert ("overfitted" in {run.state for run in report.runs}) == (rise > 0.01)
    assert ("no-overfitting-seen" in {finding.code for finding in report.answer.findings}) == (rise < 0.01)
    assert rise > 0.01 or not any("clearly worse" in run.sentence for run in report.runs)


def test_beside_another_recipes_overfitted_run_a_page_says_whose_runs_have_not_overfitted():
    plain = sweep("chinchilla", params=(1e7, 1e8, 1e9), unique=(1e8, 1e9, 1e10), epochs=(1, 4), noise=0)
    turned = run("turned", 3 + 0.02 * (np.arange(20) - 8) ** 2, status="finished", recipe="sgd")
    report = build_report(pd.concat([plain.assign(recipe="adam"), turned]))
    assert [each.name for each in report.runs if each.state == "overfitted"] == ["turned"]
    (unseen,) = (finding for finding in report.answer.findings if finding.code == "no-overfitting-seen")
    assert unseen.message.startswith("No run of this recipe has shown overfitting")
    assert "with the recipe adam." in report.answer.text


def test_the_law_that_made_the_runs_forecasts_them(report):
    errors = {chart.title: float(chart.caption.split()[-1][:-1]) for chart in section(report, "laws").charts}
    assert list(errors.values()) == sorted(errors.values())
    assert errors["penalty2"] < 2 < errors["chinchilla"]
    assert "auto" in errors


TOO_LITTLE = {
    "no rows": (ONE_RUN.head(0), "advisor import"),
    "one row": (ONE_RUN.head(1), "A fit needs"),
    "one run": (ONE_RUN, "A fit needs"),
    "before the first step": (ONE_RUN.head(1).assign(seen=0), "A fit needs"),
    "diverged": (ONE_RUN.assign(loss=np.nan), "1 diverged"),
}


@pytest.mark.parametrize(("table", "reason"), TOO_LITTLE.values(), ids=TOO_LITTLE)
def test_too_little_gives_a_page_that_says_so_and_recommends_nothing(table, reason, tmp_path):
    answer = build_report(table).answer
    assert answer.figures == {}
    assert reason in answer.sentences[-1]
    assert escape(answer.headline) in write_report(table, tmp_path / "report.html").read_text(
        encoding="utf-8"
    )


def test_next_runs_leave_out_what_a_worker_has_claimed(tmp_path):
    study = advisor.Study(tmp_path / "store", "s")
    study.add(study_table().query("run in run.unique()[:4]"))
    study.configure(target_unique="1B", target_compute=1e20)
    unclaimed = study.plan().message
    assert study.ask() and study.plan().message != unclaimed
    assert str(escape(study.plan().message)) in study.report(tmp_path / "page.html").read_text("utf-8")


def test_an_overview_without_a_target_says_how_to_give_one():
    assert "`target_compute=`" in build_report(study_table(), brief=True).answer.text
    assert "`target_compute=`" not in build_report(study_table(), compute=1e20, brief=True).answer.text


@pytest.mark.parametrize("runs", [0, 3])
def test_too_few_runs_with_a_target_get_their_next_runs_and_no_forecast(runs):
    report = build_report(study_table().head(runs), Settings(target_unique=1e9, target_compute=1e20))
    planned = section(report, "next")
    when = planned.listing.columns["when"].texts
    assert when.count("now") == 4
    assert re.search(rf"\b{len(when)} runs", planned.text)
    assert "forecast" not in planned.listing.columns


def test_a_doubtful_answer_has_the_words_of_the_command():
    table = sweep(params=[1e8], unique=[1e9])
    answer = build_report(table, unique="1T").answer
    assert answer.headline == advisor.fit(table).recommend("1T").headline
    assert "guess" in answer.headline
    assert {"narrow-sizes", "size-held"} & {finding.code for finding in answer.findings}
    assert answer.tiles[0].notes == ("held: no run varied it",)


def test_the_commonest_recipe_leads_and_the_others_are_still_judged():
    common = sweep(params=np.geomspace(1e7, 1e9, 14), epochs=(1, 4, 16, 64)).assign(recipe="adam")
    report = build_report(pd.concat([ONE_RUN.assign(recipe="sgd"), common]).assign(unit="examples"))
    assert "recipe adam, one of 2" in report.scope
    assert [report.runs[row].name for row in report.warnings] == [HOSTILE]
    assert report.answer.tiles[-1].notes == ("your costliest run",)
    assert len(section(report, "runs").listing.columns["run"].texts) == len(report.runs) == 225

    sizes = np.geomspace(1e7, 1e9, 14)
    nearest = sizes[np.argsort(np.abs(np.log(sizes / report.answer.figures["recommended_params"])))[:3]]
    drawn = [parse_quantity(name) for name in traces(charts(report)["epochs/10B"].figure)]
    assert all(np.isclose(size, drawn, rtol=0.01).any() for size in nearest)


@pytest.mark.parametrize("metric", [None, "loss"])
def test_a_score_or_a_signed_loss_is_shown_in_its_own_terms(metric):
    table = study_table().head(36)
    table = table.assign(score=1 - table["loss"] / 10, score_name="val_acc", loss=np.log(table["loss"]) - 2)
    values = table["loss" if metric else "score"]
    report = build_report(table, metric=metric)
    assert report.answer.tiles[2].label == ("Loss to expect" if metric else "val_acc to expect")
    assert report.answer.figures["recommended_loss"] == pytest.approx(
        values.min() if metric else values.max(), abs=0.1
    )
    dots = [y for trace in traces(charts(report)["epochs/1B"].figure).values() for y in trace["y"]]
    assert sorted(dots) == pytest.approx(sorted(values[table["unique"] == 1e9]), rel=1e-4)


def test_a_tuned_sweep_shows_what_a_setting_costs_and_how_its_best_value_moves():
    cells = sweep(params=(1e7, 1e8, 1e9), unique=(1e9, 1e10), epochs=(1, 4), noise=0)
    table = cells.merge(pd.DataFrame({"config.lr": np.geomspace(1e-4, 3e-2, 6)}), how="cross")
    best_lr = 2e-3 * (table["params"] / 1e8) ** -0.4
    table["loss"] *= np.exp(0.01 * np.log(table["config.lr"] / best_lr) ** 2)
    table["run"] = [f"r{row}" for row in table.index]
    report, fit = build_report(table), advisor.fit(table)
    figures = report.answer.figures
    assert (report.answer.tiles[-2].label, figures["recommended_lr"]) == (
        "lr",
        pytest.approx(2e-3 * (figures["recommended_params"] / 1e8) ** -0.4, rel=0.4),
    )

    costs = charts(report)["settings/lr"].figure
    ends = [figures[f"recommended_{name}"] for name in ("params", "unique", "epochs")]
    ends[2] *= ends[1]
    highest = fit.predict(*ends, config={"lr": 3e-2}).loss / fit.predict(*ends).loss
    assert costs["data"][-2]["y"][-1] == pytest.approx(100 * (highest - 1), rel=0.05)
    name, loss = re.fullmatch(
        r"<b>(.*)</b>.*loss (\S+)", traces(costs)["cheaper runs"]["hovertext"][0]
    ).groups()
    assert float(loss) == pytest.approx(table.set_index("run")["loss"][name], rel=1e-3)

    trend = charts(report)["settings/lr/parameters"].figure["data"][1]
    assert np.polyfit(np.log(trend["x"]), trend["y"], 1)[0] == pytest.approx(-0.4, abs=0.1)

    live = split_curves(ONE_RUN)[0]
    panels = draw(live, advisor.advise(live), fit, fit.recommend(live.unique))
    assert {"map", "settings/lr"} <= panels.keys()
    for key in ("map", "settings/lr"):  # a run's page marks that run, and recommends no other
        assert {"this run", "recommended"} & traces(panels[key].figure).keys() == {"this run"}


def test_a_branch_shows_where_it_left_its_trunk_and_their_start_counts_once():
    trunk = run("trunk", [2, 1, 1.1, 1.2, 1.3, 1.4])
    report = build_report(
        pd.concat([trunk, run("cooled", [2, 1, 0.9, 0.8], trunk="trunk", branched_at=200.0)])
    )
    point = traces(charts(report)["curves/1"].figure)["branch point"]
    assert (point["x"], point["y"]) == ([2], [1])
    assert section(report, "runs").listing.details["branched from"].texts[0] == "trunk, after 2 epochs"
    assert "took 50% of the compute" in section(report, "curves").text  # 4 of 6 + 2 epochs


def test_a_scored_run_leads_with_its_score_and_its_forecast():
    score = 0.9 - 0.5 / np.arange(1, 9)
    rows = run("a", [2, 1, 0.9, 0.95, 1, 1.1, 1.2, 1.3], score=score, score_name="val_acc", planned=2000.0)
    report, advice = build_report(rows), advisor.advise(rows)
    first, second = (chart.figure for chart in section(report, "curves").charts)
    assert [figure["layout"]["yaxis"]["title"]["text"] for figure in (first, second)] == ["val_acc", "loss"]
    assert traces(first)["forecast"]["y"][1:] == pytest.approx(advice.score.band.loss, rel=1e-5)
    assert report.runs[0].sentence == advice.message
    assert "best val_acc" in section(report, "runs").listing.columns


RISING = [2, 1, 0.9, 0.95, 1, 1.1, 1.2, 1.3]
FALLING = 1 + 1 / np.arange(1, 9)


@pytest.mark.parametrize(
    ("rows", "headline", "best"),
    [
        (run("a", RISING), "Keep the checkpoint of epoch 3", "0.9000"),
        (run("a", FALLING), "Keep this run's last checkpoint", "1.125"),
        (run("a", FALLING, planned=2000.0), "This run is still improving", "1.125"),
        (run("a", RISING, planned=2000.0), "More epochs will make this run worse", "0.9000"),
        (
            run("a", 1 / np.array(RISING) - 0.2, loss_name="val_acc"),
            "Keep the checkpoint of epoch 3",
            "0.9111",
        ),
        (
            run("a", RISING, score_name="wer").rename(columns={"loss": "score"}),
            "Keep the checkpoint of epoch 3",
            "0.9000",
        ),
    ],
)
def test_a_lone_run_is_told_how_it_stands(rows, headline, best):
    answer = build_report(rows).answer
    assert (answer.headline, answer.tiles[0].value) == (headline, best)


def test_without_a_fit_the_best_run_leads_unless_the_runs_cannot_be_compared():
    rates = {"slow": (1.2, 0.9999), "good": (1.0, 0.99), "fast": (1.5, 0.9)}
    table = pd.concat(run(name, x * FALLING, **{"config.beta": beta}) for name, (x, beta) in rates.items())
    report = build_report(table.groupby("run").tail(1))
    assert report.answer.headline == "good has the best loss so far"
    assert "beta=0.99." in report.answer.sentences[0]
    assert section(report, "runs").listing.columns["beta"].texts == ["0.99", "0.9999", "0.9"]

    scores = table.rename(columns={"loss": "score"}).assign(score_name=table["run"] + "_error")
    report = build_report(scores)
    assert (report.answer.headline, report.answer.tiles) == ("No size or length can be recommended", ())
    assert "--metric" in report.answer.sentences[0]
    assert "best" not in section(report, "runs").text


def test_unrelated_tasks_get_no_answer_and_a_random_search_gets_its_best_run():
    rng = np.random.default_rng(0)
    levels = 10 ** rng.uniform(-2, 1, 40)
    search = pd.concat(run(f"r{n}", level * FALLING) for n, level in enumerate(levels))
    assert build_report(search).answer.headline == f"r{levels.argmin()} has the best loss so far"
    larger = search.assign(run="large " + search["run"], unique=1000.0, seen=10 * search["seen"])
    pooled = build_report(pd.concat([search, larger]))
    assert (pooled.answer.headline, pooled.answer.tiles) == ("No size or length can be recommended", ())
    assert [part.key for part in pooled.sections] == ["curves", "runs"]
    assert not any(run.expected for run in pooled.runs)


def test_a_log_with_no_evaluation_still_to_come_is_not_under_way():
    states = [
        build_report(run("a", FALLING, planned=planned)).runs[0].under_way for planned in (850.0, 900.0)
    ]
    assert states == [False, True]


def test_an_ended_run_is_forecast_by_its_own_curve_where_it_could_have_gone_on():
    def end(rows):
        forecast = traces(charts(build_report(rows))["curves/1"].figure).get("had it gone on")
        return forecast and (forecast["x"][-1], forecast["y"][-1])

    stopped = run("a", FALLING, planned=2000.0, status="stopped")
    assert end(stopped) == pytest.approx((20, advisor.advise(stopped).final.loss), rel=1e-5)
    epoch, loss = end(run("a", FALLING, planned=800.0, schedule="constant"))
    assert (epoch, loss) == (16, pytest.approx(1 + 1 / 16, rel=0.05))
    assert end(run("a", FALLING, planned=800.0, schedule="cosine")) is None


def test_every_other_ended_run_has_the_forecast_of_the_study(report):
    fit = advisor.fit(study_table())
    for ended in report.runs[1:]:
        curve = ended.curve
        longer = fit.predict(curve.params, curve.unique, 2 * curve.seen[-1])
        assert f"{longer.text()} if planned for {2 * ended.epochs:g} epochs" in ended.sentence


def test_a_sweep_of_sizes_alone_is_drawn_against_size():
    table = sweep(params=np.geomspace(1e7, 1e9, 6), unique=[1e9], epochs=[1])
    results = traces(charts(build_report(table))["sizes"].figure)["results"]
    assert (
        pytest.approx(table[["params", "loss"]].values, rel=1e-5) == np.array([results["x"], results["y"]]).T
    )


def test_an_advised_cooldown_is_drawn_with_its_forecast_and_is_one_of_the_choices():
    (curve,) = split_curves(ONE_RUN.head(8))
    cooldown = Cooldown(
        "ahead", 9e8, 12e8, 9, 12, None, None, "loss", advisor.Forecast(3.5, 3.4, 3.6), None, True, "Decay."
    )
    panels = draw(curve, replace(advisor.advise(curve), cooldown=cooldown), None, None)
    figure = panels["curve"].figure
    end = traces(figure)["cooldown"]
    assert (end["x"], end["y"]) == ([12], [3.5])
    assert figure["layout"]["yaxis"]["range"][0] < 3.4
    assert ["with a cooldown", 5e8, 12, "loss", 3.5, 3.4, 3.6] in media(panels)["advisor/choices"].data


def test_the_controls_offer_steps_of_two_and_a_table_gets_python_for_any_other(report):
    assert {"500M tokens", "1B tokens", "2B tokens", "4B tokens"} <= set(report.controls.data.values())
    assert {"5e19 FLOPs", "1e20 FLOPs", "2e20 FLOPs"} <= set(report.controls.compute.values())
    best = eval(report.answer.command, {"advisor": advisor, "table": study_table()})
    assert best.headline == report.answer.headline


def test_the_first_screen_says_what_the_forecast_rests_on(report):
    once = sweep(params=(1e7, 1e8, 1e9), unique=(1e8, 1e9, 1e10), epochs=[1])
    assert "No run has repeated" in build_report(once, unique="1B", brief=True).answer.sentences[0]
    assert not any(word in report.answer.sentences[0] for word in ("repeated", "cooldown"))

    runs = []
    for params in (1e3, 3e3, 1e4):
        hot = 1 + 1 / np.arange(1, 21) ** 0.5 + 10 / params**0.5
        own = {"params": params, "status": "finished"}
        runs.append(run(f"hot{params}", hot, schedule="constant", planned=2000.0).assign(**own))
        branch = {"trunk": f"hot{params}", "branched_at": 1600.0, "schedule": "cooldown", "planned": 2000.0}
        runs.append(run(f"cool{params}", hot - 0.02 * np.arange(-15, 5).clip(0), **branch).assign(**own))
    assert "ends with a cooldown" in build_report(pd.concat(runs), brief=True).answer.sentences[0]


def test_one_size_keeps_one_look_and_each_best_length_is_in_view():
    table = sweep(params=np.geomspace(1e7, 1e9, 11), unique=(1e8, 1e9), epochs=(1, 2, 4, 8), noise=0)
    table = table[(table["unique"] < 5e8) | (table["params"] > 1e8)]
    fit, looks, turns = advisor.fit(table, "penalty2"), {}, 0
    for chart in epochs_section(fit.evidence, fit.surface, fit.scale, "tokens").charts:
        for name, trace in traces(chart.figure).items():
            look = trace["marker"]["color"], trace["marker"]["symbol"][0]
            assert looks.setdefault(name, look) == look
        x, y = (chart.figure["layout"][axis] for axis in ("xaxis", "yaxis"))
        for line in (each for each in chart.figure["data"] if "best at" in each.get("hovertemplate", "")):
            at, turns = np.argmin(line["y"]), turns + 1
            assert line["x"][at] < 10 ** x["range"][1]
            assert line["y"][at] > (10 ** y["range"][0] if "type" in y else y["range"][0])
    assert turns > 3
    assert len(set(looks.values())) == len(looks) > 8


def test_a_tuned_score_is_drawn_in_its_own_terms_with_ticks_apart():
    table = tuned_table()
    table = table.assign(score=1 - table.pop("loss") / 10, score_name="val_acc")
    report, fit = build_report(table, brief=True), advisor.fit(table)
    words = [report.answer.text, *(part.text for part in report.sections if part.key != "next")]
    assert "loss" not in " ".join(words + [chart.caption for chart in report.charts])
    contours = charts(report)["map"].figure["data"][0]
    ticks = list(map(float, contours["colorbar"]["ticktext"]))
    assert (ticks, contours["colorscale"][-1][1]) == (sorted(ticks), SHADES[0])

    costs, best = charts(report)["settings/lr"].figure, report.answer.figures
    assert costs["layout"]["yaxis"]["title"]["text"] == "val_acc below the best"
    ends = [best[f"recommended_{name}"] for name in ("params", "unique", "seen")]
    config = {"lr": table["config.lr"].min(), "weight_decay": best["recommended_weight_decay"]}
    gap = fit.predict(*ends).loss - fit.predict(*ends, config=config).loss
    assert costs["data"][-2]["y"][0] == pytest.approx(gap, rel=0.1)
    for name in ("lr", "weight_decay"):
        axis = charts(report)[f"settings/{name}"].figure["layout"]["xaxis"]
        assert np.diff(axis["tickvals"]).min() > np.ptp(axis["range"]) / 7
        assert len(axis["tickvals"]) > 2


def test_a_run_that_is_off_track_is_drawn_over_what_was_foreseen():
    (curve,) = split_curves(ONE_RUN.head(8))
    epochs = np.arange(1.0, 61)
    foreseen = Band(*(np.full(60, level) for level in (3.0, 2.9, 3.1)), epochs)
    advice = replace(
        advisor.advise(curve),
        verdict=Verdict.IMPROVING,
        foreseen=foreseen,
        off_track=OffTrack("Check it.", 5.0, 0.02),
    )
    chart = draw(curve, advice, None, None)["curve"]
    drawn = traces(chart.figure)
    assert (chart.badge, drawn["off track since"]["x"]) == ("off track", [5, 5])
    assert chart.figure["data"][0] is drawn["foreseen by the study"]
    assert chart.figure["layout"]["yaxis"]["range"][0] < 2.9


def test_the_reasons_for_doubt_name_the_runs_that_the_command_names():
    answer = build_report(tuned_table(), unique="1B", compute=1e19, brief=True).answer
    assert answer.findings == advisor.fit(tuned_table()).recommend("1B", 1e19).findings != ()


def test_a_run_that_finished_while_learning_fast_is_told_what_more_would_buy():
    rows = run("a", 3 / np.arange(1, 9) ** 0.5, planned=800.0, schedule="linear", status="finished")
    (ended,), advice = build_report(rows).runs, advisor.advise(rows)
    assert (ended.state, advice.verdict) == ("finished", "finished")
    assert advice.action in ended.sentence
