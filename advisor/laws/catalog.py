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
from .rectified import RECTIFIED
from .saturating import SATURATING
from .sedova import SEDOVA
from .skaling import SKALING

LAWS = {
    law.name: law
    for law in (
        *(CHINCHILLA, KAPLAN, SKALING, FARSEER, MUENNIGHOFF, MUENNIGHOFF_DATA),
        *(PENALTY1, PENALTY2, PENALTY4, SATURATING),
    )
}
ONE_AXIS_LAWS = {law.name: law for law in (M4, BNSL, RECTIFIED)}
MIXTURE_LAWS = {SEDOVA.name: SEDOVA}
# Runs that stray from a line by less than this many e-folds lie on it: shapes and batches round the counts.
ON_A_LINE = 0.1


def only_axis(runs: Points) -> str | None:
    """The axis along which these runs differ, or None if they do not lie along one line."""
    logs = np.log([runs.params, runs.used, runs.seen])
    if not len(runs) or np.linalg.eigvalsh(np.cov(logs, bias=True))[1] > (ON_A_LINE / 2) ** 2:
        return None
    params, unique, seen = np.ptp(logs, axis=1) > ON_A_LINE
    return ("compute" if seen else "params") if params else "unique" if unique else "seen"


def is_mixed(runs: Points) -> bool:
    """Whether any of them draws on a named source that can run out."""
    return bool(runs.sources) and bool(runs.scarce[1][:-1].any())


def applicable(runs: Points) -> list[str]:
    """The published laws that can describe these runs."""
    return [*MIXTURE_LAWS] if is_mixed(runs) else [*LAWS, *(ONE_AXIS_LAWS if only_axis(runs) else ())]


def law_for(name: str | Law, runs: Points) -> Law:
    """As `find_law`, with a law of one variable laid along the axis of these runs."""
    law, mixed = find_law(name), is_mixed(runs)
    if law.of_mixtures and not mixed:
        raise NotEnoughData(f"{law.name} describes mixtures; give it runs with weight. and unique. columns")
    if mixed and not law.of_mixtures:
        raise NotEnoughData(
            f"{law.name} knows nothing of a source's weight; for a mixture use auto or sedova"
        )
    if not (isinstance(name, str) and name in ONE_AXIS_LAWS):
        return law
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
    if found := LAWS.get(name) or MIXTURE_LAWS.get(name):
        return found
    if name in ONE_AXIS_LAWS:
        return ONE_AXIS_LAWS[name].along("seen")
    if ":" not in name:
        known = ", ".join([*LAWS, *ONE_AXIS_LAWS, *MIXTURE_LAWS])
        raise AdvisorError(f"there is no law {name!r}; use auto, {known}, or module:attribute")
    try:
        law = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise AdvisorError(
            f"cannot import the law {name!r} ({error}); put its module on PYTHONPATH"
        ) from None
    if not isinstance(law, Law):
        raise AdvisorError(f"{name!r} is a {type(law).__name__}; it must be an advisor.laws.law.Law")
    return law
