"""Which advice is news: a warning is given once, and again only if the advice changes."""

from dataclasses import dataclass, replace

from ..advice.stopping.verdict import Advice, Verdict
from ..data.curves import Curve


@dataclass(frozen=True)
class Said:
    """What a run has been told. It outlives the attempt, so that a resume does not repeat it."""

    verdict: Verdict = Verdict.UNKNOWN
    at_seen: float = 0.0
    early_word: bool = False


@dataclass(frozen=True)
class News:
    title: str
    message: str
    is_warning: bool = True


def calls_for_a_stop(advice: Advice, curve: Curve) -> bool:
    """Every healthy run has nothing left to gain at its end."""
    return advice.should_stop and not (advice.verdict == Verdict.PLATEAUED and _over(curve))


def announce(said: Said, advice: Advice, curve: Curve, sentence: str) -> tuple[Said, News | None]:
    """What has now been said, and what to say. `sentence` is the advice in words."""
    verdict, seen = advice.verdict, float(curve.seen[-1]) if len(curve.seen) else 0.0
    # A run that resumed from an older checkpoint first goes over ground that it was told about.
    if said.at_seen and seen <= said.at_seen:
        return said, None
    now = replace(said, verdict=verdict, at_seen=seen)
    if calls_for_a_stop(advice, curve):
        milder = (said.verdict, verdict) == (Verdict.COUNTERPRODUCTIVE, Verdict.PLATEAUED)
        if milder or verdict == said.verdict:
            return said, None
        return now, News(f"Run is {verdict}", sentence)
    if said.verdict.should_stop:
        if verdict == Verdict.IMPROVING:
            return now, News("Run is improving again", f"The warning no longer holds. {sentence}", False)
    elif advice.early_word and not (said.early_word or _over(curve)):
        return replace(said, early_word=True), News("Run is planned too long", advice.early_word.message)
    return said, None


def _over(curve: Curve) -> bool:
    return bool(len(curve.seen) and curve.planned and curve.finished)
