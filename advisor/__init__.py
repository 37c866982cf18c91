"""Data-constrained scaling laws, fitted to your own runs while they train."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from callbacks import ScalingAdvisor as ScalingAdvisor
    from callbacks.sizes import sizes_of as sizes_of

    from .advice.allocation.recommendation import Recommendation as Recommendation
    from .advice.allocation.targets import OutOfReach as OutOfReach
    from .advice.allocation.targets import ReachUnknown as ReachUnknown
    from .advice.findings import Finding as Finding
    from .advice.findings import FindingCode as FindingCode
    from .advice.launching import to_hydra as to_hydra
    from .advice.launching import to_jsonl as to_jsonl
    from .advice.launching import to_wandb as to_wandb
    from .advice.planning.next_runs import Plan as Plan
    from .advice.planning.next_runs import PlannedRun as PlannedRun
    from .advice.stopping.verdict import Advice as Advice
    from .advice.stopping.verdict import Verdict as Verdict
    from .api.advise import advise as advise
    from .api.compare import compare as compare
    from .api.fit import Fit as Fit
    from .api.fit import fit as fit
    from .api.fit import published as published
    from .api.plan import plan as plan
    from .api.replay import replay as replay
    from .api.report import figures as figures
    from .api.report import write_report as write_report
    from .api.score_laws import score_laws as score_laws
    from .api.score_laws import slopes as slopes
    from .api.study import Study as Study
    from .data.intervals import Forecast as Forecast
    from .data.settings import Settings as Settings
    from .data.settings import Size as Size
    from .errors import AdvisorError as AdvisorError
    from .errors import NotEnoughData as NotEnoughData
    from .fitting.objectives import Protocol as Protocol
    from .forecast.schedule import Schedule as Schedule
    from .importers.tables import read_table as read_table
    from .laws.law import Constant as Constant
    from .laws.law import Law as Law
    from .live.recorder import Recorder as Recorder

# Each name is imported on first use, since torch and pandas take seconds to load.
_HOMES = {
    "Advice": ".advice.stopping.verdict",
    "AdvisorError": ".errors",
    "Constant": ".laws.law",
    "Finding": ".advice.findings",
    "FindingCode": ".advice.findings",
    "Fit": ".api.fit",
    "Forecast": ".data.intervals",
    "Law": ".laws.law",
    "NotEnoughData": ".errors",
    "OutOfReach": ".advice.allocation.targets",
    "ReachUnknown": ".advice.allocation.targets",
    "Plan": ".advice.planning.next_runs",
    "PlannedRun": ".advice.planning.next_runs",
    "Protocol": ".fitting.objectives",
    "Recommendation": ".advice.allocation.recommendation",
    "Recorder": ".live.recorder",
    "ScalingAdvisor": ".callbacks",
    "Schedule": ".forecast.schedule",
    "Settings": ".data.settings",
    "Size": ".data.settings",
    "Study": ".api.study",
    "Verdict": ".advice.stopping.verdict",
    "advise": ".api.advise",
    "compare": ".api.compare",
    "figures": ".api.report",
    "fit": ".api.fit",
    "plan": ".api.plan",
    "published": ".api.fit",
    "read_table": ".importers.tables",
    "replay": ".api.replay",
    "score_laws": ".api.score_laws",
    "sizes_of": ".callbacks.sizes",
    "slopes": ".api.score_laws",
    "to_hydra": ".advice.launching",
    "to_jsonl": ".advice.launching",
    "to_wandb": ".advice.launching",
    "write_report": ".api.report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'advisor' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
