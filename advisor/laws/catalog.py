"""Laws by name."""

from pkgutil import resolve_name

import numpy as np

from ..data.arrays import Points
from ..errors import AdvisorError, NotEnoughData
from .bnsl import BNSL
from .chinchilla import CHINCHILLA
from .farseer import FARSEER
from .kaplan import KAPLAN
from .law import Law
from .m4 import M4
from .muennighoff import MUENNIGHOFF, MUENNIGHOFF_DATA
from .penalty import PENALTY1, PENALTY2, PENALTY4
from .saturating import SATURATING
from .skaling import SKALING

LAWS = {
    law.name: law
    for law in (
        *(CHINCHILLA, KAPLAN, SKALING, FARSEER, MUENNIGHOFF, MUENNIGHOFF_DATA),
        *(PENALTY1, PENALTY2, PENALTY4, SATURATING),
    )
}
ONE_AXIS_LAWS = {law.name: law for law in (M4, BNSL)}
# Runs that stray from a line by less than this many e-folds lie on it: shapes and batches round the counts.
ON_A_LINE = 0.1


def only_axis(runs: Points) -> str | None:
    """The axis along which these runs differ, or None if they do not lie along one line."""
    logs = np.log([runs.params, runs.used, runs.seen])
    if not len(runs) or np.linalg.eigvalsh(np.cov(logs, bias=True))[1] > (ON_A_LINE / 2) ** 2:
        return None
    params, unique, seen = np.ptp(logs, axis=1) > ON_A_LINE
    return ("compute" if seen else "params") if params else "unique" if unique else "seen"


def law_for(name: str | Law, runs: Points) -> Law:
    """As `find_law`, with a law of one variable laid along the axis of these runs."""
    if not (isinstance(name, str) and name in ONE_AXIS_LAWS):
        return find_law(name)
    if (axis := only_axis(runs)) is None:
        raise NotEnoughData(
            f"{name} describes one axis, and these runs vary several; "
            "give it the runs of one size, of one amount of data, or of one ratio between them"
        )
    return ONE_AXIS_LAWS[name].along(axis)


def find_law(name: str | Law) -> Law:
    """A published law by its name, or the user's own as `module:attribute`."""
    if isinstance(name, Law):
        return name
    if name in LAWS:
        return LAWS[name]
    if name in ONE_AXIS_LAWS:
        return ONE_AXIS_LAWS[name].along("seen")
    if ":" not in name:
        raise AdvisorError(
            f"there is no law {name!r}; use auto, {', '.join([*LAWS, *ONE_AXIS_LAWS])}, or module:attribute"
        )
    try:
        law = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise AdvisorError(
            f"cannot import the law {name!r} ({error}); put its module on PYTHONPATH"
        ) from None
    if not isinstance(law, Law):
        raise AdvisorError(f"{name!r} is a {type(law).__name__}; it must be an advisor.laws.law.Law")
    return law
