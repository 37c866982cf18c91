"""Planned runs in the forms that launchers read."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ..errors import AdvisorError
from .planning.next_runs import PlannedRun


def arguments(run: PlannedRun) -> dict[str, Any]:
    """What a training script needs: the run's sizes, what else the plan knows of it, then its config."""
    epochs = round(run.epochs, 4)
    own = {
        **({"size": run.size} if run.size else {}),
        "params": round(run.params),
        "unique": round(run.unique),
        "seen": round(run.seen),
        "epochs": int(epochs) if epochs.is_integer() else epochs,
        **({"trunk": run.trunk, "branched_at": round(run.branched_at)} if run.branched_at else {}),
    }
    if clashes := sorted(own.keys() & run.config.keys()):
        raise AdvisorError(f"the plan sets {', '.join(clashes)} itself; rename that key in the size's config")
    # As the callback's `sources=` takes them.
    sources = {
        name: {**({"unique": round(source.unique)} if source.unique else {}), "weight": source.weight}
        for name, source in run.sources.items()
    }
    known = {
        "max_steps": run.max_steps,
        "sources": sources,
        "base_model": run.base_model,
        "tuning": run.tuning,
    }
    return own | {name: value for name, value in known.items() if value} | run.config


def to_jsonl(runs: Sequence[PlannedRun]) -> str:
    """A line a run, so that task K of a SLURM array reads line K."""
    return "".join(json.dumps(arguments(run)) + "\n" for run in runs)


def to_hydra(runs: Sequence[PlannedRun], groups: Collection[str] | None = None) -> str:
    """A line of overrides a run, quoted for a shell. A key is set whether or not the config has it.

    `groups` names all config groups among the keys, with a + before any that the defaults list lacks, as in
    `["model", "+experiment"]`. Only such a group, or a structured config with a `str` field, needs it.
    """
    return "".join(shlex.join(_overrides(arguments(run), groups)) + "\n" for run in runs)


def to_wandb(runs: Sequence[PlannedRun], program: str = "train.py") -> dict[str, Any]:
    """A grid over one parameter, `run`, since a grid over several would launch every combination of them."""
    return {
        "program": program,
        "method": "grid",
        "parameters": {"run": {"values": [arguments(run) for run in runs]}},
        "command": ["${env}", "${interpreter}", "${program}"],
    }


def _overrides(config: dict[str, Any], groups: Collection[str] | None, prefix: str = "") -> Iterator[str]:
    for name, value in config.items():
        key = prefix + name
        if not re.fullmatch(r"[A-Za-z_][\w./@-]*", name):
            raise AdvisorError(f"Hydra cannot take the config key {name!r}; use letters, digits, _, . and /")
        if isinstance(value, dict) and value:
            yield from _overrides(value, groups, f"{key}.")
        elif f"+{key}" in (groups or ()):
            yield f"+{key}={_option(value)}"
        elif key in (groups or ()) or "/" in key or "@" in key:
            yield f"{key}={_option(value)}"
        elif groups is None and key != "size" and "." not in key and _is_file_name(value):
            # Hydra refuses ++ for a config group, and a bare override for a new key. This pair serves
            # both: the empty dict makes a key that is missing, and adds nothing to a group.
            yield from (f"+{key}={{}}", f"{key}={_option(value)}")
        else:
            yield f"++{key}={_literal(value)}"


def _is_file_name(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"\w[\w./-]*", value))


def _option(value: object) -> str:
    """A group's option is text, bare unless Hydra would read it as a number, a truth value or null."""
    if isinstance(value, list | tuple):
        return _literal(value)
    is_word = re.fullmatch(r"(?!(true|false|null|inf|nan)$)[a-z][\w./-]*", str(value), re.I | re.ASCII)
    return str(value) if is_word else _literal(str(value))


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
