"""Numbers as people type and read them: 124M, 2.5B, 1e21, 2.913 (2.871-2.954)."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from ..errors import AdvisorError

Quantity = float | str

SCALES = {"": 1.0, "k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9, "t": 1e12}
SCALES |= {"thousand": 1e3, "million": 1e6, "billion": 1e9, "bn": 1e9, "trillion": 1e12}

# The true minus sign, and the full-width forms of East Asian keyboards.
_TYPOGRAPHY = {0x2212: ord("-")} | {code + 0xFEE0: code for code in range(ord("!"), ord("~"))}
_TYPED = re.compile(
    rf"'?(?P<digits>.*?)\s*(?P<scale>{'|'.join(SCALES)})"
    r"\s*(?:tokens|examples|samples|images|params|parameters|epochs|steps)?"
)
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s_'\u2019](?=\d{3})")
_POWER_OF_TEN = re.compile(r"\s*[x*\xd7]\s*10\^")
# G stands for the thousands mark, in groups of three or as written in India, and D for the decimal mark.
_NUMBER = (
    r"[+-]?((([1-9]\d{0,2}(G\d{3})+|[1-9]\d?(G\d\d)+G\d{3}|\d+)(D\d*)?|D\d+)(e[+-]?\d+)?|nan|inf(inity)?)"
)
_WITH_DOT = re.compile(_NUMBER.replace("G", ",").replace("D", r"\."))
_WITH_COMMA = re.compile(_NUMBER.replace("G", r"\.").replace("D", ","))
# Longer text is no number, and the patterns would be slow on it.
_LONGEST = 100


class Number(NamedTuple):
    """What some text means under each decimal mark, before its scale; None where it is no number."""

    by_dot: float | None
    by_comma: float | None
    scale: float


def read_number(text: str) -> Number:
    """The one grammar of numbers: 124M, 4 million tokens, 1.5 x 10^9, 1,000,000, 2 000, 2,95."""
    text = text.translate(_TYPOGRAPHY).strip().lower()
    typed = _TYPED.fullmatch(text) if len(text) <= _LONGEST else None
    if typed is None:
        return Number(None, None, 1.0)
    digits = _POWER_OF_TEN.sub("e", _SPACED_THOUSANDS.sub("", typed["digits"]))
    return Number(
        float(digits.replace(",", "")) if _WITH_DOT.fullmatch(digits) else None,
        float(digits.replace(".", "").replace(",", ".")) if _WITH_COMMA.fullmatch(digits) else None,
        SCALES[typed["scale"]],
    )


def parse_quantity(value: Quantity, name: str = "the value") -> float:
    """Read a positive, finite count."""
    typed = read_number(value) if isinstance(value, str) else Number(value, None, 1.0)
    try:
        number = float(typed.by_dot) * typed.scale  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise AdvisorError(
            f"{name} is {value!r}, which is not a number; write it like 124M, 2.5B or 1e21"
        ) from None
    if not 0 < number < math.inf:
        raise AdvisorError(f"{name} must be a positive, finite number, not {value}")
    return number


def format_quantity(value: float) -> str:
    """Three significant digits, in a form that `parse_quantity` reads back."""
    rounded = float(f"{value:.3g}")
    if not abs(rounded) < 1e15:
        return f"{rounded:.3g}".replace("e+", "e")
    scale = next((scale for scale in "TBMK" if abs(rounded) >= SCALES[scale.lower()]), "")
    return f"{rounded / SCALES[scale.lower()]:.3g}{scale}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.12g} {noun}{'s' * (count != 1)}"


def epochs_text(epochs: float) -> str:
    return counted(float(f"{epochs:.3g}"), "epoch")


def epoch_text(epoch: float) -> str:
    """A place in a run. A last short batch leaves it a little off a whole epoch, which is not shown."""
    rounded = float(f"{epoch:.2g}") if epoch < 1 else round(float(epoch), 1 if epoch < 100 else 0)
    return f"{rounded:,.12g}"


def metric_text(value: float) -> str:
    """A loss or a score, to four significant digits."""
    if not math.isfinite(value):
        return "not finite"
    rounded = float(f"{value:.4g}")
    return f"{rounded:,.0f}" if 1e3 <= abs(rounded) < 1e9 else f"{rounded:#.4g}"


def range_text(low: float, high: float, write: Callable[[float], str] = format_quantity) -> str:
    first, last = write(low), write(high)
    return first if first == last else f"{first}{' to ' if '-' in first + last else '-'}{last}"


def interval_text(
    value: float, low: float, high: float, write: Callable[[float], str] = format_quantity
) -> str:
    return write(value) + ("" if write(low) == write(high) else f" ({range_text(low, high, write)})")


def value_text(value: float) -> str:
    """A hyperparameter as one would type it."""
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
