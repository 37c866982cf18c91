"""Data-constrained scaling laws, fitted to your own runs while they train."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .advice.allocation.frontier import OutOfReach as OutOfReach
    from .advice.allocation.recommendation import Recommendation as Recommendation
    from .advice.planning.next_runs import PlannedRun as PlannedRun
    from .advice.stopping.verdict import Advice as Advice
    from .advice.stopping.verdict import Verdict as Verdict
    from .api.advise import advise as advise
    from .api.compare import compare as compare
    from .api.fit import Fit as Fit
    from .api.fit import fit as fit
    from .api.fit import published as published
    from .api.plan import plan as plan
    from .api.score_laws import score_laws as score_laws
    from .api.score_laws import slopes as slopes
    from .api.study import Study as Study
    from .data.settings import Size as Size
    from .errors import AdvisorError as AdvisorError
    from .errors import NotEnoughData as NotEnoughData
    from .fitting.objectives import Protocol as Protocol
    from .forecast.surface.base import Forecast as Forecast
    from .live.recorder import Recorder as Recorder

_HOMES = {
    "Advice": ".advice.stopping.verdict",
    "AdvisorError": ".errors",
    "Fit": ".api.fit",
    "Forecast": ".forecast.surface.base",
    "NotEnoughData": ".errors",
    "OutOfReach": ".advice.allocation.frontier",
    "PlannedRun": ".advice.planning.next_runs",
    "Protocol": ".fitting.objectives",
    "Recommendation": ".advice.allocation.recommendation",
    "Recorder": ".live.recorder",
    "Size": ".data.settings",
    "Study": ".api.study",
    "Verdict": ".advice.stopping.verdict",
    "advise": ".api.advise",
    "compare": ".api.compare",
    "fit": ".api.fit",
    "plan": ".api.plan",
    "published": ".api.fit",
    "score_laws": ".api.score_laws",
    "slopes": ".api.score_laws",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'advisor' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
