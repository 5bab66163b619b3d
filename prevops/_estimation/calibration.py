"""Logistic calibration, and how far to lean on the model's own."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from prevops._base import Floats

_WIDEST_SHIFT = 20.0  # in logits


def odds(rate: float) -> float:
    return rate / (1 - rate)


def sigmoid(logits: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -logits))


def multiply_odds(scores: Floats, factor: float) -> Floats:
    """Written without the odds themselves, so that scores of 0 and 1 stay as they are."""
    raised = scores * factor
    return raised / (raised + (1 - scores))


def factor_for_mean(scores: Floats, weights: Floats, mean: float) -> float | None:
    """The factor on the odds that gives the scores this mean, or None where none does."""
    from scipy.optimize import brentq

    def excess(shift: float) -> float:
        return float(multiply_odds(scores, np.exp(shift)) @ weights / weights.sum()) - mean

    if not excess(-_WIDEST_SHIFT) < 0 < excess(_WIDEST_SHIFT):
        return None
    return float(np.exp(brentq(excess, -_WIDEST_SHIFT, _WIDEST_SHIFT, xtol=1e-10)))


def logistic_regression(
    features: Floats, positives: Floats, rows: Floats, penalty: Floats
) -> Floats:
    """The coefficients of a binomial regression with the quadratic penalty."""
    from scipy.optimize import minimize

    def loss(weights: Floats) -> tuple[float, Floats]:
        logits = features @ weights
        value = (
            rows @ np.logaddexp(0, logits) - positives @ logits + weights @ penalty @ weights / 2
        )
        return float(value), features.T @ (rows * sigmoid(logits) - positives) + penalty @ weights

    def curvature(weights: Floats) -> Floats:
        chance = sigmoid(features @ weights)
        return (features.T * (rows * chance * (1 - chance))) @ features + penalty

    start = np.zeros(features.shape[1])
    return minimize(loss, start, jac=True, hess=curvature, method="trust-exact", tol=1e-7).x


@dataclass(frozen=True, eq=False)
class Calibration:
    """For each occupied bin of validation, what the model's scores claim about its rows.

    Were the scores calibrated, each row would count towards both classes by its score, and the
    class means would be free of the noise in the labels. That matters most with few rows.
    """

    positive: Floats  # the share of all positives that it should hold
    negative: Floats
    label_variance: Floats  # of the number of positives in it

    @classmethod
    def of(cls, scores: Floats, rows: Floats, prevalence: float) -> Calibration:
        margin = 0.5 / rows.sum()  # validation cannot vouch for a score nearer to 0 or 1
        scores = scores.clip(margin, 1 - margin)
        # Scores may assume another base rate than validation's, but most often they do not.
        shift = math.log(factor_for_mean(scores, rows, prevalence) or 1.0)
        shifted = multiply_odds(scores, math.exp(shift))
        label_variance = rows * shifted * (1 - shifted)
        shift *= 1 - trust(shift, 1 / label_variance.sum())
        chance = multiply_odds(scores, math.exp(shift))
        positive, negative = rows * chance, rows * (1 - chance)
        return cls(positive / positive.sum(), negative / negative.sum(), label_variance)


def trust(discrepancy: float, variance: float) -> float:
    """The weight given to a claim that the data miss by this much.

    The move that results is at most 0.71 standard errors, and it fades as the claim is rejected.
    So an estimate stays consistent when the claim is false.
    """
    return 2 * variance / (2 * variance + discrepancy**2) if variance > 0 else 0.0
