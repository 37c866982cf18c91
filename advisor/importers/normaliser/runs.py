"""Which rows make one run, what it is called, and which of its rows stands for each point."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from ...data.arrays import Mask
from ...data.numbers import TEXT
from ...data.quantities import format_quantity
from ...errors import AdvisorError
from ..fields import MIXTURE, last_part, squash
from ..sheet import listed
from .cells import JOINER, read_config, read_labels
from .source import Source

# Rows of one name that differ in one of these are different runs.
QUALIFIERS = ("seed", "randomseed", "data", "dataset", "recipe")
_PLANS = ("planned", "planned_epochs", "planned_steps")


def identity(frame: pd.DataFrame) -> list[str]:
    """The fields in which the rows of one run cannot differ."""
    fields = ("params", "unique", "base_model", "tuning")
    return [field for field in frame.columns if field in fields or field.startswith(MIXTURE)]


def group_runs(frame: pd.DataFrame, rows: Mask, source: Source) -> pd.DataFrame:
    """`frame` with a `group` column that numbers its runs, and `named` where a row's name is its run's."""
    names = frame["run"] if "run" in frame else pd.Series(pd.NA, frame.index, dtype=TEXT)
    named = _names_runs(source) & names.notna()
    qualifiers = {
        name: read_labels(source.sheet.cells[name]).str.lower()
        for name in source.sheet.logged
        if squash(name) in QUALIFIERS
    }
    for name, labels in qualifiers.items():
        varies = named & (labels.groupby(names).transform("nunique") > 1)
        if varies.any():
            names = names.mask(varies, names + f"{JOINER}{name.lower()} " + labels.fillna(""))
            source.notes.append(f"Runs that share a name are told apart by {name}.")
    keys = [names]
    if not named.all():
        others = [frame.index.to_series()]
        if is_curves := _is_curves(source):
            fixed = [frame[field] for field in (*identity(frame), *_PLANS) if field in frame]
            config = map(pd.Series, read_config(source, frame.index).values())
            others = [*fixed, *config, *qualifiers.values()]
        keys += [key.mask(named) for key in others]
        if not named[rows].all():
            each = "rows with equal sizes and settings form one run" if is_curves else "each is a run"
            source.notes.append(f"Where rows have no run name, {each}; --column run=NAME says otherwise.")
    groups = frame.groupby(keys, sort=False, dropna=False).ngroup()
    return frame.assign(run=names, named=named, group=groups)


def name_runs(frame: pd.DataFrame) -> pd.Series[Any]:
    """A run without a name gets one from its own figures, so that importing it again finds it."""
    if frame["named"].all():
        return frame["run"]
    first = frame[~frame["named"]].sort_values("seen", kind="stable").drop_duplicates("group")
    digests = pd.util.hash_pandas_object(first[["params", "unique", "seen", "loss"]], index=False).tolist()
    sizes = first["params"].map(format_quantity) + " on " + first["unique"].map(format_quantity)
    names = first["run"].fillna(sizes) + np.array([f" #{digest >> 32:08x}" for digest in digests])
    return frame["run"].where(frame["named"], frame["group"].map(names.set_axis(first["group"])))


def one_row_a_point(frame: pd.DataFrame, source: Source) -> pd.DataFrame:
    """A later row replaces an earlier one; but after its last step, a log may score an earlier checkpoint."""
    point = ["run", *identity(frame), "seen"]
    again = frame.duplicated(point, keep="last")
    if not again.any():
        return frame
    if source.sheet.is_log:
        is_end = frame["seen"] == frame.groupby("group")["seen"].transform("max")
        again = again.mask(is_end, frame.duplicated(point))
    else:
        clashes = frame.drop_duplicates([*point, "loss"])
        clashes = clashes[clashes.duplicated(point, keep=False)].sort_values(point, kind="stable")
        if len(clashes):
            first, second = map(source.sheet.place, clashes.index[:2])
            raise AdvisorError(
                f"{first} and {second} give run {clashes['run'].iloc[0]} two losses at one point; "
                "tell the runs apart with --column run=NAME+OTHER, or remove one"
            )
    repeated = again.reindex(range(len(source.sheet.cells)), fill_value=False).to_numpy()
    source.leave_out(repeated, "that repeat a point of their run")
    return frame[~again]


def without_templates(frame: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Hugging Face also notes the model whose config a new one was built from. A base model has one size."""
    if last_part(source.names.get("base_model", "")) != "nameorpath" or "base_model" in source.stated:
        return frame
    whole = frame["params"].mask(frame["tuning"].notna()) if "tuning" in frame else frame["params"]
    is_template = whole.notna() & (whole.groupby(frame["base_model"]).transform("nunique") > 1)
    if is_template.any():
        names = listed(frame["base_model"][is_template].unique())
        source.notes.append(f"Runs of {names} differ in size, so they count as trained from scratch.")
    return frame.assign(base_model=frame["base_model"].mask(is_template))


def find_branch_points(frame: pd.DataFrame) -> pd.DataFrame:
    """A branch left its trunk at the last evaluation that they share."""
    if "trunk" not in frame or "branched_at" in frame:
        return frame
    trunks = frame[["run", "seen", "loss"]].rename(columns={"run": "trunk"})
    shared = frame[["run", "trunk", "seen", "loss"]].dropna(subset="trunk").merge(trunks)
    return frame.assign(branched_at=frame["run"].map(shared.groupby("run")["seen"].max()).astype(float))


def _names_runs(source: Source) -> bool:
    """A `model` column may instead name a size that many separate runs share."""
    if "run" in source.stated or not source.spelling("run").startswith("model"):
        return True
    return _is_curves(source) or source.spelling("seen") not in ("", "seen", "t")


def _is_curves(source: Source) -> bool:
    """`epoch` and `step` count along a run; `epochs` and `steps` give a finished run's length."""
    singular = any(re.search("(epoch|step|iter|iteration)$", source.spelling(f)) for f in ("epochs", "step"))
    return singular or any(field in source.names for field in ("epoch_index", "step_index", "planned"))
