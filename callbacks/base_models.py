"""The pretrained model that a run starts from, as Hugging Face's `from_pretrained` notes it."""

import re
import sys
from collections.abc import Iterator
from typing import Any

from torch import nn

from advisor.data.secrets import public_model_name


def named_networks(module: nn.Module) -> Iterator[Any]:
    """The outermost ones. Those inside may bear the paths of whoever published them."""
    kind = getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", ())
    if isinstance(module, kind) and module.name_or_path:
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
    names = (public_model_name(str(x.name_or_path)) for x in trained or networks)
    return " & ".join(dict.fromkeys(names)) or None


def task(kind: type) -> str:
    """What a class does, whatever its architecture: BertForTokenClassification is TokenClassification."""
    return re.sub(r"^\w+?For(?=[A-Z])", "", re.sub(r"LMHeadModel$", "ForCausalLM", kind.__name__))


def vocabularies(model: nn.Module) -> set[str]:
    """A loss per token depends on the tokenizer. The sizes are rounded, since models pad them differently."""
    predicting = (x for x in named_networks(model) if x.get_output_embeddings() is not None)
    return {f"{getattr(each.config.get_text_config(), 'vocab_size', 0):.2g}" for each in predicting}
