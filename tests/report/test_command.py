import json
import shlex
import time

import pytest

from advisor import Study
from advisor.data.safe_text import printable, to_csv
from tests.report.studies import HOSTILE, study_table

ONE_RUN = study_table().tail(30)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs.csv").write_text(to_csv(ONE_RUN), newline="")


def test_a_file_gives_a_page_and_the_advice_as_safe_text(cli, tmp_path):
    outcome = cli("report", "runs.csv")
    assert f"{printable(HOSTILE)}: Epoch 30" in outcome.out
    assert "\x1b" not in outcome.out
    assert "Training curve" in (tmp_path / "advisor-report.html").read_text(encoding="utf-8")


def test_a_study_reports_from_python_and_as_json(cli, tmp_path):
    study = Study("store", "lm")
    study.add(study_table())
    study.configure(target_unique="1B", target_compute="1e20")
    answer = json.loads(cli("report", "store", "-o", "pages/lm.html", "--json").out)
    assert answer["report"] == str(tmp_path / "pages/lm.html")
    assert answer["figures"]["recommended_params"] == pytest.approx(study.recommend().params)
    page = study.report().read_text(encoding="utf-8")
    assert answer["headline"] in page
    assert f"advisor recommend {tmp_path / 'store'} --study lm --unique 1B --compute 1e20" in page


def test_watching_follows_the_file_outlasts_a_bad_moment_and_ends_on_a_still_page(cli, tmp_path, monkeypatch):
    pages = []
    contents = iter([to_csv(ONE_RUN), "run,par", to_csv(ONE_RUN.head(20))])

    def meanwhile(seconds):
        pages.append((tmp_path / "advisor-report.html").read_text(encoding="utf-8"))
        if (text := next(contents, None)) is None:
            raise KeyboardInterrupt
        (tmp_path / "runs.csv").write_text(text, newline="")

    monkeypatch.setattr(time, "sleep", meanwhile)
    outcome = cli("report", "runs.csv", "--watch")
    assert outcome.status == 0
    assert ["30 evaluations" in page for page in pages] == [True, True, True, False]
    assert all('"watching":[' in page for page in pages)
    assert outcome.err.count("keeps its last state") == 1
    last = (tmp_path / "advisor-report.html").read_text(encoding="utf-8")
    assert "20 evaluations" in last
    assert '"watching":null' in last


@pytest.mark.parametrize("made", [False, True])
def test_watching_a_store_waits_for_it_and_sees_new_runs(cli, tmp_path, monkeypatch, made):
    pages, additions = [], iter([ONE_RUN.head(10), ONE_RUN])
    if made:
        (tmp_path / "store").mkdir()

    def meanwhile(seconds):
        pages.append((tmp_path / "advisor-report.html").read_text(encoding="utf-8"))
        if (table := next(additions, None)) is None:
            raise KeyboardInterrupt
        Study("store", "lm").add(table)

    monkeypatch.setattr(time, "sleep", meanwhile)
    assert cli("report", "store", "--watch").status == 0
    for page, words in zip(pages, ["no evaluations yet", "10 evaluations", "30 evaluations"], strict=True):
        assert words in page


@pytest.mark.parametrize("start", [None, "", "run,params,unique,seen,loss\n"])
def test_watching_may_start_before_the_runs_and_ignores_half_a_row(cli, tmp_path, monkeypatch, start):
    pages, file = [], tmp_path / "new.csv"
    if start is not None:
        file.write_text(start)

    def meanwhile(seconds):
        pages.append((tmp_path / "advisor-report.html").read_text(encoding="utf-8"))
        if len(pages) == 3:
            raise KeyboardInterrupt
        whole = to_csv(ONE_RUN[["run", "params", "unique", "seen", "loss"]].assign(run="a"))
        file.write_text(whole + "a,5e8,1e8,31e8,0." * (len(pages) == 2), newline="")  # half a row

    monkeypatch.setattr(time, "sleep", meanwhile)
    assert cli("report", file, "--watch").status == 0
    assert "no evaluations yet" in pages[0]
    assert "30 evaluations" in pages[1]
    assert pages[2] == pages[1]


@pytest.mark.parametrize(
    "options", [["--law", "penalty2"], ["--flops-factor", "8"], ["--unit", "examples", "--classes", "50000"]]
)
def test_every_answer_of_the_controls_is_that_of_the_command_beside_it(cli, tmp_path, monkeypatch, options):
    table = study_table().drop(columns="unit").rename(columns={"loss": "how good"})
    (tmp_path / "my sweep.csv").write_text(to_csv(table), newline="")
    pages = []
    monkeypatch.setattr("advisor.api.report.write_page", lambda report, path: pages.append(report))
    assert cli("report", "my sweep.csv", "--column", "loss=how good", *options).status == 0
    monkeypatch.chdir(tmp_path.parent)
    controls = pages[0].controls
    assert len({answer.headline for answer in controls.answers.values()}) > 10
    (shown,) = (section for section in pages[0].sections if section.key == "next")
    planned = json.loads(cli(*shlex.split(shown.command)[1:], "--json").out)
    assert (shown.listing is None) == (planned["settled"] or not planned["runs"])
    assert planned["settled"] or shown.text.startswith(planned["message"])
    for answer in list(controls.answers.values())[::13]:
        told = json.loads(cli(*shlex.split(answer.command)[1:], "--json").out)
        assert [
            answer.figures[f"recommended_{name}"] for name in ("params", "epochs", "loss")
        ] == pytest.approx([told["params"], told["epochs"], told["forecast"]["loss"]], rel=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "runs.csv"], "one HTML file"),
        (["--watch", "--every", "0"], "--every must be a positive"),
        (["--workspace"], "--project ENTITY/PROJECT"),
        (["--project", "lm"], "add --wandb"),
        (["--unique", "lots"], "'lots'"),
        (["--recipe", "adam"], "no run has the recipe"),
        (["--law", "murphy"], "murphy"),
        (["--law", "murphy", "--watch"], "murphy"),
        (["--metric", "bleu"], "no run has recorded 'bleu'"),
    ],
)
def test_bad_requests_write_nothing(cli, tmp_path, options, message):
    outcome = cli("report", "runs.csv", *options)
    assert outcome.status == 2
    assert message in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["runs.csv"]
