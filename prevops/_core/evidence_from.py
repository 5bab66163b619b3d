"""The ways to come by Evidence: from rates, counts or scores, or at another threshold."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prevops._core.cell_names import name_of
from prevops._core.errors import InputError
from prevops._core.evidence import Evidence, chance_error
from prevops._core.histogram import Cutoff, Floats, Histogram
from prevops._core.inputs import (
    aligned,
    as_categories,
    as_count,
    as_labels,
    as_scores,
    as_share,
    require_length,
)
from prevops._core.odds import factor_for_mean, odds
from prevops._core.recount import is_hard, recount
from prevops._core.scan import MAX_SEGMENT_VALUES, Segment

MIN_SEGMENT_CLASS = 30  # rows of each class that a segment needs to have error rates of its own


def evidence_from_rates(
    *,
    recall: float,
    specificity: float,
    positives: int | None = None,
    negatives: int | None = None,
    threshold: float | None = None,
    base_rate: float | None = None,
) -> Evidence:
    evidence = Evidence(
        recall=as_share(recall, "recall"),
        specificity=as_share(specificity, "specificity"),
        positives=None if positives is None else _class_size(positives, "positives"),
        negatives=None if negatives is None else _class_size(negatives, "negatives"),
        cutoff=_cutoff(threshold),
        threshold_assumed=threshold is None,
        base_rate=_base_rate(base_rate),
    )
    return _informative(evidence)


def evidence_from_counts(
    *,
    tp: int,
    fn: int,
    tn: int,
    fp: int,
    threshold: float | None = None,
    base_rate: float | None = None,
) -> Evidence:
    tp, fn, tn, fp = as_count(tp, "tp"), as_count(fn, "fn"), as_count(tn, "tn"), as_count(fp, "fp")
    positives = _class_size(tp + fn, "positives (tp + fn)")
    negatives = _class_size(tn + fp, "negatives (tn + fp)")
    return evidence_from_rates(
        recall=tp / positives,
        specificity=tn / negatives,
        positives=positives,
        negatives=negatives,
        threshold=threshold,
        base_rate=base_rate,
    )


def evidence_from_scores(
    y_true: Any,
    y_score: Any,
    *,
    threshold: float | None = None,
    pos_label: Any = None,
    base_rate: float | None = None,
    segments: Any = None,
) -> Evidence:
    """`segments` is a DataFrame or a mapping of column names to one value for each row."""
    columns = _segment_columns(segments)
    named = {f"segments[{column!r}]": values for column, values in columns.items()}
    y_score, y_true, *values = aligned(y_score=y_score, y_true=y_true, **named)
    scores = as_scores(y_score, "y_score")
    positive = as_labels(y_true, pos_label)
    require_length(positive, len(scores), "y_true")
    stated = Evidence(
        recall=0,
        specificity=0,
        cutoff=_cutoff(threshold),
        threshold_assumed=threshold is None,
        base_rate=_base_rate(base_rate),
        pos_label=name_of(pos_label),
    )
    whole = _informative(_of_rows(stated, scores, positive))
    if base_rate is None and (inferred := _inferred_base_rate(whole, scores)):
        whole = replace(whole, base_rate=inferred, base_rate_inferred=True)
    own = {
        segment: _of_rows(whole, scores[rows], positive[rows])
        for column, cells in zip(columns, values, strict=True)
        for segment, rows in _large_segments(column, cells, positive).items()
    }
    return replace(whole, segments={s: e for s, e in own.items() if e.informs})


def at_threshold(evidence: Evidence, threshold: float) -> Evidence:
    """The same validation with rows flagged at another threshold, as exactly as the bins allow."""
    cutoff = _cutoff(threshold)
    if cutoff == evidence.cutoff:
        return replace(evidence, threshold_assumed=False)
    if evidence.classes is None:
        raise InputError(
            f"Recall and specificity were measured at threshold {evidence.cutoff.threshold:g}, "
            f"and without validation scores they cannot be moved to {cutoff.threshold:g}. "
            "Use that threshold, or log the scores with prevops.log_validation."
        )
    return _informative(_recounted(evidence, cutoff))


def _informative(evidence: Evidence) -> Evidence:
    if not evidence.informs:
        raise chance_error(evidence)
    return evidence


def _of_rows(like: Evidence, scores: Floats, positive: NDArray[np.bool_]) -> Evidence:
    flags = like.cutoff.flags(scores)
    histograms = [Histogram.of(scores[rows], flags[rows]) for rows in (positive, ~positive)]
    evidence = _of_histograms(like, *histograms)
    if all(map(is_hard, histograms)):  # hard predictions say no more than their counts do
        return replace(evidence, positive_scores=None, negative_scores=None)
    return evidence


def _of_histograms(like: Evidence, positive: Histogram, negative: Histogram) -> Evidence:
    return replace(
        like,
        recall=positive.flagged / positive.rows,
        specificity=(negative.rows - negative.flagged) / negative.rows,
        positives=positive.rows,
        negatives=negative.rows,
        positive_scores=positive,
        negative_scores=negative,
    )


def _recounted(evidence: Evidence, cutoff: Cutoff) -> Evidence:
    own = {s: _recounted(e, cutoff) for s, e in evidence.segments.items()}
    segments = {s: e for s, e in own.items() if e.informs}
    moved = replace(evidence, cutoff=cutoff, threshold_assumed=False, segments=segments)
    if evidence.positive_scores is None or evidence.negative_scores is None:
        return moved  # a segment whose scores are all 0 or 1
    positive = recount(evidence.positive_scores, cutoff.threshold)
    return _of_histograms(moved, positive, recount(evidence.negative_scores, cutoff.threshold))


def _inferred_base_rate(evidence: Evidence, scores: Floats) -> float | None:
    """The rate from which the scores, rescaled to validation's prevalence, average it."""
    classes = evidence.classes
    if classes is None or classes.separation <= 0:
        return None
    prevalence = classes.positives / len(scores)
    factor = factor_for_mean(scores.astype(np.float64), np.ones(len(scores)), prevalence)
    return factor and odds(prevalence) / (odds(prevalence) + factor)


def _segment_columns(segments: Any) -> dict[str, Any]:
    if segments is None:
        return {}
    if not isinstance(segments, Mapping) and not hasattr(segments, "columns"):
        raise InputError(
            f"segments is a {type(segments).__name__}. Pass the columns with their names: "
            "frame[['country']], or {'country': values}."
        )
    return {str(column): segments[column] for column in getattr(segments, "columns", segments)}


def _large_segments(
    column: str, cells: Any, positive: NDArray[np.bool_]
) -> dict[Segment, NDArray[np.intp]]:
    """The rows of the largest segments that have enough of each class."""
    values, codes = as_categories(cells, f"segments[{column!r}]")
    require_length(codes, len(positive), f"segments[{column!r}]")
    rows, positives = np.bincount(codes), np.bincount(codes, positive)
    enough = np.flatnonzero(np.minimum(positives, rows - positives) >= MIN_SEGMENT_CLASS)
    largest = sorted(enough, key=lambda code: (-rows[code], values[code] or ""))
    return {
        Segment(column, values[code]): np.flatnonzero(codes == code)
        for code in sorted(largest[:MAX_SEGMENT_VALUES])
    }


def _cutoff(threshold: float | None) -> Cutoff:
    """An unstated threshold means what scikit-learn's `predict` does."""
    return Cutoff(0.5, True) if threshold is None else Cutoff(as_share(threshold, "threshold"))


def _base_rate(base_rate: float | None) -> float | None:
    return None if base_rate is None else as_share(base_rate, "base_rate", ends=False)


def _class_size(size: int, name: str) -> int:
    if as_count(size, name) == 0:
        raise InputError(f"Validation has no {name}. Validate on rows of both classes.")
    return int(size)
