"""A confidence interval for a weighted sum of proportions, which holds where counts are zero."""

import numpy as np

from prevops._base import Floats
from prevops._estimation import normal_quantile


def weighted_interval(
    weights: Floats, shares: Floats, sizes: Floats, confidence: float
) -> tuple[float, float]:
    """The limits of `weights @ shares`, where each share was seen in a sample of its size.

    A total is kept unless both the score test and the likelihood-ratio test reject it. With one
    sample, the first is Wilson's interval. Alone, each is too short on one side for rare events.
    """
    critical = normal_quantile(confidence) ** 2
    low = _lowest(weights, shares, sizes, critical)
    return low, float(weights.sum()) - _lowest(weights, 1 - shares, sizes, critical)


def _lowest(weights: Floats, shares: Floats, sizes: Floats, critical: float) -> float:
    from scipy.optimize import brentq
    from scipy.special import rel_entr

    def likeliest(log_pull: float) -> Floats:
        """The likeliest shares whose total is lower, by a Lagrange multiplier on the total."""
        pull = np.exp(log_pull) * weights / sizes
        root = np.sqrt((1 - pull) ** 2 + 4 * pull * (1 - shares))
        return np.minimum(2 * shares / (1 + pull + root), shares)

    def excess(log_pull: float) -> float:
        null = likeliest(log_pull)
        variance = weights**2 @ (null * (1 - null) / sizes)
        score = (weights @ (shares - null)) ** 2 / variance if variance else 0.0
        ratio = 2 * sizes @ (rel_entr(shares, null) + rel_entr(1 - shares, 1 - null))
        return float(min(score, ratio) - critical)

    weakest, strongest = -30.0, 60.0
    if excess(strongest) <= 0:
        return 0.0
    return float(weights @ likeliest(brentq(excess, weakest, strongest, xtol=1e-9)))
