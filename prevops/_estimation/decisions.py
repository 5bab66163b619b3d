"""What flagging rows will bring at today's rate: precision, recall and the best threshold."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from prevops._base import (
    Floats,
    Histogram,
    InputError,
    Integers,
    as_count,
    as_share,
    bin_of,
    bin_scores,
)
from prevops._estimation.calibration import factor_for_mean, multiply_odds, odds
from prevops._estimation.result import Estimate, normal_quantile
from prevops._estimation.statistic import uses_scores
from prevops._estimation.validation import Validation


@dataclass(frozen=True, kw_only=True)
class Threshold:
    """A threshold, and what to expect of it on the batch that it was chosen for.

    Attributes:
        threshold: Flag the rows whose score is at least this. It is infinite if none should be.
        flagged: How many rows that flags.
        precision: The share of those that are expected to be positive, if there are any.
        recall: The share of the batch's positives that are expected among them.
    """

    threshold: float
    flagged: int
    precision: float | None
    recall: float


def chances(scores: Floats, shares: Floats, validation: Validation, rate: float) -> Floats:
    """The probability that a row is positive: its calibrated score, shifted to average `rate`."""
    calibrated = scores.astype(np.float64).clip(1e-6, 1 - 1e-6)
    if validation.classes:
        ratios = validation.classes.likelihood_ratio[bin_of(scores)]
        calibrated = ratios / (1 + ratios)
    rate = min(max(rate, 1e-6), 1 - 1e-6)
    return multiply_odds(calibrated, factor_for_mean(calibrated, shares, rate) or odds(rate))


def posterior_mean(estimate: Estimate, confidence: float = 0.95) -> float:
    """The rate to decide by, under a flat prior. It is above 0 even where the estimate is not."""
    rate = estimate.prevalence
    error = max(estimate.high - rate, rate - estimate.low) / normal_quantile(confidence)
    if not error:
        return rate
    rates = np.linspace(max(rate - 6 * error, 0), min(rate + 6 * error, 1), 201)
    squares = ((rates - estimate.unclipped) / error) ** 2
    return float(np.average(rates, weights=np.exp((squares.min() - squares) / 2)))


def with_precision(
    estimate: Estimate, histogram: Histogram, validation: Validation, confidence: float
) -> Estimate:
    """Add the expected precision and the expected number of missed positives."""
    rate, flagged = posterior_mean(estimate, confidence), histogram.flagged_share
    if uses_scores(histogram, validation):
        shares = histogram.shares[::-1]
        positive = chances(bin_scores()[histogram.bins][::-1], shares, validation, rate)
        hits = float(np.interp(flagged, [0, *shares.cumsum()], [0, *(shares * positive).cumsum()]))
    else:
        hits, false_alarms = rate * validation.recall, (1 - rate) * (1 - validation.specificity)
        hits *= flagged / ((hits + false_alarms) or 1)
    hits = min(hits, rate, flagged)
    missed = (rate - hits) * histogram.total
    return replace(estimate, precision=hits / flagged if flagged else None, missed=missed)


def threshold_for(
    scores: Floats,
    positive: Floats,
    rows: Integers,
    weights: Floats,
    *,
    flagged: int | None = None,
    precision: float | None = None,
    recall: float | None = None,
    costs: Sequence[float] | None = None,
) -> Threshold:
    """Each entry has a score, a chance of being positive, a number of rows and their weight."""
    if sum(goal is not None for goal in (flagged, precision, recall, costs)) != 1:
        raise InputError("Give exactly one of flagged, precision, recall and costs.")
    distinct, codes = np.unique(-scores, return_inverse=True)
    queue, total, hits = (
        np.append(0, np.bincount(codes, values).cumsum())
        for values in (rows, weights, weights * positive)
    )
    if flagged is not None:
        choice = np.flatnonzero(queue <= as_count(flagged, "flagged"))[-1]
    elif recall is not None:
        choice = np.flatnonzero(hits >= as_share(recall, "recall") * hits[-1])[0]
    elif precision is not None:
        choice = np.flatnonzero(hits >= as_share(precision, "precision") * total)[-1]
        if not choice:
            raise InputError(
                f"No threshold reaches a precision of {precision:g} at this batch's rate. The "
                f"highest is about {(hits[1:] / np.maximum(total[1:], 1e-300)).max():.2f}."
            )
    else:
        false_positive, false_negative = _costs(costs)
        choice = np.argmin(false_positive * (total - hits) - false_negative * hits)
    return Threshold(
        threshold=float(-distinct[choice - 1]) if choice else math.inf,
        flagged=int(queue[choice]),
        precision=float(hits[choice] / total[choice]) if total[choice] else None,
        recall=float(hits[choice] / hits[-1]),
    )


def _costs(costs: Any) -> Floats:
    with suppress(TypeError, ValueError):
        pair = np.array(costs, dtype=np.float64)
        if pair.shape == (2,) and np.isfinite(pair).all() and (pair > 0).all():
            return pair
    raise InputError(
        f"costs is {costs!r}. Give the cost of a false positive and that of a false negative, "
        "both above 0, such as (1, 20)."
    )
