"""A mixture's sources, a fine-tune's base model and the size of its validation set."""

import io
import json

import pandas as pd
import pytest

from advisor import AdvisorError, Study
from advisor.data.curves import split_curves
from advisor.data.sources import Source
from advisor.importers.tables import read_planned_runs, read_table

MIXED = """run,params,seen,loss,weight.code,unique.code,weight.web,base_model,validation_size
a,1M,1000,2.5,0.5,100,0.5,gpt2,2k
b,1M,1000,2.7,0,100,1,gpt2,2k
"""
CODE = {"code": Source(100, 0.5)}


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "xlsx", "parquet", "json", "jsonl"])
def test_every_table_format_holds_them(tmp_path, suffix):
    frame, path = pd.read_csv(io.StringIO(MIXED)), tmp_path / f"runs.{suffix}"
    if suffix.startswith("json"):
        frame.to_json(path, orient="records", lines=suffix == "jsonl")
    else:
        getattr(frame, {"xlsx": "to_excel", "parquet": "to_parquet"}.get(suffix, "to_csv"))(path, index=False)
    a, b = split_curves(read_table(path))
    assert a.sources == CODE | {"web": Source(None, 0.5)}
    assert (a.unique, a.epoch_size, a.base_model, a.validation_size) == (600, 200, "gpt2", 2000)
    assert (b.unique, b.sources["code"].weight) == (1000, 0)


def test_a_study_keeps_them_and_adds_them_once(read, tmp_path):
    study, table = Study(tmp_path / "store", "s"), read(MIXED).table
    assert [study.add(table).runs for _ in range(2)] == [2, 0]
    columns = ["run", "unique", "weight.code", "unique.code", "weight.web", "base_model", "validation_size"]
    assert study.table()[columns].to_dict("list") == table[columns].to_dict("list")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("params;seen;loss;Weight.code;Unique.code (k)\n1M;1000;2,5;50%;0,1", {}),
        ("params,tokens,loss,weight.code,unique.code\n1M,1000,2.5,0.5,100", {}),
        ("params,epochs,loss,weight.code,unique.code\n1M,5,2.5,0.5,100", {}),
        ("params,seen,epochs,loss,weight.code,unique.code\n1M,1000,5,2.5,0.5,100", {}),
        ("params,seen,loss\n1M,1000,2.5", {"values": {"weight.code": "0.5", "unique.code": "0.1k"}}),
        ("params,seen,loss,weight.code\n1M,1000,2.5,0.5", {"values": {"unique.code": 100}}),
        (
            "params,seen,loss,mix,n\n1M,1000,2.5,0.5,100",
            {"columns": {"weight.code": "mix", "unique.code": "n"}},
        ),
        (json.dumps([{"N": 1e6, "T": 1e3, "L": 2.5, "weight": {"code": 0.5}, "unique": {"code": 100}}]), {}),
    ],
)
def test_the_ways_to_state_a_source(read, text, options):
    (run,) = split_curves(read(text, "runs.json" if text[0] == "[" else "runs.csv", **options).table)
    assert (run.sources, run.unique, run.seen[-1]) == (CODE, 600, 1000)


def test_a_runs_file_gives_them_to_logs(read, tmp_path):
    (sizes := tmp_path / "sizes.csv").write_text(
        "run,params,per_step,weight.code,unique.code,base_model,tuning,validation_size\n"
        "a,1M,50,0.5,100,gpt2,lora,300"
    )
    log = "epoch,step,val_loss,weight.norm\n0,9,2.6,31\n1,19,2.5,35"
    (run,) = split_curves(read(log, "a/metrics.csv", runs_file=sizes).table)
    assert (run.sources, run.unique, run.seen.tolist()) == (CODE, 600, [500, 1000])
    assert (run.choice, run.validation_size) == ("gpt2 + lora", 300)


@pytest.mark.parametrize("name", ["", "sweep"])
def test_runs_may_differ_in_nothing_else(read, name):
    rows = [
        f"{name},1M,1k,{epoch},{3 - share},{share},100,{base}"
        for share, base in [(0.2, "x"), (0.4, "x"), (0.4, "y")]
        for epoch in (1, 2)
    ]
    table = read("\n".join(["run,params,unique,epoch,loss,weight.code,unique.code,base_model", *rows])).table
    assert [run.seen.tolist() for run in split_curves(table)] == [[500, 1000], [250, 500], [250, 500]]


def test_other_names_with_a_dot_keep_their_meaning(read):
    table = read("params,unique.tokens,seen,loss,weight.decay,validation_size\n1M,500,1000,2.5,0.1,0.2").table
    (run,) = split_curves(table)
    assert (run.unique, run.config, run.sources, run.validation_size) == (
        500,
        {"weight_decay": 0.1},
        {},
        None,
    )


@pytest.mark.parametrize(
    ("columns", "cells", "values", "message"),
    [
        ("weight.code,unique.code", "20,100", {}, "row 2, column weight.code: '20' is over 1"),
        ("weight.code,unique.code", "0.2,1.5", {}, "add M or B"),
        ("weight.code,weight.web", "0.6,0.6", {}, "add up to 1.2"),
        ("unique.code", "100", {}, "--set weight.code=SHARE"),
        ("unique.code", "100", {"weight.code": "lots"}, "takes a share"),
        ("unique.code", "100", {"weight.": "0.1"}, "is no field"),
    ],
)
def test_a_wrong_source_is_refused(read, columns, cells, values, message):
    with pytest.raises(AdvisorError, match=message):
        read(f"params,seen,loss,{columns}\n1M,1000,2.5,{cells}", values=values)


def test_prefixes_and_tunings_are_read_in_any_case(read):
    table = read("N,U,T,L,Metric.web,CONFIG.width,Base Model,Tuning\n1M,1k,1k,2,3,8,gpt2,LoRA.").table
    assert table.iloc[0][["metric.web", "config.width", "base_model", "tuning"]].tolist() == [
        3,
        8,
        "gpt2",
        "lora",
    ]


def test_planned_runs_may_have_sources(tmp_path):
    (path := tmp_path / "plan.csv").write_text("params,seen,weight.code,unique.code\n1M,1B,20%,2M")
    assert read_planned_runs(path).iloc[0].tolist() == [1e6, 1e9, 0.2, 2e6]
