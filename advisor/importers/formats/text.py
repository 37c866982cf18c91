"""Files of text, and the YAML files of hyperparameters that loggers leave beside their logs."""

import gzip
import zlib
from pathlib import Path
from typing import Any

from ...errors import AdvisorError
from ..limits import check_bytes
from ..sheet import blaming

_PIECE = 1 << 16


def read_text(path: Path) -> str:
    pieces: list[str] = []
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            while piece := str(file.read(_PIECE)):  # a pipe or an archive has no size to check beforehand
                pieces.append(piece)
                check_bytes(len(pieces) * _PIECE)
    except UnicodeDecodeError:
        raise AdvisorError("it is not UTF-8 text; save it as UTF-8 (in Excel, CSV UTF-8)") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise AdvisorError(f"it is not a whole gzip file ({error}); copy or compress it again") from None
    return "".join(pieces)


def read_yaml(path: Path) -> dict[str, Any]:
    """Every value as text; nothing if there is no such file."""
    if not path.is_file():
        return {}
    import yaml

    try:
        with blaming(path.name):
            # Lightning dumps Python objects. Their nodes are only read here, and none is built.
            document = _plain(yaml.compose(read_text(path), yaml.CBaseLoader), {})
    except yaml.YAMLError as error:
        raise AdvisorError(
            f"{path} is not YAML ({' '.join(str(error).split())}); correct or remove it"
        ) from None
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
