"""Records to draw: real estimates of simulated batches, with verdicts set by hand."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from prevops._base import Histogram
from prevops._drift import DriftResult, SegmentResult
from prevops._drift.result import Change, Expected
from prevops._estimation import under_label_shift, validation_from_scores
from prevops._store import ModelUsed, Record

START = datetime(2026, 3, 1, tzinfo=UTC)


def simulate(rate, rows, seed, shift=0.0):
    random = np.random.default_rng(seed)
    labels = random.random(rows) < rate
    return labels, 1 / (1 + np.exp(-random.normal(np.where(labels, 2, -2) + shift, 2)))


VALIDATION = validation_from_scores(*simulate(0.3, 8000, seed=0), threshold=0.5)


def record(day, rate=0.05, *, status="stable", shift=0.0, version=1, audit=False, name=None):
    time = START + timedelta(days=day)
    batch = name or f"{time:%Y-%m-%d}"
    when = {"batch": batch, "time": None if name else time}
    if status == "invalid":
        return Record(**when, recorded=time, problem="no rows")
    _, scores = simulate(rate, 6000, seed=day + 1, shift=shift)
    histogram = Histogram.of(scores, scores >= 0.5)
    estimate = under_label_shift(histogram, VALIDATION)[0].estimate
    audited = replace(estimate, prevalence=rate, low=rate * 0.7, high=rate * 1.35, method="audited")
    change = Change(rule="baseline", since=batch, rate=rate, reference=0.05)
    row = SegmentResult(
        segment=None,
        estimate=estimate,
        rogan_gladen=estimate.prevalence,
        status=status,
        expected=None if status == "learning" else Expected(rate=0.05, low=0.035, high=0.065),
        change=change if status == "drifted" else None,
        audited=audited if audit else None,
        fit_worse=estimate.fits is False,
    )
    model = ModelUsed(
        uri=f"models:/card-fraud/{version}",
        label=f"card-fraud v{version}",
        page="",
        digest=VALIDATION.digest,
        recall=VALIDATION.recall,
        specificity=VALIDATION.specificity,
        threshold=0.5,
        threshold_assumed=False,
        base_rate=0.5,
        rows=6000,
    )
    result = DriftResult(**when, rows=(row,))
    return Record(**when, recorded=time, result=result, models=(model,), histogram=histogram)
