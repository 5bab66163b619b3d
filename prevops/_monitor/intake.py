"""Decide what a batch needs, and commit its record exactly once."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial

from prevops._alerts import MAX_DETAIL, READ_AGAIN, READ_LAST, Entry, Notification, RecordRef, State
from prevops._base import ConfigError, InputError, InvalidBatch, digest, log, timed_out
from prevops._config import scrub
from prevops._monitor.commit import commit
from prevops._monitor.labels import labelled
from prevops._monitor.measure import (
    UnknownVersion,
    Unreadable,
    earlier_records,
    estimated,
    models_of,
    tested,
    with_classes,
)
from prevops._monitor.monitor import Monitor, now
from prevops._monitor.outputs.rescaled import rescaled, rescalers
from prevops._monitor.provenance import as_read, claim_source, config_for, is_copy, version_to_keep
from prevops._sources import BatchRef
from prevops._store import Record


def needs_work(monitor: Monitor, batch: BatchRef, labels: Mapping[str, str] | None) -> bool:
    """`labels` has the etag of each batch that has labels. It is None where those are not known."""
    ref = monitor.store.state.refs.get(batch.name)
    if ref is None:
        return True
    if ref.status == "invalid":
        return ref.etag != _with_config(monitor, batch.etag)
    return ref.etag != batch.etag or ref.copy_due or _are_new(monitor, labels, ref)


def take_in(
    monitor: Monitor,
    batch: BatchRef,
    batches: Mapping[str, BatchRef],
    labels: Mapping[str, str] | None,
    *,
    backfill: bool,
) -> None:
    """Whenever another process commits first, start again from what it has committed."""
    while backfill or needs_work(monitor, batch, labels):
        claim_source(monitor, batches)
        if _attempt(monitor, batch, labels, backfill):
            return


def _attempt(
    monitor: Monitor, batch: BatchRef, labels: Mapping[str, str] | None, backfill: bool
) -> bool:
    state = monitor.store.state
    ref, old = state.refs.get(batch.name), monitor.store.record_of(batch.name)
    monitor.unread.pop(batch.name, None)
    earlier = cache(partial(earlier_records, monitor.store, batch.name, batch.time))
    config, etag, notifications, scanned = monitor.config, batch.etag, [], None
    try:
        config = config_for(monitor, batch)
        if ref and old and not backfill and _stands(monitor, batch, ref, old):
            record = old
        else:
            found = monitor.scan(config, batch)
            record = estimated(config, found, earlier(), now(), accept=_is_accepted(state, batch))
            scanned = found
    except Unreadable as error:
        monitor.unread[batch.name] = error
        etag = READ_LAST if timed_out(error) else READ_AGAIN
        # A good record stands until its batch can be read.
        record = old if old and old.result else _invalid(batch, ref, error)
        if not ref or ref.etag not in (READ_AGAIN, READ_LAST):
            notifications.append(Notification("unreadable", batch.name, _detail(error)))
    except InvalidBatch as error:
        if backfill and old and old.result:  # most likely a slip in the new config
            raise InvalidBatch(f"{error} The backfill stopped, and kept that record.") from None
        record = _invalid(batch, ref, error)
        passing = isinstance(error, UnknownVersion)
        etag = "unknown version" if passing else _with_config(monitor, batch.etag)
    was_read = batch.name not in monitor.unread
    kept = ref if record is old else None
    seen, due = (kept.labels, kept.labels_due) if kept else (None, None)
    has_changed = bool(kept and kept.labels and kept.etag != etag)  # its ids may have
    if was_read and record.result and labels is not None:
        present = labels.get(batch.name)
        if has_changed or (_are_new(monitor, labels, kept) if kept else present):
            try:
                record, due = labelled(monitor, batch, record, earlier(), has_labels=bool(present))
                seen = (
                    _with_config(monitor, present) if present and record.label_problems else present
                )
            except Unreadable as error:
                monitor.problems.append(error)
                if seen != READ_AGAIN:
                    notifications.append(Notification("labels", batch.name, _detail(error)))
                seen = READ_AGAIN
    if record.result and record != old:
        record = tested(config, record, earlier(), old)
    if scanned:
        record = rescaled(config, scanned, record, monitor.copies)
    unwritten = monitor.copies.failed.get(batch.name)
    if unwritten and not _copies_were_failing(monitor, batch):
        notifications.append(Notification("copy", batch.name, _detail(unwritten)))
    new = RecordRef(
        batch=batch.name,
        time=record.time,
        run=ref.run if ref else "",
        status=record.status,
        etag=etag,
        labels=seen,
        labels_due=due,
        accepted=record.accepted,
        model=version_to_keep(monitor, config, record) if was_read or not ref else ref.model,
        copy_due=bool(unwritten),
    )
    told = () if backfill else tuple(notifications)
    if old and replace(record, recorded=old.recorded) == old:
        entry = Entry(at=now(), ref=new, backfill=backfill, notifications=told)
        return new == ref or monitor.store.append(entry)
    return commit(monitor, record, old, new, told, backfill=backfill)


def _stands(monitor: Monitor, batch: BatchRef, ref: RecordRef, old: Record) -> bool:
    """Whether the record is still that of the batch's content. Its rescaled copy follows."""
    changed = ref.etag != batch.etag
    if not old.result or (changed and not is_copy(monitor, batch, old)):
        return False
    if changed or ref.copy_due:
        renew_rescaled(monitor, batch, old)
    return True


def _is_accepted(state: State, batch: BatchRef) -> bool:
    """Whether it is the first batch after `prevops accept`."""
    ref = state.refs.get(batch.name)
    is_new = ref is None or ref.status == "invalid"
    is_first = state.accept_pending and is_new and state.is_newest(batch.name, batch.time)
    return is_first or bool(ref and ref.accepted)


def _invalid(batch: BatchRef, ref: RecordRef | None, error: InvalidBatch) -> Record:
    accepted = bool(ref and ref.accepted)
    return Record(
        batch=batch.name, time=batch.time, recorded=now(), problem=_detail(error), accepted=accepted
    )


def _detail(error: Exception) -> str:
    return scrub(error)[:MAX_DETAIL]


def _copies_were_failing(monitor: Monitor, batch: BatchRef) -> bool:
    """Going by this batch and the one before, so that a full disk is announced once."""
    state = monitor.store.state
    place = state.place(batch.name, batch.time)
    return any(ref.copy_due for ref in state.valid[max(0, place - 1) : place + 1])


def _are_new(monitor: Monitor, labels: Mapping[str, str] | None, ref: RecordRef) -> bool:
    if labels is None:
        return False
    present = labels.get(ref.batch)
    if present != ref.labels:
        return not present or _with_config(monitor, present) != ref.labels
    return bool(ref.labels_due and ref.labels_due <= now())


def _with_config(monitor: Monitor, etag: str) -> str:
    """The etag of what could not be used, since the mending may be in the config."""
    sections = {"source", "segments", "model", "labels"}
    return "!" + digest([etag, monitor.config.model_dump(mode="json", include=sections)])


def renew_rescaled(monitor: Monitor, batch: BatchRef, record: Record) -> None:
    """The scores are as they were, but other columns may not be."""
    config = as_read(monitor.config, record)
    if not (config.rescaled.path and record.rescaled):
        return
    try:
        models = models_of(record, monitor.find_model)
        shifts = rescalers(config, models, record.rescaled.rate, record.rescaled.class_rates)
    except (ConfigError, InputError) as error:
        log().warning("The rescaled copy of batch %s was left as it is. %s", batch.name, error)
    else:
        source = with_classes(config.source, next(iter(models.values())).validation)
        monitor.copies.write(config, source, batch, shifts)
