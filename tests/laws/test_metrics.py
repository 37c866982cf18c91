"""Any recorded metric can be fitted, and answers come back in its own terms."""

import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import advisor
from advisor.data.curves import split_curves
from advisor.data.metrics import is_score, mode_of
from advisor.data.scales import MetricScale
from tests.synthetic import sweep

RUNS = sweep()
HIDDEN = RUNS.params == RUNS.params.max()
# Each is a function of the loss, so the truth is known.
METRICS = {
    "val_acc": lambda loss: 1 - loss / 12,
    "top1": lambda loss: 100 - 100 * loss / 12,
    "val_wer": lambda loss: loss / 12,
    "val_ppl": np.exp,
    "psnr": lambda loss: 30 - 10 * np.log10(loss),
    "gaussian_nll": lambda loss: np.log(loss) - 3,
    "wiki_bpb": lambda loss: loss / 3,
}
TABLE = RUNS.assign(**{f"metric.{name}": of(RUNS.loss) for name, of in METRICS.items()})
SCORED = RUNS.assign(score=1 - RUNS.loss / 12, score_name="accuracy", mode="max")


@pytest.mark.parametrize(
    ("name", "mode", "score"),
    [
        ("val_loss", "min", False),
        ("val/dice_loss", "min", False),
        ("valLoss", "min", False),
        ("eval_perplexity", "min", False),
        ("val_rmse", "min", False),
        ("eval_wer", "min", True),
        ("top5_error", "min", True),
        ("val_acc/dataloader_idx_0", "max", True),
        ("val_MulticlassF1Score", "max", True),
        ("metrics/mAP50-95(B)", "max", True),
        ("eval_rougeL", "max", True),
        ("matthews correlation", "max", True),
        *((name, "max", True) for name in ("val_mIoU", "val/MeanIoU", "IoU", "val_nDCG@10", "val_R2Score")),
        *((name, "max", True) for name in ("BLEUScore", "val_ROCAUC", "hit@10", "val_PeakSignalNoiseRatio")),
        ("val_IoULoss", "min", False),
        ("neg_mean_squared_error", "max", True),
        ("val_neg_log_loss", "max", True),
        ("val_neg_loss", "min", False),
        ("grad_accum", None, False),
        ("eval_runtime", None, False),
        ("power", None, False),
    ],
)
def test_a_name_tells_which_way_is_better(name, mode, score):
    assert (mode_of(name), is_score(name)) == (mode, score)


@pytest.mark.parametrize("name", ["val_r2", "val_mcc"])
def test_a_score_that_some_runs_take_below_zero_is_still_never_forecast_above_one(name):
    score = 1 - (RUNS.loss - 0.98 * RUNS.loss.min()) / (RUNS.loss.quantile(0.9) - RUNS.loss.min())
    assert score.min() < 0
    forecast = advisor.fit(RUNS.assign(**{name: score}), metric=name).predict(1e11, 1e13, 1e13)
    assert 0.9 < forecast.loss <= forecast.high <= 1


@pytest.mark.parametrize("name", METRICS)
def test_a_larger_model_is_forecast_in_the_metrics_own_terms(name):
    hidden = TABLE[HIDDEN]
    truth = hidden[f"metric.{name}"].to_numpy()
    forecast = advisor.fit(TABLE[~HIDDEN], metric=name).predict(hidden.params, hidden.unique, hidden.seen)
    assert ((forecast.low <= forecast.loss) & (forecast.loss <= forecast.high)).all()
    assert np.median(abs(forecast.loss - truth)) < 0.1 * TABLE[f"metric.{name}"].std()
    assert np.mean((forecast.low < truth) & (truth < forecast.high)) > 0.7


def test_a_score_is_recommended_for_at_its_highest():
    by_loss = advisor.fit(SCORED, metric="loss").recommend("400M", 1e19)
    best = advisor.fit(SCORED, metric="accuracy").recommend("400M", 1e19)
    assert best.forecast.loss == pytest.approx(1 - by_loss.forecast.loss / 12, abs=0.01)
    assert best.forecast.low < best.forecast.loss < best.forecast.high
    assert "accuracy 0." in best.message


def test_a_target_is_given_as_a_score():
    fit = advisor.fit(SCORED, metric="score")
    target = fit.recommend("400M", 1e19).forecast.loss - 0.02
    assert fit.recommend("400M", loss=target).forecast.loss == pytest.approx(target, abs=0.002)
    with pytest.raises(advisor.AdvisorError, match="no run can have"):
        fit.recommend("400M", loss=75)


def test_a_negative_interval_is_readable():
    message = advisor.fit(TABLE, metric="gaussian_nll").recommend("400M", 1e19).message
    assert re.search(r"gaussian_nll -\d\.\d+ \(-\d\.\d+ to -\d\.\d+\)", message)


def test_a_study_draws_a_metric_whose_name_tells_no_mode(tmp_path):
    study = advisor.Study(tmp_path, "quality")
    study.add(RUNS.assign(**{"metric.quality": 1 - RUNS.loss / 12}))
    assert "map" in study.figures(metric="quality", mode="max")


def test_runs_with_a_score_alone_are_fitted_by_it():
    assert advisor.fit(SCORED.drop(columns="loss")).scale.name == "accuracy"


def test_a_plain_column_can_be_the_metric_and_an_unknown_one_needs_a_mode():
    table = RUNS.assign(quality=-RUNS.loss)
    with pytest.raises(advisor.AdvisorError, match="higher or a lower quality"):
        advisor.fit(table, metric="quality")
    row = table.iloc[len(table) // 2]
    forecast = advisor.fit(table, metric="quality", mode="max").predict(row.params, row["unique"], row.seen)
    assert forecast.loss == pytest.approx(row.quality, rel=0.03)


def test_a_missing_metric_lists_those_recorded():
    with pytest.raises(advisor.AdvisorError, match=r"no run has recorded 'f1'.*loss, score, accuracy"):
        advisor.fit(SCORED, metric="f1")


def test_runs_that_lack_the_metric_or_diverged_are_left_out():
    table = SCORED.copy()
    table.loc[table.index[:5], "score"] = np.nan
    table.loc[table.index[5], "loss"] = np.nan
    table["loss_name"] = "val_loss"
    fit = advisor.fit(table, metric="accuracy")
    assert len(fit.evidence.names) == len(table) - 6
    assert fit.evidence.left_out == {"diverged": 1}


def test_a_shared_fit_keeps_its_metric():
    fit = advisor.fit(SCORED, metric="accuracy")
    shared = advisor.Fit.from_bytes(fit.to_bytes())
    assert shared.predict(1e8, 1e9, 2e9).loss == pytest.approx(fit.predict(1e8, 1e9, 2e9).loss)


def test_commands_take_a_metric(cli, tmp_path):
    SCORED.to_csv(tmp_path / "runs.csv", index=False)
    asked = ("--params", "100M", "--unique", "1B", "--epochs", 2, "--metric", "accuracy", "--json")
    answer = json.loads(cli("predict", tmp_path / "runs.csv", *asked).out)
    assert answer["loss"] == pytest.approx(advisor.fit(SCORED, metric="score").predict(1e8, 1e9, 2e9).loss)


@given(st.floats(0.01, 0.99), st.sampled_from(["min", "max"]), st.sampled_from(["linear", "exp"]))
def test_a_scale_gives_back_what_it_took(value, mode, link):
    scale = MetricScale("x", mode, link, origin=1.001 if mode == "max" else -0.001)
    assert scale.from_loss(scale.to_loss(value)) == pytest.approx(value)


def test_curves_are_the_same_by_run_and_by_column():
    curves = split_curves(TABLE.assign(run=np.arange(len(TABLE)), **{"config.lr": 0.1}))
    again = curves.select(np.array([7, 2]))
    for first, second in zip(again, (curves[7], curves[2]), strict=True):
        assert (first.run, first.params, first.config) == (second.run, second.params, {"lr": 0.1})
        assert (first.loss, first.metrics["psnr"]) == (second.loss, second.metrics["psnr"])
