"""Files of text."""

import gzip
import zlib
from pathlib import Path

from ...errors import AdvisorError
from ..limits import check_bytes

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
