"""Whether a setting such as `num_classes` or `vocab_size` counts what the loss is a cross-entropy over.

That count gives the loss of a model that has learned nothing. Unknown costs little, and wrong costs much.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from ...data.metrics import is_perplexity, is_score
from ...data.numbers import read_numbers
from ..fields import last_part, scale_word, unit_of
from ..options import ReadOptions
from ..sheet import Sheet

_OTHER_LOSS = re.compile(r"regression|multi.?label|(?<![a-z])(r?mse|mae|l[12]|huber|dice|bce|ctc)", re.I)
_NAMES_THE_LOSS = ("problemtype", "loss", "lossfn", "losstype", "criterion", "task")
_OF_ANOTHER_HEAD = re.compile(r"(classes|n(um)?_labels|problem_type|finetuning_task)$", re.I)
_GENERATES = re.compile("CausalLM|LMHead|ConditionalGeneration")
# A fine-tune keeps its base model's config, so that a binary classifier shows only in a loss below this.
LEAST_LANGUAGE_LOSS = 1.0


def counts_classes(found: Mapping[str, str], sheet: Sheet, options: ReadOptions) -> bool:
    """`found` has each field's column."""
    name = found["classes"]
    if name.lower() == "classes":
        return True
    count = np.nanmax(read_numbers(sheet.values(name), scale=scale_word(name)).values, initial=0)
    losses = read_numbers(sheet.column(found["loss"])).values if "loss" in found else np.empty(0)
    losses = np.log(losses[losses >= 1]) if options.perplexity else losses[np.isfinite(losses)]
    if count < 2 or losses.min(initial=np.inf if len(losses) else 0) > np.log(count):
        return False
    if _OTHER_LOSS.search(f"{found.get('loss', '')} {_words(sheet, *_NAMES_THE_LOSS)}"):
        return False
    if "vocab" not in name.lower():
        return True
    is_high = len(losses) > 0 and float(np.median(losses)) > LEAST_LANGUAGE_LOSS
    return is_high and _predicts_text(found, sheet, options)


def _predicts_text(found: Mapping[str, str], sheet: Sheet, options: ReadOptions) -> bool:
    """A classifier has a vocabulary too, for its input."""
    # Every Hugging Face config has these, and they are LABEL_0 and LABEL_1 until a head sets its own.
    labels = " ".join(_said(sheet, name) for name in sheet.names if "id2label" in name)
    if labels and set(re.findall(r"LABEL_\d+", labels)) != {"LABEL_0", "LABEL_1"}:
        return False
    if any(_said(sheet, name) for name in sheet.names if _OF_ANOTHER_HEAD.search(name)):
        return False
    if options.perplexity or any(map(is_perplexity, sheet.logged)):
        return True
    if (architectures := _words(sheet, "architectures")) or labels:
        return bool(_GENERATES.search(architectures))
    units = {options.unit, *(unit_of(found.get(field, "")) for field in ("unique", "seen", "tokens"))}
    return "examples" not in units and ("tokens" in units or not any(map(is_score, sheet.logged)))


def _words(sheet: Sheet, *settings: str) -> str:
    return " ".join(_said(sheet, name) for name in sheet.names if last_part(name) in settings)


def _said(sheet: Sheet, name: str) -> str:
    return " ".join(x for x in map(str, sheet.values(name).unique()) if x.lower() not in ("none", "null"))
