"""Files of text, and the YAML files of hyperparameters that loggers leave beside their logs."""

from __future__ import annotations

import gzip
import zlib
from pathlib import Path
from typing import Any

import yaml

from ...errors import AdvisorError
from ..limits import MAX_BYTES, check_bytes


def read_text(path: Path) -> str:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            text = str(file.read(MAX_BYTES + 1))  # a pipe or an archive has no size to check beforehand
    except UnicodeDecodeError:
        raise AdvisorError("it is not UTF-8 text; save it as UTF-8 (in Excel, CSV UTF-8)") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise AdvisorError(f"it is not a whole gzip file ({error}); copy or compress it again") from None
    check_bytes(len(text))
    return text


def read_yaml(path: Path) -> dict[str, Any]:
    """Every value as text; nothing if there is no such file."""
    if not path.is_file():
        return {}
    try:
        # Lightning writes Python tags. The base loader ignores them and builds nothing but text.
        document = yaml.load(read_text(path), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise AdvisorError(
            f"{path} is not YAML ({' '.join(str(error).split())}); correct or remove it"
        ) from None
    return document if isinstance(document, dict) else {}
