"""A W&B run of ours, in a process that has a run of the user's.

`wandb.init` cannot open one. In a sweep's trial it takes the trial's id and config. Anywhere, the user's
next `wandb.init` may be handed our run, `wandb/latest-run` moves to it, and the file that `resume="auto"`
reads is removed. So this takes the last step of `wandb.init` by itself, on a copy of W&B's session.
"""

from __future__ import annotations

import copy
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import wandb

# Where the user's run sends its data, and as whom. Nothing else of it, or of this machine, is taken over.
_INHERITED = (
    *("base_url", "api_key", "identity_token_file", "credentials_file", "entity", "project", "root_dir"),
    *("http_proxy", "https_proxy", "insecure_disable_ssl", "x_extra_http_headers", "use_dot_wandb"),
)
# W&B holds up the process's exit until every run is sent, and would retry for days.
_PATIENCE = {"timeout_seconds": 4.0, "retry_max": 1}
# W&B's service refuses a run that is still open in this process.
_one_at_a_time = Lock()
PRIVATE: dict[str, Any] = {
    **{"x_disable_meta": True, "x_disable_stats": True, "x_save_requirements": False, "save_code": False},
    **{"console": "off", "disable_git": True, "disable_job_creation": True, "label_disable": True},
}


class _Settings(wandb.Settings):
    @property
    def sync_dir(self) -> str:
        """W&B names it by the second, and several runs may end in one."""
        return f"{super().sync_dir}-{round(1e6 * (self.x_start_time or 0)) % 10**6:06}"

    @property
    def resume_fname(self) -> str:
        return str(Path(self.sync_dir, "resume.json"))


class Beside:
    """Make it in the training thread, while `run` is open. `open` may then be called from any."""

    def __init__(self, run: Any) -> None:
        settings = run.settings
        # It shares the connection to W&B's service, and so can never start another.
        self._session = copy.copy(run._wl)
        self._session._active_runs = []
        self._inherited = {name: x for name, x in vars(settings).items() if name in _INHERITED}
        self._offline = bool(run.offline)
        self.place = f"{settings.entity}/{settings.project}"

    @contextmanager
    def open(self, run_id: str, name: str, job_type: str, notes: str) -> Iterator[Any]:
        """Continues the run of this id, if there is one."""
        from wandb.sdk.lib import printer, telemetry, wb_logging
        from wandb.sdk.wandb_init import _ConfigParts, _WandbInit

        channels = ("graphql", "file_stream", "file_transfer")
        patience: dict[str, Any] = {
            f"x_{channel}_{name}": x for channel in channels for name, x in _PATIENCE.items()
        }
        settings = _Settings(
            **self._inherited | PRIVATE | patience,
            run_id=run_id,
            run_name=name,
            run_job_type=job_type,
            run_notes=notes,
            mode="offline" if self._offline else "online",
            resume="allow",
            reinit="create_new",
            symlink=False,
            silent=True,
            init_timeout=2 * _PATIENCE["timeout_seconds"],
            x_start_time=time.time(),
        )
        opener = _WandbInit(self._session, telemetry.TelemetryRecord())
        with _one_at_a_time:
            with wb_logging.log_to_run(run_id), opener.setup_run_log_directory(settings):
                try:
                    run = opener.init(settings, _ConfigParts({}, {}, {}, {}), printer.new_printer(settings))
                except wandb.Error:
                    self._session.assert_service().inform_finish(run_id)  # or the id stays taken
                    raise
            try:
                yield run
            finally:
                run.finish()
