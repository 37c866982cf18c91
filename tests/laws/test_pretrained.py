import numpy as np
import pandas as pd
import pytest

import advisor
from advisor.data.arrays import Points
from benchmarks.fine_tuning import line_error
from tests.synthetic import fine_tunes

AMOUNTS = 100 * 2 ** np.arange(12)


@pytest.mark.parametrize("half", [500, 30_000])
def test_a_curve_may_steepen_or_flatten(half):
    runs = fine_tunes(AMOUNTS, half=half, beta=0.45)
    fitted, held = runs[:8], runs[8:]
    said = advisor.fit(fitted).predict(held.params, held.unique, held.seen)
    assert np.sqrt(np.mean(np.log(said.loss / held.loss) ** 2)) < line_error(fitted, held)
    assert ((said.low < held.loss) & (held.loss < said.high)).all()


def test_choices_of_one_size_keep_their_own_levels_and_share_a_shape():
    full = fine_tunes(AMOUNTS[:8]).assign(base_model="bert")
    lora = full[:3].assign(tuning="lora", loss=1.15 * full.loss[:3])
    fit = advisor.fit(pd.concat([full, lora], ignore_index=True))
    points = Points.of(1e8, AMOUNTS[7], AMOUNTS[7], choice=["bert", "bert + lora", "untried"])
    centre, variance = fit.surface.moments(points)
    assert np.exp(centre[:2]) == pytest.approx(full.loss[7] * np.array([1, 1.15]), rel=0.1)
    assert centre[1] > centre[0] + 0.04
    assert variance[0] < variance[1] < variance[2]
    assert not fit.evidence.left_out
    assert not {"narrow-sizes", "misfit", "runs-disagree"} & {x.code for x in fit.findings}


def test_a_new_choice_starts_a_new_fit():
    runs = fine_tunes(AMOUNTS, params=[1e8, 2e8, 3e8])
    refit = advisor.fit(runs[:25], previous=advisor.fit(runs[:24]))
    assert refit.surface.form.choices == ("model0", "model1", "model2")


def test_rectified_recovers_its_constants():
    constants = advisor.fit(fine_tunes(AMOUNTS, noise=0), "rectified", draws=0).constants
    root = 1e3**0.5
    assert constants == pytest.approx({"E": 0.2, "B": 0.8 * root, "D_l": root, "beta": 0.5}, rel=1e-3)
