"""Commit a record together with its notifications, in one atomic step."""

from dataclasses import replace

from prevops._alerts import (
    MAX_DETAIL,
    Alerts,
    Entry,
    Notification,
    RecordRef,
    State,
    after_audit,
    after_batch,
    after_late_batch,
)
from prevops._base import log
from prevops._monitor.monitor import Monitor, now
from prevops._reports import brief
from prevops._store import MemoryStore, Record, milliseconds, timeline_metrics


def commit(
    monitor: Monitor,
    record: Record,
    old: Record | None,
    ref: RecordRef,
    also: tuple[Notification, ...],
    *,
    backfill: bool,
) -> bool:
    """False if another process committed something first."""
    state = monitor.store.state
    # What a running monitor has yet to see is still news, which its next run will tell.
    unseen = record.batch not in state.refs and state.is_newest(record.batch, record.time)
    quiet = backfill and not (unseen and state.watching)
    alerts, notifications = (
        (_recomputed(state, record), ()) if quiet else _due(monitor, record, old)
    )
    if record.batch in monitor.unread:  # `also` tells of it, and only once
        notifications = ()
    if record.batch not in state.refs:
        alerts = replace(alerts, silent=False)
    entry = Entry(
        at=now(),
        redraw=_needs_redraw(state, record, old),
        backfill=backfill,
        notifications=notifications + also,
        alerts=None if alerts == state.alerts else alerts,
    )

    def entry_for(run: str) -> Entry:
        monitor.written[run] = record
        return replace(entry, ref=replace(ref, run=run))

    if not monitor.store.commit(record, entry_for):
        return False
    if not isinstance(monitor.store, MemoryStore):
        log().info("%s %s: %s", "Replaced" if old else "Recorded", record.batch, brief(record))
    return True


def _recomputed(state: State, record: Record) -> Alerts:
    """A backfill with a mended config ends an alert on the fit, with no message."""
    fits = record.result and not record.result.whole.fit_worse
    if fits and state.is_newest(record.batch, record.time):
        return replace(state.alerts, misfit=False, misfit_known=False, against=0)
    return state.alerts


def _due(
    monitor: Monitor, record: Record, old: Record | None
) -> tuple[Alerts, tuple[Notification, ...]]:
    state, result = monitor.store.state, record.result
    alerts = state.alerts
    if result is None:
        return alerts, (Notification("invalid", record.batch, record.problem or ""),)
    before = old.result if old else None
    accepted_since = state.accept_pending and not record.accepted
    if state.is_newest(record.batch, record.time) and not accepted_since:
        alerts, notifications = after_batch(alerts, result, monitor.config.drift.settings())
    else:
        is_past_limit = any(row.change and row.change.rule == "limits" for row in result.wholes)
        is_accepted = not is_past_limit and (accepted_since or _was_accepted(state, record))
        known = is_accepted or bool(before and before.drifted)
        place = state.place(record.batch, record.time)
        known |= any(ref.status == "drifted" for ref in state.valid[place - 1 : place])
        notifications = after_late_batch(alerts, result, known)
    audit, old_audit = record.audit, old.audit if old else None
    if audit and audit.problem and audit.problem != (old_audit and old_audit.problem):
        notifications += (Notification("labels", record.batch, audit.problem[:MAX_DETAIL]),)
    if record.rates and record.rates.moved is not None:
        alerts, moved = after_audit(alerts, record.batch, record.rates.moved)
        notifications += moved
    return alerts, notifications


def _was_accepted(state: State, record: Record) -> bool:
    """Whether only drifted batches lie between this one and an accept."""
    later = (
        f for f in state.valid[state.place(record.batch, record.time) :] if f.batch != record.batch
    )
    return next((f.accepted for f in later if f.accepted or f.status != "drifted"), False)


def _needs_redraw(state: State, record: Record, old: Record | None) -> bool:
    ref = state.refs.get(record.batch)
    if ref is None or ref.status == "invalid":
        return record.result is not None and not state.is_newest(record.batch, record.time)
    return not (
        old
        and milliseconds(old) == milliseconds(record)
        and timeline_metrics(old).items() <= timeline_metrics(record).items()
    )
