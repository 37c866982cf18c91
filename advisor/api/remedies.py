"""A recommendation's remedies name runs of the plan, so that there is one list of what to train next."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from ..advice.allocation.recommendation import Recommendation
from ..advice.findings import FindingCode
from ..advice.planning.next_runs import Plan, PlannedRun
from ..advice.tuning.best_values import config_text
from ..data.arrays import Points
from ..data.quantities import counted
from ..data.recipes import choice
from ..data.run_text import point_text
from ..data.settings import Unit
from ..errors import AdvisorError

# The findings that further runs can settle, and what makes a planned run the one to name.
_BEARS_ON: dict[FindingCode, Callable[[PlannedRun], float]] = {
    FindingCode.SIZE_HELD: lambda run: run.params,
    FindingCode.NARROW_SIZES: lambda run: run.params,
    FindingCode.EPOCHS_HELD_BACK: lambda run: run.epochs,
    FindingCode.NO_OVERFITTING_SEEN: lambda run: run.epochs,
    FindingCode.EPOCHS_HELD: lambda run: run.gain,
    FindingCode.NARROW_DATA: lambda run: run.gain,
    FindingCode.SIZE_AND_DATA_IN_LOCKSTEP: lambda run: run.gain,
    FindingCode.FAR_OUTSIDE_DATA: lambda run: run.cost,
    FindingCode.UNSETTLED: lambda run: run.gain,
}
_TOO_DEAR = "Runs within the plan's budget are unlikely to settle it; that takes a larger `budget=`."


def with_planned_remedies(
    best: Recommendation, planned: Callable[[], Plan], unit: Unit | None
) -> Recommendation:
    """Where the default budget buys nothing of use, a finding keeps its own suggestion."""
    if _BEARS_ON.keys().isdisjoint(x.code for x in best.findings):
        return best
    try:
        plan = planned()
    except AdvisorError:
        return best
    if plan.settled or not (runs := [*plan, *plan.later]):
        open_ = (
            replace(x, remedy=_TOO_DEAR) if x.code == FindingCode.UNSETTLED else x for x in best.findings
        )
        return replace(best, findings=tuple(open_))

    def remedy(code: FindingCode) -> str:
        run = max(runs, key=_BEARS_ON[code])
        settings = {name: run.config[name] for name in best.tuned if name in run.config}
        sources = {name: (x.unique or math.inf, x.weight) for name, x in run.sources.items()}
        point = Points.of(run.params, run.unique, run.seen, sources, choice(run.base_model, run.tuning))
        what = point_text(point, unit or "tokens")
        what += f", with {config_text(settings)}" if settings else ""
        return f"Add a run of {what}; `advisor plan` lists it among {counted(len(runs), 'run')}."

    found = (replace(x, remedy=remedy(x.code)) if x.code in _BEARS_ON else x for x in best.findings)
    return replace(best, findings=tuple(found))
