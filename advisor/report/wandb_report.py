"""A study's report as a W&B run of its own, and a workspace laid out for the advice."""

from __future__ import annotations

import os
from typing import Any

import wandb

from ..data.records import new_id
from ..errors import AdvisorError
from .content import Report
from .page import render_page
from .wandb_overview import summary
from .wandb_panels import PREFIX, media
from .wandb_run import PRIVATE

JOB_TYPE = "advisor-report"
_PINNED = ("verdict", "advice", "epochs_to_plan", "recommended_params", "recommended_epochs")
_SCALARS = {
    "Final loss to expect": ("final_loss", "final_loss_low", "final_loss_high"),
    "Final score to expect": ("final_score", "final_score_low", "final_score_high"),
    "Gain still to come": ("expected_gain",),
    "Best epochs": ("best_checkpoint_epoch", "epochs_to_plan"),
    "Cooldown": ("cooldown_start_epoch", "cooldown_end_epoch"),
    "Recommended size": ("recommended_params",),
}


def publish_report(report: Report, entity: str | None, project: str | None) -> str:
    """Log the figures, tables and advice to a new run, and return its address, or its folder if offline."""
    panels = media({**{chart.key: chart for chart in report.charts}, **report.listings})
    panels[f"{PREFIX}report"] = wandb.Html(render_page(report, private=True), inject=False)
    # Inside a sweep's trial, W&B would ignore the id below and write into the trial's run.
    for name in ("WANDB_SWEEP_ID", "WANDB_SWEEP_PARAM_PATH", "WANDB_LAUNCH"):
        os.environ.pop(name, None)
    try:
        with wandb.init(
            entity=entity,
            project=project,
            id=new_id(),  # never that of a training run, which WANDB_RUN_ID may name
            name=f"{report.study} report",
            job_type=JOB_TYPE,
            reinit="create_new",
            # Nothing about this machine or command line is sent: the command may hold a store's password.
            settings=wandb.Settings(**PRIVATE, quiet=True),
        ) as run:
            run.log(panels)
            run.summary.update(summary(report))
            return run.settings.sync_dir if run.offline else str(run.url)
    except wandb.Error as error:
        raise AdvisorError(f"W&B refused the report ({error}); check `wandb login` and `project=`") from None


def save_workspace(entity: str, project: str) -> str:
    """Save a new view, which leaves the user's own untouched, and return its address."""
    try:
        from wandb_workspaces.reports.v2.interface import LinePlot, MediaBrowser, WeavePanelSummaryTable
        from wandb_workspaces.workspaces import RunsetSettings, Section, Workspace
    except ImportError:
        raise AdvisorError("`workspace=` needs one more package: pip install wandb-workspaces") from None

    lines = [
        LinePlot(title=title, x=f"{PREFIX}T", y=[PREFIX + key for key in keys])
        for title, keys in _SCALARS.items()
    ]
    sections: dict[str, list[Any]] = {
        "The big run": [MediaBrowser(media_keys=[f"{PREFIX}answer"])],
        "Advice": lines,
        "Figures": [
            MediaBrowser(media_keys=[PREFIX + key]) for key in ("curve", "score", "map", "loss_by_epochs")
        ],
        "Choices": [WeavePanelSummaryTable(table_name=f"{PREFIX}choices")],
        "Study": [MediaBrowser(media_keys=[f"{PREFIX}report"])],
    }
    workspace = Workspace(
        entity=entity,
        project=project,
        name="Scaling advisor",
        sections=[Section(name=name, panels=panels, is_open=True) for name, panels in sections.items()],
        runset_settings=RunsetSettings(pinned_columns=[f"summary:{PREFIX}{key}" for key in _PINNED]),
    )
    try:
        return str(workspace.save().url)  # type: ignore[no-untyped-call]
    except Exception as error:  # a preview library, whose errors share no base
        raise AdvisorError(
            f"W&B refused the workspace ({error}); check `wandb login` and `project=`"
        ) from None
