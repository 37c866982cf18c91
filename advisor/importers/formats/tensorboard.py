"""TensorBoard's event files, as Lightning, Hugging Face, Keras and plain `SummaryWriter`s write them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..locations import folder_name, is_dated
from ..sheet import NothingToImport, Sheet
from .huggingface import ARGUMENTS, LIMITS
from .lightning import HPARAMS
from .scalars import STEP, Scalar, scalar_log
from .text import read_yaml

# A script with a writer for each split, or `add_scalars`, gives one run several folders.
_SPLIT = re.compile(r"(?:.*[_-])?(train(?:ing)?|val(?:id(?:ation)?)?|eval|test)", re.IGNORECASE)
# Keras also logs per batch, and its validation a second time by batch.
_KERAS_EXTRAS = re.compile(r"batch_.*|evaluation_.*_vs_iterations")


def group_event_files(files: Iterable[Path]) -> dict[Path, list[Path]]:
    """Each run's folder, with its event files."""
    by_folder: dict[Path, list[Path]] = {}
    for file in files:
        by_folder.setdefault(file.resolve().parent, []).append(file.resolve())
    splits: dict[Path, list[Path]] = {}
    for folder in by_folder:
        # `add_hparams` writes to a subfolder that is named by the time.
        if _SPLIT.fullmatch(folder.name) or re.fullmatch(r"\d{10}\.\d+", folder.name):
            splits.setdefault(folder.parent, []).append(folder)
    runs: dict[Path, list[Path]] = {}
    for folder, own in by_folder.items():
        beside = splits.get(folder.parent, [])
        has_validation = any("train" not in other.name.lower() for other in beside)
        is_part = folder in beside and (folder.parent in by_folder or (len(beside) > 1 and has_validation))
        runs.setdefault(folder.parent if is_part else folder, []).extend(own)
    return runs


def home_of(folder: Path) -> Path:
    """The output folder of a Trainer that logged to its runs/DATE_HOST; for any other, the folder itself."""
    return folder.parent.parent if folder.parent.name == "runs" and is_dated(folder) else folder


def read_events(folder: Path, files: Sequence[Path]) -> Sheet:
    try:
        from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError:
        raise NothingToImport(
            "reading TensorBoard logs needs its library; run pip install 'scaling-advisor[tensorboard]'"
        ) from None

    scalars: list[Scalar] = []
    config: dict[str, Any] = {}
    by_epoch = False
    for file in files:
        split = _SPLIT.fullmatch(file.parent.name) if file.parent != folder else None
        plugins: dict[str, str] = {}  # only a tag's first event need name its plugin
        for event in LegacyEventFileLoader(str(file)).Load():
            for value in event.summary.value:
                name, number = value.tag, value.simple_value
                if not value.HasField("simple_value"):
                    plugin = plugins.setdefault(name, value.metadata.plugin_data.plugin_name)
                    if plugin != "scalars":
                        config |= _settings_in(plugin, value)
                        continue
                    number = make_ndarray(value.tensor).item()
                if file.parent != folder:
                    if split is None or _KERAS_EXTRAS.fullmatch(name):
                        continue
                    by_epoch |= name.startswith("epoch_")
                    name = _in_split(name, split[1].lower())
                scalars.append(Scalar(event.wall_time, event.step, name, number))
    hparams = folder / HPARAMS
    log = scalar_log(scalars, folder_name(folder), config | read_yaml(hparams), is_lightning=hparams.exists())
    return replace(log, columns={"epoch_index": STEP}) if by_epoch else log


def _in_split(tag: str, split: str) -> str:
    name = tag.removeprefix("epoch_")
    if name in ("epoch", "lr", "learning_rate") or re.search("train|val|test", name, re.IGNORECASE):
        return name
    return f"{'val' if split == 'validation' else split}_{name}"


def _settings_in(plugin: str, value: Any) -> dict[str, Any]:
    """From the HParams dashboard's record, or the text in which a Trainer logs its arguments."""
    from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

    if plugin == "hparams":
        start = HParamsPluginData.FromString(value.metadata.plugin_data.content).session_start_info
        return {name: getattr(x, kind) for name, x in start.hparams.items() if (kind := x.WhichOneof("kind"))}
    if value.tag == "args/text_summary":
        with suppress(ValueError, LookupError, TypeError):  # a script may log any text under this name
            arguments = json.loads(value.tensor.string_val[0])
            return {name: arguments[name] for name in (*ARGUMENTS, *LIMITS) if name in arguments}
    return {}
