"""The public `estimate`."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from numpy.typing import ArrayLike

from prevops._base import (
    Histogram,
    InputError,
    aligned,
    as_counts,
    as_sample_labels,
    as_scores,
    as_share,
)
from prevops._estimation import Estimate, Method, Validation, as_validation, estimate_histogram


def estimate(
    scores: ArrayLike,
    validation: Validation,
    *,
    method: Method | Literal["auto"] = "auto",
    confidence: float = 0.95,
    counts: ArrayLike | None = None,
    labels: ArrayLike | None = None,
) -> Estimate:
    """Estimate the share of a batch's rows that are truly positive.

    It assumes that each class's scores are spread as they were in validation, unless `labels` are
    given. The result's `fits` and `warnings` say where that is in doubt.

    Args:
        scores: The positive class's probability for each row, or predictions of 0 and 1.
        validation: How the model did on labelled rows.
        method: `rogan-gladen` (1978) corrects the flagged share. `efficient` uses the whole score,
            and needs validation scores. `audited` needs `labels`. `auto` takes the last of these
            that the inputs allow.
        confidence: The level of the interval.
        counts: How many rows each score stands for.
        labels: True labels for a random sample of the rows, and NaN for the others. Series whose
            indexes hold the same labels are aligned by them, here and in `counts`.

    Example:
        >>> validation = Validation.from_rates(recall=0.96, specificity=0.89)
        >>> round(estimate([1, 0], validation, counts=[23, 127]).prevalence, 3)
        0.051
    """
    validation = as_validation(validation)
    confidence = as_share(confidence, "confidence", ends=False)
    scores, counts, labels = aligned(scores=scores, counts=counts, labels=labels)
    values = as_scores(scores)
    weights = None if counts is None else as_counts(counts, len(values))
    histogram = Histogram.of(values, validation.cutoff.flags(values), weights)
    if method == "audited" and labels is None:
        raise InputError(
            "method='audited' needs labels: the true label for a random sample of the rows, and "
            "NaN for the others."
        )
    scores_method = "auto" if method == "audited" else method
    plain = estimate_histogram(histogram, validation, method=scores_method, confidence=confidence)
    if labels is None or scores_method != "auto":
        return plain

    from prevops._labels.prediction_powered import audit_rows

    sample = as_sample_labels(labels, len(values), validation.pos_label)
    try:
        audited = audit_rows(values, sample, validation, confidence=confidence, counts=weights)
    except InputError as error:
        if method == "audited":
            raise
        return replace(plain, warnings=(*plain.warnings, f"The labels were not used. {error}"))
    return replace(audited, fits=plain.fits)
