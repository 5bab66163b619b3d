"""The whole batch against fixed limits. Validation's error does not cancel here, so it counts."""

from __future__ import annotations

from collections.abc import Sequence

from prevops._drift.result import Change
from prevops._drift.series import Point, mean_rate, points_since
from prevops._drift.settings import Limits


def crossed(low: float, high: float, limits: Limits) -> float | None:
    """The limit that all rates from `low` to `high` lie beyond, if there is one."""
    least, most = limits
    if least is not None and high < least:
        return least
    return most if most is not None and low > most else None


def beyond_limits(point: Point, recent: Sequence[Point], limits: Limits) -> Change | None:
    limit = crossed(point.row.best.low, point.row.best.high, limits)
    if limit is None or (point.row.incomplete and point.row.best.high < limit):
        return None
    last = _open_change(recent)
    if last is None or last.reference != limit:
        return Change(rule="limits", since=point.batch, rate=mean_rate([point]), reference=limit)
    rate = mean_rate(points_since([*recent, point], last.since))
    return Change(rule="limits", since=last.since, rate=rate, reference=limit)


def undecided(point: Point, recent: Sequence[Point], limits: Limits) -> bool:
    """After a crossing, an estimate that is still beyond the limit is no recovery."""
    rate = point.row.best.prevalence
    return crossed(rate, rate, limits) is not None and _open_change(recent) is not None


def _open_change(recent: Sequence[Point]) -> Change | None:
    """The crossing that the last conclusive batch showed."""
    rows = (point.row for point in reversed(recent) if point.row.status != "inconclusive")
    change = next((row.change for row in rows), None)
    return change if change and change.rule == "limits" else None
