"""Progress bars for commands that take long. They show on a terminal only, and are gone when they end."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

from .safe_text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")
# A terminal has room for one live display, so inner steps join the outer one's.
_SHOWN: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def working(doing: str) -> Iterator[None]:
    """Show a step whose length is unknown, and under it the loops that it has `tracked`."""
    with ExitStack() as stack:
        progress = _SHOWN.get()
        if progress is None and sys.stderr and sys.stderr.isatty():
            progress = stack.enter_context(_display())
            stack.callback(_SHOWN.reset, _SHOWN.set(progress))
        if progress is not None:
            stack.callback(progress.remove_task, progress.add_task(printable(doing), total=None))
        yield


def tracked(items: Iterable[T], doing: str, total: int | None = None) -> Iterable[T]:
    """The items, counted off on a bar of their own if the caller is `working`."""
    progress = _SHOWN.get()
    total = len(items) if isinstance(items, Sized) else total
    return items if progress is None or total in (0, 1) else _counted(progress, items, doing, total)


def _counted(progress: Progress, items: Iterable[T], doing: str, total: int | None) -> Iterator[T]:
    task = progress.add_task(doing, total=total)
    for item in items:
        yield item
        progress.advance(task)
    progress.remove_task(task)


def _display() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
    from rich.table import Column

    return Progress(
        TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=40)),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,  # which may be a file or a pipe
        refresh_per_second=4,
    )
