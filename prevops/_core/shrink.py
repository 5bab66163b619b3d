"""Lean on the model's own calibration, as far as validation cannot reject it.

Were the scores calibrated, each row would count towards both classes by its score, and the class
means would be free of the noise in the labels. That matters most with few validation rows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from prevops._core.histogram import Floats
from prevops._core.odds import factor_for_mean, multiply_odds


@dataclass(frozen=True, eq=False)
class Calibration:
    """For each occupied bin of validation, what the model's scores claim about its rows."""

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
