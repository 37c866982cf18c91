"""Runs as arrays: the one form that every computation takes, and how a DataFrame becomes it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import AdvisorError
from .arrays import Floats, Ints, Mask
from .metrics import Mode, diverged, mode_of
from .recipes import choice, family
from .settings import parse_setting
from .sources import (
    UNIQUE,
    WEIGHT,
    Source,
    SourceArrays,
    check_sources,
    distinct_data,
    epoch_size,
    epoch_sizes,
    scarcest,
    sources_at,
)
from .terms import read_label

if TYPE_CHECKING:
    import pandas as pd

Labels = NDArray[np.object_]

REQUIRED_COLUMNS = ("params", "unique", "seen", "loss")
# Prefixes of the columns that hold a hyperparameter, and a further validation metric.
CONFIG, METRIC = "config.", "metric."
# Validation rarely falls on the very last step.
FINISHED_SHARE = 0.98
# What a run may have at each validation beside `seen` and `loss`; and its numbers and words, if it has them.
SERIES = ("lr", "train_loss", "seconds", "score")
NUMBERS = ("planned", "devices", "branched_at", "validation_size")
LABELS = ("schedule", "status", "recipe", "loss_name", "score_name", "mode", "trunk", "base_model", "tuning")

_ENDED_WELL = (None, "finished")


@dataclass(frozen=True, eq=False)
class Curve:
    """One run. Arrays are sorted by `seen`. `loss` may hold NaN or infinity; the others have NaN for gaps."""

    run: str
    params: float
    unique: float
    seen: Floats
    loss: Floats
    planned: float | None = None
    schedule: str | None = None
    status: str | None = None
    lr: Floats | None = None
    train_loss: Floats | None = None
    seconds: Floats | None = None
    score: Floats | None = None
    score_name: str | None = None
    mode: Mode | None = None  # of the score
    loss_name: str | None = None
    recipe: str | None = None
    devices: float | None = None
    # A branch's rows up to `branched_at` are also those of the run named `trunk`.
    trunk: str | None = None
    branched_at: float | None = None
    config: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Floats] = field(default_factory=dict)  # the other validation scalars
    sources: dict[str, Source] = field(default_factory=dict)  # empty for a plain run
    validation_size: float | None = None  # in examples
    base_model: str | None = None
    tuning: str | None = None  # how it is trained in part, such as "lora" or "frozen"

    @property
    def family(self) -> str | None:
        return family(self.recipe, self.config, self.base_model, self.tuning)

    @property
    def choice(self) -> str | None:
        return choice(self.base_model, self.tuning)

    @property
    def scarcest(self) -> str | None:
        """The source whose epochs are the run's."""
        return scarcest(self.sources)

    @property
    def epoch_size(self) -> float:
        """The data seen in one epoch."""
        return epoch_size(self.unique, self.sources)

    @property
    def finished(self) -> bool:
        return bool(_finished(self.seen[-1], self.planned or np.nan, self.status in _ENDED_WELL))

    @property
    def has_loss(self) -> bool:
        """False for a run that logs a score alone."""
        return self.score is None or self.loss_name is not None or not np.isnan(self.loss).all()

    @property
    def is_scored(self) -> bool:
        """Whether it has a score, or names one that is still to come."""
        return self.score is not None or self.score_name is not None

    def diverged(self, ceiling: float | None = None) -> bool:
        """`ceiling` is the uninformed loss, where it is known."""
        if self.status == "diverged":
            return True
        if not (len(self.loss) and self.has_loss):
            return False
        first = self.loss[np.isfinite(self.loss).argmax()]
        if not diverged(first, self.loss[-2:][0], self.loss[-1], ceiling):
            return False
        # Overfitting can triple a fine-tune's loss too, but then its training loss or its score improves.
        score = self.score if self.score is None or self.mode == "min" else -self.score
        if np.isnan(self.loss[-1]):
            return not _is_gap(self.loss, score)
        return not (np.isfinite(self.loss[-1]) and (_improved(self.train_loss) or _improved(score)))


@dataclass(frozen=True, eq=False)
class Curves(Sequence[Curve]):
    """Many runs by column, so that a grid of end points needs no object for each.

    The fields are those of `Curve`, with an entry for each run or row; NaN and None stand for unknown.
    """

    names: list[str]
    params: Floats
    unique: Floats
    # Each run's first and last row in `seen`, `loss`, `series` and `metrics`.
    first: Ints
    last: Ints
    seen: Floats
    loss: Floats
    planned: Floats
    devices: Floats
    branched_at: Floats
    validation_size: Floats
    schedule: Labels
    status: Labels
    recipe: Labels
    loss_name: Labels
    score_name: Labels
    mode: Labels
    trunk: Labels
    base_model: Labels
    tuning: Labels
    sources: dict[str, SourceArrays]  # a run that lacks one has NaN as its weight
    config: dict[str, Labels]
    series: dict[str, Floats]
    metrics: dict[str, Floats]
    _made: dict[int, Curve] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, lengths: ArrayLike, columns: Mapping[str, Any] | None = None) -> Curves:
        """Runs of so many rows. `columns` go by their names in a table, and hold a run's facts once."""
        lengths, given = np.asarray(lengths, np.int64), columns or {}

        def each(names: Iterable[str], kind: type) -> dict[str, Any]:
            return {name: np.asarray(given.get(name, [None] * len(lengths)), kind) for name in names}

        def prefixed(prefix: str, kind: type) -> dict[str, Any]:
            found = each((name for name in given if name.startswith(prefix)), kind)
            return {name.removeprefix(prefix): values for name, values in found.items()}

        return cls(
            names=given.get("run", []),
            first=lengths.cumsum() - lengths,
            last=lengths.cumsum() - 1,
            sources=_sources(prefixed(WEIGHT, float), prefixed(UNIQUE, float)),
            config=prefixed(CONFIG, object),
            series=each((name for name in SERIES if name in given), float),
            metrics=prefixed(METRIC, float),
            **each((*REQUIRED_COLUMNS, *NUMBERS), float),
            **each(LABELS, object),
        )

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        if isinstance(index, range):
            return [self[each] for each in index]
        if index not in self._made:
            rows = slice(self.first[index], self.last[index] + 1)
            numbers = {name: float(getattr(self, name)[index]) for name in NUMBERS}
            known: dict[str, Any] = {name: value for name, value in numbers.items() if value > 0}
            known |= {name: getattr(self, name)[index] for name in LABELS} | _logged(self.series, rows)
            self._made[index] = Curve(
                self.names[index],
                float(self.params[index]),
                float(self.unique[index]),
                self.seen[rows],
                self.loss[rows],
                config={name: x[index] for name, x in self.config.items() if x[index] is not None},
                metrics=_logged(self.metrics, rows),
                sources=sources_at(self.sources, index),
                **known,
            )
        return self._made[index]

    def select(self, runs: Ints | Mask) -> Curves:
        """These runs only, in this order."""
        runs = np.arange(len(self))[runs]
        lengths = (self.last - self.first + 1)[runs]
        rows = np.arange(lengths.sum()) + np.repeat(self.first[runs] - lengths.cumsum() + lengths, lengths)
        return self._taken(runs, lengths, rows)

    def with_rows(self, rows: Mask) -> Curves:
        """These rows only, and the runs that have any of them."""
        before = np.append(0, rows.cumsum())
        lengths = before[self.last + 1] - before[self.first]
        return self._taken(np.flatnonzero(lengths), lengths[lengths > 0], np.flatnonzero(rows))

    def _taken(self, runs: Ints, lengths: Ints, rows: Ints) -> Curves:
        return replace(
            self,
            names=[self.names[index] for index in runs.tolist()],
            first=lengths.cumsum() - lengths,
            last=lengths.cumsum() - 1,
            seen=self.seen[rows],
            loss=self.loss[rows],
            sources={name: SourceArrays(x.unique[runs], x.weight[runs]) for name, x in self.sources.items()},
            config={name: values[runs] for name, values in self.config.items()},
            series={name: values[rows] for name, values in self.series.items()},
            metrics={name: values[rows] for name, values in self.metrics.items()},
            **{name: getattr(self, name)[runs] for name in ("params", "unique", *NUMBERS, *LABELS)},
        )

    @cached_property
    def family(self) -> Labels:
        """Of each run; see `recipes.family`."""
        found = np.full(len(self), None)
        decay, dropout = (self.numeric_config(name) for name in ("weight_decay", "dropout"))
        for run in np.flatnonzero(self.recipe):
            config = {"weight_decay": decay[run], "dropout": dropout[run]}
            found[run] = family(self.recipe[run], config, self.base_model[run], self.tuning[run])
        return found

    @cached_property
    def choice(self) -> Labels:
        """Of each run; see `recipes.choice`."""
        return np.array(list(map(choice, self.base_model, self.tuning)), dtype=object)

    @cached_property
    def epoch_size(self) -> Floats:
        """`Curve.epoch_size` of every run."""
        return epoch_sizes(self.unique, self.sources)

    @property
    def finished(self) -> Mask:
        return _finished(self.seen[self.last], self.planned, among(self.status, _ENDED_WELL))

    def diverged(self, ceiling: float | None = None) -> Mask:
        """`Curve.diverged` of every run."""
        first, before_last = self.loss[self.first], self.loss[np.maximum(self.last - 1, self.first)]
        found = diverged(first, before_last, self.loss[self.last], ceiling) | (self.status == "diverged")
        for index in np.flatnonzero(found | ~np.isfinite(first)):
            found[index] = self[index].diverged(ceiling)
        return np.asarray(found)

    def numeric_config(self, name: str) -> Floats:
        """A hyperparameter of each run; NaN where it is missing or no number."""
        return as_numbers(self.config[name].tolist()) if name in self.config else np.full(len(self), np.nan)


def rows_of(curve: Curve, rows: slice | Mask | Ints) -> Curve:
    series = {name: getattr(curve, name) for name in ("seen", "loss", *SERIES)}
    return replace(
        curve,
        metrics={name: values[rows] for name, values in curve.metrics.items()},
        **{name: values[rows] for name, values in series.items() if values is not None},
    )


def usable(curve: Curve) -> Mask:
    return np.isfinite(curve.loss) & (curve.loss > 0) & (curve.seen > 0)


def among(labels: Labels, wanted: tuple[str | None, ...]) -> Mask:
    return np.array([label in wanted for label in labels.tolist()], dtype=bool)


def _improved(values: Floats | None) -> bool:
    known = np.empty(0) if values is None else values[~np.isnan(values)]
    return bool(len(known) > 1 and known[-1] < known[0])


def _is_gap(loss: Floats, error: Floats | None) -> bool:
    """Whether a last loss of NaN was merely not measured. A model that gives NaN loses its score too."""
    if error is None or np.isnan(error[-1]):
        return False
    had_gaps = (np.isnan(loss[:-1]) & np.isfinite(loss[1:])).any()
    return bool(error[-1] < np.fmin.reduce(error[:-1], initial=np.nan) or (had_gaps and _improved(error)))


def _finished(seen: ArrayLike, planned: Floats | float, ended_well: Mask | bool) -> Mask:
    return np.where(planned > 0, np.greater_equal(seen, FINISHED_SHARE * planned), ended_well)


def _logged(columns: dict[str, Floats], rows: slice) -> dict[str, Floats]:
    return {name: values[rows] for name, values in columns.items() if not np.isnan(values[rows]).all()}


def as_numbers(values: Sequence[Any]) -> Floats:
    return np.array([_number(value) for value in values], dtype=float)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan


def split_curves(table: pd.DataFrame) -> Curves:
    """The runs of a table, in order of first appearance.

    Rows that share a name but differ in their model, data or recipe are different runs.
    """
    columns = dict.fromkeys(map(str, table.columns))
    config, metrics = ([name for name in columns if name.startswith(prefix)] for prefix in (CONFIG, METRIC))
    needed = REQUIRED_COLUMNS[:3] if "score" in columns or metrics else REQUIRED_COLUMNS
    mixed = {name: _numbers(table, name) for name in columns if name.startswith((WEIGHT, UNIQUE))}
    if missing := [name for name in needed if name not in columns and not (mixed and name == "unique")]:
        raise AdvisorError(f"the table lacks {', '.join(missing)}; its columns are {list(table.columns)}")
    if not len(table):
        return Curves.of([])
    params, seen = _numbers(table, "params"), _numbers(table, "seen")
    unique = _numbers(table, "unique") if "unique" in columns else np.full(len(seen), np.nan)
    implied = np.isnan(unique) & _has_sources(table, mixed)
    unique = np.where(implied, 1.0, unique)  # until each run's length is known
    _require_positive(table, "params", params)
    _require_positive(table, "unique", unique)
    _require_positive(table, "seen", seen + (seen == 0))  # a validation may come before the first step
    if "planned" in columns:
        _require_positive(table, "planned", np.nan_to_num(_numbers(table, "planned"), nan=1.0))

    codes, names = _factorized(table, "run")
    # Sorting by a column that never varies is most of the cost of reading one long run.
    keys: list[Any] = [_factorized(table, name)[0] for name in ("recipe", "base_model", "tuning", *mixed)]
    keys = [x for x in (*keys, unique, params, codes) if (x != x[0]).any()]
    order, starts = np.lexsort([seen, *keys]), np.arange(len(seen)) == 0
    for key in keys:
        starts[1:] |= np.diff(key[order]) != 0
    first = np.flatnonzero(starts)
    heads = order[first]

    def latest(name: str, *, numeric: bool = False) -> Any:
        """Each run's last stated value."""
        values = np.full(len(first), np.nan if numeric else None)
        if name in columns:
            column = table[name].array
            rows = np.maximum.reduceat(np.where(column.isna()[order], -1, np.arange(len(order))), first)
            stated = order[rows[rows >= first]]
            values[rows >= first] = _numbers(table, name)[stated] if numeric else column[stated]
        return values

    found: dict[str, Any] = {"params": params[heads], "unique": unique[heads], "seen": seen[order]}
    found |= {"run": [names[code] for code in codes[heads].tolist()], "loss": np.full(len(order), np.nan)}
    found |= {name: latest(name, numeric=True) for name in NUMBERS}
    found |= {name: _labels(name, latest(name)) for name in LABELS} | {name: latest(name) for name in config}
    found |= {name: _numbers(table, name)[order] for name in ("loss", *SERIES, *metrics) if name in columns}
    if "score" in found:
        scored = np.logical_or.reduceat(~np.isnan(found["score"]), first)
        found["mode"] = _modes(found["mode"], found["score_name"], scored.tolist())
    found |= {name: values[heads] for name, values in mixed.items()}
    curves = Curves.of(np.diff(first, append=len(order)), found)
    check_sources(curves.sources)
    length = np.fmax(curves.planned, np.maximum(curves.seen[curves.last], 1.0))
    return replace(
        curves, unique=np.where(implied[heads], distinct_data(curves.sources, length), curves.unique)
    )


def _sources(weights: dict[str, Floats], sizes: dict[str, Floats]) -> dict[str, SourceArrays]:
    return {name: SourceArrays(sizes.get(name, np.full_like(x, np.nan)), x) for name, x in weights.items()}


def _has_sources(table: pd.DataFrame, mixed: dict[str, Floats]) -> Mask:
    """Which rows state a weight."""
    found = np.zeros(len(table), bool)
    for name, values in mixed.items():
        weight = WEIGHT + name.partition(".")[2]
        if weight not in mixed:
            raise AdvisorError(f"the table has {name} but lacks {weight}, that source's share of seen")
        found |= ~np.isnan(values) & (name == weight)
    return found


def only_value(table: pd.DataFrame, name: str) -> Any:
    """The value of a column that holds for a whole study, or None."""
    cells = table[name].array.factorize()[1].tolist() if name in table else []
    values = list(dict.fromkeys(filter(None, (parse_setting(name, cell) for cell in cells))))
    if len(values) > 1:
        shown = ", ".join(f"{x:.12g}" if isinstance(x, float) else str(x) for x in values[:3])
        raise AdvisorError(
            f"the runs have different {name} ({shown}), so their losses are not comparable; "
            "give each its own table or study"
        )
    return round(values[0]) if name == "classes" and values else next(iter(values), None)


def _factorized(table: pd.DataFrame, name: str) -> tuple[Ints, list[str]]:
    """A code for each row, and the text of each code; -1 is the blank."""
    codes, values = table[name].array.factorize() if name in table else (np.full(len(table), -1), np.empty(0))
    return codes, [*map(str, values.tolist()), ""]


def _labels(name: str, cells: Labels) -> Labels:
    read = {cell: read_label(name, cell) for cell in set(cells.tolist()) - {None}}
    return np.array([read.get(cell) for cell in cells.tolist()], dtype=object) if read else cells


def _modes(stated: Labels, names: Labels, scored: list[bool]) -> Labels:
    """Each scored run's mode: as stated, or else as its score's name implies."""
    modes = np.full(len(stated), None)
    for index, (mode, name, has_score) in enumerate(zip(stated, names, scored, strict=True)):
        if has_score:
            modes[index] = mode or mode_of(str(name))
            if modes[index] is None:
                raise AdvisorError(
                    f"is a higher or a lower {name or 'score'} better? Add a column mode with max or min"
                )
    return modes


def _numbers(table: pd.DataFrame, name: str) -> Floats:
    try:
        cells = table[name].dt.total_seconds() if table[name].dtype.kind == "m" else table[name]
        return cells.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise AdvisorError(f"column {name} must hold numbers: {error}") from None


def _require_positive(table: pd.DataFrame, name: str, values: Floats) -> None:
    bad = np.flatnonzero(~(np.isfinite(values) & (values > 0)))
    if len(bad):
        raise AdvisorError(
            f"{name} must be a positive number, but row {table.index[bad[0]]} has {values[bad[0]]}"
        )
