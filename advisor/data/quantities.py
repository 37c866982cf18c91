"""Counts as people type and read them: 124M, 2.5B, 1e21."""

import math
import re

from ..errors import AdvisorError

Quantity = float | str

_SCALES = {"": 1.0, "K": 1e3, "M": 1e6, "B": 1e9, "G": 1e9, "T": 1e12}
_TYPED = re.compile(
    r"(?P<number>[+-]?(?:[1-9]\d{0,2}(?:[,_ ]\d{3})+|\d+|(?=\.\d))(?:\.\d*)?(?:E[+-]?\d+)?)"
    r"\s*(?P<scale>[KMBGT]?)"
)


def parse_quantity(value: Quantity, name: str = "the value") -> float:
    """Read a positive, finite count."""
    if isinstance(value, str):
        typed = _TYPED.fullmatch(value.strip().upper())
        if typed is None:
            raise AdvisorError(
                f"{name} is {value!r}, which is not a number; write it like 124M, 2.5B or 1e21"
            )
        number = float(re.sub("[,_ ]", "", typed["number"])) * _SCALES[typed["scale"]]
    else:
        number = float(value)
    if not 0 < number < math.inf:
        raise AdvisorError(f"{name} must be a positive, finite number, not {value}")
    return number


def format_quantity(value: float) -> str:
    """Three significant digits, in a form that `parse_quantity` reads back."""
    rounded = float(f"{value:.3g}")
    if not abs(rounded) < 1e15:
        return f"{rounded:.3g}".replace("e+", "e")
    scale = next((scale for scale in "TBMK" if abs(rounded) >= _SCALES[scale]), "")
    return f"{rounded / _SCALES[scale]:.3g}{scale}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.12g} {noun}{'s' * (count != 1)}"


def epochs_text(epochs: float) -> str:
    return counted(float(f"{epochs:.3g}"), "epoch")
