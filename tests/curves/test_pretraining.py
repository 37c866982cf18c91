"""Smooth single passes, alone and in a ladder."""

import numpy as np
import pandas as pd
import pytest

import advisor
from advisor import Fit, advise
from advisor.api.replay import replay
from advisor.data.curves import split_curves
from advisor.live.alerts import Said, next_alert
from benchmarks.large_runs import first_runs, in_a_study
from tests.curves.runs import falling, history, noisy, table

SHARES = np.arange(1, 41) / 40
RATE = 0.1 + 0.45 * (1 + np.cos(np.pi * SHARES))
FAULT = 1.02 ** ((SHARES - 0.2) / 0.05).clip(0, 1)


def pretrained(params, multiple, seed=0):
    tokens = 20 * params * multiple
    effective = tokens * np.cumsum(RATE) / RATE.sum()
    loss = (2.2 + 150 * params**-0.3 + 900 * effective**-0.36) * (1 + 0.035 * RATE)
    run = {"run": f"{params:g}x{multiple}", "params": params, "unique": tokens}
    return table(noisy(loss, 3e-4, seed), 1, schedule="cosine", lr=RATE, **run)


LADDER = pd.concat(
    pretrained(params, multiple, seed)
    for seed, (params, multiple) in enumerate((x, y) for x in (3e7, 6e7, 1.2e8) for y in (1, 2, 4))
)
ROWS = pretrained(2.4e8, 2, 99)


@pytest.fixture(scope="module")
def fit():
    return advisor.fit(LADDER)


def width(final):
    return np.log(final.high / final.low) / 2


def test_a_first_run_is_forecast_sharply_and_left_to_finish():
    said = history(ROWS)
    assert said[9].final.loss == pytest.approx(ROWS.loss.iloc[-1], rel=0.015) and width(said[9].final) < 0.035
    assert not any(advice.should_stop or advice.action or advice.averaging for advice in said)
    assert said[-1].verdict == "finished"


def test_the_training_loss_of_a_single_pass_changes_nothing():
    logged = ROWS.assign(train_loss=noisy(ROWS.loss, 0.05))
    assert advise(logged[:10]).final == advise(ROWS[:10]).final


def test_watching_a_run_narrows_its_forecast_and_keeps_it_right(fit):
    finals = [
        fit.predict(2.4e8, ROWS.planned[0], ROWS.planned[0]),
        *(advise(ROWS[:n], fit).final for n in (4, 10, 20)),
    ]
    errors = [abs(np.log(final.loss / ROWS.loss.iloc[-1])) for final in finals]
    assert max(errors) < errors[0] + 0.001 and errors[-1] < 0.002
    assert width(finals[-1]) < width(finals[0]) / 2


def test_a_sound_run_stays_in_its_foreseen_band(fit):
    said = history(ROWS, fit)
    band = said[3].foreseen
    later = ROWS[3:]
    low, high = (np.interp(SHARES[3:], band.epochs, x) for x in (band.low, band.high))
    assert ((low < later.loss) & (later.loss < high)).mean() > 0.8
    assert not any(advice.off_track for advice in said)
    assert advise(ROWS[:10]).foreseen is None


def test_a_fault_is_dated_and_sized_and_stops_nothing(fit):
    said = history(ROWS.assign(loss=ROWS.loss * FAULT)[:32], fit, metric="val_loss")
    assert not any(advice.off_track for advice in said[:8]) and all(advice.off_track for advice in said[15:])
    fault = said[19].off_track
    assert fault.since_epoch == pytest.approx(0.21, abs=0.04) and fault.excess == pytest.approx(
        0.02, abs=0.006
    )
    assert all(words in fault.message for words in ("val_loss", "of the plan", "Check", "another task"))
    assert not any(advice.should_stop for advice in said)
    assert said[-1].final.loss == pytest.approx(1.02 * ROWS.loss.iloc[-1], rel=0.01)


@pytest.mark.parametrize("factor", [np.where(SHARES == 0.4, 1.1, 1), 0.9])
def test_neither_a_spike_nor_a_better_run_is_off_track(fit, factor):
    assert not any(advice.off_track for advice in history(ROWS.assign(loss=ROWS.loss * factor), fit))


def test_a_run_of_another_task_is_off_track_from_its_start(fit):
    shared = Fit.from_bytes(fit.to_bytes())
    fault = advise(ROWS.assign(loss=ROWS.loss * 1.2)[:10], shared).off_track
    assert "from its start" in fault.message and fault.excess == pytest.approx(0.2, abs=0.02)


def test_a_level_within_the_surfaces_own_doubt_is_no_fault(fit):
    factor = fit.predict(2.4e8, ROWS.planned[0], ROWS.planned[0]).high / ROWS.loss.iloc[-1]
    assert factor > 1.01
    assert not any(advice.off_track for advice in history(ROWS.assign(loss=ROWS.loss * factor)[:20], fit))


def test_a_fault_that_raises_the_training_loss_is_not_taken_for_overfitting():
    def run(params, fault=1.0):
        loss = noisy(falling() * (params / 1e7) ** -0.05, 0.001, int(params) % 97) * fault
        return table(loss, 10, run=f"{params:g}", params=params, train_loss=0.9 * loss)

    study = advisor.fit(pd.concat(run(params) for params in np.geomspace(3e6, 1e8, 8)))
    said = history(run(2e7, np.where(SHARES > 0.2, 1 + SHARES, 1)), study)[15:]
    assert all(advice.off_track and not advice.early_word for advice in said)


def test_runs_of_another_schedule_foresee_no_course(fit):
    assert advise(ROWS.assign(schedule="wsd", loss=ROWS.loss * FAULT)[:20], fit).off_track is None


def test_a_scored_run_is_watched_by_its_loss():
    def scored(rows):
        return rows.assign(score=1 - rows.loss / 8, score_name="accuracy")

    assert advise(scored(ROWS.assign(loss=ROWS.loss * FAULT))[:20], advisor.fit(scored(LADDER))).off_track


def test_it_is_said_once_as_a_warning(fit):
    rows, said, alerts = ROWS.assign(loss=ROWS.loss * FAULT), Said(), []
    for count, advice in enumerate(history(rows, fit), 1):
        said, alert = next_alert(said, advice, split_curves(rows[:count])[0])
        alerts += [alert] if alert else []
    assert [(alert.title, alert.is_warning) for alert in alerts] == [("Run is off track", True)]


def test_a_replay_shows_it():
    runs = replay(pd.concat([LADDER, ROWS.assign(loss=ROWS.loss * FAULT)])).runs
    assert [run.run for run in runs if run.off_track] == [ROWS.run[0]]


def test_a_real_ladder(data):
    runs = pd.read_csv(data / "large" / "olmo_ladder.csv.gz").query("params < 1e9")
    alone, informed = first_runs(runs), in_a_study(runs)
    assert alone["25% error"] < 1 and alone["25% half-width"] < 3 and alone["given up"] < 0.1
    assert informed["50% error"] < informed["before error"] and informed["fault caught"] > 90


@pytest.mark.parametrize("seed", range(6))
def test_any_run_in_a_ladder_gets_ordered_forecasts(fit, seed):
    random = np.random.default_rng(seed)
    rows = pretrained(10 ** random.uniform(6, 10), random.choice([0.1, 2, 50]))[:: random.choice([1, 3, 13])]
    loss = noisy(rows.loss * random.choice([0.2, 1, 5]), random.choice([0, 0.01, 0.3]), seed)
    for advice in history(rows.assign(loss=loss), fit):
        for band in filter(None, (advice.final, advice.band, advice.foreseen)):
            assert np.all(
                (band.low > 0) & (band.low <= band.loss) & (band.loss <= band.high) & (band.high < np.inf)
            )
        assert advice.off_track is None or advice.off_track.excess >= 0.01


def test_a_live_run_hears_of_a_fault_once_and_trains_on(tmp_path):
    advisor.Study(tmp_path, "ladder").add(LADDER.assign(unit="tokens"))
    plan = {"params": 2.4e8, "unique": ROWS.planned[0], "planned": ROWS.planned[0], "schedule": "cosine"}
    with advisor.Recorder(tmp_path, "ladder", unit="tokens", **plan) as run:
        for seen, loss, rate in zip(ROWS.seen, ROWS.loss * FAULT, RATE, strict=True):
            run.record(seen, loss, lr=rate)
            run.flush()
            assert not run.should_stop
    assert [alert.title for alert in run.news] == ["Run is off track"]
    assert (run.scalars["advisor/off_track"], run.summary["advisor/verdict"]) == (1, "finished")


def test_a_training_loss_that_is_mostly_noise_changes_nothing():
    rows = ROWS.assign(unique=ROWS.planned / 4)
    assert advise(rows.assign(train_loss=noisy(rows.loss, 0.1))[:20]).final == advise(rows[:20]).final
