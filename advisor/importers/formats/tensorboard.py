"""TensorBoard's event files, as Lightning, Hugging Face, Keras and plain `SummaryWriter`s write them."""

from __future__ import annotations

import json
import re
import struct
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...data.metrics import is_held_out, is_training
from ...data.progress import tracked
from ..locations import folder_name, is_dated
from ..sheet import Guard, Log, NothingToImport
from .huggingface import ARGUMENTS, LIMITS
from .lightning import HPARAMS
from .scalars import STEP, Scalars, new_scalars, scalar_log
from .text import read_yaml

_SPLITS = "train(?:ing)?|val(?:id(?:ation)?)?|eval|test"
# A script with a writer for each split gives one run several folders: `train` and `val`, or `a_train`...
_SPLIT_FOLDER = re.compile(rf"(?:(.*)[_-])?({_SPLITS})", re.IGNORECASE)
_BOTH_SPLITS = re.compile(rf"(?:{_SPLITS})(?:[\W_]|vs|and)+(?:{_SPLITS})[\W_]*", re.IGNORECASE)
# Keras also logs per batch, and its validation a second time by batch.
_KERAS_EXTRAS = re.compile(r"batch_.*|evaluation_.*_vs_iterations")
# A record is its length, the length's checksum, an event, and the event's checksum.
_HEAD, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")
# How a file starts in a clone that did not fetch its large files.
_LFS_POINTER = b"version http"


@dataclass
class _Events:
    """What the event files of a folder, or of a run, hold."""

    scalars: Scalars = field(default_factory=new_scalars)
    config: dict[str, Any] = field(default_factory=dict)
    damaged: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    by_epoch: bool = False


def read_runs(files: Iterable[Path], read_already: Collection[Path], each: Guard) -> dict[Path, Log]:
    """Each run's log, by its folder."""
    folders: dict[Path, _Events] = {}
    for file in tracked([file.resolve() for file in files], "Event files"):
        if _output_folder(file.parent) not in read_already and file.parent not in read_already:
            _read_file(file, folders.setdefault(file.parent, _Events()))
    runs, logs = _as_runs(folders), {}
    for home in tracked([home for home in runs if home not in read_already], "Logs"):
        with each():
            logs[home] = _as_log(home, runs[home])
    return logs


def _as_log(folder: Path, events: _Events) -> Log:
    hparams = folder / HPARAMS
    config = events.config | read_yaml(hparams)
    log = scalar_log(events.scalars, folder_name(folder), config, is_lightning=hparams.exists())
    columns = {"epoch_index": STEP} if events.by_epoch else log.sheet.columns
    return replace(
        log, sheet=replace(log.sheet, columns=columns, bad_rows=events.damaged).noting(*events.notes)
    )


def _output_folder(folder: Path) -> Path:
    """That of a Trainer which logged to its runs/DATE_HOST; for any other, the folder itself."""
    return folder.parent.parent if folder.parent.name == "runs" and is_dated(folder) else folder


def _as_runs(folders: dict[Path, _Events]) -> dict[Path, _Events]:
    """Join the folders that one run wrote, with names that keep their scalars apart."""
    splits = {folder: found for folder in folders if (found := _split_of(folder, folders[folder]))}
    partners = Counter(home for home, _ in splits.values())
    runs: dict[Path, _Events] = {}
    for folder, events in folders.items():
        home, names = folder, {tag: tag for tag in events.scalars}
        if folder.parent in folders and (line := _line_of(folder, events)):
            home, names = folder.parent, line
        elif folder.parent in folders and events.config and not events.scalars:
            home = folder.parent  # `add_hparams` writes to a folder of its own
        elif folder in splits and (splits[folder][0] in folders or partners[splits[folder][0]] > 1):
            home, split = splits[folder]
            names = {tag: _in_split(tag, split) for tag in names if not _KERAS_EXTRAS.fullmatch(tag)}
        run = runs.setdefault(home, _Events())
        run.config |= events.config
        run.damaged |= events.damaged
        run.notes += events.notes
        run.by_epoch |= home != folder and "epoch_loss" in names
        for tag, name in names.items():
            run.scalars[name] += events.scalars.pop(tag)
    return runs


def _split_of(folder: Path, events: _Events) -> tuple[Path, str] | None:
    """The run and the split that a folder is named for. One that also trains is a run that is called test."""
    found = _SPLIT_FOLDER.fullmatch(folder.name)
    if not found or (not is_training(found[2]) and any(map(is_training, events.scalars))):
        return None
    return folder.parent / (found[1] or ""), found[2]


def _line_of(folder: Path, events: _Events) -> dict[str, str] | None:
    """`add_scalars(TAG, {KEY: ...})` logs each line of its chart under TAG, in the folder TAG_KEY."""
    tag = next(iter(events.scalars), "")
    key = folder.name.removeprefix(f"{tag.replace('/', '_')}_")
    if len(events.scalars) != 1 or key == folder.name:
        return None
    subject = _BOTH_SPLITS.sub("", tag).strip(" /_") or "loss"
    if re.fullmatch(_SPLITS, key, re.IGNORECASE):
        return {tag: _in_split(subject, key)}
    return {tag: key if subject.lower().removesuffix("es") in key.lower() else f"{subject}/{key}"}


def _in_split(tag: str, split: str) -> str:
    name = tag.removeprefix("epoch_")
    if name in ("epoch", "lr", "learning_rate") or is_training(name) or is_held_out(name):
        return name
    return f"{split.lower().replace('validation', 'val')}_{name}"


def _read_file(file: Path, events: _Events) -> None:
    try:
        from google_crc32c import value as crc32c
        from tensorboard.compat.proto.event_pb2 import Event
    except ImportError:
        raise NothingToImport(
            "reading TensorBoard logs needs its library; run pip install 'scaling-advisor[tensorboard]'"
        ) from None

    scalars = new_scalars()
    plugins: dict[str, str] = {}  # only a tag's first event need name its plugin
    for event in map(Event.FromString, _records(file, crc32c, events)):
        for value in event.summary.value:
            if value.HasField("simple_value"):
                number = value.simple_value
            elif (
                plugin := plugins.setdefault(value.tag, value.metadata.plugin_data.plugin_name)
            ) == "scalars":
                from tensorboard.util.tensor_util import make_ndarray

                number = make_ndarray(value.tensor).item()
            else:
                events.config |= _settings_in(plugin, value)
                continue
            scalars[value.tag].extend((event.wall_time, event.step, number))
    # `add_hparams` also logs a run's final figures, which are no point of its curve.
    is_summary = "hparams" in plugins.values() and "epoch" not in scalars
    if not (is_summary and all(len(logged) == 3 for logged in scalars.values())):
        for tag in list(scalars):
            events.scalars[tag] += scalars.pop(tag)


def _records(file: Path, crc32c: Callable[[bytes], int], events: _Events) -> Iterator[bytes]:
    """TensorBoard's own loader checks these in Python, at 10 MB a second, and ends silently at damage."""
    size, place = file.stat().st_size, 0
    with file.open("rb") as stream:
        while len(head := stream.read(_HEAD.size)) == _HEAD.size:
            length, checksum = _HEAD.unpack(head)
            where, end = place, place + _HEAD.size + length + _CHECKSUM.size
            if end <= size:
                record, place = stream.read(length), end
                if _CHECKSUM.unpack(stream.read(_CHECKSUM.size))[0] == _masked(crc32c(record)):
                    yield record
                    continue
            if head == _LFS_POINTER:
                events.notes.append(f"{file} is only a pointer to an event file; run git lfs pull")
                return
            has_length = checksum == _masked(crc32c(head[:8]))
            # A writer that is under way, or was killed, leaves part of a record or zeros at the end.
            if (has_length and end >= size) or (not any(head) and not any(stream.read())):
                return
            lost = "the event at" if has_length else "all from"
            events.damaged[f"{file}: {lost} byte {where:,}"] = "is damaged; copy the file again"
            if not has_length:
                return


def _masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _settings_in(plugin: str, value: Any) -> dict[str, Any]:
    """From the HParams dashboard's record, or the text in which a Trainer logs its arguments."""
    if plugin == "hparams":
        from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

        start = HParamsPluginData.FromString(value.metadata.plugin_data.content).session_start_info
        return {name: getattr(x, kind) for name, x in start.hparams.items() if (kind := x.WhichOneof("kind"))}
    if value.tag == "args/text_summary":
        with suppress(ValueError, LookupError, TypeError):  # a script may log any text under this name
            arguments = json.loads(value.tensor.string_val[0])
            return {name: arguments[name] for name in (*ARGUMENTS, *LIMITS) if name in arguments}
    return {}
