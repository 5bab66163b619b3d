"""Validation results from rates, counts or scores, or at another threshold."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prevops._base import (
    MAX_SEGMENT_VALUES,
    Cutoff,
    Floats,
    Histogram,
    InputError,
    Segment,
    aligned,
    as_categories,
    as_count,
    as_labels,
    as_scores,
    as_share,
    is_hard,
    name_of,
    recount,
    require_length,
)
from prevops._estimation.calibration import factor_for_mean, odds
from prevops._estimation.validation import Validation, chance_error

MIN_SEGMENT_CLASS = 30  # rows of each class that a segment needs to have error rates of its own


def validation_from_rates(
    *,
    recall: float,
    specificity: float,
    positives: int | None = None,
    negatives: int | None = None,
    threshold: float | None = None,
    base_rate: float | None = None,
) -> Validation:
    validation = Validation(
        recall=as_share(recall, "recall"),
        specificity=as_share(specificity, "specificity"),
        positives=None if positives is None else _class_size(positives, "positives"),
        negatives=None if negatives is None else _class_size(negatives, "negatives"),
        cutoff=_cutoff(threshold),
        threshold_assumed=threshold is None,
        base_rate=_base_rate(base_rate),
    )
    return _informative(validation)


def validation_from_counts(
    *,
    tp: int,
    fn: int,
    tn: int,
    fp: int,
    threshold: float | None = None,
    base_rate: float | None = None,
) -> Validation:
    tp, fn, tn, fp = as_count(tp, "tp"), as_count(fn, "fn"), as_count(tn, "tn"), as_count(fp, "fp")
    positives = _class_size(tp + fn, "positives (tp + fn)")
    negatives = _class_size(tn + fp, "negatives (tn + fp)")
    return validation_from_rates(
        recall=tp / positives,
        specificity=tn / negatives,
        positives=positives,
        negatives=negatives,
        threshold=threshold,
        base_rate=base_rate,
    )


def validation_from_scores(
    y_true: Any,
    y_score: Any,
    *,
    threshold: float | None = None,
    pos_label: Any = None,
    base_rate: float | None = None,
    segments: Any = None,
) -> Validation:
    """`segments` is a DataFrame or a mapping of column names to one value for each row."""
    columns = _segment_columns(segments)
    named = {f"segments[{column!r}]": values for column, values in columns.items()}
    y_score, y_true, *values = aligned(y_score=y_score, y_true=y_true, **named)
    scores = as_scores(y_score, "y_score")
    positive = as_labels(y_true, pos_label)
    require_length(positive, len(scores), "y_true")
    stated = Validation(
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


def at_threshold(validation: Validation, threshold: float) -> Validation:
    """The same validation with rows flagged at another threshold, as exactly as the bins allow."""
    cutoff = _cutoff(threshold)
    if cutoff == validation.cutoff:
        return replace(validation, threshold_assumed=False)
    if validation.classes is None:
        raise InputError(
            f"Recall and specificity were measured at threshold {validation.cutoff.threshold:g}, "
            f"and without validation scores they cannot be moved to {cutoff.threshold:g}. "
            "Use that threshold, or log the scores with prevops.log_validation."
        )
    return _informative(_recounted(validation, cutoff))


def _informative(validation: Validation) -> Validation:
    if not validation.informs:
        raise chance_error(validation)
    return validation


def _of_rows(like: Validation, scores: Floats, positive: NDArray[np.bool_]) -> Validation:
    flags = like.cutoff.flags(scores)
    histograms = [Histogram.of(scores[rows], flags[rows]) for rows in (positive, ~positive)]
    validation = _of_histograms(like, *histograms)
    if all(map(is_hard, histograms)):  # hard predictions say no more than their counts do
        return replace(validation, positive_scores=None, negative_scores=None)
    return validation


def _of_histograms(like: Validation, positive: Histogram, negative: Histogram) -> Validation:
    return replace(
        like,
        recall=positive.flagged / positive.rows,
        specificity=(negative.rows - negative.flagged) / negative.rows,
        positives=positive.rows,
        negatives=negative.rows,
        positive_scores=positive,
        negative_scores=negative,
    )


def _recounted(validation: Validation, cutoff: Cutoff) -> Validation:
    own = {s: _recounted(e, cutoff) for s, e in validation.segments.items()}
    segments = {s: e for s, e in own.items() if e.informs}
    moved = replace(validation, cutoff=cutoff, threshold_assumed=False, segments=segments)
    if validation.positive_scores is None or validation.negative_scores is None:
        return moved  # a segment whose scores are all 0 or 1
    positive = recount(validation.positive_scores, cutoff.threshold)
    return _of_histograms(moved, positive, recount(validation.negative_scores, cutoff.threshold))


def _inferred_base_rate(validation: Validation, scores: Floats) -> float | None:
    """The rate from which the scores, rescaled to validation's prevalence, average it."""
    classes = validation.classes
    if classes is None or classes.separation <= 0:
        return None
    prevalence = classes.positives / len(scores)
    distinct, rows = np.unique(scores.astype(np.float64), return_counts=True)
    factor = factor_for_mean(distinct, rows.astype(np.float64), prevalence)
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
