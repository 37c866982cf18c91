import json
import os
import shlex
import shutil
import time
from contextlib import contextmanager
from dataclasses import replace

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from advisor.api.report import build_report, write_page
from advisor.data.safe_text import printable, to_csv
from tests.report.studies import HOSTILE, study_table, tuned_table

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    executable = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if executable is None:
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") == "1" else pytest.skip)("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-background-networking"])


@contextmanager
def opened(browser, path, width=1280, fake_clock=False, **options):
    """The page, offline. Any error, dialog or request for another file fails the test."""
    trouble = []
    with browser.new_context(viewport={"width": width, "height": 800}, offline=True, **options) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on(
            "request", lambda request: request.url.startswith(path.as_uri()) or trouble.append(request.url)
        )
        if fake_clock:
            page.clock.install()
        page.goto(path.as_uri())
        drawn(page)
        yield page
    assert trouble == []


def drawn(page):
    page.wait_for_selector("[aria-busy=false]")


def only(report, *keys):
    """With fewer charts to draw."""
    return replace(report, study_sections=tuple(part for part in report.study_sections if part.key in keys))


def names(page):
    return page.locator("#runs td:first-child").all_text_contents()


def test_a_phone_shows_every_chart_within_its_width_and_keeps_names_in_view(browser, report, tmp_path):
    with opened(browser, write_page(report, tmp_path / "report.html"), 360) as page:
        assert page.inner_text("h1") == report.answer.headline
        assert page.locator("h1").bounding_box()["y"] < 300
        charts = page.eval_on_selector_all(
            ".chart",
            """charts => charts.map(chart => ({
                traces: chart.querySelectorAll('.trace').length,
                width: chart.scrollWidth,
                labels: [...chart.querySelectorAll('.xtick text')].map(label => label.getBoundingClientRect())
                    .filter(box => box.width).flatMap(box => [box.left, box.right]),
            }))""",
        )
        assert len(charts) == len(list(report.charts)) > 15
        assert all(chart["traces"] > 0 and 100 < chart["width"] < 360 for chart in charts)
        assert all(chart["labels"] == sorted(chart["labels"]) for chart in charts)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        dots = page.eval_on_selector_all(
            "#laws .chart", "all => all.map(x => x.querySelectorAll('.point').length)"
        )
        assert len(set(dots)) == 1  # even those beyond the axes
        assert "more epochs hurt" in page.inner_text("#map .legend")
        page.eval_on_selector("#runs .scroll", "table => table.scrollLeft = 1000")
        name = page.locator("#runs td").first.bounding_box()
        assert 0 < name["x"] < name["x"] + name["width"] < 200


def test_the_controls_move_the_headline_the_tiles_and_the_map(browser, report, tmp_path):
    star = "chart => chart.data.filter(trace => trace.name == 'recommended').flatMap(t => [t.x[0], t.y[0]])"
    with opened(browser, write_page(only(report), tmp_path / "report.html"), color_scheme="dark") as page:
        for control, choice in (("#data", (0, report.controls.chosen[1])), ("#compute", (0, 0))):
            before, answer = page.inner_text("h1"), report.controls.answers[choice]
            page.select_option(control, index=0)
            drawn(page)
            assert page.inner_text("h1") == answer.headline != before
            assert page.locator(".tiles .value").all_inner_texts() == [tile.value for tile in answer.tiles]
            assert page.eval_on_selector("#map .chart", star) == pytest.approx(
                [answer.figures["recommended_epochs"], answer.figures["recommended_params"]], rel=1e-4
            )
        assert "Forecast loss on 500M unique tokens" in page.inner_text("#map h3")

        paper = "chart => [chart.layout.paper_bgcolor, getComputedStyle(chart.parentElement).backgroundColor]"
        assert page.eval_on_selector("#map .chart", paper) == ["#171d26", "rgb(23, 29, 38)"]
        page.click("#theme")
        drawn(page)
        assert page.eval_on_selector("#map .chart", paper) == ["#ffffff", "rgb(255, 255, 255)"]


def test_twice_the_data_at_half_the_compute_moves_all_the_page_and_outlives_a_reload(browser, tmp_path, cli):
    (tmp_path / "my runs.csv").write_text(to_csv(tuned_table()), newline="")
    report = build_report(tmp_path / "my runs.csv", unique="1.5B", compute=1e19)
    star = "chart => chart.data.at(-1).hovertext[0]"
    with opened(browser, write_page(only(report), tmp_path / "report.html")) as page:
        before = page.eval_on_selector("#settings .chart", star)
        page.select_option("#data", label="3B tokens")
        page.select_option("#compute", label="5e18 FLOPs")
        drawn(page)
        told = json.loads(cli(*shlex.split(page.inner_text("#answer .command code"))[1:], "--json").out)
        assert told["message"].startswith(page.inner_text("h1"))
        assert (told["unique"], told["compute"] <= 5e18) == (3e9, True)
        assert (
            page.eval_on_selector("#settings .chart", star) == f"recommended: lr={told['config']['lr']:.3g}"
        )
        assert page.eval_on_selector("#settings .chart", star) != before
        assert page.locator("#next table").count() == 0
        assert page.inner_text("#next .command code").endswith("--unique 3B --compute 5e18")
        page.reload()
        assert told["message"].startswith(page.inner_text("h1"))


def test_larger_runs_leave_a_watcher_their_choice_and_their_place(browser, tmp_path):
    table = study_table().head(36)
    first = only(build_report(table[table["unique"] < 5e9]), "runs")
    second = only(build_report(study_table(), earlier=first.controls), "runs")
    assert second.answer.figures["recommended_unique"] > first.answer.figures["recommended_unique"]
    assert second.warnings  # which lengthen the top of the page
    path, top = (
        write_page(first, tmp_path / "report.html", watching=(5, 90)),
        "x => x.getBoundingClientRect().top",
    )
    with opened(browser, path, fake_clock=True) as page:
        page.select_option("#data", label="500M tokens")
        page.eval_on_selector("#frontier", "section => section.scrollIntoView()")
        question, before = (
            page.inner_text(".sentence").partition(". ")[0],
            page.eval_on_selector("#frontier", top),
        )
        with page.expect_navigation():
            write_page(second, path, watching=(5, 90))
            page.clock.fast_forward(5_000)
        drawn(page)
        assert page.inner_text(".sentence").startswith(question)
        assert page.eval_on_selector("#frontier", top) == pytest.approx(before, abs=2)
        expect(page.locator("#moved")).to_be_hidden()

        write_page(only(build_report(study_table(), unique="1T", compute=1e22)), path)
        page.reload()
        expect(page.locator("#moved")).to_contain_text("does not offer your choice of 500M tokens")


def test_names_stay_text_and_a_row_opens_its_curve(browser, report, tmp_path):
    with opened(browser, write_page(only(report, "curves", "runs"), tmp_path / "report.html")) as page:
        page.click("#runs td.number")
        drawn(page)
        for place in (".scope strong", "#runs td", "#curves h3 button", ".warnings button", "dialog h2"):
            assert page.text_content(place) == printable(HOSTILE)
        assert page.locator("img").count() == 0
        assert page.inner_text("dialog > p") == report.warnings[0]
        assert "constant" in page.inner_text("dialog dl")
        lines = page.eval_on_selector("dialog .chart", "chart => chart.data.map(trace => trace.name)")
        assert {"observed", "forecast"} <= set(lines)
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_be_hidden()


def lone_runs(count):
    """Too few sizes and lengths for a fit, and one evaluation each."""
    rows = [(f"run-{n}", 1e6, 1e6, 1e6, 2 + n / 1e4, f"opt{n % 7}", n) for n in range(count)]
    table = pd.DataFrame(
        rows, columns=["run", "params", "unique", "seen", "loss", "config.optimizer", "config.seed"]
    )
    return only(build_report(table), "runs")


def test_search_and_sort_reach_every_run(browser, tmp_path):
    with opened(browser, write_page(lone_runs(1200), tmp_path / "report.html")) as page:
        page.eval_on_selector("#runs .scroll", "table => table.scrollTop = table.scrollHeight")
        expect(page.locator("#runs tbody tr")).to_have_count(1200)
        page.fill("#search", "RUN-119 optimizer=opt2")
        assert names(page) == ["run-1192", "run-1199"]
        page.fill("#search", "seed=1")
        assert names(page) == ["run-1"]
        page.fill("#search", "run-1199")
        page.click("#runs td")
        expect(page.locator("dialog > p")).to_contain_text("The last loss was 2.120")
        page.keyboard.press("Escape")
        page.fill("#search", "")
        for first in ("run-0", "run-1199"):
            page.click("#runs th >> text=loss")
            assert names(page)[0] == first


def test_a_search_compares_numbers_as_numbers(browser, tmp_path):
    settings = {"config.lr": [1e-3, 1e-4, 1.5e-3], "config.weight_decay": [1.6, 1, 0.1]}
    table = pd.DataFrame({"run": list("abc"), "params": [1e6, 2e6, 1e7], "loss": [1.0, 2, 3], **settings})
    report = only(build_report(table.assign(unique=1e6, seen=1e6)), "runs")
    found = {"weight_decay=1": "b", "lr=1e-3": "a", "LR=0.00010": "b", "params=1M": "a", "params>=2m": "bc"}
    with opened(browser, write_page(report, tmp_path / "report.html")) as page:
        for search, runs in (found | {"config.lr<1e-3": "b", "lr=": "abc", "nothing=1": ""}).items():
            page.fill("#search", search)
            assert names(page) == list(runs), search


def test_a_watched_page_changes_only_with_its_runs_keeps_its_place_and_tells_of_a_stall(browser, tmp_path):
    path = write_page(lone_runs(100), tmp_path / "report.html", watching=(5, 90))
    place = "table => [table.getBoundingClientRect().top, table.scrollTop]"
    with opened(browser, path, fake_clock=True) as page:
        page.click("#runs th >> text=loss")
        page.click("#runs th >> text=loss")
        page.evaluate(
            "window.first = true; scrollTo(0, 50); document.querySelector('.scroll').scrollTop = 700"
        )
        page.clock.fast_forward(100_000)
        expect(page.locator("#updated")).to_contain_text("Stalled")
        os.utime(path, (time.time() + 100,) * 2)
        expect(page.locator("#updated")).to_contain_text("Last updated")
        assert page.evaluate("window.first")
        top, _ = page.eval_on_selector("#runs .scroll", place)

        with page.expect_navigation():
            write_page(lone_runs(101), path, watching=(5, 90))
            page.clock.fast_forward(5_000)
        drawn(page)
        assert names(page)[0] == "run-100"
        assert page.eval_on_selector("#runs .scroll", place) == pytest.approx([top, 700], abs=1)
