"""Validation results from rates, counts or scores, or at another threshold."""

from __future__ import annotations

from dataclasses import replace

from prevops._base import Cutoff, Histogram, InputError, as_count, as_share, recount
from prevops._estimation.validation import Validation, chance_error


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
        cutoff=as_cutoff(threshold),
        threshold_assumed=threshold is None,
        base_rate=as_base_rate(base_rate),
    )
    return informative(validation)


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


def at_threshold(validation: Validation, threshold: float) -> Validation:
    """The same validation with rows flagged at another threshold, as exactly as the bins allow."""
    if validation.multiclass:
        raise InputError("With several classes the highest score decides, so leave it out.")
    cutoff = as_cutoff(threshold)
    if cutoff == validation.cutoff:
        return replace(validation, threshold_assumed=False)
    if validation.classes is None:
        raise InputError(
            f"Recall and specificity were measured at threshold {validation.cutoff.threshold:g}, "
            f"and without validation scores they cannot be moved to {cutoff.threshold:g}. "
            "Use that threshold, or log the scores with prevops.log_validation."
        )
    return informative(_recounted(validation, cutoff))


def informative(validation: Validation) -> Validation:
    if not validation.informs:
        raise chance_error(validation)
    return validation


def of_histograms(like: Validation, positive: Histogram, negative: Histogram) -> Validation:
    return replace(
        like,
        recall=positive.flagged_share,
        specificity=1 - negative.flagged_share
        if negative.weights is not None
        else (negative.rows - negative.flagged) / negative.rows,
        positives=round(positive.size),
        negatives=round(negative.size),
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
    return of_histograms(moved, positive, recount(validation.negative_scores, cutoff.threshold))


def as_cutoff(threshold: float | None) -> Cutoff:
    """An unstated threshold means what scikit-learn's `predict` does."""
    return Cutoff(0.5, True) if threshold is None else Cutoff(as_share(threshold, "threshold"))


def as_base_rate(base_rate: float | None) -> float | None:
    return None if base_rate is None else as_share(base_rate, "base_rate", ends=False)


def _class_size(size: int, name: str) -> int:
    if as_count(size, name) == 0:
        raise InputError(f"Validation has no {name}. Validate on rows of both classes.")
    return int(size)
