"""When to speak: only if there is something to do, once, and again if that advice stops holding."""

import math
from dataclasses import dataclass, replace

from ..advice.stopping.verdict import Advice, Verdict
from ..data.curves import Curve
from ..forecast.schedule import COOLDOWN

# A shorter plan is withdrawn when the best length has grown by this factor, and is given at most so often.
LONGER, MOST_SHORTER_PLANS = 1.25, 2


@dataclass(frozen=True)
class Said:
    """What a run has been told. It outlives the attempt, so that a resume does not repeat it."""

    verdict: Verdict = Verdict.UNKNOWN
    at_seen: float = 0.0
    # Whether advice to plan fewer epochs stands, how many it named, and how often it was given.
    early_word: bool = False
    epochs: float | None = None
    shorter_plans: int = 0
    planned: float | None = None
    retuning: bool = False
    # The end of the decay that was advised or announced, and whether that is a branch from a checkpoint.
    cooldown_end: float | None = None
    branch: bool = False
    off_track: bool = False
    averaging: bool = False


@dataclass(frozen=True)
class Alert:
    title: str
    message: str
    is_warning: bool = True


def calls_for_a_stop(advice: Advice, curve: Curve) -> bool:
    """A run that is at its end is left to finish."""
    return advice.should_stop and (advice.verdict == Verdict.DIVERGED or not is_over(curve))


def next_alert(said: Said, advice: Advice, curve: Curve) -> tuple[Said, Alert | None]:
    """What has now been said, and what to say."""
    now, alert = _about_length(said, replace(advice, off_track=None, averaging=None), curve)
    if len(curve.seen) and curve.seen[-1] > said.at_seen:
        now, further = _about_cooldown(now, advice, float(curve.seen[-1]))
        alert = _joined(alert, further)
    if advice.off_track and not said.off_track:
        now = replace(now, off_track=True)
        alert = _joined(Alert("Run is off track", advice.off_track.message), alert)
    if advice.verdict == Verdict.FINISHED and advice.action and said.verdict != Verdict.FINISHED:
        longer = Alert("Run could train longer", f"{advice.reason} {advice.action}", False)
        now, alert = replace(now, verdict=Verdict.FINISHED), _joined(longer, alert)
    if alert is None and is_over(curve):
        return now, None
    if advice.retuning and not said.retuning:
        now = replace(now, retuning=True)
        alert = _joined(alert, Alert("Run is badly tuned", advice.retuning.message))
    if advice.averaging and not said.averaging:
        now = replace(now, averaging=True)
        alert = _joined(alert, Alert("Run is noisy", advice.averaging, False))
    return now, alert


def _joined(alert: Alert | None, further: Alert | None) -> Alert | None:
    if alert is None or further is None or further.message in alert.message:
        return alert or further
    return replace(alert, message=f"{alert.message} {further.message}")


def _about_cooldown(said: Said, advice: Advice, seen: float) -> tuple[Said, Alert | None]:
    cooldown = advice.cooldown
    if cooldown is None and seen > (said.cooldown_end or seen) and advice.verdict == Verdict.IMPROVING:
        alert = Alert("Run needs no cooldown yet", "The advice to decay the rate no longer holds.", False)
        return replace(said, at_seen=seen, cooldown_end=None, branch=False), alert
    if not (cooldown and cooldown.worthwhile):
        return said, None
    passed = cooldown.moment == "passed"
    # A branch is named once the run has been told to stop, and a decay only while there is time for it.
    if (said.branch or not advice.should_stop) if passed else said.cooldown_end:
        return said, None
    now = replace(said, at_seen=seen, cooldown_end=cooldown.end, branch=passed)
    return now, Alert("Time for a cooldown", cooldown.message)


def _about_length(said: Said, advice: Advice, curve: Curve) -> tuple[Said, Alert | None]:
    verdict, seen = advice.verdict, float(curve.seen[-1]) if len(curve.seen) else 0.0
    # A run that resumed from an older checkpoint first goes over ground that it was told about.
    if said.at_seen and seen <= said.at_seen:
        return said, None
    now, sentence = replace(said, at_seen=seen, planned=curve.planned), advice.message
    if advice.warns:
        milder = (said.verdict, verdict) == (Verdict.COUNTERPRODUCTIVE, Verdict.PLATEAUED)
        if milder or verdict == said.verdict:
            return said, None
        if (said.verdict, verdict) == (Verdict.PLATEAUED, Verdict.COUNTERPRODUCTIVE):
            # It has been told to stop, and why. Only the harm is news, and a length if it has none yet.
            plan = f" {advice.early_word.message}" if advice.early_word and said.epochs is None else ""
            metric = (curve.score_name if advice.score else curve.loss_name) or "the result"
            sentence = f"More epochs will probably make {metric} worse. The advice to stop stands.{plan}"
        epochs = advice.epochs_to_plan if advice.early_word else said.epochs
        return replace(now, verdict=verdict, epochs=epochs), Alert(f"Run is {verdict}", sentence)
    if curve.schedule == COOLDOWN:  # earlier advice was about the plan that this has replaced
        return said, None
    if said.verdict.should_stop:
        if verdict != Verdict.IMPROVING:
            return said, None
        now = replace(now, verdict=verdict, early_word=said.early_word and advice.early_word is not None)
        return now, Alert("Run is improving again", f"The warning no longer holds. {sentence}", False)
    if said.early_word:
        if not _outgrown(said, advice, curve):
            return said, None
        message = f"The advice to plan fewer epochs no longer holds. {sentence}"
        return replace(now, early_word=False), Alert("Run is not planned too long", message, False)
    if advice.early_word and said.shorter_plans < MOST_SHORTER_PLANS and not is_over(curve):
        now = replace(
            now, early_word=True, epochs=advice.epochs_to_plan, shorter_plans=said.shorter_plans + 1
        )
        title = "Run repeats a source too often" if advice.early_word.weights else "Run is planned too long"
        return now, Alert(title, advice.early_word.message)
    return said, None


def is_over(curve: Curve) -> bool:
    return bool(len(curve.seen) and curve.planned and curve.finished)


def _outgrown(said: Said, advice: Advice, curve: Curve) -> bool:
    """Whether the run has shown that the length it was told is too short. Mere doubt is not worth a line."""
    if advice.early_word or advice.verdict not in (Verdict.IMPROVING, Verdict.PLATEAUED, Verdict.FINISHED):
        return False
    if advice.verdict == Verdict.IMPROVING:
        best = advice.epochs_to_plan or math.inf
    else:
        best = (advice.best_checkpoint_epoch or 0.0) if is_over(curve) else 0.0
    return best > LONGER * (said.epochs or 0.0)
