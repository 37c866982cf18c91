import pandas as pd
import pytest

import advisor
from advisor.api.tables import select_runs
from advisor.data.recipes import family, regularisation_part
from tests.synthetic import sweep


def under(*recipes):
    """Each recipe is a name, or the start of one with the weight decay that completes it."""
    runs, parts = sweep(epochs=(1, 16)), []
    for recipe in recipes:
        start, decay = (recipe, None) if isinstance(recipe, str) else recipe
        name = start + regularisation_part({"weight_decay": decay})
        parts.append(
            runs.assign(
                recipe=name, run=[f"{name} {n}" for n in runs.index], **{"config.weight_decay": decay}
            )
        )
    return pd.concat(parts)


@pytest.mark.parametrize(
    ("name", "shared", "decay", "dropout"),
    [
        ("adamw-cosine-wd0.1-dropout0.2", "adamw-cosine", 0.1, 0.2),
        ("sgd-multistep-wd5e-05", "sgd-multistep", 5e-5, 0),
        ("adamw+muon-wsd", "adamw+muon-wsd", 0, 0),
        ("adamw-linear-dropout0.1-ia3-continued", "adamw-linear-ia3-continued", 0, 0.1),
        ("adamw-linear-wd0.1", "adamw-linear", 0.1, 0.3),
        ("adamw-linear-wd0.15", "adamw-linear-wd0.15", 0.1, 0),
    ],
)
def test_a_family_leaves_out_what_the_config_states(name, shared, decay, dropout):
    assert family(name, {"weight_decay": decay, "dropout": dropout}) == shared


def test_two_decays_are_pooled_under_any_optimizer():
    runs = select_runs(under(("ranger-cosine", 0.1), ("ranger-cosine", 0.01)))
    assert runs.recipe == "ranger-cosine*" and set(runs.config["weight_decay"]) == {0.1, 0.01}


@pytest.mark.parametrize(
    "names", [("wd0.1", "wd1.6"), ("base-wd0.1", "base-wd1"), ("adam-cosine", "sgd-cosine")]
)
def test_other_names_still_split(names):
    with pytest.raises(advisor.AdvisorError, match="recipe="):
        select_runs(under(*names))


def test_a_family_is_chosen_whole_and_a_stored_name_alone():
    runs = under(("adamw-cosine", 0), ("adamw-cosine", 0.1), ("sgd-cosine", 0.1), ("sgd-cosine", 1))
    assert select_runs(runs, "adamw-cosine").recipes == ["adamw-cosine"]
    assert select_runs(runs, "adamw-cosine*").recipes == ["adamw-cosine", "adamw-cosine-wd0.1"]
    assert select_runs(runs, "sgd-cosine").recipes == ["sgd-cosine-wd0.1", "sgd-cosine-wd1"]
    assert len(select_runs(runs[runs.recipe.str.startswith("sgd")]).recipes) == 2


def test_a_run_of_one_step_does_not_split_a_study():
    brief = {"run": "brief", "params": 1e7, "unique": 512, "seen": 512, "planned": 512, "loss": 9.0}
    brief |= {"recipe": "adamw-constant", "config.seen_per_step": 512}
    assert select_runs(pd.concat([under("adamw-cosine"), pd.DataFrame([brief])])).recipe == "adamw-cosine"
