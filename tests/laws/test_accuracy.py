"""Accuracy on the tuning sweeps, to catch a regression. Gating on the held-out ones would wear them out."""

import json

import pytest

from advisor.forecast.surface.auto.calibration import CALIBRATION, FILE, Calibration
from benchmarks import forecasts, recommendations
from benchmarks.sweeps import tables
from benchmarks.training import calibration


@pytest.fixture(scope="module")
def sweeps():
    return tables.read_sweeps(tables.TUNING)


def test_auto_beats_the_published_laws_with_honest_intervals(sweeps):
    grids = {name: tables.end_points(curves) for name, curves in sweeps.items()}
    auto, law = (
        forecasts.summarise(forecasts.extrapolate(grids, forecaster))
        for forecaster in (forecasts.by_law("auto"), forecasts.by_law("saturating", draws=0))
    )
    assert (law.error / auto.error > [2, 1.2]).all()
    assert auto.coverage.between(0.83, 0.99).all() and (auto.width < 3.5).all()


def test_a_sweep_of_one_length_covers_the_others(sweeps):
    coverage = recommendations.one_length({name: sweeps[name] for name in ("code_cosine", "arm_onecycle")})
    assert coverage.coverage.between(0.75, 0.995).all()


def test_trained_recommendations_match_the_best_checkpoint(sweeps, monkeypatch):
    monkeypatch.setattr(recommendations, "DESIGNS", recommendations.DESIGNS[1:])
    runs = recommendations.trained({name: sweeps[name] for name in ("code_cosine", "markov_wsd")})
    assert runs.excess.mean() < 0.015 and runs.excess.max() < 0.04 and runs.holds.mean() > 0.6


def test_the_calibration_names_what_it_was_trained_on():
    trained_on = json.loads(FILE.read_text("utf-8"))["trained_on"]
    own = {name.removeprefix("tuning/"): x for name, x in trained_on.items() if name.startswith("tuning/")}
    assert own and all(calibration.provenance(tables.TUNING / name) == x for name, x in own.items())
    assert not any(held in name for held in tables.files_in(tables.HELD_OUT) for name in trained_on)


def test_its_trainer_refuses_to_train_on_less_unless_told_to(tmp_path, capsys):
    arguments = ["--data", str(tmp_path), "--steps", "1", "--out", str(tmp_path / "new.json")]
    with pytest.raises(SystemExit):
        calibration.main(arguments)
    assert "--allow-partial" in capsys.readouterr().err and not (tmp_path / "new.json").exists()
    others = [name for name in tables.files_in(tables.TUNING) if name != "code_once"]
    calibration.main([*arguments, "--allow-partial", "--without", *others])
    assert Calibration.read(tmp_path / "new.json").priors.shape == CALIBRATION.priors.shape
