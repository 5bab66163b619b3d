"""The difference between two periods. They share validation's error, so most of it cancels."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from prevops._base import Floats
from prevops._drift.result import SegmentResult
from prevops._estimation import added_variance, clipped, normal_quantile
from prevops._labels import Key


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The difference in prevalence between two samples or periods.

    Attributes:
        difference: The rate after, less the rate before.
        low: The lower end of its confidence interval.
        high: The upper end.
        before: The rate before.
        after: The rate after.
    """

    difference: float
    low: float
    high: float
    before: float
    after: float


def compare_rows(
    before: Iterable[SegmentResult], after: Iterable[SegmentResult], confidence: float = 0.95
) -> dict[Key, Comparison]:
    """For each segment and class that both periods have."""
    periods: list[dict[Key, list[SegmentResult]]] = [defaultdict(list), defaultdict(list)]
    for period, rows in zip(periods, (before, after), strict=True):
        for row in rows:
            period[row.key].append(row)
    found = {key: [_Period.of(p[key]) for p in periods] for key in periods[0] if key in periods[1]}
    comparisons = {}
    for key, (old, new) in found.items():
        shared = {
            model: new.errors[model] - old.errors[model] for model in {*old.errors, *new.errors}
        }
        variance = old.variance + new.variance + sum(float(e @ e) for e in shared.values())
        if key[1] is not None:  # a class's error also grows with the other classes' moves
            classes = [pair for other, pair in found.items() if other[0] == key[0]]
            moved = sum((b.rate - a.rate) ** 2 for a, b in classes) / sum(
                b.rate**2 for _, b in classes
            )
            variance += moved * sum(float(e @ e) for e in new.errors.values())
        reach, difference = normal_quantile(confidence) * math.sqrt(variance), new.rate - old.rate
        low, middle, high = np.clip(
            [difference - reach, difference, difference + reach], -1, 1
        ).tolist()
        comparisons[key] = Comparison(
            difference=middle, low=low, high=high, before=clipped(old.rate), after=clipped(new.rate)
        )
    return comparisons


@dataclass(frozen=True)
class _Period:
    rate: float
    variance: float  # apart from validation's
    errors: dict[str, Floats]  # for each model, what its validation's two classes bring

    @classmethod
    def of(cls, rows: Sequence[SegmentResult]) -> "_Period":
        rate = variance = bias = 0.0
        errors: dict[str, Floats] = defaultdict(lambda: np.zeros(2))
        for row in rows:
            best, share = row.best, row.best.rows / sum(other.best.rows for other in rows)
            size = row.shift.size if row.shift else best.rows
            variance += share**2 * best.prevalence * (1 - best.prevalence) / size
            if best.method in ("audited", "corrected") or not row.observation:
                error = share * (best.high - best.low) / 3.92
                rate += share * best.prevalence
                variance += error**2 * (best.method == "audited")
                bias += error * (best.method != "audited")  # a correction's error persists
                continue
            is_blended = row.shift is not None and row.shift.misfit_variance > 0
            rate += share * (best.prevalence if is_blended else row.observation.value)
            bias += share * math.sqrt(added_variance(row.shift)) if row.shift else 0
            mix = np.array([1 - best.prevalence, best.prevalence])
            variance += share**2 * float(mix @ row.observation.noise)
            for model, *sizes in row.observation.models:
                errors[model] += share * mix * sizes
        return cls(rate, variance + bias**2, errors)
