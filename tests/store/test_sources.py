"""Sources and base models in tables, and on their way through a study."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from advisor import AdvisorError, Study
from advisor.data.curves import split_curves
from advisor.store.adding import Added


def mixture(seen=(100, 200), **columns):
    facts = {"run": "a", "params": 5, "weight.code": 0.25, "unique.code": 10}
    return pd.DataFrame(facts | {"seen": seen, "loss": [3 - each / 1000 for each in seen]} | columns)


def test_a_table_of_mixtures_and_plain_runs_comes_back_as_it_was_added(store, tmp_path):
    plain = mixture(run="b", unique=50, base_model="bert", tuning="lora", validation_size=150)
    others = [plain.drop(columns=["weight.code", "unique.code"]), mixture(run="c", **{"weight.code": 0.0})]
    study = Study(store, "s")
    assert study.add(pd.concat([mixture(), *others])) == Added(3, 6)
    study.copy_to(tmp_path / "copy")
    exported = pd.read_csv(io.StringIO(study.table().to_csv(index=False)))
    for curves in (study.curves(), Study(tmp_path / "copy").curves(), split_curves(exported)):
        assert curves.unique.tolist() == [160, 50, 200] and curves.epoch_size.tolist() == [40, 50, 200]
        assert [curve.scarcest for curve in curves] == ["code", None, None]
        assert (curves[1].choice, curves[1].validation_size, curves[1].sources) == ("bert + lora", 150, {})
    assert study.add(exported) == Added(0, 0)


def test_a_mixtures_log_that_has_grown_is_the_same_run(study):
    study.add(mixture(status="running"))
    assert study.add(mixture([100, 200, 400])) == Added(0, 1)
    assert study.runs()[["unique", "epochs"]].to_numpy().tolist() == [[310, 10]]


def test_a_stored_run_gains_its_sources_but_other_weights_make_another_run(study):
    study.add(mixture(unique=160).drop(columns=["weight.code", "unique.code"]))
    assert study.add(mixture()) == Added(0, 0) and study.runs().epochs[0] == 5
    assert study.add(mixture(unique=160, **{"weight.code": 0.5})) == Added(1, 2)


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        (mixture().drop(columns="weight.code"), "lacks weight.code"),
        (mixture(**{"weight.code": 25}), "from 0 to 1"),
        (mixture(**{"weight.web": 0.9}), "add up to 1.15"),
        (mixture(**{"unique.code": -1}), "size of source 'code'"),
        (mixture(**{"weight.code": np.nan}), "unique must be a positive number"),
    ],
)
def test_bad_sources_are_refused(study, table, complaint):
    with pytest.raises(AdvisorError, match=complaint):
        study.add(table)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.none() | st.integers(1, 300), st.integers(0, 5)), min_size=1, max_size=4))
def test_distinct_data_and_epochs_agree_with_a_count(sources):
    """Of 200 tokens, each source gives ten for every twentieth of the weight, and goes round its own."""
    table = mixture([200]).drop(columns=["weight.code", "unique.code"])
    drawn, epochs = [], []
    for name, (size, twentieths) in enumerate(sources):
        table = table.assign(**{f"weight.{name}": twentieths / 20, f"unique.{name}": size})
        drawn += [(name, token % (size or 200)) for token in range(10 * twentieths)]
        epochs += [10 * twentieths / size] if size and twentieths else []
    curves = split_curves(table)
    assert curves.unique[0] == pytest.approx(len(set(drawn)) + 200 - len(drawn))
    assert 200 / curves.epoch_size[0] == pytest.approx(200 / curves[0].epoch_size)
    assert 200 / curves.epoch_size[0] == pytest.approx(max(epochs, default=1))
