"""Which of a sheet's columns holds each field."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...data.curves import CONFIG
from ...data.metrics import is_loss, is_perplexity
from ...data.numbers import decimal_mark, read_numbers
from ...errors import AdvisorError
from ..fields import (
    find_column,
    last_part,
    match_columns,
    match_metrics,
    scale_word,
    spelling_key,
    squash,
    unit_of,
    validation_perplexities,
)
from ..options import ReadOptions
from ..sheet import NothingToImport, Sheet, listed
from .cells import is_numeric
from .classes import counts_classes
from .source import Source

# As hyperparameters, these are as often the width of a model or the side of an image.
_ALSO_WIDTHS = ("modelsize", "trainsize", "datasize")
WIDEST_MODEL = 16_384


def merge_spellings(sheet: Sheet, options: ReadOptions) -> Sheet:
    """Scripts name one thing in different ways. Two such columns become one, if no run has both."""
    if len(sheet.facts) < 2:
        return sheet
    alike: dict[object, list[str]] = {}
    for name in sorted(sheet.names, key=lambda name: name not in options.columns.values()):
        alike.setdefault(spelling_key(name), []).append(name)
    for kept, *others in alike.values():
        for other in others:
            ours, theirs = (sheet.run_rows[sheet.column(name).notna()] for name in (kept, other))
            if not np.isin(ours, theirs).any() and other not in sheet.columns.values():
                part = "cells" if kept in sheet.cells else "facts"
                table = getattr(sheet, part)
                merged = np.where(table[kept].isna(), table[other].astype(object), table[kept].astype(object))
                sheet = replace(sheet, **{part: table.drop(columns=other).assign(**{kept: merged})})
                sheet = sheet.noting(f"Read {other} as {kept}, which other runs have in its place.")
    return sheet


def choose_columns(sheet: Sheet, options: ReadOptions) -> Source:
    if sheet.cells.empty:
        raise NothingToImport("it has no rows; it needs a header and a row for each evaluation")
    chosen, wanted = dict(options.columns), options.columns.get("run", "")
    parts = [wanted] if wanted in sheet.names else wanted.split("+")
    name_parts = tuple(find_column(part, sheet.names) for part in parts) if wanted else ()
    if name_parts:
        chosen["run"] = name_parts[0]
    settled = {field: name for field, name in sheet.columns.items() if name not in chosen.values()}
    if "loss" not in chosen:
        settled = _monitored_loss(sheet) | settled
    names = sheet.names
    while True:
        known = {field: name for field, name in settled.items() if name in names}
        found = match_columns(names, known | chosen, perplexity=options.perplexity, is_log=sheet.is_log)
        misnamed = [
            name
            for field, name in found.items()
            if field not in chosen and _is_misnamed(field, found, sheet, options)
        ]
        if not misnamed:
            break
        names = [name for name in names if name not in misnamed]
    taken = {*found.values(), *name_parts}
    others = [name for name in sheet.logged if name not in taken]
    metrics = {
        field: name for field, name in match_metrics(others, sheet.is_log).items() if field not in chosen
    }
    settings = {name: name for name in sheet.names if name.startswith(CONFIG)}
    fields = settings | found | metrics
    numeric = (sheet.column(name) for field, name in fields.items() if is_numeric(field))
    mark = options.decimal or decimal_mark(numeric, sheet.semicolons)
    return Source(sheet, options, fields, frozenset({*known, *chosen}), name_parts, mark, list(sheet.notes))


def _monitored_loss(sheet: Sheet) -> dict[str, str]:
    """Of several validation sets' losses, the one by which a Trainer picks its best model."""
    name = f"{CONFIG}metric_for_best_model"
    monitored = {squash(str(each)).removeprefix("eval") for each in sheet.facts.get(name, ())}
    losses = {squash(n).removeprefix("eval"): n for n in sheet.logged if n.startswith("eval") and is_loss(n)}
    named = [] if "loss" in losses else [losses[key] for key in monitored & losses.keys()]
    return {"loss": named[0]} if len(named) == 1 else {}


def require_metric(source: Source) -> None:
    """A source needs a validation loss, or else a score."""
    sheet, options = source.sheet, source.options
    if "loss" in source.names:
        if is_perplexity(source.names["loss"]) and not options.perplexity:
            raise AdvisorError(
                f"column {source.names['loss']} holds perplexities; convert them with --perplexity"
            )
        return
    perplexities = validation_perplexities(sheet.logged)
    if perplexities and "loss" not in options.columns:
        choice = f" --column loss={shlex.quote(perplexities[0])}" if len(perplexities) > 1 else ""
        raise AdvisorError(
            f"it has perplexities ({listed(perplexities)}) but no loss; convert with --perplexity{choice}"
        )
    if not source.scores and "score_name" not in options.values:
        names = [name for name in sheet.logged if name != "run"]
        likely_first = sorted(names, key=lambda name: not is_loss(name))
        raise NothingToImport(
            f"it has no validation loss; name one with --column loss=NAME, from {listed(likely_first)}"
        )


def _is_misnamed(field: str, found: Mapping[str, str], sheet: Sheet, options: ReadOptions) -> bool:
    """A usual name is not enough: `model_size` may say "small", `train_size` 0.8 and `mode` "train"."""
    name = found[field]
    if field in ("seen", "tokens"):  # a log may count tokens besides epochs, for a study of examples
        counts_epochs = sheet.is_log and bool(found.keys() & {"epochs", "epoch_index"})
        return counts_epochs and options.unit is not None and unit_of(name) not in (None, options.unit)
    if field == "classes":
        return not counts_classes(found, sheet, options)
    if field == "mode":
        # A scheduler's mode says nothing of what a checkpoint monitors.
        sections = {found.get(each, name).rpartition(".")[0] for each in ("mode", "score_name")}
        words = sheet.values(name).astype(str).str.lower()
        return len(sections) > 1 or not words.str.match("m(in|ax)|true|false").any()
    if field not in ("params", "unique", "validation_size", "score"):
        return False
    numbers = read_numbers(sheet.values(name), whole=True, scale=scale_word(name))
    if field == "score":
        return bool(numbers.bad.all())
    if name.startswith(CONFIG) and last_part(name) in _ALSO_WIDTHS:
        is_overruled = field in options.values and len(np.unique(numbers.values)) == 1
        if is_overruled or (field == "params" and (numbers.values <= WIDEST_MODEL).all()):
            return True
    return not (numbers.doubtful | (numbers.values >= 1)).any()
