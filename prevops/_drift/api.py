"""The public `estimate`, `compare` and `choose_threshold`, which work on arrays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from prevops._base import (
    BatchSummary,
    Floats,
    Histogram,
    InputError,
    aligned,
    are_words,
    as_class_numbers,
    as_class_scores,
    as_counts,
    as_frame_of,
    as_sample_labels,
    as_scores,
    as_share,
    as_weights,
    has_class_columns,
    is_hard,
    name_of,
    require_length,
)
from prevops._drift.comparison import compare_rows
from prevops._drift.measure import ModelSlice, estimate_rows, summing_to_one
from prevops._drift.result import DriftResult, SegmentResult
from prevops._estimation import (
    ByClass,
    Threshold,
    Validation,
    as_validation,
    chances,
    check_weights,
    posterior_mean,
    threshold_for,
    under_label_shift,
    with_precision,
)
from prevops._labels import Sample, audit_sample

LONG_AFTER = 1_000  # batches after validation's, for a batch whose place is not known


def estimate(
    scores: ArrayLike,
    validation: Validation,
    *,
    method: Literal["auto", "rogan-gladen", "efficient", "audited"] = "auto",
    confidence: float = 0.95,
    counts: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    label_probabilities: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Any:
    """Estimate the share of a batch's rows that are truly positive.

    Args:
        scores: The positive class's probability for each row, or its predicted label. For several
            classes, a DataFrame with a column of scores for each, or the predicted labels.
        validation: How the model did on labelled rows.
        method: `rogan-gladen` (1978) corrects the flagged share, and `efficient` uses the whole
            score. Both assume label shift. `audited` needs `labels`. `auto` uses labels if there
            are any, and otherwise trusts label shift as far as the scores fit it.
        confidence: The level of the interval.
        counts: How many rows each score stands for.
        labels: True labels, and NaN for rows without one. They may cover every row, a random
            sample, or every flagged row with or without a random sample of the rest. Series whose
            indexes hold the same labels are aligned by them, in every argument.
        label_probabilities: Each row's chance of being labelled, for any other sample.
        weights: Each row's amount or impressions, for a rate by those. Validation needs them too.

    Returns:
        An `Estimate`, or for several classes a dictionary of them by class name.

    Examples:
        >>> validation = Validation.from_rates(recall=0.96, specificity=0.89)
        >>> round(estimate([1, 0], validation, counts=[23, 127]).prevalence, 3)
        0.051
    """
    validation = as_validation(validation)
    confidence = as_share(confidence, "confidence", ends=False)
    if labels is None and (method == "audited" or label_probabilities is not None):
        raise InputError(
            "method='audited' needs labels, and so do label_probabilities: the true label for a "
            "sample of the rows, and NaN for the others."
        )
    sample = _sample(scores, validation, counts, weights, labels, label_probabilities)
    histogram = validation.cutoff.histogram(sample.scores, sample.counts, sample.weights)
    if method not in ("auto", "audited"):
        check_weights(histogram, validation)
        found = [
            r.estimate
            for r in under_label_shift(histogram, validation, method=method, confidence=confidence)
        ]
        return _by_class(
            validation,
            found
            if validation.multiclass
            else [with_precision(found[0], histogram, validation, confidence)],
        )
    found = [row.estimate for row in _rows(histogram, validation, confidence=confidence)]
    if labels is None:
        return _by_class(validation, found)
    audit, audited = audit_sample(sample, validation, confidence)
    if audited:
        return _by_class(
            validation,
            summing_to_one([replace(one, fits=found[0].fits) for one in audited.values()]),
        )
    problem = audit.problem or "Too few rows have a label: 0."
    if method == "audited":
        raise InputError(problem)
    note = f"The labels were not used. {problem}"
    return _by_class(validation, [replace(one, warnings=(*one.warnings, note)) for one in found])


def compare(
    before: ArrayLike,
    after: ArrayLike,
    validation: Validation,
    *,
    confidence: float = 0.95,
    weights: tuple[ArrayLike, ArrayLike] | None = None,
) -> Any:
    """Estimate by how much the true rate differs between two samples that one model scored.

    Validation's error is common to both, so a difference can be sure though the intervals overlap.

    Args:
        before: Scores or predictions, as `estimate` takes them.
        after: The same for the other sample.
        validation: How the model did on labelled rows.
        confidence: The level of the interval.
        weights: The weights of the rows before, and of those after.

    Returns:
        A `Comparison`, or for several classes a dictionary of them by class name.

    Examples:
        >>> validation = Validation.from_counts(tp=80, fn=20, tn=90, fp=10)
        >>> rise = compare([1] * 1700 + [0] * 8300, [1] * 1900 + [0] * 8100, validation)
        >>> round(rise.difference, 3), rise.low > 0
        (0.029, True)
    """
    validation = as_validation(validation)
    confidence = as_share(confidence, "confidence", ends=False)
    if weights is not None and (not isinstance(weights, tuple | list) or len(weights) != 2):
        raise InputError("weights must be a pair: those of the rows before, and those after.")
    samples = [
        _sample(s, validation, None, w)
        for s, w in zip((before, after), weights or (None, None), strict=True)
    ]
    histograms = [validation.cutoff.histogram(s.scores, weights=s.weights) for s in samples]
    # Both samples get the statistic that suits them together.
    both = [replace(row, shift=None) for row in _rows(histograms[0] + histograms[1], validation)]
    earlier = [DriftResult(batch="", time=None, rows=tuple(both))]
    plain = replace(validation, batches=()) if validation.batches else validation
    old, new = (_rows(histogram, plain, earlier) for histogram in histograms)
    return _by_class(validation, list(compare_rows(old, new, confidence).values()))


def choose_threshold(
    scores: ArrayLike,
    validation: Validation,
    *,
    flagged: int | None = None,
    precision: float | None = None,
    recall: float | None = None,
    costs: Sequence[float] | None = None,
    weights: ArrayLike | None = None,
    class_name: Any = None,
    prevalence: float | None = None,
) -> Threshold:
    """Choose the threshold that meets one goal at this batch's rate.

    Args:
        scores: The batch's scores, as `estimate` takes them.
        validation: How the model did on labelled rows.
        flagged: The most rows that may be flagged, such as the size of a review queue.
        precision: The least precision. As many rows as that allows are flagged.
        recall: The least recall. As few rows as that needs are flagged.
        costs: Those of a false positive and of a false negative. Their expected sum is made
            least, which is Elkan's rule on scores that are calibrated at today's rate.
        weights: Each row's amount. Precision, recall and costs are then by amount.
        class_name: With several classes, the one whose score is thresholded.
        prevalence: The batch's rate, if it is known better than the scores alone can tell.

    Examples:
        >>> validation = Validation.from_counts(tp=80, fn=20, tn=90, fp=10)
        >>> choose_threshold([0.1, 0.2, 0.3, 0.8, 0.9], validation, flagged=2).threshold
        0.8
    """
    validation = as_validation(validation)
    sample = _sample(scores, validation, None, weights)
    histogram = validation.cutoff.histogram(sample.scores, weights=sample.weights)
    rates = np.array([posterior_mean(row.estimate) for row in _rows(histogram, validation)])
    values, masses = sample.scores, sample.rows if sample.weights is None else sample.weights
    number = (
        validation.class_names.index(name)
        if (name := name_of(class_name)) in validation.class_names
        else None
    )
    if number is None:
        raise InputError(f"class_name is {class_name!r}. Give one of {validation.class_names}.")
    if values.ndim == 1 and (validation.multiclass or is_hard(histogram)):
        raise InputError("A threshold needs scores, and these are hard predictions.")
    rate = rates[number] if prevalence is None else as_share(prevalence, "prevalence")
    if validation.multiclass:
        calibrated = validation.multiclass.calibrated(values, rates)[:, number]
        values, positive = values[:, number], chances(calibrated, masses, validation, rate)
    else:
        positive = chances(values, masses, validation, rate)
    rows = np.ones(len(values), np.int64)
    return threshold_for(
        values,
        positive,
        rows,
        masses,
        flagged=flagged,
        precision=precision,
        recall=recall,
        costs=costs,
    )


def as_predictions(
    scores: Any, validation: Validation, name: str, *, allow_missing: bool = False
) -> Floats:
    """Scores, predicted labels or rows of class scores, as this validation's cutoff bins them."""
    if (multiclass := validation.multiclass) and has_class_columns(scores):
        return as_class_scores(scores, multiclass.names, name, allow_missing=allow_missing)
    if multiclass:
        numbers = as_class_numbers(scores, multiclass.names, name)
        as_scores(0 * numbers, name, allow_missing=allow_missing)
        return numbers
    if are_words(scores):
        scores = as_sample_labels(scores, None, validation.pos_label, name)
    return as_scores(scores, name, allow_missing=allow_missing)


def as_true_labels(labels: Any, rows: int, validation: Validation, name: str) -> Floats:
    if not validation.multiclass:
        return as_sample_labels(labels, rows, validation.pos_label, name)
    numbers = as_class_numbers(labels, validation.multiclass.names, name)
    require_length(numbers, rows, name)
    return numbers


def _sample(
    scores: Any,
    validation: Validation,
    counts: Any,
    weights: Any,
    labels: Any = None,
    chances: Any = None,
) -> Sample:
    scores, counts, weights, labels, chances = aligned(
        scores=as_frame_of(scores),
        counts=counts,
        weights=weights,
        labels=labels,
        label_probabilities=chances,
    )
    values = as_predictions(scores, validation, "scores")
    rows = len(values)
    if chances is not None:
        chances = as_scores(chances, "label_probabilities", allow_missing=True)
        require_length(chances, rows, "label_probabilities")
    return Sample(
        scores=values,
        labels=np.full(rows, np.nan)
        if labels is None
        else as_true_labels(labels, rows, validation, "labels"),
        counts=None if counts is None else as_counts(counts, rows),
        weights=None if weights is None else as_weights(weights, rows, "weights"),
        probabilities=chances,
    )


def _rows(
    histogram: Histogram,
    validation: Validation,
    earlier: Sequence[DriftResult] = (),
    confidence: float = 0.95,
) -> tuple[SegmentResult, ...]:
    parts = [ModelSlice(validation, BatchSummary(histogram))]
    return estimate_rows(parts, earlier, confidence=confidence, number=LONG_AFTER)


def _by_class(validation: Validation, results: Sequence[Any]) -> Any:
    multiclass = validation.multiclass
    return ByClass(zip(multiclass.names, results, strict=True)) if multiclass else results[0]
