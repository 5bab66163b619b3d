"""Validation results from labelled rows, of two classes or of several."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prevops._base import (
    MAX_CLASSES,
    MAX_SEGMENT_VALUES,
    Cutoff,
    Floats,
    Histogram,
    InputError,
    Integers,
    Partition,
    Segment,
    aligned,
    are_words,
    as_categories,
    as_class_numbers,
    as_class_scores,
    as_counts,
    as_frame_of,
    as_labels,
    as_sample_labels,
    as_scores,
    as_weights,
    batch_order,
    batch_spans,
    has_class_columns,
    is_hard,
    name_of,
    require_length,
)
from prevops._estimation.calibration import factor_for_mean, odds
from prevops._estimation.multiclass import Multiclass
from prevops._estimation.validation import Validation
from prevops._estimation.validation_from import as_base_rate, as_cutoff, informative, of_histograms

LABELLED_BATCHES = 60  # that correct an estimate
_LEAST_BATCH_ROWS = 5  # on average
MIN_SEGMENT_CLASS = 30  # rows of each class that a segment needs to have error rates of its own


@dataclass(frozen=True)
class _Rows:
    scores: Floats
    labels: Integers  # the number of each row's class; with two classes, 1 for a positive
    weights: Floats | None

    def take(self, rows: NDArray[Any]) -> _Rows:
        weights = None if self.weights is None else self.weights[rows]
        return _Rows(self.scores[rows], self.labels[rows], weights)

    def histogram(self, cutoff: Cutoff) -> Histogram:
        return cutoff.histogram(self.scores, weights=self.weights)


def validation_from_scores(
    y_true: Any,
    y_score: Any,
    *,
    threshold: float | None = None,
    pos_label: Any = None,
    base_rate: float | None = None,
    segments: Any = None,
    batches: Any = None,
    weights: Any = None,
    sample_weight: Any = None,
) -> Validation:
    """`segments` is a DataFrame or a mapping of column names to one value for each row."""
    columns = _segment_columns(as_frame_of(segments))
    y_score, y_true, batches, weights, sample_weight, *values = aligned(
        y_score=as_frame_of(y_score),
        y_true=y_true,
        batches=batches,
        weights=weights,
        sample_weight=sample_weight,
        **{f"segments[{column!r}]": cells for column, cells in columns.items()},
    )
    stated = Validation(
        recall=0,
        specificity=0,
        cutoff=as_cutoff(threshold),
        threshold_assumed=threshold is None,
        base_rate=as_base_rate(base_rate),
        pos_label=name_of(pos_label),
        is_weighted=weights is not None,
    )
    if has_class_columns(y_score):
        classes = _class_names(y_score.columns)
        scores = as_class_scores(y_score, classes, "y_score")
        labels = _every_class(as_class_numbers(y_true, classes, "y_true"), classes)
        stated = replace(stated, cutoff=Cutoff(partition=Partition.grown_on(classes, scores)))
    else:
        is_text = are_words(y_score)
        scores = (
            as_sample_labels(y_score, None, stated.pos_label, "y_score") if is_text else y_score
        )
        scores, labels = as_scores(scores, "y_score"), as_labels(y_true, pos_label).astype(np.int64)
    require_length(labels, len(scores), "y_true")
    given = {"weights": weights, "sample_weight": sample_weight}
    factors = [as_weights(v, len(scores), name) for name, v in given.items() if v is not None]
    rows = _Rows(scores, labels, np.prod(factors, axis=0) if factors else None)
    if not np.bincount(labels, rows.weights).all():
        raise InputError("Every weight of one class is 0. Validate on rows of each class.")
    whole = informative(_of_rows(stated, rows))
    by_rows = as_weights(sample_weight, len(scores), "") if sample_weight is not None else None
    if base_rate is None and (
        inferred := _inferred_base_rate(whole, replace(rows, weights=by_rows))
    ):
        whole = replace(whole, base_rate=inferred, base_rate_inferred=True)
    own = {
        segment: _of_rows(whole, rows.take(members))
        for column, cells in zip(columns, values, strict=True)
        for segment, members in _large_segments(column, cells, rows).items()
    }
    return replace(
        whole,
        segments={segment: found for segment, found in own.items() if found.informs},
        batches=() if batches is None else _labelled_batches(batches, rows, whole),
    )


def validation_from_confusion_matrix(matrix: Any, classes: Sequence[Any]) -> Validation:
    names = _class_names(classes)
    if np.shape(matrix) != (len(names), len(names)):
        raise InputError(
            f"matrix has shape {np.shape(matrix)}, and there are {len(names)} classes. Pass a row "
            "for each true class and a column for each predicted one."
        )
    counts = as_counts(np.ravel(matrix), len(names) ** 2, "matrix").reshape(len(names), -1)
    sizes = counts.sum(axis=1).astype(np.float64)
    _every_class(np.flatnonzero(sizes), names)
    shares, prevalence = counts / sizes[:, None], sizes / sizes.sum()
    found = Multiclass(Partition(names), shares, sizes, prevalence, np.eye(len(names)))
    return informative(_of_classes(Validation(recall=0, specificity=0), found))


def _class_names(classes: Iterable[Any]) -> tuple[str, ...]:
    names = tuple(name_of(name) or "" for name in classes)
    if not 2 <= len(set(names) - {""}) == len(names) <= MAX_CLASSES:
        raise InputError(
            f"There are {len(names)} classes. Give 2 to {MAX_CLASSES}, each with a name of its own."
        )
    return names


def _every_class(labels: NDArray[Any], classes: Sequence[str]) -> Integers:
    if np.isnan(labels).any():
        raise InputError(
            f"y_true[{np.isnan(labels).argmax()}] is missing. Leave out rows that have no label."
        )
    if absent := [name for number, name in enumerate(classes) if number not in labels]:
        raise InputError(
            f"Validation has no rows of {absent[0]!r}. Validate on rows of each class."
        )
    return labels.astype(np.int64)


def _of_classes(like: Validation, found: Multiclass) -> Validation:
    recall = float(np.diag(found.confusion).mean())
    specificity = 1 - (1 - recall) / (len(found.names) - 1)
    cutoff = Cutoff(partition=found.partition)
    return replace(like, recall=recall, specificity=specificity, cutoff=cutoff, multiclass=found)


def _multiclass(partition: Partition, rows: _Rows) -> Multiclass:
    """Cross-fitted: each of two folds is given the mean scores that the other has in each leaf.

    A row that took part in its own leaf's mean would make the classes seem further apart than
    they are in a batch, and more so the more classes there are.
    """
    count = len(partition.classes)
    weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
    order = np.lexsort([weights, *rows.scores.T, rows.labels])  # so that row order is of no account
    folds = np.empty(len(order), np.int64)
    folds[order] = np.random.default_rng(0).permutation(len(order)) % 2
    leaves = partition.cells(rows.scores) - count
    totals = np.zeros((count, 2 * (partition.size - count)))
    np.add.at(totals, (rows.labels, 2 * leaves + folds), weights)
    means = [partition.leaf_means(rows.scores[folds != fold]) for fold in (0, 1)]
    of_class = totals.sum(axis=1)
    return Multiclass(
        partition,
        totals / of_class[:, None],
        of_class**2 / np.bincount(rows.labels, weights**2),
        of_class / of_class.sum(),
        np.stack(means, axis=1).reshape(-1, count).round(6),
    )


def _labelled_batches(
    batches: Any, rows: _Rows, whole: Validation
) -> tuple[tuple[Histogram, tuple[float, ...]], ...]:
    names, codes = as_categories(batches, "batches")
    require_length(codes, len(rows.labels), "batches")
    if None in names or len(codes) < _LEAST_BATCH_ROWS * len(names):
        raise InputError(
            f"batches has {len(names):,} different values in {len(codes):,} rows. Give every row "
            "a batch, and round times to the batch, as with .dt.floor('D')."
        )
    spans = batch_spans([str(name) for name in names])[0]
    times = [span[0] if (span := spans.get(str(name))) else None for name in names]
    order = sorted(range(len(names)), key=lambda code: batch_order(str(names[code]), times[code]))
    found = []
    for own in (rows.take(codes == code) for code in order[-LABELLED_BATCHES:]):
        totals = np.bincount(own.labels, own.weights, max(len(whole.class_names), 2))
        if totals.any():
            rates = (totals / totals.sum())[-len(whole.class_names) :]
            found.append((own.histogram(whole.cutoff), tuple(rates.tolist())))
    return tuple(found)


def _of_rows(like: Validation, rows: _Rows) -> Validation:
    if like.cutoff.partition:
        return _of_classes(like, _multiclass(like.cutoff.partition, rows))
    histograms = [rows.take(rows.labels == label).histogram(like.cutoff) for label in (1, 0)]
    validation = of_histograms(like, *histograms)
    if all(map(is_hard, histograms)) and rows.weights is None:  # they say no more than counts do
        return replace(validation, positive_scores=None, negative_scores=None)
    return validation


def _inferred_base_rate(validation: Validation, rows: _Rows) -> float | None:
    """The rate from which the scores, rescaled to validation's prevalence, average it."""
    if validation.classes is None or validation.classes.separation <= 0:
        return None
    prevalence = float(np.average(rows.labels, weights=rows.weights))
    distinct, codes = np.unique(rows.scores.astype(np.float64), return_inverse=True)
    factor = factor_for_mean(distinct, np.bincount(codes, rows.weights).astype(float), prevalence)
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


def _large_segments(column: str, cells: Any, rows: _Rows) -> dict[Segment, NDArray[np.intp]]:
    """The rows of the largest segments that have enough of each class."""
    values, codes = as_categories(cells, f"segments[{column!r}]")
    require_length(codes, len(rows.labels), f"segments[{column!r}]")
    counts = np.zeros((len(values), rows.labels.max() + 1), np.int64)
    np.add.at(counts, (codes, rows.labels), 1 if rows.weights is None else rows.weights > 0)
    enough = np.flatnonzero(counts.min(axis=1) >= MIN_SEGMENT_CLASS)
    largest = sorted(enough, key=lambda code: (-counts[code].sum(), values[code] or ""))
    return {
        Segment(column, values[code]): np.flatnonzero(codes == code)
        for code in sorted(largest[:MAX_SEGMENT_VALUES])
    }
