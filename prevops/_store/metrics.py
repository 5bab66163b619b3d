"""A record as MLflow metrics. These names are public."""

import re
from contextlib import suppress
from datetime import timedelta

from prevops._base import InputError, batch_span, bin_scores, digest
from prevops._drift import SegmentResult
from prevops._store.record import Record


def batch_metrics(record: Record) -> dict[str, float]:
    """With several classes, each class's metrics end in /CLASS."""
    if not record.result or not record.histogram:
        return {}
    whole = record.result.whole
    metrics: dict[str, float | None] = {
        "rows": whole.estimate.rows,
        "drift": record.result.drifted,
        "fits": whole.estimate.fits,
        "score_mean": None if whole.class_name else record.histogram.mean(bin_scores()),
    }
    for row in record.result.wholes:
        metrics |= {_of_class(name, row): value for name, value in _of_rate(row, record).items()}
    if rescaled := record.rescaled:
        metrics["rescaled_score_mean"] = rescaled.mean
        metrics["rescaled_score_median"] = rescaled.median
        metrics["rescaled_score_p95"] = rescaled.p95
    if record.audit and whole.audited:
        metrics["audit_labels"] = record.audit.labelled
    if record.rates:
        metrics["audited_recall"] = record.rates.recall
        metrics["audited_specificity"] = record.rates.specificity
    return {name: float(value) for name, value in metrics.items() if value is not None}


def _of_rate(row: SegmentResult, record: Record) -> dict[str, float | None]:
    best = row.best
    metrics = {
        "adjusted_prevalence": best.prevalence,
        "adjusted_prevalence_low": best.low,
        "adjusted_prevalence_high": best.high,
        "first_prevalence": row.first_reported[0],
        "apparent_prevalence": best.apparent,
        "rogan_gladen_prevalence": row.rogan_gladen,
        "expected_precision": best.precision,
        "missed_positives": best.missed,
    }
    if expected := row.expected:
        metrics["expected_prevalence_low"] = expected.low
        metrics["expected_prevalence_high"] = expected.high
    if audited := row.audited:
        metrics["audited_prevalence"] = audited.prevalence
        metrics["audited_prevalence_low"] = audited.low
        metrics["audited_prevalence_high"] = audited.high
        if record.audit and record.audit.complete and not row.incomplete:
            metrics["true_prevalence"] = audited.prevalence
            metrics["adjusted_prevalence_error"] = row.estimate.prevalence - audited.prevalence
    return metrics


def _of_class(name: str, row: SegmentResult) -> str:
    return f"{name}/{_plain(row.class_name)}" if row.class_name else name


def timeline_metrics(record: Record) -> dict[str, float]:
    """The batch's metrics, and one series for each segment."""
    return batch_metrics(record) | {
        _of_class(
            f"by_{_plain(row.segment.column)}/{_plain(row.segment.value)}", row
        ): row.best.prevalence
        for row in (record.result.rows if record.result else ())
        if row.segment
    }


def _plain(text: str | None) -> str:
    """A part of a metric's name. The hash keeps 65+ and 65- apart."""
    if text is None:
        return "-empty-"
    if len(text) <= 60 and re.fullmatch(r"\w+(?:[ .-]{1,3}\w+)*", text) and ".." not in text:
        return text
    return re.sub(r"\W", "_", text)[:60] + "-" + digest(text)[:8]


def milliseconds(record: Record) -> int:
    """Where the batch lies on MLflow's time axis, which starts in 1970."""
    when = record.time or record.recorded
    # A day is put at its noon, so that MLflow names the same day in every time zone.
    with suppress(InputError):
        if (span := batch_span(record.batch)) and span[1] - span[0] >= timedelta(days=1):
            when += timedelta(hours=12)
    return max(1, int(when.timestamp() * 1000))
