import pandas as pd
import pytest

import advisor
from advisor.api.tables import select_runs
from advisor.data.recipes import family, regularisation
from tests.synthetic import sweep


def under(*recipes):
    runs = sweep(epochs=(1, 16))
    stated = {name: {f"config.{key}": x for key, x in regularisation(name).items()} for name in recipes}
    return pd.concat(
        [
            runs.assign(recipe=name, run=[f"{name} {n}" for n in runs.index], **stated[name])
            for name in recipes
        ]
    )


@pytest.mark.parametrize(
    ("name", "shared", "decay", "dropout"),
    [
        ("adamw-cosine-wd0.1-dropout0.2", "adamw-cosine*", 0.1, 0.2),
        ("sgd-multistep-wd5e-05", "sgd-multistep*", 5e-5, 0),
        ("adamw+muon-wsd", "adamw+muon-wsd*", 0, 0),
        ("adamw-linear-dropout0.1-ia3-continued", "adamw-linear-ia3-continued*", 0, 0.1),
    ],
)
def test_a_derived_name_states_its_regularisation(name, shared, decay, dropout):
    assert family(name, {"weight_decay": decay, "dropout": dropout}) == shared.rstrip("*")
    assert regularisation(name) == {"weight_decay": decay, "dropout": dropout}


@pytest.mark.parametrize(
    "names", [("wd0.1", "wd1.6"), ("base-wd0.1", "base-wd1"), ("adam-cosine", "sgd-cosine")]
)
def test_other_names_still_split(names):
    with pytest.raises(advisor.AdvisorError, match="recipe="):
        select_runs(under(*names))


def test_a_family_is_chosen_whole_and_a_stored_name_alone():
    runs = under("adamw-cosine", "adamw-cosine-wd0.1", "sgd-cosine-wd0.1", "sgd-cosine-wd1")
    assert select_runs(runs, "adamw-cosine").recipes == ["adamw-cosine"]
    assert select_runs(runs, "adamw-cosine*").recipes == ["adamw-cosine", "adamw-cosine-wd0.1"]
    assert select_runs(runs, "sgd-cosine").recipes == ["sgd-cosine-wd0.1", "sgd-cosine-wd1"]
    assert len(select_runs(runs[runs.recipe.str.startswith("sgd")]).recipes) == 2


def test_a_run_of_one_step_does_not_split_a_study():
    brief = {"run": "brief", "params": 1e7, "unique": 512, "seen": 512, "planned": 512, "loss": 9.0}
    brief |= {"recipe": "adamw-constant", "config.seen_per_step": 512}
    assert select_runs(pd.concat([under("adamw-cosine"), pd.DataFrame([brief])])).recipe == "adamw-cosine"
