"""From what a user gives as `store` to the store that it means."""

import os
import re
import sys
from pathlib import Path

from ..data.secrets import hide_password
from ..errors import AdvisorError
from .contract import Store
from .folder import FolderStore

Location = str | os.PathLike[str] | Store | None

DEFAULT_FOLDER = "advisor_runs"
_URL = re.compile(r"[a-z][\w+.-]+:/", re.IGNORECASE)


def open_store(location: Location = None) -> Store:
    """A folder or a SQL URL; by default `ADVISOR_STORE`, else `advisor_runs` in the launch directory.

    Nothing is read or created until the store is used.
    """
    if isinstance(location, Store):
        return location
    address = os.fspath(location or os.environ.get("ADVISOR_STORE") or DEFAULT_FOLDER).strip()
    if _URL.match(address):
        from .sql import SqlStore

        return SqlStore(address, launch_directory())
    if address != hide_password(address):
        raise AdvisorError("a store is a folder or a URL such as postgresql://user@host/database")
    return FolderStore((launch_directory() / Path(address).expanduser()).absolute())


def launch_directory() -> Path:
    """Hydra may give each run a working directory of its own, but a sweep must share one store."""
    hydra = sys.modules.get("hydra.core.hydra_config")
    if hydra is not None and hydra.HydraConfig.initialized():
        return Path(hydra.HydraConfig.get().runtime.cwd)
    return Path.cwd()
