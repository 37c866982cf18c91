"""What may be shown, and written to a store that others read.

Text that a program hands over, such as hyperparameters and error messages, is kept only where it is known to
be harmless: a list of dangerous names would always miss one.
"""

import re
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

Scalar = bool | int | float | str | None

HIDDEN = "***"
LONGEST_TEXT = 80

# Up to the last @, and after a single slash too, so that a mistyped URL gives nothing away either.
_AFTER_USER = re.compile(r"(?P<before>\w\w:/+[^:/]*:)(?P<password>.*)(?=@)", re.DOTALL)
_WITHOUT_SCHEME = re.compile(r"^(?P<before>[^\s:/]+:)[^\s/]+(?=@)")
_AS_OPTION = re.compile(r"(?P<before>password\s*=\s*)(?P<password>[^&]*)", re.IGNORECASE)
_IN_URL = re.compile(r"(?<=://)\S+(?=@)|(?<=\?)\S+=\S+")
# As whole words: `sort_key` is a setting, but `resort_key` may be anything.
_OF_A_MODEL = "".join(
    rf"(?<!(?<![a-z]){word}[_.-])"
    for word in ("pad", "eos", "bos", "cls", "sep", "mask", "unk", "sort", "label", "text")
)
# A name such as `cls_token=True,lr=0.1` gives a setting, and must stay apart from its neighbours in a sweep.
_AFTER_CUE = re.compile(
    r"(?i)(\bbearer\s+|\bauthorization:\s*\w+\s+|--password\s+|(?:secret|password|passwd|pwd)\s*[=:]\s*"
    rf"|{_OF_A_MODEL}(?:key|token)\s*[=:]\s*(?!(?:true|false|none|\d{{1,6}})(?:[,_/\s]|$)))\S+"
)
# Not a metric, a time or a version, such as `val:recall@10`, `10:30@gpu1` or `gpt2:small@step100`.
_LOGIN = re.compile(
    r"(?i)(?<=[\w.-]:)(?!/|[\d.e-]{1,5}@)[^\s:@]+(?=@(?!(?:v|step|epoch|ep|ckpt|top|iou|rev)[-_=.\d]+(?![\w.-])"
    r"|(?:sha256|main|master|latest|best|last)(?![\w.-]))(?:[a-z][\w.-]+|\d+(?:\.\d+){3}|\[))"
)
# The forms in which W&B, Hugging Face, GitHub, GitLab, Slack, Google, AWS and others hand out tokens.
_ISSUED = re.compile(
    r"(?<![A-Za-z0-9])(wandb_v1_|hf_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[spr]k[-_]|pypi-|ya29\.|dapi|AIza|eyJ)"
    r"(?=[\w.-]{0,40}?[A-Za-z0-9]{16})[\w.-]{20,}|(?<![A-Za-z0-9])(A[KS]IA)[A-Z0-9]{16}"
)
_UNBROKEN = re.compile(r"[A-Za-z0-9]{20,}")
# A W&B key, but also a git commit, which its first seven digits still name.
_FORTY_HEX = re.compile(r"(?<![A-Za-z0-9])([0-9a-f]{7})[0-9a-f]{33}(?![A-Za-z0-9])")


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile("|".join(words.split()))


# A setting whose name ends in one of these describes a model or its training.
_SETTING = _any_of(
    """
    ablation accelerator act activation adapter algo algorithm amp arch architecture attention attn aug
    augment augmentation backbone backend base benchmark bias block cell cfg checkpoint ckpt class cls
    condition config corpus criterion curriculum data dataset decay decoder device dir distribution domain
    dtype emb embedding enc encoder encoding exp experiment family ffn file filter flavor fn format
    framework func function fusion gate group head impl implementation init initializer interpolation
    interval kernel kind label lang language layer layout level loss method metric mix mixture mlp modality
    mode model modules monitor name net network noise nonlinearity norm normalization objective opt optim
    optimiser optimizer order padding path peft policy pool pooling pos precision preset pretrained project
    quantization recipe reduction regularization regularizer rnn root router run sampler sampling scale
    scaling sched schedule scheduler scheme shape size solver source split stage strategy student style
    subset sweep tag target task teacher tokenizer transform type unit variant version warmup weighting
    weights aggr aggregation approach classifier clip compile conv env estimator feature finetune fold freeze
    mixer moe preprocessing pretrain prior readout regime scaler
    """
)
# Text made of these words and numbers says nothing secret, whatever the setting is called.
_TERM = _any_of(
    """
    adafactor adagrad adam adamw all auto avg base batch batchnorm bf cls concat constant cosine cpu cuda
    cyclic default e early elu epoch exponential false first fp frozen full gaussian geglu gelu gru he huge
    int kaiming l lamb large last late layer layernorm leaky learned linear lion lora lstm max mean medium
    micro min mini mish mixed muon nano no none normal null off on onecycle plateau polynomial post pre
    random relu rmsnorm rmsprop rope rotary selu sgd shampoo sigmoid silu sinusoidal small soap softmax sqrt
    step sum swiglu swish tanh tiny true uniform wsd xavier xl yes zero [kmbgtsx]
    """
)
# A second line of defence, for secrets that are numbers and names such as `secret_name`.
_CREDENTIAL = re.compile(
    r"pass(word|wd|code|phrase)|secret|credential|apikey|(^| )(pwd?|bearer|auth)( |$)"
    r"|(^| )(pass|pin|otp|login|(access|api|hf|hub|private|session) (key|token))$|^(key|token)$"
)
_CAUSES = re.compile(
    r"out of memory|no space left on device|disk quota exceeded|too many open files|permission denied"
    r"|no such file or directory|timed out|device-side assert|illegal memory access|NCCL error|CUDA error"
    r"|exited unexpectedly|size mismatch|its process ended",
    re.IGNORECASE,
)
_LIKE_A_KEY = re.compile(r"(^|/)(sk|pk|wandb_v1|hf|gh[a-z]|xox.|glpat)[-_]|[0-9a-fA-F-]{20}")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


def hide_password(text: str) -> str:
    """A store's address, or an error that quotes it, without the password."""
    for pattern in (_AS_OPTION, _AFTER_USER, _WITHOUT_SCHEME):
        text = pattern.sub(rf"\g<before>{HIDDEN}", text)
    return text


def has_ambiguous_password(url: str) -> bool:
    """Whether an unescaped @ would make part of the password pass for the host, which errors quote."""
    found = _AFTER_USER.search(_AS_OPTION.sub("", url))
    return any("@" in match["password"] for match in (found, *_AS_OPTION.finditer(url)) if match)


def safe_config(config: Mapping[str, Any]) -> dict[str, Scalar]:
    """The hyperparameters that are numbers, flags, or text that is known to describe training."""
    scalars = {
        str(name): value.item() if getattr(value, "shape", None) == () else value
        for name, value in config.items()
    }
    return {name: value for name, value in scalars.items() if _is_safe(name, value)}


def safe_failure(message: str) -> str:
    """Of an error's message, only the error's type and a well-known cause."""
    kind = re.match(r"[A-Za-z_]*(Error|Exception|Exit|Interrupt)\b|[A-Z][A-Za-z]+(?=: |$)", message)
    return ": ".join(found[0] for found in (kind, _CAUSES.search(message)) if found) or "an error"


@lru_cache(maxsize=4096)
def mask_credentials(text: str) -> str:
    """For text that somebody wrote for others to read, such as a run's name, and which must stay as it is."""
    if "://" in text:
        text = _IN_URL.sub(HIDDEN, text)
    text = _AFTER_CUE.sub(rf"\1{HIDDEN}", _LOGIN.sub(HIDDEN, text))
    text = _FORTY_HEX.sub(rf"\1{HIDDEN}", _ISSUED.sub(rf"\1\2{HIDDEN}", text))
    return _UNBROKEN.sub(lambda found: found[0][:4] + HIDDEN if _is_random(found[0]) else found[0], text)


def mask_label(name: str) -> str:
    """For a recipe or a metric. What is masked may be no secret after all, and two must not become one.

    Twelve bits of a checksum keep them apart, and are too few to recover a credential from.
    """
    masked = mask_credentials(name)
    return name if masked == name else f"{masked} #{zlib.crc32(name.encode()) >> 20:03x}"


@lru_cache(maxsize=256)
def holds_a_credential(text: str) -> bool:
    """Beyond much doubt, where `mask_credentials` errs on the safe side."""
    if any(pattern.search(text) for pattern in (_LOGIN, _ISSUED, _AS_OPTION)):
        return True
    return any(len(piece) >= 32 and _is_random(piece) for piece in _UNBROKEN.findall(text))


def _is_random(text: str) -> bool:
    """Like `kQ3xTzv8RbLw0pYdHn5a`; unlike `Wav2Vec2ForPreTraining`, `L12H768A12Bs256Lr3e4` and digests."""
    if text.islower() or text.isupper() or 3 * sum(map(str.isdigit, text)) > len(text):
        return False
    return len(text) < (2.8 if len(text) < 32 else 3.4) * len(_WORD.findall(text))


def names_a_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(" ".join(_words(name))))


def _is_safe(name: str, value: Any) -> bool:
    is_flag = isinstance(value, str) and value.lower() in ("true", "false")
    if is_flag or (isinstance(value, int | float) and abs(value) < 100):
        return _is_plain(name)  # too little to be a secret, as in `two_pass=True`
    if isinstance(value, int | float) and abs(value) >= 1e6 and _words(name)[-1:] in (["key"], ["token"]):
        return False
    if isinstance(value, str):
        return _is_safe_name(name) and _is_safe_text(name, value)
    is_number = isinstance(value, int | float) and abs(value) < 2**63
    return _is_safe_name(name) and (value is None or is_number)


def _is_plain(name: str) -> bool:
    return "://" not in name and mask_credentials(name) == name


@lru_cache(maxsize=4096)
def _is_safe_name(name: str) -> bool:
    return _is_plain(name) and not names_a_credential(name)


@lru_cache(maxsize=4096)
def _is_safe_text(name: str, text: str) -> bool:
    if len(text) > LONGEST_TEXT:
        return False
    words = _words(text)
    if re.fullmatch(r"[\w .,+\-\[\]()]*", text, re.ASCII) and all(map(_is_term, words)):
        return len(words) <= 12
    subject = next((word for word in reversed(_words(name)) if not word.isdigit() and word != "id"), "")
    return bool(
        _SETTING.fullmatch(subject) or _SETTING.fullmatch(subject.removesuffix("s"))
    ) and _reads_as_words(text)


def _is_term(word: str) -> bool:
    return len(word) <= 6 if word.isdigit() else bool(_TERM.fullmatch(word))


def _reads_as_words(text: str) -> bool:
    """True of `bert-base-uncased` and `CosineAnnealingLR`; not of URLs, sentences and random strings."""
    # Lists, devices and slices, such as `q_proj,v_proj`, `cuda:0` and `train[:10%]`.
    text = re.sub(r", ?|\(\)|^~|(?<=cuda):|\[\d*%?:\d*%?\]", "/", text)
    if not re.fullmatch(r"[\w./+\-]+", text, re.ASCII) or _LIKE_A_KEY.search(text):
        return False
    pieces = [_WORD.findall(piece) for piece in re.split(r"[_./+\-]", text)]
    words = [word for piece in pieces for word in piece]
    too_long = any(len(word) > (8 if word.isupper() or word.isdigit() else 18) for word in words)
    # Random characters change between digits, capitals and small letters far more often than names do.
    fragments = sum(len(word) < 4 for piece in pieces if len(piece) > 4 for word in piece)
    return not too_long and fragments <= 4 and max(map(len, pieces)) <= 6


def _words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]
