"""Options that the commands which fit a law share."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any

import typer

from ..data.quantities import parse_quantity, read_number
from ..errors import AdvisorError

Unique = Annotated[str | None, typer.Option(help="The big run's unique tokens or examples, such as 1.5B.")]
Compute = Annotated[str | None, typer.Option(help="The most FLOPs that the big run may take, such as 1e21.")]
GpuHours = Annotated[str | None, typer.Option(help="The budget in GPU-hours, at the study's measured speed.")]
LawName = Annotated[str, typer.Option(help="auto, or a published law.")]
Level = Annotated[float, typer.Option(help="The intervals' coverage.")]
Recipe = Annotated[str | None, typer.Option(help="The recipe, where the runs have several.")]
Metric = Annotated[
    str | None, typer.Option(help="loss, or any recorded metric. Default: the runs' score if they have one.")
]
Mode = Annotated[str | None, typer.Option(help="max or min, where the metric's name does not tell.")]
SizeList = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=PARAMS[:KEY=VALUE...]",
        help="A size you can build, such as small=124M:width=768:depth=12; give them all.",
    ),
]
SourceList = Annotated[
    list[str] | None,
    typer.Option(
        "--source",
        metavar="NAME=UNIQUE[:WEIGHT]",
        help="A scarce source of a mixture, such as code=2B or code=2B:0.2; may repeat.",
    ),
]
BaseModel = Annotated[str | None, typer.Option(help="A pretrained model; add ' + lora' for that tuning.")]

_SOURCE = re.compile(r"([^=]+)=([^:]*)(?::([\d.e+-]*))?", re.IGNORECASE)


def split_pairs(option: str, given: list[str] | None) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in given or ()]
    for name, equals, value in pairs:
        if not (name and equals):
            raise AdvisorError(f"{option} takes FIELD=VALUE, not {name + equals + value!r}")
    return {name: value for name, _, value in pairs}


def read_size_options(given: list[str] | None) -> list[dict[str, Any]] | None:
    return [_size(text) for text in given] if given else None


def _size(text: str) -> dict[str, Any]:
    size, *pairs = text.split(":")
    name, _, params = size.rpartition("=")
    parse_quantity(params, "PARAMS in --size NAME=PARAMS")
    config: dict[str, Any] = split_pairs("--size, after each colon,", pairs)
    for key, value in config.items():
        with suppress(ValueError):
            config[key] = json.loads(value)
    return {"name": name, "params": params, "config": config}


def read_sources(given: list[str] | None) -> dict[str, dict[str, Any]] | None:
    """From options such as `code=2B:0.2`. One without a size, as in `web=:0.5`, never repeats."""
    sources = {}
    for text in given or ():
        if not (found := _SOURCE.fullmatch(text)):
            raise AdvisorError(f"--source takes NAME=UNIQUE[:WEIGHT], such as code=2B:0.2, not {text!r}")
        name, unique, weight = found.groups()
        sources[name] = {"unique": unique or None, "weight": _number(weight, "--source") if weight else None}
    return sources or None


def read_values(given: list[str] | None, option: str) -> dict[str, float]:
    """From options such as `lr=0.001`."""
    return {name.strip(): _number(text, option) for name, text in split_pairs(option, given).items()}


def read_lists(given: list[str] | None, option: str) -> dict[str, list[float]]:
    """From options such as `lr=1e-4,1e-2`."""
    pairs = split_pairs(option, given).items()
    return {name.strip(): [_number(text, option) for text in texts.split(",")] for name, texts in pairs}


def _number(text: str, option: str) -> float:
    number = read_number(text)
    if number.by_dot is None or "," in text:
        raise AdvisorError(f"{option} takes a name and a number such as 0.001, not {text!r}")
    return number.by_dot * number.scale
