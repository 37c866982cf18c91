"""Work that a run must be able to stop waiting for."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def in_background(call: Callable[[], T]) -> Future[T]:
    """On a daemon thread: an executor's would keep the process alive for as long as the call hangs."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(call())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="advisor", daemon=True).start()
    return result


def at_hand(value: T) -> Future[T]:
    result: Future[T] = Future()
    result.set_result(value)
    return result


def failed(error: Exception) -> Future[Any]:
    result: Future[Any] = Future()
    result.set_exception(error)
    return result
