"""Linear algebra on one thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy  # noqa: F401  # its pool is found only once it is loaded
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
# The number of threads that each pool had before the limit.
_before: list[tuple[Any, int]] = []
_users = 0


@contextmanager
def one_thread() -> Iterator[None]:
    """Our matrices are too small to gain from NumPy's pool, whose threads spin for 0.1 s after each use.

    The limit holds for the whole process, so the last of any overlapping callers lifts it.
    """
    global _users
    with _lock:
        if not _users:
            # By hand, since threadpoolctl's `limit` would add a tenth to the time of a verdict.
            _before[:] = [(pool, pool.num_threads) for pool in _pools()]
            for pool, _ in _before:
                _resize(pool, 1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                for pool, threads in _before:
                    _resize(pool, threads)


def _resize(pool: Any, threads: int) -> None:
    pool.set_num_threads(threads)
    # From threadpoolctl 3.8, OpenBLAS would go on ignoring every thread but this one, the user's too.
    if hasattr(pool, "clear_controlling_thread"):
        pool.clear_controlling_thread()


@cache
def _pools() -> Any:
    """Pools on OpenMP are left alone: torch shares those."""
    return ThreadpoolController().select(threading_layer="pthreads").lib_controllers
