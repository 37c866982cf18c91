"""What a metric's name says about it, and when a loss has diverged."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Literal, cast

import numpy as np

from ..errors import AdvisorError
from .arrays import Floats, Mask

Mode = Literal["min", "max"]

# A loss has blown up, rather than overfitted, at this many times where it started. A lesser jump may be a
# spike, so it must last for two validations.
BLOWN_UP_AT_ONCE, BLOWN_UP = 10.0, 3.0
# A change that is more than a wobble: 1% of a loss, or one point of a score. A run has overfitted when it
# ends this much worse than its best.
CLEAR = 0.01


def _words(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{alternatives})(?![a-z])")


_PERPLEXITY = _words(r"(?:val|eval|test)?(?:ppl|perplexity)")
_LOSS = _words(r"[a-z]*loss|nll|b?ce|xent|cross.?entropy|bp[bcd]|bits.per.[a-z]+")
_ERROR_RATE = _words(r"[wc]er|eer|(?:error|err).?rate|top.?\d+.?err(?:or)?|(?:word|char)[a-z]*.?error")
_ERROR = _words(r"err|error|n?r?msl?e|mae|[sw]?mape|mase|fid|lpips|ece|brier|crps|hd95|hausdorff")
# scikit-learn negates its errors, so that every score rises. A bare `neg_loss` is a loss on negatives.
_NEGATED = _words(r"neg.(?:mean|median|root|max|log.loss|brier)")
_NO_UPPER_END = "psnr|peak.signal.noise|reward|cider|si.?s[dn]r|pesq"
_SCORE = _words(
    r"(?:val|eval|test)?acc|[a-z]*accuracy|top.?\d+|au(?:ro|pr)?c|(?:roc|pr)auc|aucroc|(?:sacre)?bleu|chrf|meteor|dice"
    r"|f1|f.?(?:beta|score|measure)|m?iou|jaccard|m?ap|precision|recall|ssim|r2|rouge[a-z]*"
    r"|pearsonr?|spearmanr?|matthews|mcc|kappa|exact.?match|ndcg|mrr|fitness|sensitivity|specificity"
    r"|bertscore|(?:hits?|hr|pass)(?:@|.at.)\d+|(?:success|win).?rate|c.?index|explained.?variance"
    rf"|structural.similarity|stoi|{_NO_UPPER_END}"
)
_UNBOUNDED = _words(_NO_UPPER_END)
_JOINED = "(?:loss|acc|accuracy|ppl)?"
_VALIDATION = _words(f"(?:validation|valid|val|evaluation|eval|dev){_JOINED}")
_TEST = _words(f"test{_JOINED}")
# Anywhere but at the start, `tr` is as likely Turkish.
_TRAINING = _words(f"(?:training|train|^tr){_JOINED}")
# These tell only part of the story, or are not of this validation, so any other score comes first.
_PARTIAL = _words(
    r"(?<!average.)precision|recall|sensitivity|specificity|top.?(?:[2-9k]|\d\d+)|acc(?:uracy)?.?5|test|best"
)
# TRL logs this beside every objective, and none is judged by it.
_INCIDENTAL = _words(r"token.accuracy")


def _split(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


@cache
def _spelled(name: str) -> str:
    """Capitals start a word in `valAcc` and `R2Score`, but not in `mIoU` or `nDCG`, so both are tried."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z\d])(?=[A-Z][a-z])", "_", name.replace("IoU", "Iou"))
    return f"{words} | {name}".lower()


def is_perplexity(name: str) -> bool:
    return bool(_PERPLEXITY.search(_spelled(name)))


def is_loss(name: str) -> bool:
    """Whether it is named like a training objective: `val_loss`, `nll`, `dice_loss`."""
    return bool(_LOSS.search(_spelled(name))) and mode_of(name) == "min"


def is_score(name: str) -> bool:
    """Whether it is named like what a model is judged by: accuracy, F1, mAP, word error rate."""
    return not is_loss(name) and (mode_of(name) == "max" or bool(_ERROR_RATE.search(_spelled(name))))


def is_validation(name: str) -> bool:
    return bool(_VALIDATION.search(_spelled(name)))


def is_held_out(name: str) -> bool:
    """Whether it is named for the validation or the test set."""
    return is_validation(name) or bool(_TEST.search(_spelled(name)))


def is_training(name: str) -> bool:
    return bool(_TRAINING.search(_spelled(name)))


def is_incidental(name: str) -> bool:
    return bool(_INCIDENTAL.search(_spelled(name)))


def find_metric(name: str, recorded: Iterable[str]) -> str:
    """The recorded name that is meant: `accuracy` finds `eval_accuracy` or `val/acc`. Else `name` itself."""
    keys = {x: metric_key(x).replace("accuracy", "acc") for x in recorded}
    wanted = metric_key(name).replace("accuracy", "acc")
    found = [name] if name in keys else [x for x, key in keys.items() if key == wanted]
    if len(found) > 1:
        raise AdvisorError(f"{name!r} could be {' or '.join(found)}; give `metric=` in full")
    return found[0] if found else name


def pick_loss(names: Iterable[str]) -> str | None:
    """The loss among a validation's metrics: the plain one such as `val/loss`, or else the only one."""
    losses = [name for name in names if is_loss(name) and not is_training(name)]
    plain = [name for name in losses if metric_key(name) == "loss"]
    if plain:
        return max(plain, key=is_validation)
    # A test set's loss, or a single batch's, is no rival.
    losses = [name for name in losses if is_validation(name) and not name.endswith("_step")] or losses
    return losses[0] if len(losses) == 1 else None


def pick_score(names: Iterable[str]) -> str | None:
    """The score among a validation's metrics: the first well-known one, and F1 before precision."""
    scores = [x for x in names if is_score(x) and not (is_training(x) or is_incidental(x))]
    return min(scores, key=lambda x: (bool(_PARTIAL.search(_spelled(x))), not is_validation(x)), default=None)


def is_bounded(name: str) -> bool:
    """Whether it is named like a score that ends at 1, or at 100 as a percentage."""
    words = _spelled(name)
    return mode_of(name) == "max" and not (_UNBOUNDED.search(words) or _NEGATED.search(words))


@cache
def mode_of(name: str) -> Mode | None:
    """Whether lower or higher is better; None where the name is not a well-known one."""
    words = _spelled(name)
    if _NEGATED.search(words):
        return "max"
    if any(pattern.search(words) for pattern in (_LOSS, _PERPLEXITY, _ERROR_RATE, _ERROR)):
        return "min"
    return "max" if _SCORE.search(words) else None


@cache
def metric_key(name: str) -> str:
    """What `val_loss`, `eval/loss` and `val_loss_epoch` have in common, since they name one metric."""
    words = re.findall(r"[^\W_]+", _split(name).replace("dataloader_idx_0", ""))
    return " ".join(w for w in words if w not in ("val", "valid", "validation", "eval", "dev", "epoch"))


def parse_mode(mode: object) -> Mode:
    text = str(mode).strip().lower()
    if text not in ("min", "max"):
        raise AdvisorError(f"mode is 'min' or 'max', as in EarlyStopping, not {mode!r}")
    return cast(Mode, text)


def diverged(first: Floats, before_last: Floats, last: Floats, ceiling: float | None) -> Mask:
    """For runs with these first finite and last two losses. `ceiling` is the uninformed loss, if known."""
    start = np.fmax(first, ceiling or 0.0)
    blown_up = (last > BLOWN_UP_AT_ONCE * start) | (np.minimum(before_last, last) > BLOWN_UP * start)
    return np.asarray(~np.isfinite(last) | ((start > 0) & blown_up))
