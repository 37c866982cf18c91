import os
import shutil
from contextlib import contextmanager
from dataclasses import replace

import pytest

from advisor.api.report import build_report, write_page
from advisor.data.safe_text import printable
from tests.report.studies import HOSTILE, study_table


@pytest.fixture(scope="module")
def browser():
    executable = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if executable is None:
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") == "1" else pytest.skip)("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-background-networking"])


@contextmanager
def opened(browser, path, width=1280, fake_clock=False):
    """The page, offline. Any error, dialog or request for another file fails the test."""
    trouble = []
    with browser.new_context(viewport={"width": width, "height": 800}, offline=True) as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url != path.as_uri() and trouble.append(request.url))
        if fake_clock:
            page.clock.install()
        page.goto(path.as_uri())
        page.wait_for_selector("[aria-busy=false]", timeout=120_000)
        yield page
    assert trouble == []


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_leads_with_the_advice_and_draws_every_chart_within_the_screen(
    browser, overview, tmp_path, width
):
    with opened(browser, write_page(overview, tmp_path / "report.html"), width) as page:
        assert page.inner_text("h1") == overview.lead.title
        assert page.locator("h1").bounding_box()["y"] < 200
        drawn = page.eval_on_selector_all(
            ".chart",
            "charts => charts.map(chart => [chart.querySelectorAll('.trace').length, chart.scrollWidth])",
        )
        assert len(drawn) == sum(len(section.charts) for section in overview.sections) > 15
        assert all(traces > 0 and 100 < wide < width for traces, wide in drawn)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert "more epochs hurt" in page.inner_text("#map .legend")


def test_names_stay_text_and_the_table_sorts(browser, overview, tmp_path):
    short = replace(overview, sections=[part for part in overview.sections if part.key in ("curves", "runs")])
    with opened(browser, write_page(short, tmp_path / "report.html")) as page:
        for place in (".scope strong", "#runs td", "#curves h3 span", ".warnings li"):
            assert page.text_content(place).startswith(printable(HOSTILE))
        assert page.locator("img").count() == 0
        page.click("#runs th >> text=params")
        assert page.inner_text("#runs td.number") == "10M"
        page.click("#runs th >> text=params")
        assert page.inner_text("#runs td.number") == "1B"


def test_a_watched_page_follows_its_file(browser, tmp_path):
    empty = study_table().head(0)
    path = write_page(build_report(empty, name="before"), tmp_path / "report.html", refresh=30)
    with opened(browser, path, fake_clock=True) as page:
        assert page.inner_text("h1") == "This study has no evaluations yet"
        write_page(build_report(empty, name="after"), path)
        with page.expect_navigation():
            page.clock.fast_forward(30_000)
        assert page.inner_text(".scope strong") == "after"
