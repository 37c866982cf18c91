"""Choose the next runs of a sweep."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import get_args

from ..advice.planning.next_runs import Design, Plan
from ..data.curves import Curves
from ..data.quantities import Quantity
from ..data.settings import Settings
from ..errors import AdvisorError, NotComparable, NotEnoughData
from ..forecast.hyperparameters.space import Trials
from ..forecast.hyperparameters.tuned import planned_points
from ..laws.law import Law
from .arguments import Sizes, Sources, one_budget, optional, read_sources, several, with_sizes, with_target
from .fit import Fit
from .fit import fit as fit_runs
from .hyperparameters import read_ranges
from .logged import Logged, measure_throughput
from .planner import Request, next_plan
from .proposals import read_candidates, read_points
from .tables import Runs, Table, select_runs


def plan(
    table: Table | Runs | None,
    candidates: Table | None = None,
    targets: Table | None = None,
    budget: Quantity | None = None,
    count: int = 4,
    classes: int | None = None,
    *,
    gpu_hours: Quantity | None = None,
    unique: Quantity | None = None,
    compute: Quantity | None = None,
    sizes: Sizes | None = None,
    sources: Sources | None = None,
    subsets: Sequence[Quantity] | None = None,
    epochs: Sequence[float] | None = None,
    tune: Mapping[str, Sequence[float]] | None = None,
    batch_size: Quantity | None = None,
    branches: bool | None = None,
    max_runs: int | None = None,
    max_run_cost: Quantity | None = None,
    design: Design = "informative",
    law: str | Law = "auto",
    recipe: str | None = None,
    metric: str | None = None,
    mode: str | None = None,
    ceiling: float | None = None,
    settings: Settings | None = None,
    pending: Trials | None = None,
    fit: Fit | None = None,
) -> Plan:
    """The `count` runs to launch now, out of the best set of new runs that `budget` (FLOPs) can buy.

    The target is `targets`, or the best run for `unique` and `compute`, or the study's stored one.
    Without `candidates`, they are made from `sizes`, `subsets` of the data and `epochs`. They also vary
    each weight that `sources` leaves out, and in a study of fine-tunes the base model.

    The runs also vary the hyperparameters that the study or the candidates vary, and those in `tune`: for
    each, its lowest and highest value, or three or more values to choose from. `batch_size`, in the study's
    unit, keeps out runs of too few steps; by default it is that of the runs so far.

    With `branches`, a run may be a cooldown from a checkpoint of an earlier one, at the cost of the decay
    alone. That is the default in a study that has cooldown branches and varies no hyperparameter.

    `max_runs` caps the whole set, and `max_run_cost` each run, in the budget's unit.

    `pending` are runs in progress that the table does not show yet. `fit`, of the same runs, spares
    fitting them again.
    """
    if design not in get_args(Design):
        raise AdvisorError(
            f"there is no design {design!r}; give `design=` as {' or '.join(get_args(Design))}"
        )
    for name, number in (("count", count), ("max_runs", max_runs)):
        if number is not None and number < 1:
            raise AdvisorError(f"`{name}=` must be at least 1, not {number}")
    table = Runs(Curves.of([]), Settings()) if table is None else table
    runs = select_runs(
        table, recipe, settings, metric=metric, mode=mode, law=law, classes=classes, ceiling=ceiling
    )
    settings = with_target(with_sizes(runs.settings, sizes), unique, compute)
    request = Request(
        settings,
        read_sources(sources, unique, planned_points(runs.curves)),
        cap=one_budget(settings, measure_throughput(runs), flops=budget, gpu_hours=gpu_hours, name="budget"),
        offered=None if candidates is None else read_candidates(candidates, settings),
        aims=None if targets is None else read_points(targets, "targets"),
        subsets=None if subsets is None else several(subsets, "subsets"),
        epochs=None if epochs is None else several(epochs, "epochs"),
        tune=read_ranges(tune or {}),
        batch_size=optional(batch_size, "batch_size"),
        branches=branches,
        count=count,
        max_runs=max_runs,
        max_run_cost=optional(max_run_cost, "max_run_cost"),
        design=design,
        pending=pending,
    )
    if request.tune and design != "informative":
        raise AdvisorError(f"the {design} design varies only size and length; leave out `tune=`")
    fit = fit or _fit_if_possible(runs, law)
    return next_plan(runs, fit, fit.logged if fit else Logged(), request)


def _fit_if_possible(runs: Runs, law: str | Law) -> Fit | None:
    try:
        return fit_runs(runs, law)
    except NotComparable:
        raise  # no further run would mend that
    except NotEnoughData:
        return None
