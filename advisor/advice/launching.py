"""Planned runs in the forms that launchers read."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import AdvisorError
from .planning.next_runs import PlannedRun


def arguments(run: PlannedRun) -> dict[str, Any]:
    """What a training script needs: the run's sizes, then its config values."""
    epochs = round(run.epochs, 4)
    own = {
        **({"size": run.size} if run.size else {}),
        "params": round(run.params),
        "unique": round(run.unique),
        "seen": round(run.seen),
        "epochs": int(epochs) if epochs.is_integer() else epochs,
    }
    if clashes := sorted(own.keys() & run.config.keys()):
        raise AdvisorError(f"the plan sets {', '.join(clashes)} itself; rename that key in the size's config")
    return own | run.config


def to_jsonl(runs: Sequence[PlannedRun]) -> str:
    """A line a run, so that task K of a SLURM array reads line K."""
    return "".join(json.dumps(arguments(run)) + "\n" for run in runs)


def to_hydra(runs: Sequence[PlannedRun]) -> str:
    """A line of overrides a run, quoted for a shell. `++` sets a key whether or not the config has it."""
    return "".join(shlex.join(_overrides(arguments(run), "++")) + "\n" for run in runs)


def to_wandb(runs: Sequence[PlannedRun], program: str = "train.py") -> dict[str, Any]:
    """A grid over one parameter, `run`, since a grid over several would launch every combination of them."""
    return {
        "program": program,
        "method": "grid",
        "parameters": {"run": {"values": [arguments(run) for run in runs]}},
        "command": ["${env}", "${interpreter}", "${program}"],
    }


def _overrides(config: dict[str, Any], prefix: str) -> Iterator[str]:
    for key, value in config.items():
        if not re.fullmatch(r"[A-Za-z_][\w.-]*", key):
            raise AdvisorError(f"Hydra cannot take the config key {key!r}; use letters, digits, _ and .")
        if isinstance(value, dict) and value:
            yield from _overrides(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={_literal(value)}"


def _literal(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_literal(item)}' for key, item in value.items())}}}"
    if not isinstance(value, str):
        return json.dumps(value)
    if not value.isprintable():
        raise AdvisorError(f"a line of Hydra overrides cannot hold {value!r}; export as jsonl")
    # Backslashes count only before a quote or an interpolation, and neither may take effect.
    return (
        '"'
        + re.sub(r'(\\*)("|\$\{|$)', lambda found: found[1] * 2 + (found[2] and "\\" + found[2]), value)
        + '"'
    )
