"""TRL's trainers, whose batches are not one row for each example."""

import pytest
from advisor.callbacks.huggingface import ScalingAdvisorCallback
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

from advisor import Study

WORDS = ["<pad>", "<eos>", "a", "b", "c"]
PROMPTS = [" ".join("a" * (2 + index % 4)) + " " for index in range(10)]
OPTIONS = {
    "num_train_epochs": 2,
    "per_device_train_batch_size": 4,
    "eval_strategy": "epoch",
    "save_strategy": "no",
    "use_cpu": True,
    "bf16": False,
    "disable_tqdm": True,
    "report_to": "none",
}


def llama():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return LlamaForCausalLM(LlamaConfig(vocab_size=len(WORDS), **sizes))


def train(store, kind, arguments, columns, count, **more):
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "<pad>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", eos_token="<eos>")
    data = Dataset.from_dict({"prompt": PROMPTS} | {name: [text] * 10 for name, text in columns.items()})
    given = {"train_dataset": data, "eval_dataset": data, "processing_class": tokenizer} | more
    trainer = kind(llama(), args=arguments, callbacks=[ScalingAdvisorCallback(store, count=count)], **given)
    trainer.train()
    return trainer, Study(store).table()


@pytest.mark.parametrize("count", ["examples", "tokens"])
@pytest.mark.parametrize("padding_free", [False, True])
def test_fine_tuning_on_completions_counts_alike_with_and_without_padding(store, count, padding_free):
    arguments = SFTConfig("out", padding_free=padding_free, max_length=None, **OPTIONS)
    trainer, table = train(store, SFTTrainer, arguments, {"completion": "b c"}, count)
    unique = 10 if count == "examples" else sum(map(len, trainer.train_dataset["input_ids"]))
    assert table[["unique", "seen"]].to_numpy().tolist() == [[unique, unique], [unique, 2 * unique]]
    assert "score" not in table  # it logs the accuracy of its tokens, which it is not judged by


def test_a_preference_pair_is_one_example(store):
    pairs = {"chosen": "b b", "rejected": "c"}
    _, table = train(store, DPOTrainer, DPOConfig("out", **OPTIONS), pairs, None, ref_model=llama())
    assert table[["unique", "seen"]].to_numpy().tolist() == [[10, 10], [10, 20]]
