import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from plotly.graph_objects import Figure

import advisor
from advisor.report.notebook import Figures
from tests.report.studies import HOSTILE, study_table


def test_the_example_notebook_runs_and_shows_sentences_tables_and_figures(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(Path(__file__).parents[2] / "examples" / "tour.ipynb", 4)
    NotebookClient(notebook, startup_timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [cell.outputs[-1].data for cell in notebook.cells if cell.cell_type == "code"]
    study, fit, best, listing, loss_map, curve, advice, plan = shown
    assert "has 9 runs" in study["text/html"]
    assert "'map'" in listing["text/plain"]
    assert all("application/vnd.plotly.v1+json" in figure for figure in (loss_map, curve))
    for result in (study, fit, best, advice, plan):
        assert "<table>" in result["text/html"]
        assert len(result["text/plain"]) < 1200
        assert not re.search(r"\d\.\d{7}|np\.float|array\(", result["text/plain"] + result["text/html"])


def test_a_users_text_stays_text(tmp_path):
    study = advisor.Study(tmp_path, "<b>lm</b>")
    study.add(study_table().tail(30))
    for result in (study, advisor.advise(study.table(), metric=HOSTILE)):
        assert "&lt;img" in result._repr_html_()
        assert not re.search("<img|<b>|\x1b", result._repr_html_())


def test_every_figure_of_the_report_is_a_plotly_figure(report):
    figures = Figures(report)
    assert set(figures) == {chart.key for chart in report.charts if chart.run is None} | {f"curve/{HOSTILE}"}
    assert isinstance(figures["map"], Figure)
    assert figures["frontier/size"].layout.title.text == "Best size"
    with pytest.raises(KeyError, match=r"among Figures.*frontier/size"):
        figures["mop"]
