"""Getting the advice back from a process of `ddp_spawn` or `ddp_notebook`, which return no callback."""

import os
import tempfile
import uuid
import weakref
from pathlib import Path

from advisor.advice.stopping.verdict import Advice
from advisor.data import serialization


class AdviceFile:
    """Made in the user's process, and copied into Lightning's with the callback."""

    def __init__(self) -> None:
        self._home = os.getpid()
        self._path = Path(tempfile.gettempdir(), f"advisor-{uuid.uuid4().hex}")
        weakref.finalize(self, _remove, self._path, self._home)

    def leave(self, advice: Advice) -> None:
        self._path.unlink(missing_ok=True)
        self._path.touch(0o600, exist_ok=False)
        self._path.write_bytes(serialization.encode(advice))

    def collect(self) -> Advice | None:
        try:
            advice = serialization.decode(self._path.read_bytes(), Advice)
        except FileNotFoundError:
            return None
        self._path.unlink()
        return advice


def _remove(path: Path, home: int) -> None:
    if os.getpid() == home:
        path.unlink(missing_ok=True)
