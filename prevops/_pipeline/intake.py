"""Decide what a batch needs, and commit its record exactly once."""

from collections.abc import Mapping
from dataclasses import replace

from prevops._batches.find import Batch
from prevops._config.monitor import Config
from prevops._config.secrets import scrub
from prevops._core.alerts import MAX_DETAIL, Notice
from prevops._core.entry import READ_AGAIN, READ_LAST, Entry, Filed
from prevops._core.errors import InvalidBatch, timed_out
from prevops._core.fingerprint import digest
from prevops._core.record import Record
from prevops._pipeline import measure
from prevops._pipeline.commit import commit
from prevops._pipeline.copies import is_copy, renew_rescaled
from prevops._pipeline.earlier import earlier_records
from prevops._pipeline.labels import audited
from prevops._pipeline.monitor import Monitor, now
from prevops._pipeline.origin import claim_source
from prevops._pipeline.versions import config_for, version_to_keep
from prevops._tracking.records import read_record


def needs_work(monitor: Monitor, batch: Batch, labels: str | None) -> bool:
    filed = monitor.ledger.state.filed.get(batch.name)
    if filed is None:
        return True
    if filed.status == "invalid":
        return filed.stamp != _with_config(monitor, batch.stamp)
    return filed.stamp != batch.stamp or filed.copy_due or _are_new(monitor, labels, filed.labels)


def take_in(
    monitor: Monitor,
    batch: Batch,
    batches: Mapping[str, Batch],
    labels: str | None,
    *,
    backfill: bool,
) -> None:
    """Whenever another process commits first, start again from what it has committed."""
    while backfill or needs_work(monitor, batch, labels):
        claim_source(monitor, batches)
        if _attempt(monitor, batch, labels, backfill):
            return


def _attempt(monitor: Monitor, batch: Batch, labels: str | None, backfill: bool) -> bool:
    filed = monitor.ledger.state.filed.get(batch.name)
    old = read_record(monitor.ledger, filed)
    monitor.unread.pop(batch.name, None)
    config, stamp, notices = monitor.config, batch.stamp, []
    try:
        config = config_for(monitor, batch)
        if filed and old and not backfill and _stands(monitor, batch, filed, old):
            record = old
        else:
            record = _measured(monitor, config, batch)
    except measure.Unreadable as error:
        monitor.unread[batch.name] = error
        stamp = READ_LAST if timed_out(error) else READ_AGAIN
        # A good record stands until its batch can be read.
        record = old if old and old.judgement else _invalid(batch, filed, error)
        if not filed or filed.stamp not in (READ_AGAIN, READ_LAST):
            notices.append(Notice("unreadable", batch.name, _detail(error)))
    except InvalidBatch as error:
        if backfill and old and old.judgement:  # most likely a slip in the new config
            raise InvalidBatch(f"{error} The backfill stopped, and kept that record.") from None
        record = _invalid(batch, filed, error)
        passing = isinstance(error, measure.UnknownVersion)
        stamp = "unknown version" if passing else _with_config(monitor, batch.stamp)

    was_read = batch.name not in monitor.unread
    seen = filed.labels if filed and record is old else None
    if was_read and record.judgement and labels and _are_new(monitor, labels, seen):
        try:
            record = audited(monitor, batch, record)
            seen = _with_config(monitor, labels) if record.label_problems else labels
        except measure.Unreadable as error:
            monitor.problems.append(error)
            notices += [] if seen == READ_AGAIN else [Notice("labels", batch.name, _detail(error))]
            seen = READ_AGAIN

    unwritten = monitor.copies.failed.get(batch.name)
    if unwritten and not _copies_were_failing(monitor, batch):
        notices.append(Notice("copy", batch.name, _detail(unwritten)))
    new = Filed(
        batch=batch.name,
        time=record.time,
        run=filed.run if filed else "",
        status=record.status,
        stamp=stamp,
        labels=seen,
        accepted=record.accepted,
        model=version_to_keep(monitor, config, record) if was_read or not filed else filed.model,
        copy_due=bool(unwritten),
    )
    told = () if backfill else tuple(notices)
    if old and replace(record, recorded=old.recorded) == old:
        entry = Entry(at=now(), filed=new, backfill=backfill, notices=told)
        return new == filed or monitor.ledger.append(entry)
    return commit(monitor, record, old, new, told, backfill=backfill)


def _stands(monitor: Monitor, batch: Batch, filed: Filed, old: Record) -> bool:
    """Whether the record is still that of the batch's content. Its rescaled copy follows."""
    changed = filed.stamp != batch.stamp
    if not old.judgement or (changed and not is_copy(monitor, batch, old)):
        return False
    if changed or filed.copy_due:
        renew_rescaled(monitor, batch, old)
    return True


def _measured(monitor: Monitor, config: Config, batch: Batch) -> Record:
    state = monitor.ledger.state
    filed = state.filed.get(batch.name)
    scanned = measure.scan(config, batch, monitor.find_model)
    never_judged = filed is None or filed.status == "invalid"
    first = state.accept_pending and never_judged and state.is_newest(batch.name, batch.time)
    earlier = earlier_records(monitor.ledger, batch.name, batch.time)
    accept = first or bool(filed and filed.accepted)
    record = measure.judged(config, scanned, earlier, now(), accept=accept)
    return measure.rescaled(config, scanned, record, monitor.copies)


def _invalid(batch: Batch, filed: Filed | None, error: InvalidBatch) -> Record:
    accepted = bool(filed and filed.accepted)
    return Record(
        batch=batch.name, time=batch.time, recorded=now(), problem=_detail(error), accepted=accepted
    )


def _detail(error: Exception) -> str:
    return scrub(error)[:MAX_DETAIL]


def _copies_were_failing(monitor: Monitor, batch: Batch) -> bool:
    """Going by this batch and the one before, so that a full disk is announced once."""
    state = monitor.ledger.state
    place = state.place(batch.name, batch.time)
    return any(filed.copy_due for filed in state.valid[max(0, place - 1) : place + 1])


def _are_new(monitor: Monitor, labels: str | None, seen: str | None) -> bool:
    return labels is not None and labels != seen and _with_config(monitor, labels) != seen


def _with_config(monitor: Monitor, stamp: str) -> str:
    """The stamp of what could not be used, since the mending may be in the config."""
    sections = {"source", "segments", "model", "labels"}
    return digest([stamp, monitor.config.model_dump(mode="json", include=sections)])
