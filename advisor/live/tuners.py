"""What a hyperparameter tuner has sampled for the run that is starting."""

import sys
import traceback
from collections.abc import Mapping
from typing import Any


def optuna_trial() -> Any:
    """Optuna tells nobody of its trial, but it is an argument of the objective that has called us."""
    if not (optuna := sys.modules.get("optuna")):
        return None
    for frame, _ in traceback.walk_stack(None):
        code = frame.f_code
        # Only in these, since reading a frame's variables keeps them alive.
        in_optuna = frame.f_globals.get("__name__", "").startswith("optuna.")
        takes_trial = in_optuna or "trial" in code.co_varnames[: code.co_argcount]
        if takes_trial and isinstance(trial := frame.f_locals.get("trial"), optuna.trial.BaseTrial):
            return trial
    return None


def trial_name() -> str | None:
    return f"trial-{trial.number}" if (trial := optuna_trial()) else None


def sampled_settings() -> dict[str, Any]:
    """Those of an Optuna trial and of a W&B sweep."""
    sampled = dict(trial.params) if (trial := optuna_trial()) else {}
    if (run := getattr(sys.modules.get("wandb"), "run", None)) and run.sweep_id:
        # A sweep locks what it sets. The rest of the config may hold every argument of a Trainer.
        sampled |= {name: run.config[name] for name in run.config._locked}
    return _flat(sampled)


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        flat |= _flat(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {f"{prefix}{name}": value}
    return flat
