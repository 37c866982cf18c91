"""A DataFrame as people really hold it gives what a clean one does, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest

import advisor
from advisor.api.tables import load_runs
from advisor.data.curves import split_curves
from tests.synthetic import sweep

RUNS = sweep(epochs=(1, 4, 16))


@pytest.mark.parametrize(
    ("column", "written", "meant"),
    [
        ("status", "FINISHED", "finished"),
        ("status", "completed", "finished"),
        ("status", "crashed", "failed"),
        ("status", "", None),
        ("schedule", "Constant ", "constant"),
        ("schedule", "CosineAnnealingLR", "cosine"),
        ("schedule", "mine", "mine"),
        ("recipe", 7.0, "7"),
    ],
)
def test_words_are_read_as_they_are_in_a_file(column, written, meant):
    assert getattr(split_curves(RUNS.assign(**{column: written}))[0], column) == meant


def test_a_study_takes_the_words_that_a_fit_does(tmp_path):
    table = RUNS.assign(status="Completed", unit="Images", classes="1k")
    study = advisor.Study(tmp_path, "vision")
    study.add(table)
    for fit in (study.fit(), advisor.fit(table)):
        assert (len(fit.evidence), fit.settings.unit, fit.settings.classes) == (len(RUNS), "examples", 1000)


def test_a_duration_counts_in_seconds():
    assert split_curves(RUNS.assign(seconds=pd.Timedelta("1h")))[0].seconds.tolist() == [3600]


@pytest.mark.parametrize("recipe", [1, "1"])
def test_a_numbered_recipe_is_found_by_number_or_text(recipe):
    assert len(load_runs(RUNS.assign(recipe=RUNS.index % 2)).of_recipe(recipe).curves) == len(RUNS) // 2


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (RUNS.assign(status="great"), "status is one of running, finished.*not 'great'"),
        (RUNS.assign(unit="bytes"), "unit is one of tokens, examples"),
        (pd.concat([RUNS, RUNS.loss], axis=1), "several columns named loss"),
    ],
)
def test_what_cannot_be_read_is_named(table, message):
    with pytest.raises(advisor.AdvisorError, match=message):
        advisor.fit(table)


def test_settings_take_counts_as_they_are_typed():
    assert advisor.Settings(classes="50k", target_unique="2B") == advisor.Settings(
        None, 50_000, target_unique=2e9
    )


@pytest.mark.parametrize("unique", [[1e9, 2e9], object()])
def test_what_is_no_count_is_refused_by_name(unique):
    with pytest.raises(advisor.AdvisorError, match=r"unique is .*not a number"):
        advisor.fit(RUNS).recommend(unique)


def test_a_blank_weight_decay_is_zero_only_beside_recipes_named_for_one():
    recipes = ["adamw-cosine-wd0.1", "adamw-cosine", "mine", "mine"]
    runs = sweep().head(4).assign(recipe=recipes, **{"config.weight_decay": [0.1, np.nan, 0.1, np.nan]})
    np.testing.assert_array_equal(load_runs(runs).config["weight_decay"], [0.1, 0.0, 0.1, np.nan])
