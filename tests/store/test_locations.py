"""What a location means, and that its password goes nowhere."""

import copy
import logging
import pickle
import sys
import traceback
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor import AdvisorError, Study
from advisor.data.secrets import hide_password
from advisor.store import StoreUnavailable, open_store, sql
from tests.store.examples import points, read, run
from tests.store.postgres import PASSWORD, free_port


def test_the_default_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert open_store().location == str(tmp_path / "advisor_runs")
    monkeypatch.setenv("ADVISOR_STORE", "shared")
    assert open_store().location == str(tmp_path / "shared")


@pytest.mark.parametrize("relative", ["runs", "sqlite:///deep/runs.db"])
def test_a_relative_store_stays_put_when_the_directory_changes(tmp_path, monkeypatch, relative):
    monkeypatch.chdir(tmp_path)
    store = open_store(relative)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    store.append("s", [run()])
    assert len(read(open_store(store.address))) == 1
    assert list((tmp_path / "elsewhere").iterdir()) == []


def test_under_hydra_the_store_is_in_the_launch_directory(tmp_path, monkeypatch):
    settings = SimpleNamespace(runtime=SimpleNamespace(cwd=str(tmp_path)))
    hydra = SimpleNamespace(HydraConfig=SimpleNamespace(initialized=lambda: True, get=lambda: settings))
    monkeypatch.setitem(sys.modules, "hydra.core.hydra_config", hydra)
    assert open_store().location == str(tmp_path / "advisor_runs")


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("sqlite://", "needs a file"),
        ("s3://bucket/runs", "cannot be kept in s3"),
        ("mysql://u:Hunter2@127.0.0.1/db", "cannot be kept in mysql"),
        ("postgresql:/u:Hunter2@127.0.0.1/db", "cannot read the URL"),
        ("postgresql://u:Hunter2@127.0.0.1:port/db", "cannot read the URL"),
        ("postgresql://u:Hunter2/db", "cannot read the URL"),
        ("postgresql://u:a@Hunter2@127.0.0.1/db", "%40"),
        ("postgresql://u@127.0.0.1:1/db?password=a@Hunter2", "%40"),
        ("host=127.0.0.1 password=Hunter2", "a folder or a URL"),
        ("u:Hunter2@127.0.0.1:5432/db", "a folder or a URL"),
    ],
)
def test_a_bad_location_is_refused_without_its_password(location, message):
    with pytest.raises(AdvisorError, match=message) as refusal:
        open_store(location)
    assert "Hunter2" not in "".join(traceback.format_exception(refusal.value))


def test_a_file_is_not_a_folder_store(tmp_path):
    (tmp_path / "runs.db").touch()
    with pytest.raises(AdvisorError, match="for SQLite write sqlite:///"):
        open_store(tmp_path / "runs.db").studies()


@given(st.text(min_size=1))
def test_any_password_is_hidden(password):
    for typed in (quote(password, safe=""), password):
        assert hide_password(f"postgresql://u:{typed}@h:5/db") == "postgresql://u:***@h:5/db"
    option = f"postgresql://h/db?password={quote(password, safe='')}&a=b"
    assert hide_password(option) == "postgresql://h/db?password=***&a=b"


def test_failures_and_logs_never_show_the_password(postgres, new_address, cli, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "sqlalchemy")
    good = new_address("postgres")
    study = Study(good, "s")
    study.store.append("s", [run(), *points("a", [1])])
    shown = [
        study,
        study.store,
        pickle.dumps(study),
        cli("study", good),
        cli("copy", good, tmp_path / "copy"),
    ]
    for bad in (
        good.replace(PASSWORD, PASSWORD + "x"),
        postgres.url("missing"),
        f"{good}?unknown_option=1",
        f"postgres://u@127.0.0.1:{free_port()}/db?password={PASSWORD}",
    ):
        with pytest.raises(StoreUnavailable) as failure:
            open_store(bad).studies()
        outcome = cli("runs", bad)
        assert outcome.status == 2 and outcome.err.count("\n") == 1
        shown += [traceback.format_exception(failure.value), outcome]
    assert PASSWORD not in repr(shown) + caplog.text


def test_a_copied_or_pickled_study_finds_its_password_again(new_address, monkeypatch):
    study = Study(new_address("postgres"), "s")
    study.configure(classes=3)
    assert copy.deepcopy(study).settings.classes == 3
    for variable, value in [("ADVISOR_STORE", study.store.address), ("PGPASSWORD", PASSWORD)]:
        with monkeypatch.context() as another_process:
            another_process.setattr(sql, "_OPENED", {})
            another_process.setenv(variable, value)
            assert pickle.loads(pickle.dumps(study)).settings.classes == 3
