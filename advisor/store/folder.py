"""The default store. Each writer appends to a file of its own, so nothing is ever locked.

store.json                     the version of this layout
STUDY/name                     the study's name
STUDY/{runs,settings}/*.jsonl  records
STUDY/fits/*                   a line with the name and version, then the fit
STUDY/leases/*/                see folder_leases
"""

import errno
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from ..data.records import FORMAT, NewerFormat, Record, new_id, to_line
from ..errors import AdvisorError
from .contract import (
    LOGS,
    Cursor,
    Lease,
    Log,
    Published,
    Store,
    StoreUnavailable,
    check_name_to_write,
    check_study_name,
    log_of,
    logger,
)
from .files import create, file_name, list_folder, make_folder, replacing, sync
from .folder_leases import current_lease, take_lease

# A writer's last line. Readers never open such a file again, so a refresh costs only the live runs.
END = b'{"kind":"end"}\n'
READ_TO_END = -1
BATCH_BYTES = 1 << 20
# Records carry their own format. A later layout writes a longer file, so one of this length is never newer.
LAYOUT = b'{"format":1}'
# What mounts of object stores answer when asked to append or rename.
_UNSUPPORTED = (errno.ENOSYS, errno.ENOTSUP, errno.EPERM, errno.EXDEV, errno.EINVAL, errno.EACCES)
_FOLDER_NAME = re.compile(r"(?:([A-Za-z0-9-]+)-)?[0-9a-f]{12}")


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        super().__init__(str(root))
        self.root = root
        self._format_checked = self._mount_checked = False
        # Our file in each log, and its size after our last write. By process, because of forks.
        self._writers: dict[tuple[int, str, Log], tuple[Path, int]] = {}

    def __reduce__(self) -> tuple[type["FolderStore"], tuple[Path]]:
        return FolderStore, (self.root,)

    def check_writable(self) -> None:
        if self._mount_checked:
            return
        with self._access():
            make_folder(self.root, self.root)
            probe, renamed = (self.root / f".{new_id()}.probe" for _ in range(2))
            try:
                probe.write_bytes(b"1")
                self._mount_checked = _can_append_and_rename(probe, renamed)
            finally:
                for path in (probe, renamed):
                    with suppress(OSError):
                        path.unlink()
        if not self._mount_checked:
            raise AdvisorError(
                f"{self.root} is on a mount that cannot append to a file or rename one, as is usual for "
                "object stores; use an ordinary disk, or PostgreSQL: postgresql://user@host/database"
            )

    def studies(self) -> list[str]:
        with self._access():
            return sorted(filter(None, (_study_in(self.root / name) for name in list_folder(self.root))))

    def append(self, study: str, records: Iterable[Record], *, atomic: bool = False) -> None:
        check_name_to_write(study)
        with self._access():
            if atomic:
                self._write_files(study, records)
                return
            lines = [(log_of(record), to_line(record)) for record in records]
            for log in LOGS:
                if data := b"".join(line for home, line in lines if home == log):
                    self._extend_file(study, log, data)

    def read(self, study: str, cursor: Cursor, log: Log = "runs") -> Iterator[list[Record]]:
        with self._access():
            for path in self.log_files(study, log, cursor):
                try:
                    yield from self.read_file(path, cursor)
                except FileNotFoundError:
                    continue
                except PermissionError:
                    if path.name not in cursor:
                        logger.warning(
                            "advisor: skipped %s; its owner must make it readable (chmod g+r)", path
                        )
                    cursor.setdefault(path.name, 0)

    def log_files(self, study: str, log: Log, cursor: Cursor) -> list[Path]:
        """The files that may hold records new to `cursor`."""
        folder = self._folder(study) / log
        names = list_folder(folder)
        return [
            folder / name for name in names if cursor.get(name) != READ_TO_END and name.endswith(".jsonl")
        ]

    def read_file(self, path: Path, cursor: Cursor) -> Iterator[list[Record]]:
        # Opened even if its size seems unchanged: NFS caches sizes, and checks again on open.
        with path.open("rb") as file:
            position = file.seek(cursor.get(path.name, 0))
            while True:
                data = file.read(BATCH_BYTES) + file.readline()
                lines = data[: data.rfind(b"\n") + 1]
                if records := self._decode(lines.removesuffix(END), path):
                    yield records
                position += len(lines)
                cursor[path.name] = READ_TO_END if data.endswith(END) else position
                if len(data) < BATCH_BYTES or len(lines) < len(data):
                    return

    def publish(self, study: str, name: str, data: bytes) -> str:
        version = Published.of(data).version
        with self._access(), replacing(self._create(study) / "fits" / file_name(name), self.root) as file:
            file.write(msgspec.json.encode((name, version)) + b"\n" + data)
        return version

    def fetch(self, study: str, name: str, *, unless: str | None = None) -> Published | None:
        with self._access():
            return _read_fit(self._folder(study) / "fits" / file_name(name), unless).get(name)

    def published(self, study: str) -> list[str]:
        folder = self._folder(study) / "fits"
        with self._access():
            return sorted(name for entry in list_folder(folder) for name in _read_fit(folder / entry))

    def acquire(self, study: str, key: str, holder: str, seconds: float, note: str = "") -> bool:
        with self._access():
            folder = self._create(study) / "leases" / file_name(key)
            return take_lease(folder, Lease(key, holder, time.time() + seconds, note), self.root)

    def release(self, study: str, key: str, holder: str) -> None:
        folder = self._folder(study) / "leases" / file_name(key)
        with self._access():
            if folder.is_dir():
                take_lease(folder, Lease(key, holder, expires=0.0), self.root)

    def leases(self, study: str) -> list[Lease]:
        folder = self._folder(study) / "leases"
        with self._access():
            found = [current_lease(folder / name)[1] for name in list_folder(folder)]
        return sorted((lease for lease in found if lease and lease.holder), key=lambda lease: lease.key)

    def close(self) -> None:
        for key in list(self._writers):
            if key[0] == os.getpid():
                with suppress(KeyError, OSError):  # without its end line a file is only slower to skip
                    _append_lines(*self._writers.pop(key), END)

    def _extend_file(self, study: str, log: Log, lines: bytes) -> None:
        # Taken out while in use, so that another thread starts a file of its own instead of waiting.
        key = os.getpid(), study, log
        writer = self._writers.pop(key, None)
        path, size = writer or (_new_log_file(self._folder(study) / log), 0)
        try:
            if not size:
                make_folder(self._create(study) / log, self.root)
                with suppress(FileExistsError):
                    create(path, self.root).close()
            size = _append_lines(path, size, lines)
        except FileNotFoundError:  # somebody removed the study
            size = 0
            raise
        finally:
            self._writers[key] = path, size

    def _write_files(self, study: str, records: Iterable[Record]) -> None:
        files: dict[Log, BinaryIO] = {}
        with ExitStack() as stack:
            for record in records:
                log, line = log_of(record), to_line(record)
                if log not in files:
                    self._require_mount()
                    path = _new_log_file(self._folder(study) / log)
                    files[log] = stack.enter_context(replacing(path, self.root))
                files[log].write(line)
            for file in files.values():
                file.write(END)
                sync(file)  # a full disk must show before any of the files is in place
            if files:
                self._create(study)

    def _folder(self, study: str) -> Path:
        # A study whose name is lost goes by that of its folder.
        if _FOLDER_NAME.fullmatch(check_study_name(study)) and (self.root / study).is_dir():
            return self.root / study
        return self.root / file_name(study)

    def _create(self, study: str) -> Path:
        folder = self._folder(check_name_to_write(study))
        self._require_mount()
        if folder.name != study and _stored_name(folder) != study.encode():
            if not (self.root / "store.json").exists():
                with replacing(self.root / "store.json", self.root) as file:
                    file.write(LAYOUT)
            with replacing(folder / "name", self.root) as file:
                file.write(study.encode())
        return folder

    def _require_mount(self) -> None:
        with suppress(StoreUnavailable):  # a member may be allowed to write to a study, and not beside it
            self.check_writable()

    @contextmanager
    def _access(self) -> Iterator[None]:
        try:
            if not self._format_checked:
                self._check_format()
            yield
        except OSError as error:
            file = f" at {error.filename}" if error.filename else ""
            fix = f"; its owner can run chmod -R g+rwX {self.root}" if error.errno == errno.EACCES else ""
            cause = f"{error.strerror or error}{file}{fix}"
            raise StoreUnavailable(f"cannot use the store {self.root}: {cause}") from None

    def _check_format(self) -> None:
        if self.root.is_file():
            raise AdvisorError(
                f"{self.root} is a file, but a store is a folder or a URL; for SQLite write sqlite:///{self.root}"
            )
        # Every record carries its format too, so a store can be read without this file.
        content, found = LAYOUT, None
        with suppress(FileNotFoundError, PermissionError, msgspec.DecodeError, UnicodeError):
            content = (self.root / "store.json").read_bytes()
            found = msgspec.json.decode(content, type=dict).get("format")
        if len(content) > len(LAYOUT) and isinstance(found, int) and found > FORMAT:
            raise NewerFormat.at(f"the store {self.root}", found)
        self._format_checked = True


def _can_append_and_rename(probe: Path, renamed: Path) -> bool:
    try:
        with probe.open("ab") as file:
            file.write(b"2")
        return probe.replace(renamed).read_bytes() == b"12"
    except OSError as error:
        if error.errno in _UNSUPPORTED:
            return False
        raise


def _stored_name(folder: Path) -> bytes:
    try:
        return (folder / "name").read_bytes()
    except (FileNotFoundError, PermissionError):
        return b""


def _study_in(folder: Path) -> str | None:
    """The folder's name ends in a digest of the study's, which shows damage."""
    if not (parts := _FOLDER_NAME.fullmatch(folder.name)) or not folder.is_dir():
        return None
    stored = _stored_name(folder)
    with suppress(PermissionError):
        if not (stored or any(list_folder(folder / log) for log in LOGS)):
            return None
    names = stored.decode(errors="replace"), parts[1] or ""
    return next((name for name in names if file_name(name) == folder.name), folder.name)


def _new_log_file(folder: Path) -> Path:
    return folder / f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{new_id()}.jsonl"


def _append_lines(path: Path, expected_size: int, lines: bytes) -> int:
    with path.open("ab") as file:
        # A write that failed may have left half a line, which must not swallow the next one.
        file.write(lines if file.tell() == expected_size else b"\n" + lines)
        sync(file)
        return file.tell()


def _read_fit(path: Path, unless: str | None = None) -> dict[str, Published]:
    """The fit by its name. Nothing if it is missing or damaged, since it can be made again."""
    with (
        suppress(FileNotFoundError, PermissionError, msgspec.DecodeError, UnicodeError),
        path.open("rb") as file,
    ):
        name, version = msgspec.json.decode(file.readline(), type=tuple[str, str])
        if version != unless and (fit := Published(version, file.read())).intact:
            return {name: fit}
    return {}
