"""`unique`, `seen` and `planned`, from whichever of tokens, epochs and steps a source gives."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from ...data.quantities import format_quantity
from ...errors import AdvisorError
from ..fields import squash, unit_of
from ..options import ReadOptions
from ..sheet import Sheet, listed
from .cells import Flaw, quote_cell
from .columns import Columns

# Epochs are often rounded to a decimal or two; further apart than this, they and `seen` disagree.
EPOCHS_ROUNDING = {"rtol": 0.02, "atol": 0.06}
# Padding, or a count on one rank of two, explains less than this; tokens taken for examples explain more.
UNIT_MISMATCH = 4


def derive_sizes(
    frame: pd.DataFrame, sheet: Sheet, columns: Columns, one_epoch: bool
) -> tuple[pd.DataFrame, list[str]]:
    """`frame` with the three filled in as far as it determines them, and missing elsewhere."""

    def given(field: str) -> pd.Series[float]:
        return frame[field] if field in frame else pd.Series(np.nan, frame.index)

    run, epochs, unique, notes = frame["group"], given("epochs"), given("unique"), []
    seen = given("seen").fillna(given("step") * given("per_step"))
    if "tokens" in frame and (unique.isna().all() or seen.isna().all()):
        name = columns.names.get("tokens", "tokens")
        is_seen = _tokens_are_seen(frame, name, unique, seen, epochs)
        seen, unique = (frame["tokens"], unique) if is_seen else (seen, frame["tokens"])
        notes.append(f"Read {'seen' if is_seen else 'unique'} from {name}.")
    if sheet.is_log and "seen" in columns.names and "seen" not in columns.stated:
        _require_one_unit(seen / epochs.where(epochs > 0), unique, columns.names["seen"])
    if (unique.isna() | seen.isna()).any():
        _refuse_doubtful_zero(epochs, sheet, columns)
        unique = unique.fillna(_unique_from_epochs(seen, epochs, run))
        seen = seen.fillna(epochs * unique)
    planned = given("planned").fillna(given("planned_steps") * _per_step(given("step"), seen, run))
    if one_epoch:
        length = seen.mask(planned > seen, planned).fillna(planned).groupby(run).transform("max")
        unique = unique.fillna(length)
        seen = seen.fillna(unique.where(~run.duplicated(keep=False)))
    # A Trainer with both limits ends at the nearer.
    by_epochs = given("planned_epochs") * unique
    planned = given("planned").fillna(planned.where(planned < by_epochs, by_epochs)).fillna(planned)
    return frame.assign(
        params=given("params"), unique=unique.where(unique > 0), seen=seen, planned=planned
    ), notes


def missing_sizes(frame: pd.DataFrame, sheet: Sheet, columns: Columns) -> list[Flaw]:
    """The rows that lack `params`, `unique` or `seen`. If all do, an error names the option to give."""
    missing = frame[["params", "unique", "seen"]].isna()
    lacking = [field for field in missing.columns if missing[field].all()]
    if "unique" in lacking and "seen" in lacking and "epochs" in frame and frame["epochs"].notna().any():
        lacking.remove("seen")  # it follows from `unique`
    if lacking:
        needs = "; and ".join(_need(field, frame) for field in lacking)
        runs = frame["run"][frame["named"]].unique()
        by_run = f"; --runs-file FILE gives values that differ between its runs ({listed(runs, limit=3)})"
        names = [name for name in sheet.names if not (sheet.is_log and name == "run")]
        raise AdvisorError(
            f"it lacks {needs}{by_run if len(runs) > 1 else ''}; "
            f"--column FIELD=NAME picks one of its columns ({listed(names)})"
        )
    flaws = []
    for field in missing.columns[missing.any()]:
        column = f" (column {columns.names[field]})" if field in columns.names else ""
        fix = f"has no {field}{column}; fill it in, or supply {_need(field, frame)}"
        rows = missing[field].reindex(range(len(sheet.cells)), fill_value=False).to_numpy()
        flaws.append(Flaw(rows, partial(lambda fix, position: f"{sheet.place(position)} {fix}", fix)))
    return flaws


def find_unit(frame: pd.DataFrame, size_columns: Iterable[str], options: ReadOptions) -> str | None:
    """From a `unit` column, the option, or names such as `tokens_seen`, which must all agree."""
    signs = dict.fromkeys(frame["unit"].dropna().unique(), "column unit") if "unit" in frame else {}
    signs |= {unit: f"column {name}" for name in size_columns if (unit := unit_of(name))}
    if options.unit:
        signs[options.unit] = "--unit"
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
        return "the data in one step (--set per_step=COUNT, or --column seen=NAME if steps count data)"
    advice = "--column epochs=NAME or --column seen=NAME"
    if not frame["group"].duplicated().any():
        advice += ", or --set epochs=COUNT if each row is a finished run"
    return f"how far training had come on each row ({advice})"


def _tokens_are_seen(
    frame: pd.DataFrame, name: str, unique: pd.Series[float], seen: pd.Series[float], epochs: pd.Series[float]
) -> bool:
    """A column called `tokens` or `D` could count the data set or the training."""
    tokens = frame["tokens"]
    if unique.notna().any():
        if _agree(tokens / unique, epochs).all():
            return True
    elif seen.isna().all() and (epochs.isna() | (epochs == 1)).all():
        return True
    elif squash(name) == "d":
        return False
    elif seen.isna().all() and frame["named"].all() and (tokens.groupby(frame["group"]).nunique() > 1).any():
        return True
    raise AdvisorError(
        f"column {name} could count the data set or all that training processed; "
        f"say which with --column unique={shlex.quote(name)} or --column seen={shlex.quote(name)}"
    )


def _agree(implied: pd.Series[float], epochs: pd.Series[float]) -> pd.Series[bool]:
    return ~((implied - epochs).abs() > EPOCHS_ROUNDING["atol"] + EPOCHS_ROUNDING["rtol"] * epochs)


def _require_one_unit(per_epoch: pd.Series[float], unique: pd.Series[float], name: str) -> None:
    """A Trainer that counts tokens may be given the size of its training set in examples."""
    ratios = (per_epoch / unique).dropna()
    if unit_of(name) == "tokens" and len(ratios) and (ratios > UNIT_MISMATCH).all():
        raise AdvisorError(
            f"column {name} counts {format_quantity(per_epoch.iloc[-1])} tokens an epoch, but the "
            f"training set is given as {format_quantity(unique.iloc[-1])}; "
            "if that counts examples, add --unit examples"
        )


def _refuse_doubtful_zero(epochs: pd.Series[float], sheet: Sheet, columns: Columns) -> None:
    whole = (epochs.dropna() % 1 == 0).all()
    if (
        columns.spelling("epochs") == "epoch"
        and "epochs" not in columns.stated
        and whole
        and (epochs == 0).any()
    ):
        name = columns.names["epochs"]
        raise AdvisorError(
            f"{quote_cell(sheet, name, int(epochs.index[epochs == 0][0]))} could be the first epoch "
            f"or the time before it; use --column epoch_index={name} if epochs count from 0, "
            f"else --column epochs={name}"
        )


def _unique_from_epochs(
    seen: pd.Series[float], epochs: pd.Series[float], run: pd.Series[int]
) -> pd.Series[float]:
    """From a run's last row, where rounding matters least, and only if its other rows agree."""
    last = seen == seen.groupby(run).transform("max")
    unique = (seen / epochs.where(epochs > 0)).where(last).groupby(run).transform("last").round()
    return unique.where(_agree(seen / unique, epochs).groupby(run).transform("all"))


def _per_step(step: pd.Series[float], seen: pd.Series[float], run: pd.Series[int]) -> pd.Series[float]:
    return seen.groupby(run).transform("max") / step.where(step > 0).groupby(run).transform("max")
