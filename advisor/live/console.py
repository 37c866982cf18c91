"""Telling the user, from any thread, without breaking a progress bar or a run."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tqdm import tqdm

from ..data.safe_text import printable
from ..data.secrets import hide_password


def say(message: str) -> None:
    # tqdm redraws its bars below the line, and rich's bars catch what is written to the stream.
    with suppress(OSError, ValueError):
        tqdm.write(printable(f"advisor: {message.removeprefix('advisor: ')}"), file=sys.stderr)


def describe(error: BaseException) -> str:
    return hide_password(f"{type(error).__name__}: {error}".partition("\n")[0])


class Notices:
    """Says each kind of thing once in a run."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def once(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            say(message)

    def kept_out(self, reason: str) -> None:
        self.once("kept out", f"{reason}. This run is judged by its curve, and kept out of the study's fits.")

    def failed(self, task: str, cause: str) -> None:
        self.once(task, f"could not {task} ({cause}). Training goes on.")

    @contextmanager
    def surviving(self, task: str) -> Iterator[None]:
        """No failure of ours may end a run that is under way."""
        try:
            yield
        except Exception as error:
            self.failed(task, describe(error))
