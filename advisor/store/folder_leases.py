"""A lease as a folder of numbered files, the highest of which counts.

Taking, renewing and releasing all create the next number. Exclusive creation is atomic even on NFS, so of
any processes that saw the same file, one wins; deleting an expired lock file could let two through.
"""

import time
from contextlib import suppress
from pathlib import Path

import msgspec

from ..data.records import has_seal, seal_holds, sealed
from .contract import Lease
from .files import create, list_folder, make_folder

# How long a file that is still empty counts as held: its writer is either about to fill it or dead.
WRITING_SECONDS = 10.0


def current_lease(folder: Path) -> tuple[int, Lease | None]:
    """The highest number, and its lease if that is still running."""
    number = max(_numbers(folder), default=0)
    if not number:
        return 0, None
    path = folder / str(number)
    written, content = time.time(), b""
    # It may have been cleared away by someone who has just written a later one.
    with suppress(FileNotFoundError, PermissionError):
        written = path.stat().st_mtime
        content = path.read_bytes()
    lease = Lease("", "", written + WRITING_SECONDS)
    if seal_holds(content) or not has_seal(content):
        with suppress(msgspec.DecodeError, UnicodeError):
            lease = msgspec.json.decode(content, type=Lease)
    return number, lease if lease.seconds_left > 0 else None


def take_lease(folder: Path, lease: Lease, store: Path) -> bool:
    number, held = current_lease(folder)
    if held is not None and held.holder != lease.holder:
        return False
    make_folder(folder, store)
    try:
        with create(folder / str(number + 1), store) as file:
            file.write(sealed(msgspec.json.encode(lease)))
    except FileExistsError:
        return False
    numbers = _numbers(folder)
    for old in numbers:
        if old < number:
            (folder / str(old)).unlink(missing_ok=True)
    # A process that stalled may have created a number that had been used and cleared away meanwhile.
    return max(numbers) == number + 1


def _numbers(folder: Path) -> list[int]:
    return [int(name) for name in list_folder(folder) if name.isdecimal()]
