"""Progress on the terminal, for imports that take long enough to need it. It is silent anywhere else."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from ..data.safe_text import printable

T = TypeVar("T")
# A terminal has room for one live display, so inner steps join the outer one's.
_SHOWN: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def working(doing: str) -> Iterator[None]:
    """Show a step whose length is unknown, and under it the loops that it has `tracked`."""
    console = Console(stderr=True)
    with ExitStack() as stack:
        progress = _SHOWN.get()
        if progress is None and console.is_terminal:
            text = TextColumn("{task.description}", markup=False)
            columns = (text, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
            progress = stack.enter_context(Progress(*columns, console=console, transient=True))
            stack.callback(_SHOWN.reset, _SHOWN.set(progress))
        if progress is not None:
            progress.add_task(printable(doing), total=None)
        yield


def tracked(items: Sequence[T], doing: str) -> Iterator[T]:
    if progress := _SHOWN.get():
        task = progress.add_task(doing, total=len(items))
        for item in items:
            yield item
            progress.advance(task)
    else:
        yield from items
