"""Which attempts of a run count, and up to where."""

import math
from collections.abc import Mapping

from ..data.records import Run


def follow_lineage(attempts: Mapping[str, Run]) -> list[tuple[Run, float]]:
    """The latest attempt and then its ancestors, each with the `seen` past which it is superseded.

    An attempt that was resumed from is never the latest, whatever the clocks say and however long an old
    copy of the job goes on writing.
    """
    resumed = {attempt.parent for attempt in attempts.values()}
    link: Run | None = max(attempts.values(), key=lambda a: (a.attempt not in resumed, a.started, a.attempt))
    lineage, limit, left = [], math.inf, dict(attempts)
    while link is not None:
        lineage.append((link, limit))
        del left[link.attempt]
        limit = min(limit, link.resumed_at)
        link = left.get(link.parent) if link.parent else None
    return lineage
