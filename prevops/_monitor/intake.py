"""Decide what a batch needs, and commit its record exactly once."""

from collections.abc import Mapping
from dataclasses import replace

from prevops._alerts import MAX_DETAIL, READ_AGAIN, READ_LAST, Entry, Notification, RecordRef
from prevops._base import ConfigError, InputError, InvalidBatch, digest, log, timed_out
from prevops._config import Config, scrub
from prevops._monitor.commit import commit
from prevops._monitor.labels import audited
from prevops._monitor.measure import (
    UnknownVersion,
    Unreadable,
    earlier_records,
    judged,
    models_of,
    refuse_other_class,
)
from prevops._monitor.monitor import Monitor, now
from prevops._monitor.provenance import as_read, claim_source, config_for, is_copy, version_to_keep
from prevops._monitor.rescaled import rescaled, rescalers
from prevops._sources import BatchRef
from prevops._store import Record


def needs_work(monitor: Monitor, batch: BatchRef, labels: str | None) -> bool:
    filed = monitor.store.state.filed.get(batch.name)
    if filed is None:
        return True
    if filed.status == "invalid":
        return filed.etag != _with_config(monitor, batch.etag)
    return filed.etag != batch.etag or filed.copy_due or _are_new(monitor, labels, filed.labels)


def take_in(
    monitor: Monitor,
    batch: BatchRef,
    batches: Mapping[str, BatchRef],
    labels: str | None,
    *,
    backfill: bool,
) -> None:
    """Whenever another process commits first, start again from what it has committed."""
    while backfill or needs_work(monitor, batch, labels):
        claim_source(monitor, batches)
        if _attempt(monitor, batch, labels, backfill):
            return


def _attempt(monitor: Monitor, batch: BatchRef, labels: str | None, backfill: bool) -> bool:
    filed = monitor.store.state.filed.get(batch.name)
    old = monitor.store.record_of(batch.name)
    monitor.unread.pop(batch.name, None)
    config, etag, notifications = monitor.config, batch.etag, []
    try:
        config = config_for(monitor, batch)
        if filed and old and not backfill and _stands(monitor, batch, filed, old):
            record = old
        else:
            record = _measured(monitor, config, batch)
    except Unreadable as error:
        monitor.unread[batch.name] = error
        etag = READ_LAST if timed_out(error) else READ_AGAIN
        # A good record stands until its batch can be read.
        record = old if old and old.result else _invalid(batch, filed, error)
        if not filed or filed.etag not in (READ_AGAIN, READ_LAST):
            notifications.append(Notification("unreadable", batch.name, _detail(error)))
    except InvalidBatch as error:
        if backfill and old and old.result:  # most likely a slip in the new config
            raise InvalidBatch(f"{error} The backfill stopped, and kept that record.") from None
        record = _invalid(batch, filed, error)
        passing = isinstance(error, UnknownVersion)
        etag = "unknown version" if passing else _with_config(monitor, batch.etag)

    was_read = batch.name not in monitor.unread
    seen = filed.labels if filed and record is old else None
    if was_read and record.result and labels and _are_new(monitor, labels, seen):
        try:
            record = audited(monitor, batch, record)
            seen = _with_config(monitor, labels) if record.label_problems else labels
        except Unreadable as error:
            monitor.problems.append(error)
            notifications += (
                [] if seen == READ_AGAIN else [Notification("labels", batch.name, _detail(error))]
            )
            seen = READ_AGAIN

    unwritten = monitor.copies.failed.get(batch.name)
    if unwritten and not _copies_were_failing(monitor, batch):
        notifications.append(Notification("copy", batch.name, _detail(unwritten)))
    new = RecordRef(
        batch=batch.name,
        time=record.time,
        run=filed.run if filed else "",
        status=record.status,
        etag=etag,
        labels=seen,
        accepted=record.accepted,
        model=version_to_keep(monitor, config, record) if was_read or not filed else filed.model,
        copy_due=bool(unwritten),
    )
    told = () if backfill else tuple(notifications)
    if old and replace(record, recorded=old.recorded) == old:
        entry = Entry(at=now(), filed=new, backfill=backfill, notifications=told)
        return new == filed or monitor.store.append(entry)
    return commit(monitor, record, old, new, told, backfill=backfill)


def _stands(monitor: Monitor, batch: BatchRef, filed: RecordRef, old: Record) -> bool:
    """Whether the record is still that of the batch's content. Its rescaled copy follows."""
    changed = filed.etag != batch.etag
    if not old.result or (changed and not is_copy(monitor, batch, old)):
        return False
    if changed or filed.copy_due:
        renew_rescaled(monitor, batch, old)
    return True


def _measured(monitor: Monitor, config: Config, batch: BatchRef) -> Record:
    state = monitor.store.state
    filed = state.filed.get(batch.name)
    scanned = monitor.scan(config, batch)
    refuse_other_class(config, scanned)
    never_judged = filed is None or filed.status == "invalid"
    first = state.accept_pending and never_judged and state.is_newest(batch.name, batch.time)
    earlier = earlier_records(monitor.store, batch.name, batch.time)
    accept = first or bool(filed and filed.accepted)
    record = judged(config, scanned, earlier, now(), accept=accept)
    return rescaled(config, scanned, record, monitor.copies)


def _invalid(batch: BatchRef, filed: RecordRef | None, error: InvalidBatch) -> Record:
    accepted = bool(filed and filed.accepted)
    return Record(
        batch=batch.name, time=batch.time, recorded=now(), problem=_detail(error), accepted=accepted
    )


def _detail(error: Exception) -> str:
    return scrub(error)[:MAX_DETAIL]


def _copies_were_failing(monitor: Monitor, batch: BatchRef) -> bool:
    """Going by this batch and the one before, so that a full disk is announced once."""
    state = monitor.store.state
    place = state.place(batch.name, batch.time)
    return any(filed.copy_due for filed in state.valid[max(0, place - 1) : place + 1])


def _are_new(monitor: Monitor, labels: str | None, seen: str | None) -> bool:
    return labels is not None and labels != seen and _with_config(monitor, labels) != seen


def _with_config(monitor: Monitor, etag: str) -> str:
    """The stamp of what could not be used, since the mending may be in the config."""
    sections = {"source", "segments", "model", "labels"}
    return digest([etag, monitor.config.model_dump(mode="json", include=sections)])


def renew_rescaled(monitor: Monitor, batch: BatchRef, record: Record) -> None:
    """The scores are as they were, but other columns may not be."""
    config = as_read(monitor.config, record)
    if not (config.rescaled.path and record.rescaled):
        return
    try:
        models = models_of(record, monitor.find_model)
        shifts = rescalers(config, models, record.rescaled.rate)
    except (ConfigError, InputError) as error:
        log().warning("The rescaled copy of batch %s was left as it is. %s", batch.name, error)
    else:
        monitor.copies.write(config, batch, shifts)
