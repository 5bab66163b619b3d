"""How the scores of validation's two classes are spread, and what a score says about its class."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prevops._base import BINS, Floats, Histogram, Integers, bin_scores
from prevops._estimation.calibration import Calibration, logistic_regression

# The curve's terms are 1, ln(rank), -ln(1 - rank) and rank - 1/2. The penalty draws it towards a
# straight line in logit(rank): a few hundred rows would otherwise bend it to their own noise.
_TAILS_DIFFER = np.array([0, 1, -1, 0])
_PENALTY = np.outer(_TAILS_DIFFER, _TAILS_DIFFER) + np.diag([1e-3, 1e-3, 1e-3, 0.1])


@dataclass(frozen=True, eq=False)
class ClassConditionals:
    """Each class's share of its rows in every bin that validation occupies."""

    bins: Integers
    positive: Floats
    negative: Floats
    positives: int
    negatives: int
    is_weighted: bool = False

    @classmethod
    def of(cls, positive: Histogram, negative: Histogram) -> ClassConditionals:
        bins = np.union1d(positive.bins, negative.bins)
        return cls(
            bins,
            positive.dense_shares()[bins],
            negative.dense_shares()[bins],
            round(positive.size),
            round(negative.size),
            round(positive.size + negative.size) < positive.rows + negative.rows,
        )

    @cached_property
    def ranks(self) -> Floats:
        """Each occupied bin's mid-rank, from 0 to 1, in an even mix of the two classes."""
        mix = (self.positive + self.negative) / 2
        return np.cumsum(mix) - mix / 2

    @cached_property
    def separation(self) -> float:
        """By how many standard errors the positives outrank the negatives, were they alike."""
        rows = self.positives + self.negatives
        pooled = (self.positives * self.positive + self.negatives * self.negative) / rows
        variance = pooled @ (self.ranks - pooled @ self.ranks) ** 2
        error = math.sqrt(variance * (1 / self.positives + 1 / self.negatives))
        return float((self.positive - self.negative) @ self.ranks) / error if error else 0.0

    @cached_property
    def likelihood_ratio(self) -> Floats:
        """For each of the `BINS` bins, how much likelier it is for a positive than a negative.

        The curve is fitted to ranks, so the scale of the scores does not matter.
        """
        margin = 0.5 / (self.positives + self.negatives)
        rank = np.clip(self.ranks, margin, 1 - margin)
        features = np.column_stack([rank**0, np.log(rank), -np.log1p(-rank), rank - 0.5])
        logits = self._fitted_logits(features) - math.log(self.positives / self.negatives)
        return np.exp(np.interp(np.arange(BINS), self.bins, logits))

    @cached_property
    def calibration(self) -> Calibration:
        rows = self.positives * self.positive + self.negatives * self.negative
        prevalence = self.positives / (self.positives + self.negatives)
        return Calibration.of(bin_scores()[self.bins], rows, prevalence)

    def _fitted_logits(self, features: Floats) -> Floats:
        """Logistic regression. Platt's soft targets keep it finite."""
        positives, negatives = self.positives * self.positive, self.negatives * self.negative
        targets = positives * (self.positives + 1) / (self.positives + 2)
        targets += negatives / (self.negatives + 2)
        return features @ logistic_regression(features, targets, positives + negatives, _PENALTY)
