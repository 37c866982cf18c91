import math

import pytest

from advisor import AdvisorError


def sizes(imported):
    return imported.table[["params", "unique", "seen", "loss"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "text",
    [
        "N,D,T,L\n1M,2M,8M,3",
        "N,D,epochs,loss\n1M,2M,4,3",
        "n_params,unique_tokens,tokens,val_loss\n1M,2M,8M,3",
        "Parameters,Unique Tokens,Epochs,Validation Loss\n1M,2M,4,3",
        "model.num_params,tokens_seen,epochs,eval/loss,loss\n1M,8M,4,3,2",
        "#params,dataset_size,step,tokens_per_step,test-loss\n1M,2M,1000,8k,3",
    ],
)
def test_usual_names(read, text):
    assert sizes(read(text)) == [[1e6, 2e6, 8e6, 3]]


def test_other_names_are_given_by_option(read):
    columns = {"params": "size", "unique": "Corpus", "epochs": "passes", "loss": "held_out"}
    assert sizes(read("size,corpus,passes,held out\n1M,2M,4,3", columns=columns)) == [[1e6, 2e6, 8e6, 3]]
    with pytest.raises(AdvisorError, match="no column 'x'; the columns are a, b"):
        read("a,b\n1,2", columns={"loss": "x"})
    with pytest.raises(AdvisorError, match="'size', which is no field; use run, params"):
        read("a,b\n1,2", columns={"size": "a"})


def test_a_lone_tokens_column_is_not_taken_for_one_epoch(read):
    text = "N,tokens,loss\n1M,2M,3\n1M,4M,2.5"
    with pytest.raises(AdvisorError, match=r"--set unique=COUNT, or --one-epoch"):
        read(text)
    assert sizes(read(text, one_epoch=True)) == [[1e6, 2e6, 2e6, 3], [1e6, 4e6, 4e6, 2.5]]
    assert sizes(read(text, values={"unique": "1M"})) == [[1e6, 1e6, 2e6, 3], [1e6, 1e6, 4e6, 2.5]]


def test_tokens_beside_epochs_must_be_explained_unless_the_rows_do(read):
    text = "N,tokens,epochs,loss\n1M,8M,4,3"
    with pytest.raises(AdvisorError, match="--column unique=tokens or --column seen=tokens"):
        read(text)
    assert sizes(read(text, columns={"seen": "tokens"})) == [[1e6, 2e6, 8e6, 3]]
    assert sizes(read(text, columns={"unique": "tokens"})) == [[1e6, 8e6, 32e6, 3]]
    assert read("run,N,tokens,epochs,loss\na,1M,1M,0.33,4\na,1M,6M,2,3").table["unique"].tolist() == [3e6] * 2


def test_epochs_that_do_not_follow_the_tokens_give_no_data_size(read):
    with pytest.raises(AdvisorError, match="lacks the size of the training set"):
        read("run,N,tokens_seen,epochs,loss\na,1M,1M,10,4\na,1M,2M,10,3")


def test_an_epoch_zero_must_be_explained(read):
    text = "N,unique,epoch,val_loss\n1M,2M,0,4\n1M,2M,1,3"
    with pytest.raises(AdvisorError, match=r"row 2, column epoch: '0'.*--column epoch_index=epoch"):
        read(text)
    assert read(text, columns={"epoch_index": "epoch"}).table["seen"].tolist() == [2e6, 4e6]
    assert read(text, columns={"epochs": "epoch"}).table["seen"].tolist() == [0, 2e6]


def test_epochs_beside_epoch_are_the_plan(read):
    table = read("N,unique,epoch,epochs,val_loss\n1M,2M,1,10,4\n1M,2M,2,10,3").table
    assert table["planned"].tolist() == [20e6, 20e6]
    assert table["run"].nunique() == 1


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        ("N,D,epochs,loss\n1M,2M,1,4\n1M,2M,2,3", 2),
        ("model,N,D,epochs,loss\ns,1M,2M,1,4\ns,1M,2M,2,3", 2),
        ("model,N,D,epoch,loss\ns,1M,2M,1,4\ns,1M,2M,2,3", 1),
        ("N,D,epoch,seed,loss\n1M,2M,1,0,4\n1M,2M,2,0,3\n1M,2M,1,1,4.1", 2),
        ("run,N,D,epoch,seed,loss\na,1M,2M,1,0,4\na,1M,2M,1,1,4.1", 2),
    ],
)
def test_which_rows_form_a_run(read, text, runs):
    assert read(text).table["run"].nunique() == runs


def test_a_nameless_run_keeps_its_name_as_the_file_grows(read):
    before = read("N,D,epochs,loss\n1M,2M,2,3").table["run"][0]
    assert read("N,D,epochs,loss\n5M,2M,1,4\n1M,2M,2,3").table["run"][1] == before


def test_perplexity_is_converted_only_on_request(read):
    text = "N,D,T,val_ppl\n1M,2M,2M,20"
    for options in ({}, {"columns": {"loss": "val_ppl"}}):
        with pytest.raises(AdvisorError, match="--perplexity"):
            read(text, **options)
    assert read(text, perplexity=True).table["loss"].tolist() == [math.log(20)]


def test_the_unit_comes_from_the_names_and_must_agree(read):
    assert "unit" not in read("N,D,T,loss\n1M,2M,2M,3").table
    assert read("N,unique_images,epochs,loss\n1M,2M,1,3").table["unit"][0] == "examples"
    with pytest.raises(AdvisorError, match="column tokens_seen says tokens but column n_train_examples says"):
        read("N,n_train_examples,tokens_seen,loss\n1M,2k,2M,3")


def test_a_runs_file_outranks_the_source_which_outranks_set(read, tmp_path):
    (path := tmp_path / "sizes.csv").write_text("Name,n_params,unique_tokens,weight_decay\na,9M,5M,0.1\n")
    text = "run,params,epoch,loss\na,1M,1,3\nb,2M,1,3\nc,,1,3"
    table = read(text, runs_file=path, values={"params": "7M", "unique": "1M"}).table
    assert table[["params", "unique"]].to_numpy().tolist() == [[9e6, 5e6], [2e6, 1e6], [7e6, 1e6]]
    assert (table["unit"][0], table["config.weight_decay"][0]) == ("tokens", 0.1)


def test_settings_and_labels_arrive_in_our_terms(read):
    header = "N,D,T,loss,learning_rate,lr_scheduler_type,State,vocab_size,mood"
    imported = read(f"{header}\n1M,2M,2M,3,3e-4,CosineAnnealingLR,crashed,50k,good")
    row = imported.table.iloc[0]
    assert row[["config.lr", "schedule", "status", "classes"]].tolist() == [3e-4, "cosine", "failed", 5e4]
    assert "Columns not used: mood." in imported.notes


def test_rows_of_other_phases_are_no_evaluations(read):
    text = "epoch,phase,loss\n1,train,9\n1,val,4\n1.5,train,9\n2,val,3\n2,test,8\n"
    assert read(text, values={"params": 1e6, "unique": 10}).table["loss"].tolist() == [4, 3]


def test_what_the_callback_logged_is_no_size_or_plan(read):
    log = "epoch,step,val_loss,advisor/max_steps,advisor/target/params\n0,9,2,500,7B"
    table = read(log, "metrics.csv", values={"params": "1M", "unique": 100}).table
    assert (table["params"][0], "planned" in table) == (1e6, False)
