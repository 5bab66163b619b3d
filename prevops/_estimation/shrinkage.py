"""Trust label shift as far as the lack of fit allows.

Under label shift the adjusted estimate is right, and under covariate shift the mean calibrated
score is. Overdispersion shows how far label shift fails, and so how much of the distance between
the two may be bias. The estimate is shrunk by that much, as James and Stein's is.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prevops._estimation.result import MISFIT, Estimated, Shift, clipped, normal_quantile

POOLED_BATCHES = 28
LEVEL = 0.005  # of the test that a lack of fit must pass to count at all
# Covariate shift biases the rate by about this many times what it leaves in the residuals.
BIAS_FACTOR = 5.0
_OUTLIER = 4.0  # times the median, at which one batch's lack of fit is capped

BLENDED = (
    "Label shift does not hold exactly here: more has changed than the rate. So the estimate leans "
    "on the model's mean calibrated score, and its interval is wider. Labels would narrow it."
)


def misfit_variance(shift: Shift, earlier: Sequence[Shift]) -> float:
    """From this batch's lack of fit, or from that of the recent batches if it is larger."""
    if not shift.degrees_of_freedom:
        return 0.0
    recent = [past for past in earlier if past.degrees_of_freedom][1 - POOLED_BATCHES :]
    values = np.array([one.chi_square for one in (*recent, shift)])
    pooled = np.minimum(values, _OUTLIER * np.median(values)).mean()
    # Validation's error is the same in every batch, so it does not average out.
    shared = (shift.validation_variance / shift.variance) ** 2
    batches = 1 / (shared + (1 - shared) / len(values))
    return shift.variance * max(
        overdispersion(shift.chi_square, shift.degrees_of_freedom),
        overdispersion(float(pooled), shift.degrees_of_freedom * batches),
    )


def overdispersion(chi_square: float, freedom: float) -> float:
    """By how much chi-square per degree of freedom passes what chance could give."""
    from scipy.special import chdtri

    return max(chi_square - float(chdtri(freedom, LEVEL)) / freedom, 0.0) if freedom else 0.0


def blend(
    rates: Sequence[Estimated],
    misfit_variances: Sequence[float],
    earlier: Sequence[Sequence[Shift]],
    confidence: float = 0.95,
) -> list[Estimated]:
    """One rate, or those of all classes, which share one weight so that they still add up to 1."""
    distance = sum((rate.shift.adjusted - rate.shift.calibrated) ** 2 for rate in rates)
    bias = BIAS_FACTOR**2 * sum(misfit_variances)
    weight = distance / (distance + bias) if bias and distance else 1.0
    if len(rates) > 1:
        weight *= _share_of_signal([rate.shift for rate in rates], earlier)
    if weight == 1:
        return list(rates)
    return [
        _blended(rate, weight, variance, confidence)
        for rate, variance in zip(rates, misfit_variances, strict=True)
    ]


def _share_of_signal(shifts: Sequence[Shift], earlier: Sequence[Sequence[Shift]]) -> float:
    """Empirical Bayes: with many classes, one batch's noise often exceeds all real variation."""
    recent = [past for own in earlier for past in own[-POOLED_BATCHES:]]
    if len(recent) < 3 * len(shifts):
        return 1.0
    noise = sum(shift.variance for shift in shifts)
    usual = sum((past.adjusted - past.calibrated) ** 2 - past.variance for past in recent)
    now = sum((shift.adjusted - shift.calibrated) ** 2 for shift in shifts)
    signal = max(usual * len(shifts) / len(recent), now - _OUTLIER * noise, 0)
    return signal / (signal + noise)


def added_variance(shift: Shift) -> float:
    """The quasi-likelihood variance, and a part for the doubt about the weight."""
    return shift.misfit_variance * (1 + shift.weight * BIAS_FACTOR**2 / 4)


def _blended(rate: Estimated, weight: float, variance: float, confidence: float) -> Estimated:
    plain, shift = rate.estimate, replace(rate.shift, weight=weight, misfit_variance=variance)
    added = normal_quantile(confidence) * math.sqrt(added_variance(shift))
    low = shift.blended - math.hypot(plain.prevalence - plain.low, added)
    high = shift.blended + math.hypot(plain.high - plain.prevalence, added)
    if not variance:
        low, high = min(plain.low, shift.blended), max(plain.high, shift.blended)
    kept = tuple(w for w in plain.warnings if w != MISFIT and "clipped" not in w)
    estimate = replace(
        plain,
        prevalence=shift.blended,
        unclipped=shift.blended,
        low=clipped(low),
        high=clipped(high),
        method="blended",
        warnings=(BLENDED, *kept) if variance else plain.warnings,
    )
    return replace(rate, estimate=estimate, shift=shift)
