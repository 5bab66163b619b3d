"""Commit a record together with the messages that it owes, in one atomic step."""

import logging
from dataclasses import replace

from prevops._core.alerts import (
    MAX_DETAIL,
    Alerts,
    Notice,
    after_audit,
    after_batch,
    after_late_batch,
)
from prevops._core.entry import Entry, Filed
from prevops._core.record import Record
from prevops._core.state import State
from prevops._pipeline.monitor import Monitor, now
from prevops._reports import words
from prevops._reports.markdown import batch_note
from prevops._tracking.metrics import milliseconds, timeline_metrics
from prevops._tracking.records import commit_record

log = logging.getLogger("prevops")


def commit(
    monitor: Monitor,
    record: Record,
    old: Record | None,
    filed: Filed,
    also: tuple[Notice, ...],
    *,
    backfill: bool,
) -> bool:
    """False if another process committed something first."""
    state = monitor.ledger.state
    # What a running monitor has yet to see is still news, which its next run will tell.
    unseen = record.batch not in state.filed and state.is_newest(record.batch, record.time)
    quiet = backfill and not (unseen and state.watching)
    alerts, notices = (_recomputed(state, record), ()) if quiet else _owed(monitor, record, old)
    if record.batch in monitor.unread:  # `also` tells of it, and only once
        notices = ()
    if record.batch not in state.filed:
        alerts = replace(alerts, silent=False)
    entry = Entry(
        at=now(),
        redraw=_needs_redraw(state, record, old),
        backfill=backfill,
        notices=notices + also,
        alerts=None if alerts == state.alerts else alerts,
    )

    def entry_for(run: str) -> Entry:
        monitor.written[run] = record
        return replace(entry, filed=replace(filed, run=run))

    if not commit_record(monitor.ledger, record, batch_note(record), entry_for):
        return False
    log.info("%s %s: %s", "Replaced" if old else "Recorded", record.batch, words.brief(record))
    return True


def _recomputed(state: State, record: Record) -> Alerts:
    """A backfill with a mended config ends an alert on the fit, with no message."""
    fits = record.judgement and record.judgement.whole.estimate.fits is not False
    if fits and state.is_newest(record.batch, record.time):
        return replace(state.alerts, misfit=False, misfit_known=False, against=0)
    return state.alerts


def _owed(
    monitor: Monitor, record: Record, old: Record | None
) -> tuple[Alerts, tuple[Notice, ...]]:
    state, judgement = monitor.ledger.state, record.judgement
    alerts = state.alerts
    if judgement is None:
        return alerts, (Notice("invalid", record.batch, record.problem or ""),)
    before = old.judgement if old else None
    accepted_since = state.accept_pending and not record.accepted
    if state.is_newest(record.batch, record.time) and not accepted_since:
        alerts, notices = after_batch(alerts, judgement, monitor.config.drift.settings())
    else:
        known = accepted_since or bool(before and before.drifted) or _was_accepted(state, record)
        notices = after_late_batch(alerts, judgement, known)
    audit, old_audit = record.audit, old.audit if old else None
    if audit and audit.problem and audit.problem != (old_audit and old_audit.problem):
        notices += (Notice("labels", record.batch, audit.problem[:MAX_DETAIL]),)
    if record.rates and record.rates.moved is not None:
        alerts, moved = after_audit(alerts, record.batch, record.rates.moved)
        notices += moved
    return alerts, notices


def _was_accepted(state: State, record: Record) -> bool:
    """Whether only drifted batches lie between this one and an accept."""
    later = (
        f for f in state.valid[state.place(record.batch, record.time) :] if f.batch != record.batch
    )
    return next((f.accepted for f in later if f.accepted or f.status != "drifted"), False)


def _needs_redraw(state: State, record: Record, old: Record | None) -> bool:
    filed = state.filed.get(record.batch)
    if filed is None or filed.status == "invalid":
        return record.judgement is not None and not state.is_newest(record.batch, record.time)
    return not (
        old
        and milliseconds(old) == milliseconds(record)
        and timeline_metrics(old).items() <= timeline_metrics(record).items()
    )
