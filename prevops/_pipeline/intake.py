"""Decide what a batch needs, and commit its record exactly once."""

import logging
from dataclasses import replace

from prevops._batches.find import Batch
from prevops._config.secrets import scrub
from prevops._core.entry import Entry, Filed
from prevops._core.errors import InvalidBatch, PrevopsError, Unavailable
from prevops._core.fingerprint import digest
from prevops._core.record import Record
from prevops._pipeline import measure
from prevops._pipeline.commit import commit
from prevops._pipeline.earlier import earlier_judgements
from prevops._pipeline.labels import audited
from prevops._pipeline.monitor import Monitor, now
from prevops._tracking.records import read_record

log = logging.getLogger("prevops")
_READ_AGAIN = "again"  # a stamp that no batch has
_MAX_PROBLEM = 800


def needs_work(monitor: Monitor, batch: Batch, labels: str | None) -> bool:
    filed = monitor.ledger.state.filed.get(batch.name)
    if filed is None:
        return True
    if filed.status == "invalid":
        return filed.stamp != _invalid_stamp(monitor, batch)
    return filed.stamp != batch.stamp or labels not in (None, filed.labels)


def take_in(monitor: Monitor, batch: Batch, labels: str | None, *, backfill: bool) -> None:
    """Whenever another process commits first, start again from what it has committed."""
    while backfill or needs_work(monitor, batch, labels):
        if _attempt(monitor, batch, labels, backfill):
            return


def _attempt(monitor: Monitor, batch: Batch, labels: str | None, backfill: bool) -> bool:
    filed = monitor.ledger.state.filed.get(batch.name)
    old = read_record(monitor.ledger, filed)
    record, stamp = old, batch.stamp
    if backfill or not (filed and old and old.judgement) or filed.stamp != stamp:
        try:
            record = _measured(monitor, batch, filed, None if backfill else old)
        except InvalidBatch as error:
            problem = scrub(error)[:_MAX_PROBLEM]
            record = Record(batch=batch.name, time=batch.time, recorded=now(), problem=problem)
            passing = isinstance(error, measure.UnknownVersion)
            stamp = _READ_AGAIN if passing else _invalid_stamp(monitor, batch)
    assert record is not None
    seen = filed.labels if filed and record is old else None
    if record.judgement and labels not in (None, seen):
        record, seen = audited(monitor, batch, record), labels
    if filed and old and replace(record, recorded=old.recorded) == old:
        same = replace(filed, stamp=stamp, labels=seen)
        return same == filed or monitor.ledger.append(Entry(at=now(), filed=same))
    return commit(monitor, record, old, stamp=stamp, labels=seen, quiet=backfill)


def _measured(monitor: Monitor, batch: Batch, filed: Filed | None, old: Record | None) -> Record:
    config, state = monitor.config, monitor.ledger.state
    scanned = measure.scan(config, batch, monitor.find_model)
    if old and old.fingerprint and old.fingerprint.same_content(scanned.fingerprint):
        _renew_copy(monitor, batch, old)
        return old
    first_since_accept = state.accept_pending and not filed
    accept = bool(filed and filed.accepted) or (
        first_since_accept and state.is_newest(batch.name, batch.time)
    )
    earlier = earlier_judgements(monitor.ledger, batch.name, batch.time)
    record = measure.judged(config, scanned, earlier, now(), accept=accept)
    return measure.rescaled(config, scanned, record)


def _renew_copy(monitor: Monitor, batch: Batch, record: Record) -> None:
    """The scores are as they were, but other columns may not be."""
    config = monitor.config
    if not (config.rescaled.path and record.rescaled):
        return
    try:
        models = measure.models_of(record, monitor.find_model)
        shifts = measure.rescalers(config, models, record.rescaled.rate)
    except Unavailable:
        raise
    except PrevopsError as error:
        log.warning("The rescaled copy of batch %s was left as it is. %s", batch.name, error)
    else:
        measure.write_copy(config, batch, shifts)


def _invalid_stamp(monitor: Monitor, batch: Batch) -> str:
    """The mending may be in the config."""
    settings = monitor.config.model_dump(mode="json", include={"source", "segments", "model"})
    return digest([batch.stamp, settings])
