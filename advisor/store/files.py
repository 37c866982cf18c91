"""File operations that stay right on a shared filesystem, without locks."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..data.records import digest, new_id


def file_name(text: str) -> str:
    """A readable name that is safe for any text, and distinct even where the filesystem ignores case."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[:60]
    return f"{readable}-{digest(text.encode()).hex()[:12]}".lstrip("-")


def list_folder(folder: Path) -> list[str]:
    """Sorted names, without the hidden ones: those are files that are still being written."""
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))  # noqa: PTH208
    except FileNotFoundError:
        return []


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{new_id()}.draft")
    try:
        with draft.open("xb") as file:
            yield file
            sync(file)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
