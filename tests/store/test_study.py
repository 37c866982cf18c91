"""A study's settings, and the advice that it hands on."""

from inspect import signature

import numpy as np
import pytest

import advisor
from advisor import AdvisorError, Study
from advisor.data.settings import Settings, Size
from tests.store.examples import lines
from tests.synthetic import sweep


def test_settings_are_shared_changed_one_at_a_time_and_cleared(store):
    one, other = Study(store, "s"), Study(store.address, "s")
    one.configure(classes=np.int64(50257), target_unique="1.5B", tolerance=0.01)
    other.configure(target_compute="1e21", tolerance=None)
    assert one.settings == Settings(classes=50257, target_unique=1.5e9, target_compute=1e21)
    before = lines(store)
    one.configure(classes="50,257", target_unique=1.5e9)
    assert lines(store) == before


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ({"s": "124M"}, Size("s", 124e6)),
        ({"s": {"params": 124e6, "width": 768}}, Size("s", 124e6, {"width": 768})),
        ([{"name": "s", "params": "124M", "config": {"width": 768}}], Size("s", 124e6, {"width": 768})),
        ([Size("s", 124e6)], Size("s", 124e6)),
        (np.array([124_000_000]), Size("124M", 124e6)),
    ],
)
def test_sizes_as_people_write_them(study, sizes, expected):
    assert study.configure(sizes=sizes).sizes == (expected,)
    assert study.configure(sizes=None).sizes == ()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"vocab": 5}, "not a setting"),
        ({"classes": 1}, "at least 2"),
        ({"classes": 2.5}, "classes"),
        ({"ceiling": float("nan")}, "ceiling must be a finite"),
        ({"target_unique": "lots"}, "not a number"),
        ({"params_convention": "some"}, "params_convention"),
        ({"sizes": {"s": {"width": 3}}}, "needs a name and params"),
        ({"unit": "examples"}, "counts data in tokens"),
    ],
)
def test_a_bad_setting_changes_nothing(study, bad, message):
    study.configure(unit="tokens")
    with pytest.raises(AdvisorError, match=message):
        study.configure(tolerance=0.1, **bad)
    assert study.settings == Settings(unit="tokens")


def test_the_name_may_be_left_out_only_where_there_is_one_study(study):
    study.configure(classes=2)
    assert Study(study.store).name == "s"
    Study(study.store, "t").configure(classes=2)
    with pytest.raises(AdvisorError, match="holds s, t"):
        Study(study.store)


def test_advice_is_that_of_the_table_and_settings(study, tmp_path):
    study.add(sweep())
    settings = study.configure(target_unique="200B", target_compute="1e23")
    direct = advisor.fit(sweep(), settings=settings)
    assert study.fit().predict(1e8, 1e9, 4e9).loss == pytest.approx(direct.predict(1e8, 1e9, 4e9).loss)
    assert study.recommend().params == pytest.approx(direct.recommend("200B", "1e23").params)
    planned = study.plan(budget=1e22, count=1)
    assert planned[0].params == advisor.plan(sweep(), budget=1e22, count=1, settings=settings)[0].params
    assert study.ask(max_runs=10_000).params > 0 and len(study.store.leases("s")) == 1
    assert "<html" in study.report(tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("verb", "function", "left_out"),
    [
        (Study.fit, advisor.fit, ""),
        (Study.recommend, advisor.Fit.recommend, ""),
        (Study.plan, advisor.plan, "pending fit"),
        (Study.ask, advisor.plan, "pending count fit branches"),
    ],
)
def test_a_verb_takes_the_options_of_its_function_with_the_same_defaults(verb, function, left_out):
    def defaults(of):
        skipped = ["self", "table", "settings", *left_out.split()]
        return {name: each.default for name, each in signature(of).parameters.items() if name not in skipped}

    assert defaults(function).items() <= defaults(verb).items()
