"""Linear algebra on one thread, and beside a training loop."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  # its pool and NumPy's are found only once they are loaded
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
# The number of threads that each pool had before the limit.
_before: list[tuple[Any, int]] = []
_users = 0

_beside_training = ContextVar("beside_training", default=False)
_computing = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_computing.acquire, after_in_parent=_computing.release, after_in_child=_computing.release
    )


@contextmanager
def beside_training() -> Iterator[None]:
    """For computing on a thread while training goes on, so the process's pools are left as they are.

    A fork, as of a data loader's worker, waits for the block's end: OpenBLAS can deadlock in a fork during a
    product, and a child would never finish an import that this thread had begun.
    """
    with _computing:
        token = _beside_training.set(True)
        try:
            yield
        finally:
            _beside_training.reset(token)


@contextmanager
def one_thread() -> Iterator[None]:
    """Our matrices are too small to gain from NumPy's pool, whose threads spin for 0.1 s after each use.

    The limit holds for the whole process, so the last of any overlapping callers lifts it.
    """
    global _users
    if _beside_training.get():
        yield
        return
    with _lock:
        if not _users:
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
