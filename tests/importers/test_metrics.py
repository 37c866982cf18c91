import math

import pandas as pd
import pytest

from advisor import AdvisorError
from advisor.data.safe_text import to_csv

SIZES = {"params": "1M", "unique": "1000"}
LOG = """epoch,step,train_acc,val_precision,val_acc,val_gain,val_loss,val_loss_step
0,99,0.9,0.1,0.5,7,0,
,3,,,,,,8
1,199,0.9,0.2,0.6,8,-0.25,
"""
NAMES = ["loss_name", "score_name", "mode"]


def test_a_log_gives_its_loss_its_score_and_every_other_validation_metric(read):
    table = read(LOG, "metrics.csv", values=SIZES).table
    assert table.iloc[0][NAMES].tolist() == ["val_loss", "val_acc", "max"]
    assert table.filter(regex="^(loss|score|metric.*)$").to_dict("list") == {
        "loss": [0, -0.25],
        "score": [0.5, 0.6],
        "metric.val_precision": [0.1, 0.2],
        "metric.val_gain": [7, 8],
    }


def test_all_of_it_survives_an_export(read):
    table = read(LOG, "metrics.csv", values=SIZES).table
    pd.testing.assert_frame_equal(read(to_csv(table)).table, table)


def test_another_score_is_chosen_by_option_and_an_unknown_one_needs_its_mode(read):
    options = {"name": "metrics.csv", "columns": {"score": "val_gain"}}
    with pytest.raises(AdvisorError, match="higher val_gain is better; say so with --set mode=max"):
        read(LOG, values=SIZES, **options)
    table = read(LOG, values=SIZES | {"mode": "min"}, **options).table
    assert table.iloc[0][["score", "score_name", "mode", "metric.val_acc"]].tolist() == [
        7,
        "val_gain",
        "min",
        0.5,
    ]


@pytest.mark.parametrize(
    ("settings", "score"),
    [
        ("monitor: val_gain\nmode: min", ["val_gain", "min"]),
        ("monitor: val_loss\nmode: min", ["val_acc", "max"]),
        ("scheduler: {mode: min}\ncheckpoint: {monitor: val_acc, mode: max}", ["val_acc", "max"]),
        ("mode: train", ["val_acc", "max"]),
    ],
)
def test_a_monitored_metric_is_the_score(read, tmp_path, settings, score):
    (tmp_path / "hparams.yaml").write_text(settings)
    assert read(LOG, "metrics.csv", values=SIZES).table.iloc[0][NAMES[1:]].tolist() == score


def test_a_run_may_have_only_a_score(read):
    table = read(
        "epoch,step,loss,val_wer\n0,49,5,\n0,99,,40%\n1,199,,30%\n", "metrics.csv", values=SIZES
    ).table
    assert table[["seen", "score"]].to_numpy().tolist() == [[1000, 0.4], [2000, 0.3]]
    assert table.iloc[0][["train_loss", "mode"]].tolist() == [5, "min"]
    assert table["loss"].isna().all()


def test_a_loss_may_go_by_its_own_name(read):
    table = read("epoch,step,val_nll,val_acc\n0,99,-1,0.5\n", "metrics.csv", values=SIZES).table
    assert table.iloc[0][["loss", "loss_name", "score"]].tolist() == [-1, "val_nll", 0.5]


@pytest.mark.parametrize(
    ("header", "picked"),
    [
        ("val_loss,val_precision,val_f1", ["val_loss", "val_f1"]),
        ("val_loss,val_acc5,val_acc1", ["val_loss", "val_acc1"]),
        ("loss,val_nll,val_constraint_acc", ["val_nll", "val_constraint_acc"]),
        (
            "val_loss/dataloader_idx_1,val_loss/dataloader_idx_0,val_f1",
            ["val_loss/dataloader_idx_0", "val_f1"],
        ),
    ],
)
def test_a_log_is_judged_by_what_the_callback_would_pick(read, header, picked):
    table = read(f"epoch,step,{header}\n0,99,0.1,0.2,0.3\n", "metrics.csv", values=SIZES).table
    assert table.iloc[0][NAMES[:2]].tolist() == picked


def test_a_score_on_a_row_of_its_own_joins_the_loss_of_its_step(read):
    text = "run,step,tokens_seen,val_loss,val_f1\na,10,1M,3,\na,10,1M,,0.5\na,20,2M,,0.6\na,20,2M,2,\n"
    assert read(text, values=SIZES).table["score"].tolist() == [0.5, 0.6]


@pytest.mark.parametrize(
    ("header", "cells", "found"),
    [
        ("accuracy,val_size", "0.9,500", {"score": 0.9}),
        ("PIQA acc,ARC acc", "70,40", {"metric.PIQA acc": 70, "metric.ARC acc": 40}),
        ("score,score_name", "0.2,wer", {"score": 0.2}),
        ("score,mode", "0.2,max", {"score": 0.2}),
        ("score,mode", "0.2,train", {"metric.score": 0.2}),
        ("val_ppl,precision", "20,16", {"metric.val_ppl": 20}),
    ],
)
def test_the_metrics_of_a_table(read, header, cells, found):
    table = read(f"N,D,T,loss,{header}\n1M,2M,2M,3,{cells}").table
    assert table.filter(regex="^(score|metric.*)$").iloc[0].to_dict() == found


def test_a_converted_perplexity_is_not_named_as_one(read):
    table = read("N,D,T,val_ppl\n1M,2M,2M,20", perplexity=True).table
    assert table["loss"].tolist() == [math.log(20)]
    assert "loss_name" not in table


def test_a_running_best_is_not_the_score(read):
    text = "epoch,step,val/acc_best,val/acc,val/loss\n0,99,.5,.5,3\n1,199,.5,.4,4\n"
    assert read(text, "metrics.csv", values=SIZES).table["score"].tolist() == [0.5, 0.4]
