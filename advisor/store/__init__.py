"""Where runs are kept: a folder of logs, or a SQL database."""

from .contract import Cursor, Lease, Published, Store, StoreUnavailable
from .locations import Location, open_store
from .spool import list_studies

__all__ = [
    "Cursor",
    "Lease",
    "Location",
    "Published",
    "Store",
    "StoreUnavailable",
    "list_studies",
    "open_store",
]
