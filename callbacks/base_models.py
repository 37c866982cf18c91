"""The pretrained model that a run starts from, as Hugging Face's `from_pretrained` notes it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import nn

from advisor.data.records import digest

_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
_IN_HUB_CACHE = re.compile(r"models--([^/\\]+)[/\\]snapshots[/\\]\w+[/\\]?$")


def named_networks(module: nn.Module) -> Iterator[Any]:
    """The outermost ones. Those inside may bear the paths of whoever published them."""
    if vars(module).get("name_or_path"):
        yield module
    else:
        for child in module.children():
            yield from named_networks(child)


def built_afresh(model: nn.Module) -> bool:
    """Whether it only has the configuration of the model that it is named after.

    Loading leaves a model in eval mode, which the user may have undone, and marks each weight that it fills.
    """
    networks = list(named_networks(model))
    return bool(networks) and not any(
        not all(layer.training for layer in network.modules())
        or any(vars(weight).get("_is_hf_initialized") for weight in network.parameters())
        for network in networks
    )


def base_model(model: nn.Module) -> str | None:
    """A frozen network counts only if none is trained, since it may be a teacher."""
    networks = list(named_networks(model))
    trained = [each for each in networks if any(weight.requires_grad for weight in each.parameters())]
    return " & ".join(dict.fromkeys(map(_public_name, trained or networks))) or None


def task(kind: type) -> str:
    """What a class does, whatever its architecture: BertForTokenClassification is TokenClassification."""
    return re.sub(r"^\w+?For(?=[A-Z])", "", re.sub(r"LMHeadModel$", "ForCausalLM", kind.__name__))


def vocabularies(model: nn.Module) -> set[str]:
    """A loss per token depends on the tokenizer. The sizes are rounded, since models pad them differently."""
    predicting = (x for x in named_networks(model) if re.search("LM|Generation|CTC", task(type(x))))
    return {f"{getattr(each.config.get_text_config(), 'vocab_size', 0):.2g}" for each in predicting}


def _public_name(network: Any) -> str:
    """A folder's path is private, so a checksum of it stands in."""
    name = str(network.name_or_path)
    if cached := _IN_HUB_CACHE.search(name):
        return cached[1].replace("--", "/")
    if _HUB_NAME.fullmatch(name) and not Path(name).exists():
        return name
    return f"local-{network.config.model_type}-{digest(os.fsencode(os.path.realpath(name))).hex()[:4]}"
