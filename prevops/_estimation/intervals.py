"""Confidence intervals for prevalence. Both hold the batch's error and validation's."""

from __future__ import annotations

import math

from prevops._base import Histogram
from prevops._estimation.result import clipped, normal_quantile
from prevops._estimation.statistic import ScoreStatistic, smoothed
from prevops._estimation.validation import Validation


def lang_reiczigel(
    histogram: Histogram, validation: Validation, confidence: float
) -> tuple[float, float]:
    """Lang and Reiczigel (2014), before clipping."""
    z = normal_quantile(confidence)
    positives, negatives = validation.class_sizes
    recall = smoothed(validation.recall, positives)
    specificity = smoothed(validation.specificity, negatives)
    recall_variance = recall * (1 - recall) / (positives + 2)
    specificity_variance = specificity * (1 - specificity) / (negatives + 2)
    class_gap = recall + specificity - 1
    if class_gap * (validation.recall + validation.specificity - 1) <= 0:
        return 0.0, 1.0  # one more row of each outcome turns the classifier round

    rows = histogram.size + z**2
    apparent = (histogram.flagged_share * histogram.size + z**2 / 2) / rows
    rate = (apparent + specificity - 1) / class_gap
    centre = rate + 2 * z**2 * (rate * recall_variance - (1 - rate) * specificity_variance)
    variance = (
        apparent * (1 - apparent) / rows
        + rate**2 * recall_variance
        + (1 - rate) ** 2 * specificity_variance
    )
    half_width = z * math.sqrt(variance) / abs(class_gap)
    # Far outside [0, 1] it is the assumptions that fail, which must not pass for precision. The
    # interval then keeps the width that `fieller` leaves.
    least_width = (math.sqrt(2) - 1) * half_width
    return min(centre - half_width, 1 - least_width), max(centre + half_width, least_width)


def fieller(
    transform: ScoreStatistic, histogram: Histogram, confidence: float
) -> tuple[float, float]:
    """The rates in [0, 1] that explain the batch within z standard errors of the best of them."""
    from scipy.optimize import brentq

    z, unclipped = normal_quantile(confidence), transform.unclipped(histogram)
    estimate = clipped(unclipped)
    # Far outside [0, 1] it is the assumptions that fail, which must not pass for precision.
    furthest = z * math.sqrt(transform.variance(estimate, histogram.size))
    overshoot = min(abs(unclipped - estimate), furthest)

    def excess(rate: float) -> float:
        variance = transform.variance(rate, histogram.size)
        # A sample that misses a class's long tail errs one way and seems precise as well. That side
        # is widened by the first term of the Cornish-Fisher expansion for a studentised mean.
        lean = (2 * z**2 + 1) / 6 * transform.validation_third_moment(rate) / variance
        distance = max(estimate + min(lean, 0) - rate, rate - estimate - max(lean, 0), 0)
        return (distance + overshoot) ** 2 - overshoot**2 - z**2 * variance

    def end(outside: float) -> float:
        return brentq(excess, estimate, outside, xtol=1e-10) if excess(outside) > 0 else outside

    return end(0.0), end(1.0)
