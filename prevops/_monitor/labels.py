"""What a batch's labels add to its record, once they are mature or their delay is known."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial

import numpy as np

from prevops._alerts import READ_AGAIN
from prevops._base import (
    POOLED,
    ConfigError,
    InputError,
    Integers,
    InvalidBatch,
    Segment,
    batch_span,
    digest,
)
from prevops._config import Config, LabelSettings
from prevops._drift import with_labels
from prevops._estimation import Estimate, Validation
from prevops._labels import (
    QUANTILES,
    Audit,
    Key,
    Sample,
    audit_sample,
    nowcast,
    rates_moved,
    reported_share,
    reporting_horizon,
)
from prevops._monitor.measure import reading, results_of, with_classes
from prevops._monitor.monitor import Monitor, now
from prevops._monitor.provenance import as_read
from prevops._scan import Rows, read_rows
from prevops._sources import BatchRef, names
from prevops._sources import labels as coded
from prevops._store import Record

POOLED_AUDITS = 14
_DAY = 86_400


@dataclass(frozen=True)
class LabelReading:
    """What one reading of a batch's labels gave."""

    audit: Audit
    rates: Mapping[Key, Estimate] = field(default_factory=dict)
    due: datetime | None = None  # when they will be worth another reading
    are_final: bool = False
    are_lower_bounds: bool = False


def label_etags(monitor: Monitor, batches: Sequence[BatchRef]) -> tuple[dict[str, str], str | None]:
    """Each labelled batch's etag, and the version of all labels if the store has not seen it."""
    config, state = monitor.config, monitor.store.state
    assert monitor.labels and config.labels
    settings = config.labels.model_dump(
        mode="json", exclude={"show", "path", "delta"}, exclude_defaults=True
    )
    version = (found := monitor.labels.version()) and digest([found, settings])
    etags: dict[str, str] = {}
    if version and version == state.label_version:
        known = [f for b in batches if (f := state.refs.get(b.name)) and f.etag == b.etag]
        known = [
            f for f in known if f.labels != READ_AGAIN and not (f.labels or "").startswith("!")
        ]
        etags = {ref.batch: ref.labels for ref in known if ref.labels}
        names = {ref.batch for ref in known}
        batches = [batch for batch in batches if batch.name not in names]
    found_now = monitor.labels.etags(config, batches)
    etags |= {name: digest([etag, settings]) for name, etag in found_now.items()}
    return etags, None if version == state.label_version else version


def labelled(
    monitor: Monitor,
    batch: BatchRef,
    record: Record,
    earlier: Sequence[Record],
    *,
    has_labels: bool,
) -> tuple[Record, datetime | None]:
    """The record with the batch's present labels, or with none, and when to look again."""
    assert record.result
    config = as_read(monitor.config, record)
    try:
        validation = monitor.find_model(record.models[0].uri, None).validation
    except ConfigError as error:
        return replace(record, audit=Audit(problem=str(error))), None
    found = LabelReading(Audit())
    if has_labels:
        audits = [other.audit for other in earlier if other.audit]
        read = partial(read_labels_of, monitor, config, batch, record, validation, audits)
        found = reading(config, f"Reading the labels of batch {batch.name}", read)
    rows = with_labels(
        record.result.rows,
        found.rates,
        results_of(earlier),
        validation,
        are_final=found.are_final,
        are_lower_bounds=found.are_lower_bounds,
    )
    rates = None
    if found.audit.strata and len(record.models) == 1 and rows[0].labels:
        same = [r for r in earlier if r.rates and r.models[0].digest == record.models[0].digest]
        pooled = [other.audit for other in same[1 - POOLED_AUDITS :] if other.audit]
        rates = rates_moved([*pooled, found.audit], validation)
    audit = replace(found.audit, estimate=rows[0].audited)
    result = replace(record.result, rows=rows)
    return replace(
        record, result=result, audit=None if audit == Audit() else audit, rates=rates
    ), found.due


def read_labels_of(
    monitor: Monitor,
    config: Config,
    batch: BatchRef,
    record: Record,
    validation: Validation,
    earlier: Sequence[Audit],
) -> LabelReading:
    """Labels that cannot be used give a problem, not an error: the batch itself is still good."""
    assert monitor.labels and config.labels and record.result
    settings, source = config.labels, with_classes(config.source, validation)
    if settings.positives_only and validation.multiclass:
        return LabelReading(
            Audit(problem="labels.positives_only is for two classes. Label all rows, or a sample.")
        )
    try:
        rows = read_rows(source, batch, [settings.id, *config.segments])
        joined = monitor.labels.join(config, batch, rows, validation)
    except InvalidBatch as error:
        return LabelReading(Audit(problem=str(error)))
    start, today = (record.time or record.recorded).timestamp(), now().timestamp()
    times = (
        joined.times if settings.time and joined.times is not None else np.zeros(len(rows.scores))
    )
    labels = np.where(times <= today, joined.labels, np.nan)
    waits = [float(times[times > today].min()) - today] if (times > today).any() else []
    is_census = settings.positives_only or not np.isnan(labels).any()
    age = (today - start) / _DAY
    horizon = _horizon(settings, record, earlier, is_census)
    is_mature = age >= horizon
    audit = Audit(is_mature=is_mature)
    if settings.time and is_census and not validation.multiclass and (labels == 1).any():
        delays = np.quantile((times[labels == 1] - start) / _DAY, QUANTILES).round(3)
        audit = replace(audit, delays=tuple(delays.tolist()), positives=int((labels == 1).sum()))
    if not is_mature:
        step = max(1, age / 10) if settings.time else math.inf
        waits.append(min(horizon - age, step) * _DAY)
    due = now() + timedelta(seconds=math.ceil(min(waits))) if waits else None
    reported = None if is_mature else reported_share(age, earlier)
    if not is_mature and not reported:
        return LabelReading(audit, due=due)
    sample = Sample(
        scores=rows.scores,
        labels=np.nan_to_num(labels) if settings.positives_only or reported else labels,
        flags=rows.flags,
        counts=rows.counts,
        weights=rows.weights,
        probabilities=joined.probabilities if settings.probability else None,
        segments=_members(rows, {row.segment for row in record.result.rows if row.segment}),
    )
    found, rates = audit_sample(sample, validation)
    if found.problem:
        return LabelReading(
            replace(found, problem=f"{joined.origin}: {found.problem}".lstrip(": ")), due=due
        )
    if reported:
        design_effect = sample.design_effect
        rates = {key: nowcast(rate, *reported, design_effect) for key, rate in rates.items()}
        found = Audit(labelled=audit.positives)
    for key in (key for key in rates if key[0] is None):
        rates[key] = replace(rates[key], warnings=rates[key].warnings + joined.warnings)
    is_timed = settings.mature_after is not None or bool(settings.time)
    return LabelReading(
        replace(found, delays=audit.delays, positives=audit.positives, is_mature=is_mature),
        rates,
        due,
        # A list that has no positive at all for a batch may not reach back that far.
        are_final=is_timed and bool((labels == 1).any() or not settings.positives_only),
        are_lower_bounds=settings.positives_only and not is_timed,
    )


def _horizon(
    settings: LabelSettings, record: Record, earlier: Sequence[Audit], is_census: bool
) -> float:
    """The days from a batch's start until its labels are mature."""
    if settings.mature_after:
        with suppress(InputError):
            if span := batch_span(record.batch):
                return (settings.mature_after + (span[1] - span[0])) / timedelta(days=1)
        return settings.mature_after / timedelta(days=1)
    if settings.mature_after is None and settings.time:
        # Some labels are in, where earlier batches went on to get them all.
        is_filling = not is_census and any(audit.delays for audit in earlier)
        if settings.positives_only or is_filling:
            return reporting_horizon(earlier)
    return -math.inf


def _members(rows: Rows, segments: Collection[Segment]) -> dict[Segment, Integers]:
    members: dict[Segment, Integers] = {}
    for name in {segment.column for segment in segments}:
        codes, values = coded(rows.table[name].combine_chunks())
        own = [Segment(name, value) for value in names(values)]
        own = [segment if segment in segments else Segment(name, POOLED) for segment in own]
        for segment in set(own) & set(segments):
            members[segment] = np.flatnonzero(np.array([one == segment for one in own])[codes])
    return members
