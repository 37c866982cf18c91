"""Files of text, and the YAML files of hyperparameters that loggers leave beside their logs."""

import gzip
import zlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from ...errors import AdvisorError
from ..limits import CELL_BYTES, COLUMN_BYTES, check_size
from ..sheet import blaming

_PIECE = 1 << 16


def read_text(path: Path) -> str:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            if not path.is_file():  # a pipe can be read only once
                return "".join(_pieces(file))
            deque(_pieces(file), maxlen=0)  # measured before any of it is kept
            file.seek(0)
            return str(file.read())
    except UnicodeDecodeError:
        raise AdvisorError("it is not UTF-8 text; save it as UTF-8 (in Excel, CSV UTF-8)") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise AdvisorError(f"it is not a whole gzip file ({error}); copy or compress it again") from None


def _pieces(file: IO[Any] | gzip.GzipFile) -> Iterator[str]:
    size = 0
    while piece := str(file.read(_PIECE)):
        check_size(size := size + len(piece) + CELL_BYTES * (piece.count(",") + piece.count("\n")))
        yield piece


def read_yaml(path: Path) -> dict[str, Any]:
    """Every value as text; nothing if there is no such file."""
    if not path.is_file():
        return {}
    import yaml

    try:
        with blaming(path.name):
            # Lightning dumps Python objects. Their nodes are only read here, and none is built.
            document = _plain(yaml.compose(read_text(path), yaml.CBaseLoader), {})
            check_size(_size(document, {}))
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise AdvisorError(f"{path} is not YAML ({cause}); correct or remove it") from None
    return document if isinstance(document, dict) else {}


def _plain(node: Any, met: dict[Any, Any]) -> Any:
    """An object may refer back to its owner, as a model's parts do; such a reference becomes None."""
    if node is None or node.id == "scalar":
        return node and node.value
    if node not in met:
        met[node] = None
        if node.id == "sequence":
            met[node] = [_plain(item, met) for item in node.value]
        else:
            met[node] = {key.value: _plain(item, met) for key, item in node.value if key.id == "scalar"}
    return met[node]


def _size(value: Any, met: dict[int, int]) -> int:
    """With every alias written out, and a column for each key."""
    if not isinstance(value, list | dict):
        return CELL_BYTES + len(value or "")
    if id(value) not in met:
        keys, items = (value, value.values()) if isinstance(value, dict) else ((), value)
        met[id(value)] = sum(COLUMN_BYTES + len(key) for key in keys) + sum(_size(x, met) for x in items)
    return CELL_BYTES + met[id(value)]
