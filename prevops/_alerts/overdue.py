"""Messages that time alone makes due, and those that time has made pointless."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise

from prevops._alerts.incidents import TOPICS, Notification, Topic
from prevops._alerts.state import READ_AGAIN, READ_LAST, PendingNotification, State

_UNKNOWN_RHYTHM = timedelta(days=14)
_START_OF = {"recovery": "drift", "fits-again": "misfit", "working": "failing"}
_GAPS = 28  # enough to hold a weekend for daily batches, and a night for hourly ones
_PATIENCE = 2.5  # one late batch is no alarm, and two missing ones are


def silence_limit(state: State) -> timedelta:
    """How long a wait is too long, going by the gaps between recent batches."""
    times = [ref.time for ref in state.valid[-_GAPS - 1 :] if ref.time]
    longest = max((later - earlier for earlier, later in pairwise(times)), default=None)
    return longest * _PATIENCE if longest else _UNKNOWN_RHYTHM


def silence(state: State, now: datetime, limit: timedelta | None) -> Notification | None:
    since = state.arrived or state.started
    if state.alerts.silent or not since or now - since <= (limit or silence_limit(state)):
        return None
    latest = state.valid[-1].batch if state.valid else None
    return Notification("silence", latest, f"{since:%Y-%m-%d %H:%M} UTC")


def reminder(state: State, now: datetime, interval: timedelta) -> Notification | None:
    alerts = state.alerts
    drifting, misfit = alerts.drifting and not alerts.calm, alerts.misfit and not alerts.against
    if (
        not (drifting or (misfit and not alerts.misfit_known))
        or not state.is_told
        or not state.valid
    ):
        return None
    if state.told and now - state.told < interval:
        return None
    return Notification("reminder", state.valid[-1].batch)


def health(
    was_failing: bool, told: datetime | None, failure: str | None, now: datetime, every: timedelta
) -> Notification | None:
    """That the monitor has begun to fail, still fails, or works again."""
    if failure is None:
        return Notification("working") if was_failing else None
    if not was_failing:
        return Notification("failing", detail=failure)
    return (
        Notification("still-failing", detail=failure) if not told or now - told >= every else None
    )


def mended(state: State) -> tuple[Notification, ...]:
    over = (one for one in state.problems if _is_over(one, state))
    return tuple(Notification("mended", one.batch, one.kind) for one in over)


def worth_sending(state: State, channel: str, topics: Collection[Topic]) -> list[Notification]:
    """What the channel has not had, less what began and ended while the monitor was muted."""
    kept: list[PendingNotification] = []
    kinds = {kind for topic in topics for kind in TOPICS[topic]}
    for one in state.pending:
        if one.entry < state.delivered.get(channel, 0) or one.notification.kind not in kinds:
            continue
        start = _START_OF.get(one.notification.kind)
        unheard = next((k for k in kept if k.notification.kind == start and _is_unheard(k)), None)
        if unheard:
            kept = [k for k in kept if k.notification.kind != start or k.entry < unheard.entry]
        elif one.notification.kind != "working" or all(
            k.notification.kind != "failing" for k in kept
        ):
            kept.append(one)  # a failure that is still to be told says itself that it is over
    told = [(one, _is_over(one.notification, state)) for one in kept]
    notifications = (
        replace(one.notification, over=over) for one, over in told if not (over and one.muted)
    )
    return list(dict.fromkeys(notifications))


def _is_unheard(pending: PendingNotification) -> bool:
    return pending.muted and (pending.opens or pending.notification.kind != "drift")


def _is_over(notification: Notification, state: State) -> bool:
    match notification.kind:
        case "failing" | "still-failing":
            return not state.alerts.failing
        case "silence":
            return not state.alerts.silent
        case "invalid":
            return state.refs[notification.batch or ""].status != "invalid"
        case "unreadable":
            return state.refs[notification.batch or ""].etag not in (READ_AGAIN, READ_LAST)
        case "copy":
            return not state.refs[notification.batch or ""].copy_due
        case "waiting":
            return notification.batch not in state.overdue
    return False
