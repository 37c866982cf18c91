"""The fields that we read, and the names that people give their columns."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from ..data.curves import CONFIG, METRIC
from ..data.metrics import (
    is_held_out,
    is_loss,
    is_perplexity,
    is_score,
    is_training,
    metric_key,
    mode_of,
    pick_loss,
)
from ..data.sources import UNIQUE, WEIGHT
from ..data.terms import TERMS
from ..errors import AdvisorError
from .sheet import NothingToImport, listed

_COUNT = "(n|num|numberof)"
_PARAMS = "param(s|eters)"
_DATA = "(tokens|examples|samples|images)"
_VALID = "(val|valid|validation|eval|evaluation|dev)"
_RATE = "(lr|learningrate)"

# For each field, patterns over `squash`ed names from the surest to the least sure.
ALIASES: dict[str, tuple[str, ...]] = {
    "run": ("run", "runname", "runid", "name|exp(eriment)?(name|id)?", "model(name)?"),
    "params": (
        "params",
        f"({_COUNT}|total|model)?{_PARAMS}(total|count)?|param(eter)?count",
        "n",
        "modelsize",
    ),
    "unique": (
        "unique",
        f"{_COUNT}?unique({_DATA}|data)|{_DATA}unique|dataset{_DATA}|(data|dataset|train|trainset)size",
        f"{_COUNT}train(examples|samples|images)?|u|ud",
    ),
    "seen": (
        "seen",
        f"(train)?({_COUNT}|total)?(input|train)?{_DATA}(seen|processed|trained)"
        f"|(seen|processed|consumed)(train)?{_DATA}",
        "t",
    ),
    "tokens": (f"({_COUNT}|total|train|training)?{_DATA}", "d"),  # unique or seen: sizes.py decides
    "epoch_index": ("epochindex", "epochepoch"),
    "epochs": ("(train)?epoch", f"{_COUNT}?epochs"),
    "step_index": ("stepindex", "trainerglobalstep"),
    "step": ("(train)?globalstep", "step|iter(ation)?", f"({_COUNT}|train|training)?(steps|iters)"),
    "per_step": (f"{_DATA}?per(step|iter)",),
    "planned": ("planned", f"planned{_DATA}"),
    "planned_epochs": (f"(planned|max|total|{_COUNT}train)epochs", f"{_COUNT}?epochs"),
    "planned_steps": ("(planned|max|total)(steps|iters)",),
    "loss": (
        f"(epoch|final)?({_VALID}loss|loss{_VALID})(epoch)?",
        "(final)?(testloss|losstest)(epoch)?",
        "(final)?loss|l",
    ),
    "loss_name": ("lossname",),
    "score": ("score",),
    "score_name": ("scorename", "metricforbestmodel|monitor"),
    "mode": ("(score|monitor)?mode", "greaterisbetter"),
    "train_loss": (
        "train(ing)?(lossepoch|epochloss)|epochtrainloss",
        "train(ing)?loss|losstrain",
        "trainlossstep|epochloss|loss",
    ),
    "lr": ("lr", f"(train|epoch){_RATE}|lr(adamw?|sgd|rmsprop)(pg1)?", "learningrate"),
    "schedule": ("schedule", "(lr)?schedule(r|rtype)?"),
    "status": ("status", "state"),
    "seconds": ("seconds", "(train)?runtime|walltime|elapsed(seconds)?"),
    "devices": ("devices", f"{_COUNT}?gpus|worldsize"),
    "recipe": ("recipe",),
    "base_model": ("basemodel", "(base|pretrained)?modelnameorpath", "nameorpath"),
    "tuning": ("tuning", "pefttype"),
    "validation_size": ("validationsize", f"{_COUNT}{_VALID}(examples|samples|images)"),
    "classes": ("classes", f"{_COUNT}(classes|labels)", "vocab(ulary)?size"),
    "unit": ("unit",),
    "trunk": ("trunk",),
    "branched_at": ("branchedat",),
    "config.lr": (f"(peak|max|base)?{_RATE}",),
    "config.batch_size": ("(global|total)batch(size)?", "batchsize"),
    "config.weight_decay": ("weightdecay|wd",),
    "config.dropout": ("dropout(rate)?",),
    "config.optimizer": ("optimi[sz]er",),
    "config.seed": ("(random)?seed",),
}
# A wrong pick between two columns for one of these would give wrong advice.
ESSENTIAL = ("run", "params", "unique", "seen", "tokens", "epochs", "loss")
# These change along a run, so a hyperparameter cannot supply them.
PROGRESS = (
    "run",
    "seen",
    "epoch_index",
    "epochs",
    "step_index",
    "step",
    "loss",
    "score",
    "train_loss",
    "lr",
    "seconds",
)

# The fields of a mixture's sources start with these.
MIXTURE = (WEIGHT, UNIQUE)

_SOURCE = re.compile(r"(?:config\.)?(weight|unique)\.\s*(\S.*)", re.I)
_ANY_ALIAS = "|".join(pattern for tiers in ALIASES.values() for pattern in tiers)
# The epochs of a warm-up and the batch size of a validation loader are not the run's.
_SIDE_SECTION = re.compile(
    rf"(?<![a-z])(warm.?up|cooldown|early.?stop|freez|finetuning|swa|teacher|({_VALID}|test)(?![a-z])).*[./]",
    re.I,
)
_SCALE = re.compile(
    r"(?:\s*[(\[](?:in )?|[\s_](?:in[\s_])?)([kmbg]|(?:thousand|million|billion|trillion))s?[)\]]?$", re.I
)
# A bare `precision` is as often that of the arithmetic.
_NOT_VALIDATION = re.compile("loss|^precision$", re.IGNORECASE)
# What our own callback logs is a forecast or advice, whatever it is called.
_OURS = "advisor/"
# Single batches and timings.
_NO_METRIC = re.compile(rf"_step$|runtime|per_second|_time$|num_tokens|^{_OURS}")
_REMARK = re.compile(r"\s*[(\[](n|d|nats|s|sec|seconds|count|tokens|examples)[)\]]$", re.I)


@lru_cache(maxsize=4096)
def squash(name: str) -> str:
    """A column's name without case, punctuation, or a closing remark such as (M)."""
    return re.sub(r"[\W_]", "", _SCALE.sub("", _REMARK.sub("", name)).replace("#", "n").casefold())


def scale_word(name: str) -> str:
    """The "m" of `Params (M)`; empty if the name gives no scale."""
    found = _SCALE.search(name)
    return found[1].lower() if found else ""


def last_part(name: str) -> str:
    """The `nparams` of `config.model.n_params`, and the `paramstotal` of `model/params/total`."""
    return squash(re.split("[./](?!total$)", name)[-1])


@lru_cache(maxsize=4096)
def is_known(name: str) -> bool:
    return name in ALIASES or bool(re.fullmatch(_ANY_ALIAS, squash(name)))


def spelling_key(name: str) -> tuple[object, ...]:
    """What the names that scripts give one thing have in common: `val_loss` and `valid/loss_epoch`."""
    if not name.startswith(CONFIG):
        return (metric_key(name), is_held_out(name)) if metric_key(name) else (name,)
    fields = ("params", "unique", "planned_epochs", "planned_steps") if is_known(last_part(name)) else ()
    return next(((field,) for field in fields if _candidates(field, [name])), (name,))


def unit_of(name: str) -> str | None:
    """The unit that a name such as `tokens_seen` gives away."""
    return next((unit for unit, pattern in TERMS["unit"].items() if re.search(pattern, name.lower())), None)


def is_evaluated(name: str) -> bool:
    """Whether it was measured on held-out data. Ultralytics puts such metrics under `metrics/`."""
    return is_held_out(name) or name.lower().startswith("metrics/")


def validation_perplexities(names: Iterable[str]) -> list[str]:
    return [n for n in names if is_perplexity(n) and not is_training(n) and not n.startswith(CONFIG)]


def metric_name(column: str) -> str:
    """The name that the script logged, without what a logger adds to it."""
    return column.removeprefix(METRIC).removeprefix("epoch/").removesuffix("_epoch")


def match_metrics(names: Sequence[str], is_log: bool) -> dict[str, str]:
    """The columns that hold validation metrics, as `metric.NAME` fields.

    A table also holds settings such as `val_size`, so there a name must be a well-known metric's.
    """
    kept = [
        name
        for name in _without_doubles(names)
        if not (name.startswith(CONFIG) or _NO_METRIC.search(name) or is_training(name))
    ]
    held_out = {name for name in kept if is_evaluated(name) and (is_log or mode_of(name))}
    if not is_log and not any(map(is_score, held_out)):
        held_out |= {name for name in kept if mode_of(name) and not _NOT_VALIDATION.search(name)}
    return {METRIC + metric_name(name): name for name in names if name in held_out or name.startswith(METRIC)}


def match_sources(names: Sequence[str], is_log: bool) -> dict[str, str]:
    """The columns that hold a source's weight or size, as `weight.NAME` and `unique.NAME` fields.

    One without the other may be something else: `weight.decay`, or a log's `weight.norm`.
    """
    parts = {name: _SOURCE.fullmatch(_SCALE.sub("", _REMARK.sub("", name))) for name in names}
    found = {f"{part[1].lower()}.{part[2]}": name for name, part in parts.items() if part}
    return {
        field: name
        for field, name in found.items()
        if {prefix + field.partition(".")[2] for prefix in MIXTURE} <= found.keys()
        or not (is_log or is_known(name) or name.startswith(CONFIG))
    }


def check_field(field: str, option: str) -> None:
    if field not in ALIASES and (field in MIXTURE or not field.startswith((CONFIG, METRIC, *MIXTURE))):
        known = ", ".join(name for name in ALIASES if not name.startswith(CONFIG) and name != "tokens")
        raise AdvisorError(
            f"{option} names {field!r}, which is no field; "
            f"use {known}, weight.NAME, unique.NAME, config.NAME or metric.NAME"
        )


def find_column(wanted: str, names: Sequence[str]) -> str:
    """The column that a user means by `wanted`."""
    alike = [wanted] if wanted in names else [name for name in names if squash(name) == squash(wanted)]
    if len(alike) != 1:
        raise NothingToImport(f"there is no column {wanted!r}; the columns are {listed(names)}")
    return alike[0]


def match_columns(
    names: Sequence[str], chosen: Mapping[str, str], *, perplexity: bool = False, is_log: bool = False
) -> dict[str, str]:
    """Each field's column: the user's choice (empty for none), or else the one with a usual name."""
    for field in chosen:
        check_field(field, "--column")
    found = {field: find_column(name, names) for field, name in chosen.items() if name}
    if perplexity and "loss" not in chosen:
        found |= _pick("loss", validation_perplexities(names))
    sources = match_sources([name for name in names if name not in found.values()], is_log)
    found |= {field: name for field, name in sources.items() if field not in chosen}
    free = [name for name in names if not name.startswith((METRIC, _OURS)) and name not in sources.values()]
    usual = [name for name in free if is_known(name) or is_known(last_part(name))]
    for field in ALIASES:
        if field not in chosen and field not in found:
            found |= _pick(field, _candidates(field, [name for name in usual if name not in found.values()]))
    # In a log, a bare `loss` is nearly always the training loss, which cannot show overfitting.
    if is_log and squash(found.get("loss", "")) == "loss" and "loss" not in chosen:
        found.setdefault("train_loss", found.pop("loss"))
    if "loss" not in found and "loss" not in chosen:
        found |= _pick("loss", _other_losses(name for name in free if name not in found.values()))
    if "step_index" in found and "step" not in chosen:
        found.pop("step", None)
    if "step_index" in found and "epochs" not in chosen and squash(found.get("epochs", "")) == "epoch":
        found["epoch_index"] = found.pop("epochs")  # Lightning counts both from 0
    if "epoch_index" in found and "epochs" in found and "epochs" not in chosen:
        found.setdefault("planned_epochs", found.pop("epochs"))
    return found


def _candidates(field: str, names: list[str]) -> list[str]:
    keys = [{name: squash(name) for name in names if not name.startswith(CONFIG)}]
    if field not in (*PROGRESS, "tokens", "trunk"):  # as a hyperparameter, `n_tokens` is often the vocabulary
        own = [name for name in names if field in ("score_name", "mode") or not _SIDE_SECTION.search(name)]
        # A setting is known by its last part, though never by a lone letter: d is a width.
        keys.append({name: last_part(name) for name in own if len(last_part(name)) > 1})
    for keyed in keys:
        for pattern in ALIASES[field]:
            if matches := [name for name, key in keyed.items() if re.fullmatch(pattern, key)]:
                return matches
    return []


def _other_losses(names: Iterable[str]) -> list[str]:
    """The held-out loss under a name of its own, such as `val_nll`; or else all that could be it."""
    logged = [name for name in names if not name.startswith(CONFIG) and not name.endswith("_step")]
    losses = [name for name in logged if is_held_out(name) and is_loss(name)]
    return [loss] if (loss := pick_loss(losses)) else losses


def _pick(field: str, names: list[str]) -> dict[str, str]:
    # W&B's own counter ticks at every log call, so any other comes first.
    names = sorted(_without_doubles(names), key=lambda name: name == "_step")
    if len(names) > 1 and field in ESSENTIAL:
        option = "seen" if field == "tokens" else field
        raise NothingToImport(f"{option} could be any of {listed(names)}; choose with --column {option}=NAME")
    return {field: names[0]} if names else {}


def _without_doubles(names: Sequence[str]) -> list[str]:
    """Lightning logs a metric that is kept on every step both bare and as NAME_epoch."""
    present = set(names)
    return [name for name in names if f"{name}_epoch" not in present]
