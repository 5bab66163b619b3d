"""Decide what a batch needs, and commit its record exactly once."""

from dataclasses import replace

from prevops._batches.find import Batch
from prevops._config.secrets import scrub
from prevops._core.entry import Entry
from prevops._core.errors import InvalidBatch
from prevops._core.fingerprint import digest
from prevops._core.record import Record
from prevops._pipeline import measure
from prevops._pipeline.commit import commit
from prevops._pipeline.copies import is_copy, renew_rescaled
from prevops._pipeline.earlier import earlier_judgements
from prevops._pipeline.labels import audited
from prevops._pipeline.monitor import Monitor, now
from prevops._tracking.records import read_record

_READ_AGAIN = "again"  # a stamp that no batch has
_MAX_PROBLEM = 800


def needs_work(monitor: Monitor, batch: Batch, labels: str | None) -> bool:
    filed = monitor.ledger.state.filed.get(batch.name)
    if filed is None:
        return True
    if filed.status == "invalid":
        return filed.stamp != _with_config(monitor, batch.stamp)
    return filed.stamp != batch.stamp or _are_new(monitor, labels, filed.labels)


def take_in(monitor: Monitor, batch: Batch, labels: str | None, *, backfill: bool) -> None:
    """Whenever another process commits first, start again from what it has committed."""
    while backfill or needs_work(monitor, batch, labels):
        if _attempt(monitor, batch, labels, backfill):
            return


def _attempt(monitor: Monitor, batch: Batch, labels: str | None, backfill: bool) -> bool:
    filed = monitor.ledger.state.filed.get(batch.name)
    old = read_record(monitor.ledger, filed)
    record, stamp = _record_for(monitor, batch, old, backfill)
    seen = filed.labels if filed and record is old else None
    if record.judgement and labels and _are_new(monitor, labels, seen):
        record = audited(monitor, batch, record)
        seen = _with_config(monitor, labels) if record.label_problems else labels
    if filed and old and replace(record, recorded=old.recorded) == old:
        same = replace(filed, stamp=stamp, labels=seen)
        return same == filed or monitor.ledger.append(
            Entry(at=now(), filed=same, backfill=backfill)
        )
    return commit(monitor, record, old, stamp=stamp, labels=seen, backfill=backfill)


def _record_for(
    monitor: Monitor, batch: Batch, old: Record | None, backfill: bool
) -> tuple[Record, str]:
    """The record that the batch should have, and the stamp to file it under."""
    config, state = monitor.config, monitor.ledger.state
    filed = state.filed.get(batch.name)
    if filed and old and old.judgement and not backfill:
        if filed.stamp == batch.stamp:
            return old, batch.stamp
        if is_copy(monitor, batch, old):
            renew_rescaled(monitor, batch, old)
            return old, batch.stamp
    accepted = bool(filed and filed.accepted)
    try:
        scanned = measure.scan(config, batch, monitor.find_model)
        never_judged = filed is None or filed.status == "invalid"
        first = state.accept_pending and never_judged and state.is_newest(batch.name, batch.time)
        earlier = earlier_judgements(monitor.ledger, batch.name, batch.time)
        record = measure.judged(config, scanned, earlier, now(), accept=accepted or first)
        return measure.rescaled(config, scanned, record), batch.stamp
    except InvalidBatch as error:
        if backfill and old and old.judgement:  # most likely a slip in the new config
            raise InvalidBatch(f"{error} The backfill stopped, and kept that record.") from None
        problem = scrub(error)[:_MAX_PROBLEM]
        record = Record(
            batch=batch.name, time=batch.time, recorded=now(), problem=problem, accepted=accepted
        )
        passing = isinstance(error, measure.UnknownVersion)
        return record, _READ_AGAIN if passing else _with_config(monitor, batch.stamp)


def _are_new(monitor: Monitor, labels: str | None, seen: str | None) -> bool:
    return labels is not None and labels != seen and _with_config(monitor, labels) != seen


def _with_config(monitor: Monitor, stamp: str) -> str:
    """The stamp of what could not be used, since the mending may be in the config."""
    sections = {"source", "segments", "model", "labels"}
    return digest([stamp, monitor.config.model_dump(mode="json", include=sections)])
