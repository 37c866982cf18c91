"""The metrics.csv of Lightning's CSVLogger, and the version folders of any of its loggers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ...data.arrays import Floats
from ...data.numbers import read_numbers
from ..fields import find_column, squash
from ..locations import LIGHTNING_LOG, run_name
from ..sheet import ORIGIN, Sheet, as_log, join_logs, renamed
from .text import read_yaml

HPARAMS = "hparams.yaml"
# What people change in order to resume.
_NOT_THE_MODEL = re.compile("epochs|max_steps|max_time|ckpt|checkpoint|resume|_dir$|workers")


def is_lightning_log(sheet: Sheet, path: Path) -> bool:
    """Under another name, it is known by epochs from 0 and by metrics that take turns on the rows."""
    keys = {squash(name) for name in sheet.names}
    if "step" not in keys or keys & {"run", "runname", "runid", "name", "model"}:
        return False
    if path.name == LIGHTNING_LOG:
        return True
    if "epoch" not in keys:
        return False
    epochs = read_numbers(sheet.cells[find_column("epoch", sheet.names)]).values
    epochs = epochs[np.isfinite(epochs)]
    takes_turns = sheet.cells.dropna(how="all").isna().any(axis=1).mean() > 0.5
    return bool((epochs == 0).any() and (epochs % 1 == 0).all() and takes_turns)


def read_lightning_log(sheet: Sheet, path: Path) -> Sheet:
    config = read_yaml(path.with_name(HPARAMS)) if path.name == LIGHTNING_LOG else {}
    columns = {"step_index": find_column("step", sheet.names)}
    return replace(as_log(sheet, run_name(path), config, columns), steps_may_be_epochs=True)


@dataclass(frozen=True)
class _Version:
    """A log, with the step of each row that the Trainer numbered itself and NaN for the others."""

    log: Sheet
    steps: Floats
    settings: dict[str, str]

    @classmethod
    def of(cls, log: Sheet) -> _Version:
        steps = read_numbers(log.cells[log.columns.get("step_index", "step")]).values
        numbered = log.cells["epoch"].notna().to_numpy() if "epoch" in log.cells else True
        facts = log.facts.iloc[0].items()
        settings = {str(name): str(value) for name, value in facts if not _NOT_THE_MODEL.search(str(name))}
        return cls(log, np.where(numbered, steps, np.nan), settings)

    @property
    def name(self) -> str:
        return str(self.log.facts.index[0])

    @property
    def logged(self) -> Floats:
        """Without step 0, where a `validate()` before training is logged."""
        return np.unique(self.steps[self.steps > 0])


def join_resumed(logs: Mapping[Path, Sheet]) -> list[Sheet]:
    """A resumed Trainer logs to a new version folder, where its steps go on from its checkpoint's."""
    numbered = {
        (folder.parent, int(found[1])): log
        for folder, log in logs.items()
        if (found := re.fullmatch(r"version_(\d+)", folder.name))
    }
    runs: dict[Path, list[_Version]] = {}
    for (parent, _), log in sorted(numbered.items(), key=lambda item: item[0]):
        version, earlier = _Version.of(log), runs.setdefault(parent, [])
        at = _resumed_from(version, earlier)
        if at is None:
            earlier.append(version)
        elif version.logged[-1] > earlier[at].logged[-1]:
            earlier[at] = _continued(earlier[at], version)
        else:
            earlier.append(_branched(earlier[at], version))
    others = [log for folder, log in logs.items() if not re.fullmatch(r"version_\d+", folder.name)]
    return [version.log for versions in runs.values() for version in versions] + others


def _resumed_from(version: _Version, earlier: list[_Version]) -> int | None:
    """The one earlier run that has the same settings and got to where this log starts."""
    own, misses = version.logged, {}
    if not len(own) or (len(own) > 1 and own[0] + 1 <= 1.5 * np.diff(own).max()):
        return None
    for at, run in enumerate(earlier):
        if run.settings != version.settings or not len(theirs := run.logged) or "trunk" in run.log.facts:
            continue
        spacing = np.diff(theirs, prepend=-1).max()
        starts_late = own[0] + 1 > 1.5 * spacing and (len(own) > 1 or own[0] > theirs[-1] + 1)
        if starts_late and own[0] - theirs[-1] < 2 * spacing:
            misses[at] = max(theirs[-1] - own[0], -1)
    nearest = [at for at, miss in misses.items() if miss == min(misses.values())]
    return nearest[0] if len(nearest) == 1 else None


def _continued(run: _Version, version: _Version) -> _Version:
    rest = replace(version.log, cells=version.log.cells.assign(**{ORIGIN: version.name}))
    joined = join_logs([run.log, renamed(rest, run.name)])
    note = f"{version.name} resumes {run.name}, so they are one run."
    return _Version(
        replace(joined, notes=(*joined.notes, note)), np.r_[run.steps, version.steps], run.settings
    )


def _branched(trunk: _Version, version: _Version) -> _Version:
    """It ends no later than its trunk, so it replaces nothing: it is a run that shares the first rows."""
    before = pd.Series(trunk.steps).ffill().fillna(0).to_numpy() < version.logged[0]
    prefix = replace(trunk.log, cells=trunk.log.cells[before].assign(**{ORIGIN: trunk.name}), bad_rows={})
    joined = join_logs([renamed(prefix, version.name), version.log])
    note = f"{version.name} branches from {trunk.name}."
    log = replace(joined, facts=joined.facts.assign(trunk=trunk.name), notes=(*joined.notes, note))
    return replace(version, log=log)
