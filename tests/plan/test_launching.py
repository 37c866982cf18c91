import json
import shlex
from dataclasses import replace

import advisor
from advisor.data.sources import Source, parse_sources

TARGET = {"unique": "1B", "compute": 1e19, "sizes": ["10M"], "subsets": ["100M"], "epochs": [2]}


def test_every_export_has_the_steps_only_where_the_batch_is_known():
    plan = advisor.plan(None, batch_size="100k", **TARGET)
    assert json.loads(advisor.to_jsonl(plan))["max_steps"] == 2000
    assert "++max_steps=2000" in shlex.split(advisor.to_hydra(plan))
    assert advisor.to_wandb(plan)["parameters"]["run"]["values"][0]["max_steps"] == 2000
    assert "max_steps" not in advisor.to_jsonl(advisor.plan(None, **TARGET))


def test_a_mixture_and_a_base_model_are_exported_as_the_callback_takes_them():
    sources = {"code": Source(2e6, 0.2), "web": Source(None, 0.5)}
    run = replace(advisor.plan(None, **TARGET)[0], sources=sources, base_model="gpt2", tuning="lora")
    line = json.loads(advisor.to_jsonl([run]))
    assert (parse_sources(line["sources"]), line["base_model"], line["tuning"]) == (sources, "gpt2", "lora")
    assert "++sources.code.weight=0.2" in shlex.split(advisor.to_hydra([run]))
