"""Moving scores along the odds scale."""

from __future__ import annotations

import numpy as np

from prevops._core.histogram import Floats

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

    def excess(shift: float) -> float:
        return float(multiply_odds(scores, np.exp(shift)) @ weights / weights.sum()) - mean

    low, high = -_WIDEST_SHIFT, _WIDEST_SHIFT
    if not excess(low) < 0 < excess(high):
        return None
    while high - low > 1e-9:
        middle = (low + high) / 2
        low, high = (middle, high) if excess(middle) < 0 else (low, middle)
    return float(np.exp((low + high) / 2))
