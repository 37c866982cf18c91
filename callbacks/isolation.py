"""Running the user's code, such as a dataset or a scheduler, where it cannot change the run.

A copy of an object shares its files, caches and random generators with the original. A forked process shares
far less, and gives up the rest before it starts: file positions, connections, shared memory and the disk.
"""

import builtins
import ctypes
import faulthandler
import gc
import io
import mmap
import os
import re
import signal
import stat
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, TypeVar

import torch

from advisor.data.background import failed, in_background
from advisor.live.console import describe

T = TypeVar("T")

LONGEST_SECONDS = 60
# A fork is stuck if it is found waiting for a lock so many times in a row, so many seconds apart.
STUCK_LOOKS, LOOK_SECONDS = 3, 0.04
# Shared memory up to this size is copied. More, or a device's, is made read-only: a write ends the fork.
LARGEST_COPY = 2**20
_MAP_FIXED = 0x10


class IsolationFailed(Exception):
    """The work raised, crashed or hung, or this system cannot fork."""


def isolated(work: Callable[[], T]) -> Future[T]:
    """Start `work()` in a fork of this process. As in a loader's worker, it cannot use a GPU."""
    receiver, sender = Pipe(duplex=False)
    with sender, warnings.catch_warnings(action="ignore"):  # of forking beside threads
        try:
            child = os.fork()
        except (AttributeError, OSError) as error:
            return failed(IsolationFailed(f"this system cannot fork: {describe(error)}"))
        if child == 0:
            try:
                _detach(keep=sender.fileno())
                sender.send((work(), None))
            except BaseException as error:
                sender.send((None, describe(error)))
            finally:
                os._exit(0)
    return in_background(lambda: _collect(child, receiver))


def _collect(child: int, receiver: Connection) -> Any:
    began, waiting = time.monotonic(), 0
    try:
        # Each look takes the GIL from training, so they thin out while the fork is at work.
        while not receiver.poll(LOOK_SECONDS + (0 if waiting else (time.monotonic() - began) / 8)):
            if (waiting := waiting + 1 if _waits_for_lock(child) else 0) == STUCK_LOOKS:
                raise IsolationFailed("it waits for a thread of the training process")
            if time.monotonic() - began > LONGEST_SECONDS:
                raise IsolationFailed(f"it took over {LONGEST_SECONDS:g} seconds")
        result, failure = receiver.recv()
    except EOFError:
        raise IsolationFailed("it cannot be done outside the training process") from None
    finally:
        receiver.close()
        with suppress(ChildProcessError, ProcessLookupError):  # where children are reaped automatically
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    if failure:
        raise IsolationFailed(failure)
    return result


def _waits_for_lock(child: int) -> bool:
    """With all its threads. Ours do not exist there, so nothing will release it. Only Linux tells."""
    with suppress(OSError):
        return all("futex" in (task / "wchan").read_text() for task in Path(f"/proc/{child}/task").iterdir())
    return False


def _detach(keep: int) -> None:
    import resource  # Unix only

    # The Trainer's handlers save and requeue. The alarm ends a fork that has outlived its run.
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGALRM})
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(int(LONGEST_SECONDS) + 10)
    gc.freeze()  # a finalizer would delete the parent's temporary files
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    torch.set_num_threads(1)  # the thread pool did not survive the fork
    _detach_files(keep)
    with suppress(FileNotFoundError):  # only Linux lists its memory
        _detach_memory(Path("/proc/self/maps").read_bytes())
    _discard_writes()


def _detach_files(keep: int) -> None:
    """Files that can be read are opened afresh at the same position. All else leads nowhere."""
    import fcntl  # Unix only

    nowhere = os.open(os.devnull, os.O_WRONLY)
    for number in set(map(int, os.listdir("/dev/fd"))) - {keep, nowhere}:  # noqa: PTH208
        own = nowhere
        with suppress(OSError):
            readable = fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY
            if readable and stat.S_IFMT(os.fstat(number).st_mode) in (stat.S_IFREG, stat.S_IFDIR):
                own = os.open(f"/proc/self/fd/{number}", os.O_RDONLY)
                os.lseek(own, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
        os.dup2(own, number)
        if own != nowhere:
            os.close(own)


def _detach_memory(maps: bytes) -> None:
    libc = ctypes.CDLL(None)
    for line in maps.splitlines():
        span, access, *_ = line.split()
        if access == b"rw-s":
            start, end = (int(address, 16) for address in span.split(b"-"))
            place, size = ctypes.c_void_p(start), ctypes.c_size_t(end - start)
            if size.value > LARGEST_COPY or re.search(rb" /dev/(?!shm/|zero)|anon_inode", line):
                libc.mprotect(place, size, mmap.PROT_READ)
                continue
            content, flags = (
                ctypes.string_at(start, size.value),
                mmap.MAP_PRIVATE | mmap.MAP_ANON | _MAP_FIXED,
            )
            libc.mmap(place, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, ctypes.c_long(0))
            ctypes.memmove(start, content, size.value)


def _discard_writes() -> None:
    """A dataset that fills a cache on disk must leave that to the run."""
    really_open, really_os_open = io.open, os.open

    def discarding(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        if set(mode) & set("wax") and not isinstance(file, int):
            file, mode = os.devnull, mode.replace("x", "w")
        return really_open(file, mode, *arguments, **options)

    def without_creating(path: Any, flags: int, *arguments: Any, **options: Any) -> int:
        if flags & (os.O_WRONLY | os.O_TRUNC) or (flags & os.O_CREAT and not os.access(path, os.F_OK)):
            path, flags = os.devnull, os.O_RDWR
        return really_os_open(path, flags, *arguments, **options)

    builtins.open = io.open = discarding
    os.open = without_creating
    torch.save = lambda *_, **__: None  # it writes from C++
    # An empty folder or a marker would pass for a cache that is complete.
    for name in ("rename", "replace", "remove", "unlink", "mkdir", "rmdir", "link", "symlink", "truncate"):
        setattr(os, name, lambda *_, **__: None)
