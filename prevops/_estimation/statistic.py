"""A per-row statistic whose expectation is linear in prevalence.

Rogan-Gladen gives each row its flag. The efficient estimator gives it the function of its score
that leaves the estimate least variance. All else is the same for both.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from prevops._base import BINS, Floats, Histogram, is_hard
from prevops._estimation.calibration import trust
from prevops._estimation.conditionals import ClassConditionals
from prevops._estimation.result import clipped
from prevops._estimation.validation import Validation, chance_error

TAIL_ROWS = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoreStatistic:
    """The rows' values, and their mean and variance in each class of validation."""

    per_bin: Floats | None  # None where a row's value is its flag
    positive_mean: float
    negative_mean: float
    positive_variance: float
    negative_variance: float
    positive_third_moment: float = 0.0  # for the interval from scores
    negative_third_moment: float = 0.0
    positives: int
    negatives: int

    @property
    def class_gap(self) -> float:
        return self.positive_mean - self.negative_mean

    def unclipped(self, histogram: Histogram) -> float:
        """The prevalence at which the batch would have the mean that it has."""
        mean = histogram.flagged_share if self.per_bin is None else histogram.mean(self.per_bin)
        return (mean - self.negative_mean) / self.class_gap

    def batch_variance(self, rate: float, rows: float) -> float:
        """The variance of an estimate that comes from drawing the batch's rows."""
        within = rate * self.positive_variance + (1 - rate) * self.negative_variance
        return (within / self.class_gap**2 + rate * (1 - rate)) / rows

    def validation_variance(self, rate: float) -> float:
        """The variance that comes from drawing validation's rows. All batches share this error."""
        positive = rate**2 * self.positive_variance / self.positives
        negative = (1 - rate) ** 2 * self.negative_variance / self.negatives
        return (positive + negative) / self.class_gap**2

    def validation_third_moment(self, rate: float) -> float:
        positive = rate**3 * self.positive_third_moment / self.positives**2
        negative = (1 - rate) ** 3 * self.negative_third_moment / self.negatives**2
        return -(positive + negative) / self.class_gap**3

    def variance(self, rate: float, rows: float) -> float:
        return self.batch_variance(rate, rows) + self.validation_variance(rate)


def uses_scores(histogram: Histogram, validation: Validation) -> bool:
    """Whether the batch has scores to compare with validation's, and not only predictions."""
    classes = validation.classes
    if classes is None or set(classes.bins[:3].tolist()) <= {0, BINS - 1}:
        return False
    if not is_hard(histogram):
        return True
    # A few rows of a forest can all score exactly 0. Flags that inform are right either way.
    return not validation.flags_inform and all(bin in classes.bins for bin in histogram.bins)


def tuned_statistic(validation: Validation, rate: float, rows: float) -> ScoreStatistic:
    """The best statistic for batches of about this prevalence and size."""
    if validation.classes is None:
        return flag_statistic(validation)
    rate = clipped(rate)
    pilot = _score_statistic(validation.classes, 1.0)
    return shrunk(_tuned(validation.classes, pilot, rate, rows), validation.classes)


def efficient_statistic(classes: ClassConditionals, histogram: Histogram) -> ScoreStatistic:
    """The best statistic for this batch, found by turns with the estimate that it gives."""
    best = _score_statistic(classes, 1.0)
    for _ in range(3):
        rate = clipped(best.unclipped(histogram))
        best = _tuned(classes, best, rate, histogram.size)
    return best


def shrunk(measured: ScoreStatistic, classes: ClassConditionals) -> ScoreStatistic:
    """The statistic with its class means moved towards those that calibrated scores would give."""
    assert measured.per_bin is not None
    if classes.is_weighted:  # scores are calibrated for rows, if at all, and not for weights
        return measured
    values, claim = measured.per_bin[classes.bins], classes.calibration
    positive_move = float(claim.positive @ values) - measured.positive_mean
    negative_move = float(claim.negative @ values) - measured.negative_mean
    centred = values - np.average(values, weights=claim.label_variance)
    per_label = 1 / classes.positives + 1 / classes.negatives
    gap_variance = float(claim.label_variance @ centred**2) * per_label**2
    weight = trust(positive_move - negative_move, gap_variance)
    if weight * abs(positive_move - negative_move) > measured.class_gap / 2:
        return measured  # the classes barely differ, and the move could close the gap
    return replace(
        measured,
        positive_mean=measured.positive_mean + weight * positive_move,
        negative_mean=measured.negative_mean + weight * negative_move,
    )


def flag_statistic(validation: Validation) -> ScoreStatistic:
    """Rogan-Gladen's statistic, for hard predictions and for validation without scores."""
    if not validation.flags_inform:
        raise chance_error(validation)
    positives, negatives = validation.class_sizes
    recall = smoothed(validation.recall, validation.positives)
    specificity = smoothed(validation.specificity, validation.negatives)
    return ScoreStatistic(
        per_bin=None,
        positive_mean=validation.recall,
        negative_mean=1 - validation.specificity,
        positive_variance=recall * (1 - recall),
        negative_variance=specificity * (1 - specificity),
        positives=positives,
        negatives=negatives,
    )


def smoothed(rate: float, rows: int | None) -> float:
    """The rate with one more row of each outcome, so that 20 of 20 is not taken as certain."""
    return rate if rows is None else (rate * rows + 1) / (rows + 2)


def _tuned(
    classes: ClassConditionals, pilot: ScoreStatistic, rate: float, rows: float
) -> ScoreStatistic:
    # Tuned to a rate that cannot be told from 0 or 1, it would rest on a few extreme rows.
    margin = min(max(4 * math.sqrt(pilot.variance(rate, rows)), 0.05), 0.5)
    rate = min(max(rate, margin), 1 - margin)
    positive_weight = rate / rows + rate**2 / classes.positives
    negative_weight = (1 - rate) / rows + (1 - rate) ** 2 / classes.negatives
    # At a low rate a few high-scoring negatives, too rare for validation to show, would decide,
    # and at a high rate a few low-scoring positives.
    least, most = min(TAIL_ROWS / classes.negatives, 1.0), max(classes.positives / TAIL_ROWS, 1.0)
    return _score_statistic(classes, min(max(positive_weight / negative_weight, least), most))


def _score_statistic(classes: ClassConditionals, prior_odds: float) -> ScoreStatistic:
    odds = classes.likelihood_ratio * prior_odds
    per_bin = odds / (1 + odds)
    values = per_bin[classes.bins]
    of_positive = _moments(values, classes.positive, classes.negative, classes.positives)
    of_negative = _moments(values, classes.negative, classes.positive, classes.negatives)
    return ScoreStatistic(
        per_bin=per_bin,
        positive_mean=float(classes.positive @ values),
        negative_mean=float(classes.negative @ values),
        positive_variance=of_positive[0],
        negative_variance=of_negative[0],
        positive_third_moment=of_positive[1],
        negative_third_moment=of_negative[1],
        positives=classes.positives,
        negatives=classes.negatives,
    )


def _moments(values: Floats, own: Floats, other: Floats, rows: int) -> tuple[float, float]:
    """A class's second and third central moments.

    One row of the other class is added, for the tail that validation has not shown.
    """
    shares = (rows * own + other) / (rows + 1)
    centred = values - shares @ values
    weighted = shares * centred**2
    return float(weighted.sum()), float(weighted @ centred)
