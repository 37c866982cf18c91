"""Linear algebra on one thread."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy  # noqa: F401  # its pool is found only once it is loaded
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@contextmanager
def one_thread() -> Iterator[None]:
    """Our matrices are too small to gain from NumPy's pool, whose threads spin for 0.1 s after each use.

    The limit holds for the whole process, so the last of any overlapping callers lifts it.
    """
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_pools().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


@cache
def _pools() -> Any:
    """Pools on OpenMP are left alone: torch shares those."""
    return ThreadpoolController().select(threading_layer="pthreads")
