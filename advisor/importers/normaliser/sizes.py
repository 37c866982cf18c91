"""`unique`, `seen` and `planned`, from whichever of tokens, epochs and steps a source gives."""

from __future__ import annotations

import shlex
from functools import partial

import numpy as np
import pandas as pd

from ...data.quantities import format_quantity
from ...data.sources import UNIQUE, WEIGHT, SourceArrays, check_sources, distinct_data, epoch_sizes
from ...errors import AdvisorError
from ..fields import MIXTURE, squash, unit_of
from ..sheet import listed
from .cells import SIZES, highest, optional
from .runs import identity
from .source import Flaw, Source
from .supplied import RunsFile

# Epochs are often rounded to a decimal or two; further apart than this, they and `seen` disagree.
EPOCHS_ROUNDING = {"rtol": 0.02, "atol": 0.06}
# Padding, or a count on one rank of two, explains less than this; tokens taken for examples explain more.
UNIT_MISMATCH = 4


def derive_sizes(frame: pd.DataFrame, source: Source) -> pd.DataFrame:
    """`frame` with the three filled in as far as it determines them, and missing elsewhere."""
    given, runs = partial(optional, frame), frame["group"]
    epochs, unique, step = given("epochs"), given("unique"), given("step")
    seen = given("seen").fillna(step * given("per_step"))
    sources = _sources(frame)
    is_mixed = frame[[WEIGHT + name for name in sources]].notna().any(axis=1)
    if sources and all(np.isnan(x.unique).all() for x in sources.values()):
        source.notes.append(f"No size is given for {listed(sources)}, so no run repeats any source.")
    if "tokens" in frame and (unique.isna().all() or seen.isna().all()):
        name = source.names.get("tokens", "tokens")
        is_seen = bool(is_mixed.all() and seen.isna().all())
        is_seen = is_seen or _tokens_are_seen(frame, name, lacks_seen=bool(seen.isna().all()))
        seen, unique = (given("tokens"), unique) if is_seen else (seen, given("tokens"))
        source.notes.insert(0, f"Read {'seen' if is_seen else 'unique'} from {name}.")
    per_epoch = seen / epochs.where(epochs > 0)
    if source.sheet.is_log and "seen" in source.names and "seen" not in source.stated:
        _require_one_unit(per_epoch, unique, source.names["seen"])
    if (unique + seen).hasnans:
        _refuse_doubtful_zero(frame, source)
        # From a run's last row, where rounding matters least, and only if its other rows agree.
        implied = highest(per_epoch.where(seen == highest(seen, runs)), runs).round()
        unique = unique.fillna(implied.mask(is_mixed | runs.isin(runs[_disagree(seen, implied, epochs)])))
        seen = seen.fillna(epochs * _epoch_size(unique, sources, source))
    by_steps = given("planned_steps") * (highest(seen, runs) / highest(step.where(step > 0), runs))
    if source.options.one_epoch:
        length = pd.concat([seen, given("planned").fillna(by_steps)], axis=1).max(axis=1)
        unique = unique.fillna(highest(length, runs).mask(is_mixed))
        seen = seen.fillna(unique.mask(runs.duplicated(keep=False)))
    # A Trainer with both limits ends at the nearer.
    by_epochs = given("planned_epochs") * _epoch_size(unique, sources, source)
    planned = given("planned").fillna(pd.concat([by_steps, by_epochs], axis=1).min(axis=1))
    if sources:
        alike = frame.groupby(["group", *identity(frame)], dropna=False).ngroup()
        length = highest(pd.concat([seen, planned], axis=1).max(axis=1), alike)
        unique = unique.fillna(distinct_data(sources, length).where(is_mixed))
    return frame.assign(params=given("params"), unique=unique.where(unique > 0), seen=seen, planned=planned)


def _sources(frame: pd.DataFrame) -> dict[str, SourceArrays]:
    sources = {}
    for name in dict.fromkeys(x.partition(".")[2] for x in frame.columns if x.startswith(MIXTURE)):
        if WEIGHT + name not in frame:
            raise AdvisorError(
                f"it gives the size of the source {name} but not its share of the data seen; "
                f"add a column {WEIGHT}{name}, or --set {shlex.quote(WEIGHT + name)}=SHARE"
            )
        sources[name] = SourceArrays(
            *(np.asarray(optional(frame, x + name), float) for x in (UNIQUE, WEIGHT))
        )
    check_sources(sources)
    return sources


def _epoch_size(
    unique: pd.Series[float], sources: dict[str, SourceArrays], source: Source
) -> pd.Series[float]:
    """A table counts the epochs of a mixture's scarcest source. A Trainer counts passes over its loader."""
    return pd.Series(
        epoch_sizes(np.asarray(unique, float), {} if source.sheet.is_log else sources), unique.index
    )


def missing_sizes(frame: pd.DataFrame, source: Source) -> list[Flaw]:
    """The rows that lack `params`, `unique` or `seen`. If all do, an error names the option to give."""
    missing = {field: optional(frame, field).isna() for field in ("params", "unique", "seen")}
    lacking = [field for field in missing if missing[field].all()]
    if "unique" in lacking and "seen" in lacking:  # one may follow from the other
        if any(field.startswith(WEIGHT) for field in frame.columns):
            lacking.remove("unique")
        elif optional(frame, "epochs").notna().any():
            lacking.remove("seen")
    if lacking:
        needs = "; and ".join(_need(field, frame) for field in lacking)
        runs = frame["run"][frame["named"]].unique()
        by_run = f"; --runs-file FILE gives values that differ between its runs ({listed(runs, limit=3)})"
        names = [name for name in source.sheet.names if not (source.sheet.is_log and name == "run")]
        raise AdvisorError(
            f"it lacks {needs}{by_run if len(runs) > 1 else ''}; "
            f"--column FIELD=NAME picks one of its columns ({listed(names)})"
        )
    flaws = []
    for field in (field for field in missing if missing[field].any()):
        column = f" (column {source.names[field]})" if field in source.names else ""
        fix = f"has no {field}{column}; fill it in, or supply {_need(field, frame)}"
        rows = np.isin(np.arange(len(source.sheet.cells)), frame.index[missing[field]])
        flaws.append(Flaw(rows, fix))
    return flaws


def find_unit(frame: pd.DataFrame, runs_file: RunsFile | None, source: Source) -> str | None:
    """From a `unit` column, the option, or names such as `tokens_seen`, which must all agree."""
    signs = dict.fromkeys(frame["unit"].dropna().unique(), "column unit") if "unit" in frame else {}
    size_columns = [source.names[field] for field in SIZES if field in source.names]
    size_columns += runs_file.size_columns if runs_file else ()
    signs |= {unit: f"column {name}" for name in size_columns if (unit := unit_of(name))}
    if source.options.unit:
        signs[source.options.unit] = "--unit"
    if len(signs) > 1:
        raise AdvisorError(
            f"{signs['tokens']} says tokens but {signs['examples']} says examples; give all sizes in one unit"
        )
    return next(iter(signs), None)


def _need(field: str, frame: pd.DataFrame) -> str:
    if field == "params":
        return "the model size (--set params=COUNT)"
    if field == "unique":
        repeats = "epochs" in frame and (frame["epochs"] > 1).any()
        other_way = "" if repeats else ", or --one-epoch if no run repeated its data"
        return f"the size of the training set (--set unique=COUNT{other_way})"
    if "step" in frame:
        return (
            "the data in one step (--set per_step=COUNT; or, if its steps count data or epochs, "
            "--column seen=NAME or --column epochs=NAME)"
        )
    advice = "--column epochs=NAME or --column seen=NAME"
    if not frame["group"].duplicated().any():
        advice += ", or --set epochs=COUNT if each row is a finished run"
    return f"how far training had come on each row ({advice})"


def _tokens_are_seen(frame: pd.DataFrame, name: str, lacks_seen: bool) -> bool:
    """A column called `tokens` or `D` could count the data set or the training."""
    tokens, unique, epochs = (optional(frame, field) for field in ("tokens", "unique", "epochs"))
    if unique.notna().any():
        if not _disagree(tokens, unique, epochs).any():
            return True
    elif lacks_seen and (epochs.dropna() == 1).all():
        return True
    elif squash(name) == "d":
        return False
    elif lacks_seen and frame["named"].all() and (tokens.groupby(frame["group"]).nunique() > 1).any():
        return True
    raise AdvisorError(
        f"column {name} could count the data set or all that training processed; "
        f"say which with --column unique={shlex.quote(name)} or --column seen={shlex.quote(name)}, "
        "or add --unit examples if the sizes do not count tokens"
    )


def _disagree(seen: pd.Series[float], unique: pd.Series[float], epochs: pd.Series[float]) -> pd.Series[bool]:
    implied = seen / unique.where(unique > 0)
    return (implied - epochs).abs() > EPOCHS_ROUNDING["atol"] + EPOCHS_ROUNDING["rtol"] * epochs


def _require_one_unit(per_epoch: pd.Series[float], unique: pd.Series[float], name: str) -> None:
    """A Trainer that counts tokens may be given the size of its training set in examples."""
    known = (per_epoch + unique).notna()
    per_epoch, unique = per_epoch[known], unique[known]
    if unit_of(name) == "tokens" and known.any() and (per_epoch > UNIT_MISMATCH * unique).all():
        raise AdvisorError(
            f"column {name} counts {format_quantity(per_epoch.iloc[-1])} tokens an epoch, but the "
            f"training set is given as {format_quantity(unique.iloc[-1])}; "
            "if that counts examples, add --unit examples"
        )


def _refuse_doubtful_zero(frame: pd.DataFrame, source: Source) -> None:
    epochs = optional(frame, "epochs")
    is_guessed = source.spelling("epochs") == "epoch" and "epochs" not in source.stated
    if is_guessed and (epochs == 0).any() and not (epochs % 1 > 0).any():
        name = source.names["epochs"]
        raise AdvisorError(
            f"{source.sheet.place(frame.index[epochs == 0][0], name)} could be the first epoch "
            f"or the time before it; use --column epoch_index={name} if epochs count from 0, "
            f"else --column epochs={name}"
        )
