"""Add what its audit labels show to a batch's record."""

from dataclasses import replace
from functools import partial

from prevops._base import ConfigError
from prevops._drift import with_audit
from prevops._labels import Audit, rates_moved
from prevops._monitor.audit import measure_audit
from prevops._monitor.measure import earlier_records, reading
from prevops._monitor.monitor import Monitor
from prevops._monitor.provenance import as_read
from prevops._sources import BatchRef
from prevops._store import Record

POOLED_AUDITS = 14


def audited(monitor: Monitor, batch: BatchRef, record: Record) -> Record:
    assert record.result is not None
    config = as_read(monitor.config, record)
    try:
        validation = monitor.find_model(record.models[0].uri, None).validation
    except ConfigError as error:
        return replace(record, audit=Audit(problem=str(error)))
    what = f"Reading the labels of batch {batch.name}"
    audit = reading(config, what, partial(measure_audit, config, batch, validation))
    if audit == (record.audit or Audit()):
        return record
    result = record.result
    if audit.estimate or result.whole.audited:
        before = earlier_records(monitor.store, record.batch, record.time)
        earlier = [other.result for other in before if other.result]
        result = with_audit(result, audit.estimate, earlier, config.drift.settings())
    poolable = audit.estimate and len(record.models) == 1
    rates = (
        rates_moved([*_earlier_audits(monitor, record), audit], validation) if poolable else None
    )
    return replace(record, result=result, audit=audit, rates=rates)


def _earlier_audits(monitor: Monitor, record: Record) -> list[Audit]:
    state = monitor.store.state
    before = state.valid[: state.place(record.batch, record.time)]
    labelled = [filed for filed in before if filed.labels][1 - POOLED_AUDITS :]
    return [
        other.audit
        for other in monitor.store.read(labelled)
        if other.audit and other.rates and other.models[0].digest == record.models[0].digest
    ]
