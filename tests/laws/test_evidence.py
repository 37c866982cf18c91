import numpy as np
import pandas as pd
import pytest

import advisor
from advisor.api.evidence import evidence_for
from advisor.api.tables import select_runs
from tests.synthetic import sweep


def curve(run="a", epochs=16, **columns):
    seen = 1000.0 * np.arange(1, epochs + 1)
    rows = {
        "run": run,
        "params": 100,
        "unique": 1000,
        "seen": seen,
        "loss": 2 + 1000 / seen,
        "planned": 16000,
    }
    return pd.DataFrame(rows | columns)


def evidence(*tables, law="chinchilla"):
    return evidence_for(select_runs(pd.concat(tables)), law)


def end_points(losses, **columns):
    return pd.DataFrame({"params": 100, "unique": 1000, "seen": 1000, "loss": losses} | columns)


@pytest.mark.parametrize("columns", [{"schedule": "constant"}, {"schedule": "plateau"}, {"lr": 0.01}])
def test_checkpoints_count_under_an_open_ended_rate(columns):
    found = evidence(curve(epochs=8, **columns))
    assert found.points.epochs.tolist() == [1, 2, 3, 4, 6, 8]
    np.testing.assert_allclose(found.loss, 2 + 1 / found.points.epochs)


@pytest.mark.parametrize("columns", [{"schedule": "cosine"}, {"lr": np.linspace(1, 0, 16)}, {}])
def test_otherwise_only_the_end_point_counts(columns):
    assert evidence(curve(**columns)).points.epochs.tolist() == [16]


def test_an_abandoned_decaying_run_is_never_taken_as_finished():
    abandoned = curve(epochs=6, schedule="cosine", status="failed")
    assert evidence(abandoned).left_out == {"unfinished": 1}
    assert (evidence(abandoned, law="auto").doubt > 0).all()


@pytest.mark.parametrize("last", [np.nan, np.inf, 1e4])
def test_a_diverged_run_stays_out(last):
    found = evidence(curve("ok"), curve("bad", schedule="constant", loss=[3.0] * 15 + [last]))
    assert found.names == ("ok",) and found.left_out == {"diverged": 1}


def test_seeds_stay_and_a_badly_tuned_replicate_goes():
    assert evidence(end_points([3.0, 3.01, 3.02, 3.5])).loss.tolist() == [3.0, 3.01, 3.02]


def test_of_several_logged_rates_the_best_stays_with_its_seeds():
    runs = end_points([3.0, 3.004, 3.01, 3.012], **{"config.lr": [1, 1, 2, 2]})
    assert evidence(runs).loss.tolist() == [3.0, 3.004]


def test_kaplan_takes_each_runs_best_loss():
    assert evidence(curve(loss=2.0 + np.abs(np.arange(16) - 5)), law="kaplan").loss.tolist() == [2.0]


@pytest.mark.parametrize(
    ("table", "error", "words"),
    [
        (sweep().head(4), advisor.NotEnoughData, "needs 5 results.*there are 4"),
        (pd.DataFrame(), advisor.NotEnoughData, "there are 0"),
        (sweep().assign(loss=-1.0), advisor.NotEnoughData, "positive loss"),
        (sweep().drop(columns="unique"), advisor.AdvisorError, "lacks unique"),
        (sweep().assign(params=0), advisor.AdvisorError, "params must be a positive number, but row 0"),
        (sweep().assign(loss="low"), advisor.AdvisorError, "column loss must hold numbers"),
        (sweep().assign(recipe=["a", "b"] * 60), advisor.AdvisorError, r"choose among \['a', 'b'\]"),
        (sweep().assign(unit=["tokens", "examples"] * 60), advisor.AdvisorError, "different unit"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(table, error, words):
    with pytest.raises(error, match=words):
        advisor.fit(table)


def test_runs_with_no_recipe_inform_every_recipe():
    assert len(advisor.fit(sweep().assign(recipe=["a", "b", None] * 40), recipe="a").evidence) == 80
