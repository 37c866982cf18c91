"""Linear algebra on one thread."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@contextmanager
def one_thread() -> Iterator[None]:
    """NumPy and SciPy each bring a pool whose idle threads spin, so work that takes turns in both crawls.

    In a training process they would also spin for a tenth of a second after each verdict.

    The limit holds for the whole process, so the last of any overlapping callers lifts it.
    """
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_pools("scipy.linalg" in sys.modules).limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


@cache
def _pools(with_scipy: bool) -> Any:
    """Looked up again once SciPy has brought its own. Pools on OpenMP are left alone: torch shares those."""
    return ThreadpoolController().select(threading_layer="pthreads")
