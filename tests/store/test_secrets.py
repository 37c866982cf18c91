"""No writer gets a secret into a store, and ordinary settings still get through."""

from contextlib import suppress

import pandas as pd
import pytest

from advisor import AdvisorError, Recorder, Study

SECRET = "hunter2"
SECRETS = {
    **dict.fromkeys(["api_key", "db_pwd", "hf", "mot_de_passe", "db_login_name", "name", "x"], SECRET),
    "note": f"Bearer {SECRET}",
    "data": f"user:{SECRET}@host",
    "model.password": SECRET,
}
HARMLESS = {
    "lr": 0.001,
    "max_tokens": 512,
    "key_dim": 64,
    "pin_memory": True,
    "act": "gelu",
    "lr_scheduler": "CosineAnnealingWarmRestarts",
    "model_name_or_path": "meta-llama/Llama-3.2-1B-Instruct",
    "model.arch": "tf_efficientnetv2_b0.in21k",
    "precision": "bf16-mixed",
    "two_pass": True,
}
ASKED = {"fusion_type": "gated", "split": "train[:10%]"}


def everything_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file()).decode("latin-1")


def recorder(study, **options):
    return Recorder(study.store, "s", params=1, unique=1, unit="tokens", **options)


@pytest.mark.parametrize("writer", ["recorder", "revise", "add", "import"])
def test_only_harmless_settings_are_stored(study, cli, tmp_path, writer, caplog):
    study.configure(keep_text=list(ASKED))
    config = SECRETS | HARMLESS | ASKED
    table = pd.DataFrame([{f"config.{name}": value for name, value in config.items()}])
    table = table.assign(params=1, unique=1, seen=1, loss=1, unit="tokens")
    if writer == "add":
        study.add(table)
        assert "db_pwd" in caplog.text and SECRET not in caplog.text
    elif writer == "import":
        table.to_csv(tmp_path / "runs.csv", index=False)
        assert (
            cli("import", tmp_path / "runs.csv", "--store", study.store.location, "--study", "s").status == 0
        )
    else:
        with recorder(study, details={"config": config if writer == "recorder" else {}}) as run:
            run.revise(config=config)
    stored = study.runs().filter(like="config.").rename(columns=lambda name: name.removeprefix("config."))
    assert stored.iloc[0].replace({"True": True}).to_dict() == HARMLESS | ASKED
    assert SECRET not in everything_in(study.store.root)


def test_text_that_is_stored_has_its_credentials_masked(study):
    config = {"dataset": f"https://host/data?sig={SECRET}", "mine": f"s3://me:{SECRET}@bucket"}
    recorder(study, keep_text="mine", details={"config": config}).close()
    stored = study.runs()[["config.dataset", "config.mine"]].iloc[0].tolist()
    assert stored == ["https://host/data?***", "s3://***@bucket"]


def test_text_that_was_left_out_can_be_asked_for(study, cli, tmp_path):
    table = pd.DataFrame(
        [{"run": "a", "params": 1, "unique": 1, "seen": 1, "loss": 1, "config.mix": "gated"}]
    )
    study.add(table)
    assert "config.mix" not in study.table()
    assert cli("study", study.store.location, "--keep-text", "mix").status == 0
    study.add(table)
    study.copy_to(tmp_path / "copy")
    assert Study(tmp_path / "copy").table()["config.mix"].tolist() == ["gated"]
    assert study.configure(keep_text=None).keep_text == ()


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (OSError(f"403 for https://host/shard?X-Amz-Signature={SECRET}"), "OSError"),
        (ValueError(f"{SECRET} was refused"), "ValueError"),
        (RuntimeError(f"CUDA out of memory while reading {SECRET}"), "RuntimeError: out of memory"),
    ],
)
def test_a_crash_leaves_its_type_and_a_well_known_cause(study, error, reason):
    with suppress(type(error)), recorder(study):
        raise error
    assert study.runs().reason.tolist() == [reason]
    assert SECRET not in everything_in(study.store.root)


def test_text_for_others_to_read_keeps_all_but_credentials(study):
    recorder(study, name=f"s3://bucket/run?sig={SECRET}").close()
    study.exclude(study.runs().id[0], reason=f"<b>bad</b> node, see ftp://me:{SECRET}@host")
    assert study.runs()[["run", "excluded"]].iloc[0].tolist() == [
        "s3://bucket/run?***",
        "<b>bad</b> node, see ftp://***@host",
    ]
    for config in ({"hub": TOKENS[2]}, {"data": f"https://me:{SECRET}@host"}):
        with pytest.raises(AdvisorError, match="size 's' seems to hold a password"):
            study.configure(sizes={"s": {"params": 1, **config}})
    assert study.configure(sizes={"s": {"params": 1, "mine": "s3://bucket/a b"}}).sizes[0].config
    assert SECRET not in everything_in(study.store.root)


def test_a_copy_spreads_no_secret_that_format_1_let_in(study, tmp_path):
    recorder(study).close()
    (log,) = study.store.root.glob("*/runs/*.jsonl")
    line = f'{{"kind":"run","format":1,"params":1,"unique":1,"config":{{"db_pwd":"{SECRET}"}}}}\n'
    log.with_name("old.jsonl").write_text(line)
    study.copy_to(tmp_path / "copy")
    assert len(Study(tmp_path / "copy").runs()) == 2 and SECRET not in everything_in(tmp_path / "copy")


def test_a_name_made_of_settings_stays_whole(study):
    names = ["cls_token=True,lr=0.1", "n_key=64_lr=0.1", "val:recall@10", "gpt2:small@step100", "10:30@gpu1"]
    names += ["pad_token=eos", "attn_key=shared,lr=0.1", "bert:base@gpu1", "hf://datasets/c4@main"]
    names += ["hf_model_finetune_large_batch", "Wav2Vec2ForPreTraining", "ResNet50x4Lr1e3Wd1e4Bs256Ep10"]
    names += ["d41d8cd98f00b204e9800998ecf8427e", "3f2b8c1e-7a4d-4e9f-b6c2-1d5e8a7f9c03"]
    for name in names:
        recorder(study, name=name).close()
        Study(study.store, name).configure(classes=2)
    assert study.runs().run.tolist() == names


TOKENS = [
    f"ssh://me:{SECRET}@db.example.org",
    f"ssh://me:{SECRET}/x@127.0.0.1:5432",
    "hf_" + "exampletoken" * 3,
    "sk-proj-" + "Example0" * 4,
    "0123456789abcdef" * 2 + "01234567",
]


@pytest.mark.parametrize("token", TOKENS)
def test_no_name_stores_a_credential(study, tmp_path, token):
    text, hidden = f"run {token}", token[9:].partition("@")[0]
    names = {"name": text, "recipe": text, "monitor": f"loss {token}", "score": text, "mode": "max"}
    with recorder(study, details={"config": {text: 1}}, **names) as first:
        first.record(1, metrics={f"loss {token}": 2, text: 0.5, f"other {token}": 1})
    with recorder(study, state=first.state_dict(), **names) as second:
        second.record(2, 1.5)
    assert study.table().loss.tolist() == [2, 1.5]
    study.exclude(text, reason=text)
    study.configure(sizes={text: 1})
    table = pd.DataFrame([{"run": text, "recipe": text, f"metric.{token}": 1, "params": 2, "unique": 1}])
    assert [study.add(table.assign(seen=1, loss=1)).runs for _ in range(2)] == [1, 0]
    assert hidden not in everything_in(tmp_path)


@pytest.mark.parametrize("kind", ["folder", "sqlite"])
@pytest.mark.parametrize("token", TOKENS[:-1])
def test_a_study_cannot_be_named_after_a_credential(store, token):
    study = Study(store, f"task {token}")
    for write in (
        lambda: study.configure(classes=2),
        lambda: Recorder(store, study.name, params=1, unique=1, unit="tokens"),
    ):
        with pytest.raises(AdvisorError, match="seems to hold a password") as refusal:
            write()
        assert token not in str(refusal.value)
    assert store.studies() == []


@pytest.mark.parametrize(
    "names",
    [
        ("ViTB16MAEFtLrHiWdLo300", "ViTB16MAEFtLrLoWdLo300"),
        ("route_key=sum", "route_key=max"),
        ("0123456" + "a" * 33, "0123456" + "b" * 33),
    ],
)
def test_names_that_look_like_keys_stay_apart(study, tmp_path, names):
    for recipe in names:
        with recorder(study, recipe=recipe, name=recipe) as run:
            run.record(1, 2.0, metrics=dict(zip(names, (0.1, 0.2), strict=True)))
    study.copy_to(tmp_path / "copy")
    for table in (study.table(), Study(tmp_path / "copy").table()):
        assert table.run.nunique() == 2 and sorted(table.filter(like="metric.").iloc[0]) == [0.1, 0.2]
        assert table.recipe.nunique() == 2 and table.recipe.tolist() == study.table().recipe.tolist()
