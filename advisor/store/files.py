"""File operations that stay right on a shared filesystem, without locks."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
def replacing(path: Path, store: Path | None = None) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all. Inside a `store`, it takes that folder's permissions."""
    make_folder(path.parent, store)
    draft = path.with_name(f".{new_id()}.draft")
    try:
        with create(draft, store) as file:
            yield file
            sync(file)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def create(path: Path, store: Path | None) -> BinaryIO:
    """Open a file that must not exist yet."""
    file = path.open("xb")
    _share(path, store, 0o666)
    return file


def make_folder(path: Path, store: Path | None) -> None:
    if store is None or path == store:
        path.mkdir(parents=True, exist_ok=True)
    elif not path.is_dir():
        make_folder(path.parent, store)
        with suppress(FileExistsError):
            path.mkdir()
            _share(path, store, 0o777 | stat.S_ISGID)


def _share(path: Path, store: Path | None, bits: int) -> None:
    """The store's group and mode apply, so that one member's umask cannot lock out the others."""
    if store is not None and hasattr(os, "chown"):
        with suppress(OSError):  # some mounts have no permissions to set
            shared = store.stat()
            try:
                os.chown(path, -1, shared.st_gid)
            except PermissionError:  # we are not in that group, and ours must not get its rights
                shared_mode = shared.st_mode & ~0o070 | (shared.st_mode & 0o007) << 3
            else:
                shared_mode = shared.st_mode
            path.chmod(shared_mode & bits)


def sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
