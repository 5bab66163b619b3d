"""Add what its audit labels show to a batch's record."""

from dataclasses import replace
from functools import partial

from prevops._batches.find import Batch
from prevops._core.audit_rates import rates_moved
from prevops._core.audit_result import Audit
from prevops._core.errors import ConfigError
from prevops._core.judge import with_audit
from prevops._core.record import Record
from prevops._pipeline.audit import measure_audit
from prevops._pipeline.copies import as_read
from prevops._pipeline.earlier import earlier_records
from prevops._pipeline.measure import reading
from prevops._pipeline.monitor import Monitor
from prevops._tracking.records import read_records

POOLED_AUDITS = 14


def audited(monitor: Monitor, batch: Batch, record: Record) -> Record:
    assert record.judgement is not None
    config = as_read(monitor.config, record)
    try:
        evidence = monitor.find_model(record.models[0].uri, None).evidence
    except ConfigError as error:
        return replace(record, audit=Audit(problem=str(error)))
    what = f"Reading the labels of batch {batch.name}"
    audit = reading(config, what, partial(measure_audit, config, batch, evidence))
    if audit == (record.audit or Audit()):
        return record
    judgement = record.judgement
    if audit.estimate or judgement.whole.audited:
        before = earlier_records(monitor.ledger, record.batch, record.time)
        earlier = [other.judgement for other in before if other.judgement]
        judgement = with_audit(judgement, audit.estimate, earlier, config.drift.settings())
    poolable = audit.estimate and len(record.models) == 1
    rates = rates_moved([*_earlier_audits(monitor, record), audit], evidence) if poolable else None
    return replace(record, judgement=judgement, audit=audit, rates=rates)


def _earlier_audits(monitor: Monitor, record: Record) -> list[Audit]:
    state = monitor.ledger.state
    before = state.valid[: state.place(record.batch, record.time)]
    labelled = [filed for filed in before if filed.labels][1 - POOLED_AUDITS :]
    return [
        other.audit
        for other in read_records(monitor.ledger, labelled)
        if other.audit and other.rates and other.models[0].digest == record.models[0].digest
    ]
