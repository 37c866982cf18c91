"""Every page's Python samples run in order, and so do its commands that read runs.csv."""

import re
import shlex
from pathlib import Path

import pytest

import advisor
from tests.synthetic import sweep

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These run until they are interrupted.
ENDLESS = ("--watch",)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_samples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sweep().to_csv("runs.csv", index=False)
    namespace = {"__name__": "sample"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        words = shlex.split(line.split(" > ")[0], comments=True)
        if words[:1] == ["advisor"] and "runs.csv" in words and not set(words) & set(ENDLESS):
            outcome = cli(*words[1:])
            assert outcome.status == 0, f"{line}\n{outcome.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings], target


def test_the_api_reference_lists_every_public_name():
    listed = re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert set(advisor.__all__) <= set(listed)
