"""What may be shown, and written to a store that others read.

Of a run's hyperparameters, numbers and flags are stored, and text only under the names in `TEXT_NAMES` and in
the study's `keep_text`. In what the user typed, such as a run's name, only passwords in URLs and issued
tokens are masked.
"""

import os
import re
import zlib
from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

Scalar = bool | int | float | str | None

HIDDEN = "***"
# Also as the last part of a nested name, as in `train.optimizer`. YAML reads a rate such as 3e-4 as text.
TEXT_NAMES = frozenset(
    {"model", "model_name", "model_name_or_path", "model_type", "arch", "architecture", "backbone"}
    | {"act", "activation", "norm", "dataset", "dataset_name", "tokenizer", "precision", "dtype"}
    | {"optim", "optimizer", "schedule", "scheduler", "lr_scheduler", "lr_scheduler_type"}
    | {"lr", "learning_rate", "weight_decay", "dropout", "batch_size"}
)

# Up to the last @, and after a single slash too, so that a mistyped URL gives nothing away either.
_AFTER_USER = re.compile(r"(?P<before>\w\w:/+[^:/]*:)(?P<password>.*)(?=@)", re.DOTALL)
_WITHOUT_SCHEME = re.compile(r"^(?P<before>[^\s:/]+:)[^\s/]+(?=@)")
_AS_OPTION = re.compile(r"(?P<before>password\s*=\s*)(?P<password>[^&]*)", re.IGNORECASE)
# A URL's login, and its query, which is the password of a signed link.
_LOGIN = re.compile(r"(?<=://)(?:[^\s/:]*:\S*|[^\s/]+)(?=@)")
_QUERY = re.compile(r"(://[^\s?]*\?)\S+=\S+")
# The forms in which W&B, Hugging Face, GitHub, GitLab, Slack, Google, AWS and others hand out tokens.
_ISSUED = re.compile(
    r"(?<![A-Za-z0-9])(wandb_v1_|hf_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[spr]k[-_]|pypi-|ya29\.|dapi|AIza|eyJ)"
    r"(?=[\w.-]{0,40}?[A-Za-z0-9]{16})[\w.-]{20,}|(?<![A-Za-z0-9])(A[KS]IA)[A-Z0-9]{16}"
)
# A W&B key, but also a git commit, which its first seven digits still name.
_FORTY_HEX = re.compile(r"(?<![A-Za-z0-9])([0-9a-f]{7})[0-9a-f]{33}(?![A-Za-z0-9])")
_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
_IN_HUB_CACHE = re.compile(r"models--([^/\\]+)[/\\]snapshots[/\\]\w+[/\\]?$")
_CAUSES = re.compile(
    r"out of memory|no space left on device|disk quota exceeded|too many open files|permission denied"
    r"|no such file or directory|timed out|device-side assert|illegal memory access|NCCL error|CUDA error"
    r"|exited unexpectedly|size mismatch|its process ended",
    re.IGNORECASE,
)


def hide_password(text: str) -> str:
    """A store's address, or an error that quotes it, without the password."""
    for pattern in (_AS_OPTION, _AFTER_USER, _WITHOUT_SCHEME):
        text = pattern.sub(rf"\g<before>{HIDDEN}", text)
    return text


def has_ambiguous_password(url: str) -> bool:
    """Whether an unescaped @ would make part of the password pass for the host, which errors quote."""
    found = _AFTER_USER.search(_AS_OPTION.sub("", url))
    return any("@" in match["password"] for match in (found, *_AS_OPTION.finditer(url)) if match)


def safe_config(config: Mapping[str, Any], keep_text: Collection[str] = ()) -> dict[str, Scalar]:
    """The hyperparameters that may be stored."""
    kept: dict[str, Scalar] = {}
    for key, given in config.items():
        name, value = str(key), given.item() if getattr(given, "shape", None) == () else given
        if isinstance(value, str):
            known = name in keep_text or re.split("[./]", name)[-1].lower() in TEXT_NAMES
            if known or value.lower() in ("true", "false"):
                kept[mask_label(name)] = mask_credentials(value)
        elif value is None or (isinstance(value, int | float) and abs(value) < 2**63):
            kept[mask_label(name)] = value
    return kept


def public_model_name(name_or_path: str) -> str:
    """What was given to `from_pretrained`. A folder's path is private, so a checksum of it stands in."""
    if cached := _IN_HUB_CACHE.search(name_or_path):
        return cached[1].replace("--", "/")
    if _HUB_NAME.fullmatch(name_or_path) and not Path(name_or_path).exists():
        return name_or_path
    return f"local-model-{zlib.crc32(os.fsencode(Path(name_or_path).resolve())) >> 16:04x}"


def safe_failure(message: str) -> str:
    """Of an error's message, only the error's type and a well-known cause."""
    kind = re.match(r"[A-Za-z_]*(Error|Exception|Exit|Interrupt)\b|[A-Z][A-Za-z]+(?=: |$)", message)
    return ": ".join(found[0] for found in (kind, _CAUSES.search(message)) if found) or "an error"


@lru_cache(maxsize=4096)  # every observation repeats the names of its metrics
def mask_credentials(text: str) -> str:
    """For text that somebody wrote for others to read, such as a run's name."""
    text = _QUERY.sub(rf"\1{HIDDEN}", _LOGIN.sub(HIDDEN, text))
    return _FORTY_HEX.sub(rf"\1{HIDDEN}", _ISSUED.sub(rf"\1\2{HIDDEN}", text))


def masked_throughout(value: Any) -> Any:
    """With credentials masked in all the text of nested lists and dicts."""
    if isinstance(value, dict):
        return {masked_throughout(name): masked_throughout(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [masked_throughout(each) for each in value]
    return mask_credentials(value) if isinstance(value, str) else value


def mask_label(name: str) -> str:
    """For a recipe or a metric, of which two must not become one.

    Twelve bits of a checksum keep them apart, and are too few to recover a credential from.
    """
    masked = mask_credentials(name)
    return name if masked == name else f"{masked} #{zlib.crc32(name.encode()) >> 20:03x}"


def holds_a_credential(text: str) -> bool:
    """Here 40 hex digits are taken for a commit."""
    text = _FORTY_HEX.sub("", text)
    return mask_credentials(text) != text
