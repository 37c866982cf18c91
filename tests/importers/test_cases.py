"""Logs in the shapes that people have them. Most files in cases/ copy public ones, with invented values.

Those in cases/keras and cases/ultralytics were written by Keras 3.16 and Ultralytics 8.4, on random data.
"""

import itertools
import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor import AdvisorError, Study
from advisor.data.curves import split_curves
from advisor.importers.options import ReadOptions
from advisor.importers.tables import read_source, read_table

CASES = Path(__file__).with_name("cases")
SIZES = {"params": "1M", "unique": "1000"}
OPTIONS = ["--set", "params=1M", "--set", "unique=1000", "--unit", "examples"]


def curves(table):
    return {
        name: list(zip(rows["seen"] / 1000, rows["loss"], strict=True)) for name, rows in table.groupby("run")
    }


def numbered(*losses):
    return list(enumerate(losses, 1))


def versions(folder, *logs, header="epoch,step,val_loss"):
    for number, log in enumerate(logs):
        (home := folder / "x" / f"version_{number}").mkdir(parents=True)
        (home / "metrics.csv").write_text("\n".join([header, *log.split()]) + "\n")
    return folder / "x"


@pytest.mark.parametrize(
    ("name", "losses"),
    [
        ("keras_history.csv", [1.7, 1.3, 1.1, 1.0, 1.05]),
        ("step_is_epoch", [1.2, 0.9, 0.8, 0.85]),
        ("hub_repo", [0.9, 0.7, 0.75]),
        ("resumed", [1.2, 0.9, 0.8, 0.85, 0.95, 1.1]),
        ("validate_first", [1.2, 0.9, 0.8, 0.85]),
    ],
)
def test_each_is_one_run_with_no_further_option(name, losses):
    assert list(curves(read_table(CASES / name, values=SIZES)).values()) == [numbered(*losses)]


@pytest.mark.parametrize("command", ["import", "runs"])
@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("test_only", [], "nothing was trained"),
        ("ragged.csv", [], "row 5 has 3 cells but the header has 2"),
        ("train_ppl/metrics.csv", ["--perplexity"], "it has no validation loss"),
        ("train_ppl/metrics.csv", [], "it has no validation loss"),
        ("text_logs", [], "has no log that can be read"),
    ],
)
def test_each_refusal_names_its_cause(cli, command, name, options, message):
    outcome = cli(command, CASES / name, *OPTIONS, *options)
    assert outcome.status == 2
    assert message in outcome.err
    assert "--perplexity" not in outcome.err


def test_rows_that_cannot_be_split_are_skipped_on_request(read):
    table = read_table(CASES / "ragged.csv", values=SIZES, skip_bad_rows=True)
    assert list(curves(table).values()) == [numbered(1.2, 0.9, 0.8)]
    torn = '{"epoch": 1, "val_loss": 2}\n[1]\n{"epoch": 2, "val_loss": 1}\n{"epoch": 3, "val'
    imported = read(torn, "log.jsonl", values=SIZES, skip_bad_rows=True)
    assert list(curves(imported.table).values()) == [numbered(2, 1)]
    assert "Left out 2 of the rows" in " ".join(imported.notes)


def test_a_half_written_last_line_is_no_row_while_a_file_grows(read):
    text = "run,params,unique,seen,loss\na,1M,1M,1M,3\na,1M,1M,2M,0."
    assert read(text, growing=True).table["loss"].tolist() == [3]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "training.log",
            "epoch,accuracy,loss,val_accuracy,val_loss\n0,.1,9,.5,3\n1,.2,8,.6,2\n2,.3,7,.7,1\n",
        ),
        (
            "history.csv",
            "loss,accuracy,val_loss,val_accuracy,lr\n9,.1,3,.5,.1\n8,.2,2,.6,.1\n7,.3,1,.7,.01\n",
        ),
        ("history.csv", "epoch;loss;val_loss;val_accuracy\n1;9;3;0,5\n2;8;2;0,6\n3;7;1;0,7\n"),
        (
            "history.json",
            json.dumps({"loss": [9, 8, 7], "val_loss": [3, 2, 1], "val_accuracy": [0.5, 0.6, 0.7]}),
        ),
    ],
)
def test_a_keras_history_in_each_form_alone_or_in_a_folder(read, tmp_path, name, text):
    for table in (read(text, name, values=SIZES).table, read_table(tmp_path, values=SIZES)):
        assert list(curves(table).values()) == [numbered(3, 2, 1)]
        assert table["train_loss"].tolist() == [9, 8, 7]
        assert table["score"].tolist() == [0.5, 0.6, 0.7]


@pytest.mark.parametrize("text", ["lr,loss,val_loss\n.1,2,3\n.2,1,2", "width,loss,val_loss\n8,2,3\n16,1,2"])
def test_a_table_of_finished_runs_is_no_history(read, text):
    assert read(text, values=SIZES | {"epochs": 5}).table["seen"].tolist() == [5000, 5000]


@pytest.mark.parametrize("text", [",loss,accuracy\n0,2,.5\n1,1,.6", "epoch,accuracy,loss\n0,.5,2\n1,.6,1"])
def test_a_history_without_validation_says_so(read, text):
    with pytest.raises(AdvisorError, match="no validation loss"):
        read(text, values=SIZES)


def test_a_counter_that_goes_back_is_a_resume_or_a_new_run(read):
    rows = [(0, 5), (1, 4), (2, 9), (3, 9), (2, 3), (0, 7), (1, 6)]
    text = "epoch,loss,val_loss\n" + "".join(f"{epoch},1,{loss}\n" for epoch, loss in rows)
    table = read(text, "log.csv", values=SIZES).table
    assert curves(table) == {"log": numbered(5, 4, 3), "log / 2": numbered(7, 6)}


@pytest.mark.parametrize(
    "text",
    [
        "epoch, step, train_loss, val_loss\n0, 49, 5, \n0, 99, , 3\n1, 149, 4, \n1, 199, , 2\n2, 299, , 1\n",
        "step,val_loss\n0,3\n1,2\n2,1\n",
        "step,val_loss\n1,3\n2,2\n3,1\n",
        "epoch,step,train_loss,val_loss\n0,49,5,\n,1,,3\n1,99,4,\n,2,,2\n2,149,4,\n,3,,1\n",
        "epoch,step,val_loss\n0,0,9\n0,99,3\n1,199,2\n2,200,9\n2,299,1\n3,300,9\n",
        "epoch,step,val_loss\n0,99,3\n1,199,2\n2,299,1\n3,300,9\n",
        "epoch,step,train_loss,val_loss\n0,99,,3\n1,199,,2\n2,299,,1\n3,349,1,\n4,370,,9\n",
        "epoch,step,val_loss\n0,0,3\n1,1,2\n2,2,1\n",
        "epoch,step,train_loss,val_loss\n0,99,5,3\n1,149,5,2\n2,174,5,1\n",
        "epoch,step,val_loss\n0,99,3\n1,139,2\n2,179,1\n",
    ],
    ids=[
        "spaces",
        "from 0",
        "from 1",
        "own step",
        "validate",
        "after",
        "after max_steps",
        "full batch",
        "shorter",
        "shorter, with no training loss",
    ],
)
def test_lightning_logs_of_three_epochs(read, text):
    assert list(curves(read(text, "metrics.csv", values=SIZES).table).values()) == [numbered(3, 2, 1)]


def test_a_full_batch_run_that_misses_a_validation_keeps_the_others(read):
    table = read("epoch,step,val_loss\n0,0,4\n1,1,3\n3,3,2\n4,4,1\n", "metrics.csv", values=SIZES).table
    assert list(curves(table).values()) == [[(1, 4), (2, 3), (4, 2), (5, 1)]]


def test_a_log_is_known_by_its_name_in_capitals_too(read):
    table = read("epoch,step,val_loss\n0,99,3\n1,199,2\n", "mine/metrics.CSV", values=SIZES).table
    assert curves(table) == {"mine": numbered(3, 2)}


def test_a_shorter_run_of_the_same_seed_is_no_copy(read, tmp_path):
    for name, rows in (("short.csv", "0,9,3\n"), ("long.csv", "0,9,3\n1,9,2\n")):
        read("epoch,loss,val_loss\n" + rows, name, values=SIZES)
    assert curves(read_table(tmp_path, values=SIZES)) == {"short": numbered(3), "long": numbered(3, 2)}


def test_a_padded_lightning_log_is_known_under_another_name(read):
    text = "epoch, step, train_loss, val_loss\n0, 49, 5, \n0, 99, , 3\n1, 149, 4, \n1, 199, , 2\n"
    assert curves(read(text, "mine.csv", values=SIZES).table) == {"mine": numbered(3, 2)}


def test_a_run_that_was_only_tested_at_its_end_keeps_that_point(read):
    text = "epoch,step,train_loss,test_loss\n0,49,5,\n1,149,4,\n2,249,3,\n3,270,,1\n"
    assert list(curves(read(text, "metrics.csv", values=SIZES).table).values()) == [[(3, 1)]]


def test_a_version_that_trained_nothing_is_left_out_beside_others(tmp_path):
    folder = versions(tmp_path, "0,99,3 1,199,2", "0,0,2")
    assert curves(read_table(folder, values=SIZES)) == {"x/version_0": numbered(3, 2)}


@pytest.mark.parametrize(
    ("logs", "runs"),
    [
        (["0,99,5 1,199,4", "2,299,3", "0,0,3 3,399,2 4,499,1"], [[5, 4, 3, 2, 1]]),
        (["0,99,5 1,199,4 2,299,9", "2,299,3 3,399,2"], [[5, 4, 3, 2]]),
        (["0,99,5 1,199,4", "0,99,7 1,199,6 2,299,5", "2,299,3 3,399,2"], [[5, 4, 3, 2], [7, 6, 5]]),
        (["0,99,5 1,199,4", "0,99,5 1,199,4"], [[5, 4], [5, 4]]),
        (["0,99,5 1,199,4", "2,299,3 5,599,2"], [[5, 4], [3, 2]]),
        (["0,99,5 1,199,4", "0,99,7 1,199,6", "2,299,3 3,399,2"], [[5, 4], [7, 6], [3, 2]]),
    ],
    ids=["twice", "overlap", "nearest", "fresh", "validates rarely", "either"],
)
def test_which_versions_are_one_run(tmp_path, logs, runs):
    table = read_table(versions(tmp_path, *logs), values=SIZES)
    assert [[loss for _, loss in curve] for curve in curves(table).values()] == runs


@given(st.integers(4, 400), st.integers(1, 60), st.sets(st.integers(1, 7), max_size=3), st.booleans())
def test_a_log_gives_the_same_curve_however_it_was_cut_by_resumes(
    tmp_path_factory, length, every, cuts, validates
):
    logs = []
    for first, end in itertools.pairwise([0, *sorted(cuts), 8]):
        rows = ["0,0,,99"] * validates
        for epoch in range(first, end):
            steps = range(epoch * length, (epoch + 1) * length)
            rows += [f"{epoch},{step},5," for step in steps if (step + 1) % every == 0]
            rows.append(f"{epoch},{steps[-1]},,{9 - epoch}")
        logs.append(" ".join(rows + [f"{end},{end * length},,99"] * validates))
    folder = versions(tmp_path_factory.mktemp("cut"), *logs, header="epoch,step,train_loss,val_loss")
    assert curves(read_table(folder, values=SIZES)) == {"x/version_0": numbered(*range(9, 1, -1))}


def test_other_hyperparameters_make_another_run_but_a_longer_plan_does_not(tmp_path):
    folder = versions(tmp_path, "0,99,5 1,199,4", "0,99,7 1,199,6", "2,299,3 3,399,2")
    for number, text in enumerate(["lr: 1\nmax_epochs: 2", "lr: 2\nmax_epochs: 2", "lr: 1\nmax_epochs: 4"]):
        (folder / f"version_{number}" / "hparams.yaml").write_text(text)
    table = read_table(folder, values=SIZES)
    assert curves(table) == {"x/version_0": numbered(5, 4, 3, 2), "x/version_1": numbered(7, 6)}
    assert table["planned"].tolist() == [4000] * 4 + [2000] * 2


@pytest.mark.parametrize(("settings", "runs"), [("lr: 1", 1), ("", 2)])
def test_a_resume_in_another_output_folder_is_known_by_its_hyperparameters(tmp_path, settings, runs):
    for time, log in (("10-00", "0,99,5 1,199,4"), ("11-00", "2,299,3 3,399,2")):
        (versions(tmp_path / time, log) / "version_0/hparams.yaml").write_text(settings)
    table = read_table(tmp_path, values=SIZES)
    assert (table["run"].nunique(), table["loss"].tolist()) == (runs, [5, 4, 3, 2])


def test_a_branch_shares_its_trunks_first_rows_and_replaces_none(tmp_path):
    folder = versions(tmp_path, "0,99,5 1,199,4 2,299,3 3,399,3 4,499,3", "2,299,2 3,399,1")
    table = read_table(folder, values=SIZES)
    assert curves(table) == {"x/version_0": numbered(5, 4, 3, 3, 3), "x/version_1": numbered(5, 4, 2, 1)}
    assert table.iloc[-1][["trunk", "branched_at"]].tolist() == ["x/version_0", 2000]


def test_a_run_that_is_resumed_after_an_import_grows(tmp_path):
    study = Study(tmp_path / "store", "s")
    for place in ("resumed/version_0", "resumed"):
        study.add(read_source(CASES / place, ReadOptions(values=SIZES)).table)
    assert list(curves(study.table()).values()) == [numbered(1.2, 0.9, 0.8, 0.85, 0.95, 1.1)]


def test_a_bad_cell_of_a_resumed_run_is_placed_in_its_own_log(tmp_path):
    with pytest.raises(AdvisorError, match="row 3 of x/version_1, column val_loss"):
        read_table(versions(tmp_path, "0,99,5 1,199,4", "2,299,3 3,399,x"), values=SIZES)


YOLO_8 = """epoch,time,train/box_loss,train/cls_loss,metrics/precision(B),metrics/mAP50(B),\
metrics/mAP50-95(B),val/box_loss,val/cls_loss,lr/pg0,lr/pg1
1,10,2,3,0.9,0.3,0.1,1.1,2.2,0.07,0.003
2,20,1,2,0.9,0.4,0.2,1,1,0.04,0.006
3,30,1,1,0.9,0.5,0.3,nan,1,0.01,0.009
"""
YOLO_5 = """  epoch, train/box_loss, metrics/mAP_0.5, metrics/mAP_0.5:0.95, val/box_loss, val/obj_loss, x/lr0
       0,   0.5,   0.3,   0.1,   1.1,   2.2,   0.07
       1,   0.4,   0.4,   0.2,   1,     1,     0.04
"""
CLASSIFY = """epoch,train/loss,metrics/accuracy_top1,metrics/accuracy_top5,val/loss,lr/pg0
1,2,0.1,0.8,3.3,0.1
2,1,0.2,0.9,2,0.1
"""


@pytest.mark.parametrize(
    ("text", "score"),
    [(YOLO_8, "mAP50-95(B)"), (YOLO_5, "mAP_0.5:0.95"), (CLASSIFY, "accuracy_top1")],
    ids=["detect", "YOLOv5", "classify"],
)
def test_ultralytics_needs_no_column_options(read, text, score):
    table = read(text, "train2/results.csv", values=SIZES).table.head(2)
    assert curves(table) == {"train2": numbered(3.3, 2)}
    assert table["score"].tolist() == [0.1, 0.2]
    assert table.iloc[0][["score_name", "mode"]].tolist() == [f"metrics/{score}", "max"]


def test_an_ultralytics_folder_gives_its_plan_and_settings(read, tmp_path):
    read(YOLO_8, "runs/detect/train/results.csv", values=SIZES)
    arguments = "epochs: 50\ntime: null\nbatch: 16\nlr0: 0.01\noptimizer: SGD\ncos_lr: false\nmode: train\n"
    (tmp_path / "runs/detect/train/args.yaml").write_text(arguments)
    table = read_table(tmp_path, values=SIZES)
    fields = ["planned", "schedule", "config.batch_size", "config.lr", "lr", "train_loss", "seconds"]
    assert table.iloc[0][fields].tolist() == [50_000, "linear", 16, 0.01, 0.003, 5, 10]
    assert table["loss"].isna().tolist() == [False, False, True]
    assert table["metric.val/box_loss"].tolist()[:2] == [1.1, 1]


@pytest.mark.parametrize(
    ("place", "epochs", "losses"),
    [
        *(
            (f"every2/{form}", [2, 4, 6], [0.716978, 0.575144, 0.481202])
            for form in ("", "training.log", "history.json", "tb")
        ),
        *(
            (f"finetune/{form}", [1, 2, 3, 4, 5], [0.531305, 0.481151, 0.414889, 0.380552, 0.33969])
            for form in ("", "training.log", "tb")
        ),
    ],
)
def test_what_keras_wrote_with_sparse_validation_or_a_repeated_epoch(place, epochs, losses):
    table = read_table(CASES / "keras" / place, values=SIZES)
    assert set(table["run"]) == {"tb" if place.endswith("tb") else place.split("/")[0]}
    assert (table["seen"] / 1000).tolist() == epochs
    assert table["loss"].tolist() == pytest.approx(losses, abs=1e-6)


def test_a_history_that_leaves_its_validations_epochs_open_says_so(read):
    with pytest.raises(AdvisorError, match="10 epochs and 2 validations"):
        read(json.dumps({"loss": [1] * 10, "val_loss": [2, 1]}), "history.json", values=SIZES)


def test_what_ultralytics_wrote():
    runs = dict(list(read_table(CASES / "ultralytics", values=SIZES).groupby("run")))
    assert runs["detect"]["loss"].tolist() == pytest.approx([6.75831 + 4.12668 + 4.15958] * 3)
    assert [runs[name]["score_name"].iloc[0][-3:] for name in ("detect", "segment")] == ["(B)", "(M)"]
    assert runs["segment"]["lr"].tolist() == [0.0025, 0.005025, 0.0034]
    assert runs["noval"]["seen"].tolist() == [4000]
    assert runs["resumed"]["seen"].tolist() == [1000, 2000, 3000, 4000]
    assert runs["resumed"]["config.model"].isna().all()


def test_the_clock_of_a_resumed_ultralytics_run_goes_on(read):
    table = read(YOLO_8.replace("3,30,", "3,11,"), "results.csv", values=SIZES).table
    assert table["seconds"].tolist() == [10, 20, 31]


@pytest.mark.parametrize("other", ["val/loss", "val_loss_epoch", "Valid loss"])
def test_runs_that_name_one_thing_differently_are_all_read(tmp_path, other):
    folder = versions(tmp_path, "0,99,5 1,199,4", "")
    (folder / "version_1/metrics.csv").write_text(f"epoch,step,{other}\n0,99,3\n1,199,2\n")
    for number, text in enumerate(["n_params: 5000", "model: {num_params: 7000}"]):
        (folder / f"version_{number}/hparams.yaml").write_text(text)
    table = read_table(folder, values={"unique": 1000})
    assert table[["params", "loss"]].to_numpy().tolist() == [[5000, 5], [5000, 4], [7000, 3], [7000, 2]]


def test_a_folder_of_several_kinds_takes_one_runs_file_and_passes_over_no_log(tmp_path):
    folder = versions(tmp_path, "0,99,5 1,199,4")
    (folder / "a.CSV").write_text("\ufeffsep=;\nLoss;Val loss\n9;3\n9;2\n")
    (folder / "own.csv").write_text("epoch,train_loss,val_loss\n1,9,3\n")
    (sizes := tmp_path / "sizes.csv").write_text("run,params\na,5M\n")
    imported = read_source(folder, ReadOptions(values=SIZES, runs_file=sizes))
    assert dict(imported.table[["run", "params"]].to_numpy()) == {"x/version_0": 1e6, "a": 5e6}
    assert "own.csv: it is in no logger's format" in " ".join(imported.notes)


def test_linked_runs_are_read_once_and_hidden_files_never(tmp_path):
    elsewhere, folder = versions(tmp_path / "a", "0,99,5 1,199,4"), versions(tmp_path / "b", "0,99,3 1,199,2")
    (folder / "chosen").symlink_to(elsewhere)
    (folder / "latest").symlink_to(folder / "version_0")
    (folder / "._events.out.tfevents.1").write_bytes(b"\5" * 99)
    assert sorted(read_table(folder, values=SIZES)["loss"]) == [2, 3, 4, 5]


def test_a_run_that_diverges_at_once_keeps_its_rows():
    table = read_table(CASES / "diverged_at_once/training.csv", values=SIZES)
    assert table["loss"].isna().tolist() == [False] + [True] * 19


def test_a_preference_run_is_not_judged_by_its_token_accuracy():
    with pytest.raises(AdvisorError, match="--unit examples"):
        read_table(CASES / "dpo", values=SIZES)
    table = read_table(CASES / "dpo", values=SIZES, unit="examples")
    assert "score" not in table
    assert table["loss"].iloc[[0, -1]].round(3).tolist() == [0.554, 0.002]
    assert table["metric.eval_rewards/accuracies"].notna().all()


@pytest.mark.parametrize("columns", [{}, {"epochs": "config.epochs"}])
def test_mlflow_values_with_no_step_are_final_results_or_a_curve(columns):
    final = read_table(CASES / "mlflow_step_zero/final", columns=columns).set_index("run")
    assert len(final) == 6
    assert final.loc["net5", ["unique", "seen", "loss"]].tolist() == [5000, 100_000, 0.28152]
    curve = read_table(CASES / "mlflow_step_zero/curve", values=SIZES, columns=columns)
    assert (curve["seen"] / 1000).tolist() == list(range(1, 17))
    assert curve[["loss", "train_loss", "planned"]].iloc[-1].tolist() == [0.58044, 0.078221, 16_000]


def mlflow_run(folder, **files):
    """A finished run. A line of a metric's file has a time, a value and a step."""
    files = {"../meta.yaml": "name: x", "meta.yaml": "status: 3\nrun_name: a"} | files
    for name, text in files.items():
        (path := folder / "a" / name.replace("__", "/")).resolve().parent.mkdir(parents=True, exist_ok=True)
        path.resolve().write_text(text.replace(",", "\n"))
    return folder


def test_values_with_no_step_are_set_beside_an_evaluation_by_their_time(tmp_path):
    metrics = {"metrics__epoch": "1 1 0,3 2 0,6 3 0,8 4 0", "metrics__val_loss": "4 0.9 0,9 0.7 0"}
    table = read_table(mlflow_run(tmp_path, **metrics, metrics__test_acc="12 0.5 0"), values=SIZES)
    assert curves(table) == {"a": [(2, 0.9), (4, 0.7)]}
    assert "score" not in table


def test_a_result_with_no_step_needs_its_epochs_and_to_come_last(tmp_path):
    with pytest.raises(AdvisorError, match="add --set epochs=COUNT"):
        read_table(mlflow_run(tmp_path, metrics__val_loss="5 0.9 0"), values=SIZES)
    told = SIZES | {"epochs": 3}
    assert curves(read_table(mlflow_run(tmp_path, metrics__loss="1 2 0,2 1 1"), values=told)) == {
        "a": [(3, 0.9)]
    }
    with pytest.raises(AdvisorError, match="nothing was trained"):
        read_table(mlflow_run(tmp_path, metrics__loss="6 2 0,7 1 1"), values=told)


def test_restored_weights_are_no_further_epoch():
    (curve,) = curves(read_table(CASES / "mlflow_restored", values=SIZES)).values()
    assert (len(curve), curve[-1]) == (16, (16, 0.58044))


def test_json_with_a_key_for_each_run():
    assert curves(read_table(CASES / "keyed_json/history.json", values=SIZES)) == {
        "small": numbered(2.6, 2.4, 2.3, 2.3),
        "large": numbered(2.4, 2.1, 2.1, 2.2),
    }
    sizes = read_table(CASES / "keyed_json/sizes.json", values={"unique": 1000, "epochs": 1})
    assert sizes[["run", "params", "loss"]].to_numpy().tolist() == [
        ["tiny", 1e6, 1.31],
        ["small", 4e6, 1.2],
        ["medium", 16e6, 1.13],
    ]


@pytest.mark.parametrize(
    "run",
    [
        {"epoch": [2, 4], "val_loss": [3, 2], "layers": [8, 8, 8]},
        [{"epoch": 2, "val_loss": 3}, {"epoch": 4, "val_loss": 2}],
    ],
)
def test_a_keyed_run_may_count_its_own_epochs(read, run):
    table = read(json.dumps({"1": run, "2": run}), "runs.json", values=SIZES).table
    assert curves(table) == {"1": [(2, 3), (4, 2)], "2": [(2, 3), (4, 2)]}


def test_keyed_lists_of_different_lengths_are_refused(read):
    with pytest.raises(AdvisorError, match="the lists of a differ in length"):
        read(json.dumps({"a": {"loss": [3, 2, 1], "val_loss": [3]}}), "runs.json", values=SIZES)


def test_a_damaged_log_is_left_out_on_request():
    with pytest.raises(AdvisorError, match=r"version_1/hparams.yaml is not YAML.*--skip-bad-rows"):
        read_table(CASES / "bad_hparams", values=SIZES)
    imported = read_source(CASES / "bad_hparams", ReadOptions(values=SIZES, skip_bad_rows=True))
    assert list(curves(imported.table)) == ["bad_hparams/version_0", "bad_hparams/version_2"]
    assert any("Left out a log" in note and "version_1" in note for note in imported.notes)


def test_a_table_with_several_scores_names_the_option_that_picks_one():
    path = CASES / "no_score_shown/training_log.csv"
    notes = " ".join(read_source(path, ReadOptions(values=SIZES)).notes)
    assert "--column score=NAME" in notes
    assert "only a score" not in notes
    assert read_table(path, values=SIZES, columns={"score": "acc"})["score"][0] == 0.1


def trainer_state(folder, *entries, **state):
    folder.mkdir(parents=True, exist_ok=True)
    history = [{"step": step, **entry} for step, entry in enumerate(entries, 1)]
    state |= {"epoch": len(entries), "global_step": len(entries), "log_history": history}
    (folder / "trainer_state.json").write_text(json.dumps(state))
    return folder


def test_of_several_losses_the_trainers_own_is_read(tmp_path):
    entries = [{"eval_web_loss": 3, "eval_code_loss": 2}, {"eval_web_loss": 2.5, "eval_code_loss": 1}]
    table = read_table(trainer_state(tmp_path, *entries, best_metric=1), values=SIZES)
    assert table[["loss", "metric.eval_web_loss", "loss_name"]].iloc[1].tolist() == [1, 2.5, "eval_code_loss"]


@pytest.mark.parametrize(
    ("name", "text", "choice"),
    [
        (
            "checkpoint-1/adapter_config.json",
            '{"base_model_name_or_path": "a/b", "peft_type": "LORA"}',
            "a/b + lora",
        ),
        ("config.json", '{"_name_or_path": "a/b"}', "a/b"),
        ("README.md", "---\nlicense: mit\nbase_model: a/b\ntags:\n- x\n---\n", "a/b"),
        ("README.md", "---\nlicense: mit\n---\nbase_model: a/b\n", None),
        ("config.json", '{"_name_or_path": ""}', None),
        ("config.json", "[", None),
    ],
)
def test_a_trainers_files_may_state_its_base_model(tmp_path, name, text, choice):
    trainer_state(tmp_path / "checkpoint-1", {"eval_loss": 2})
    (tmp_path / name).write_text(text)
    assert split_curves(read_table(tmp_path, values=SIZES))[0].choice == choice


def test_the_folder_of_a_base_model_is_not_stored(tmp_path):
    (trainer_state(tmp_path, {"eval_loss": 2}) / "config.json").write_text(
        '{"_name_or_path": "/home/ann/bert"}'
    )
    assert re.fullmatch("local-model-....", read_table(tmp_path, values=SIZES)["base_model"][0])


def test_a_config_that_was_built_at_several_sizes_is_no_base_model(tmp_path):
    for name in "ab":
        (trainer_state(tmp_path / name, {"eval_loss": 2}) / "config.json").write_text(
            '{"_name_or_path": "gpt2"}'
        )
    (sizes := tmp_path / "sizes.txt").write_text("run,params\na,1M\nb,2M")
    assert read_table(tmp_path, values=SIZES)["base_model"].tolist() == ["gpt2"] * 2
    assert "base_model" not in read_table(tmp_path, values=SIZES, runs_file=sizes)
