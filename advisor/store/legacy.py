"""Records of earlier formats, put in today's terms as they are read. Nothing on disk changes."""

import re

import numpy as np
from msgspec.structs import replace

from ..data.metrics import is_score, mode_of
from ..data.recipes import REGULARISERS
from ..data.records import FORMAT, Record, Run, checked
from ..data.secrets import HIDDEN
from .observations import Rows

_NUMBER = r"\d+(?:\.\d+)?(?:e[+-]\d+)?"
_SHAPE = "constant|cos|linear|wsd|plateau|step|cycl|exponential|custom|unknown|warm|poly|multi|lambda|sched"
_DEFAULT_RECIPE = re.compile(
    rf"(?P<optimizer>[a-z0-9_+]+)-[a-z0-9_]*(?:{_SHAPE})[a-z0-9_]*"
    rf"(?:-wd(?P<weight_decay>{_NUMBER}))?(?:-dropout(?P<dropout>{_NUMBER}))?(?:-[a-z][a-z0-9_]*)*"
)
_OPTIMIZER = re.compile("ada|sgd|lion|muon|prop|lamb|lars|shampoo|soap|sophia|grad|prodigy|opt")


def with_score_apart(record: Run, rows: Rows) -> tuple[Run, Rows]:
    """Format 1 kept whatever was monitored as the loss."""
    if record.format == 1 and (name := record.loss_name) and is_score(name):
        record = replace(record, loss_name=None, score_name=name, mode=mode_of(name))
        rows = rows.with_fields(score=rows["loss"], loss=np.nan, has_loss=0.0)
    return record, rows


def with_score_as_loss(record: Run, rows: Rows) -> tuple[Run, Rows]:
    """A study of format 1 that has no true loss keeps the table that it had."""
    if record.format == 1 and record.score_name and not rows["has_loss"].any():
        return replace(record, loss_name=record.score_name), rows.with_fields(loss=rows["score"])
    return record, rows


def with_regularisation(record: Run) -> Run:
    """In formats 1 and 2, only a default recipe's name is sure to give the weight decay and dropout.

    Format 1 has neither in `config`, and format 2 no zeros. In both, a module's hyperparameter of the same
    name may stand in their place; it is kept beside the measured value.
    """
    named = _DEFAULT_RECIPE.fullmatch(record.recipe or "") if record.format <= 2 else None
    # Only the callbacks count trainable parameters, and they name any optimizer.
    if not named or (record.trainable_params is None and not _OPTIMIZER.search(named["optimizer"])):
        return record
    config = dict(record.config)
    for name in REGULARISERS:
        stated = config.get(name)
        if stated is None:
            config[name] = float(named[name] or 0)
        elif named[name] and (isinstance(stated, str) or f"{stated:.3g}" != named[name]):
            config |= {name: float(named[name]), f"hparams.{name}": stated}
    return replace(record, config=config)


def in_todays_format(record: Run) -> Run:
    """For a revision that gains fields of a later format. A score that was kept as a loss needs its own."""
    if record.format == 1 and is_score(record.loss_name or ""):
        return record
    return replace(with_regularisation(record), format=FORMAT)


def without_secrets(record: Record, keep_text: tuple[str, ...]) -> Record:
    """Format 1 stored nearly any text, and a crash's whole message."""
    return checked(record, keep_text) if record.format == 1 else record


def same_name(one: str | None, other: str | None) -> bool:
    """Each release masked other parts of a name, so a masked part stands for any text."""
    if one == other or one is None or other is None:
        return one == other
    return _may_be(one, other) or _may_be(other, one)


def _may_be(masked: str, name: str) -> bool:
    parts = re.sub(r" #[0-9a-f]{3}$", "", masked).split(HIDDEN)
    return len(parts) > 1 and bool(re.fullmatch(".+".join(map(re.escape, parts)), name))
