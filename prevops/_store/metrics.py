"""A record as MLflow metrics. These names are public."""

import re

from prevops._base import bin_scores, digest
from prevops._store.record import Record


def batch_metrics(record: Record) -> dict[str, float]:
    if not record.result or not record.histogram:
        return {}
    whole = record.result.whole
    estimate = whole.estimate
    metrics: dict[str, float | None] = {
        "adjusted_prevalence": estimate.prevalence,
        "adjusted_prevalence_low": estimate.low,
        "adjusted_prevalence_high": estimate.high,
        "apparent_prevalence": estimate.apparent,
        "rogan_gladen_prevalence": whole.rogan_gladen,
        "score_mean": record.histogram.mean(bin_scores()),
        "rows": estimate.rows,
        "drift": record.result.drifted,
        "fits": estimate.fits,
    }
    if expected := whole.expected:
        metrics["expected_prevalence_low"] = expected.low
        metrics["expected_prevalence_high"] = expected.high
    if rescaled := record.rescaled:
        metrics["rescaled_score_mean"] = rescaled.mean
        metrics["rescaled_score_median"] = rescaled.median
        metrics["rescaled_score_p95"] = rescaled.p95
    if record.audit and (audited := record.audit.estimate):
        metrics["audited_prevalence"] = audited.prevalence
        metrics["audited_prevalence_low"] = audited.low
        metrics["audited_prevalence_high"] = audited.high
        metrics["audit_labels"] = record.audit.labelled
        if record.audit.complete:
            metrics["true_prevalence"] = audited.prevalence
            metrics["adjusted_prevalence_error"] = estimate.prevalence - audited.prevalence
    if record.rates:
        metrics["audited_recall"] = record.rates.recall
        metrics["audited_specificity"] = record.rates.specificity
    return {name: float(value) for name, value in metrics.items() if value is not None}


def timeline_metrics(record: Record) -> dict[str, float]:
    """The batch's metrics, and one series for each segment."""
    return batch_metrics(record) | {
        f"by_{_plain(row.segment.column)}/{_plain(row.segment.value)}": row.estimate.prevalence
        for row in (record.result.rows if record.result else ())
        if row.segment
    }


def _plain(text: str | None) -> str:
    """A part of a metric's name. The hash keeps 65+ and 65- apart."""
    if text is None:
        return "-empty-"
    if re.fullmatch(r"\w{1,60}", text):
        return text
    return re.sub(r"\W", "_", text)[:60] + "-" + digest(text)[:8]


def milliseconds(record: Record) -> int:
    """Where the batch lies on MLflow's time axis, which starts in 1970."""
    return max(1, int((record.time or record.recorded).timestamp() * 1000))
