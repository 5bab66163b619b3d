"""Is the batch a mix of validation's two classes? If not, more than the rate has changed."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from prevops._core.classes import Classes
from prevops._core.evidence import Evidence
from prevops._core.histogram import Floats, Histogram, bin_of, bin_scores
from prevops._core.recount import is_hard
from prevops._core.transform import flag_transform

MAX_CELLS = 10
ROWS_PER_CELL = 10
LEVEL, MIN_DISTANCE = 0.01, 0.02
GROSS_LEVEL, GROSS_DISTANCE = 1e-6, 0.1


@dataclass(frozen=True)
class Fit:
    fits: bool | None  # None where it cannot be tested
    gross: bool = False  # so bad that one batch is proof enough
    mirrored: bool = False  # the scores are almost surely the other class's probabilities


@dataclass(frozen=True)
class _Misfit:
    """How far the batch is from the nearest mix, and the chance of that were it one."""

    p_value: float
    distance: float

    @property
    def clear(self) -> bool:
        return self.p_value < LEVEL and self.distance >= MIN_DISTANCE

    @property
    def gross(self) -> bool:
        return self.p_value < GROSS_LEVEL and self.distance >= GROSS_DISTANCE


def check_fit(histogram: Histogram, evidence: Evidence) -> Fit:
    classes = evidence.classes
    misfit = None if classes is None or is_hard(histogram) else _of_scores(histogram, classes)
    if classes is None or misfit is None:
        if evidence.flags_inform and (misfit := _of_flags(histogram, evidence)).clear:
            return Fit(False, misfit.gross)
        return Fit(None)
    return Fit(not misfit.clear, misfit.gross, misfit.gross and _mirror_fits(histogram, classes))


def _of_flags(histogram: Histogram, evidence: Evidence) -> _Misfit:
    """Flags alone can fail only by implying a rate outside [0, 1]."""
    flags = flag_transform(evidence)
    unclipped = flags.unclipped(histogram)
    nearest = min(max(unclipped, 0.0), 1.0)
    excess, error = abs(unclipped - nearest), math.sqrt(flags.variance(nearest, histogram.rows))
    return _Misfit(_chi_square_tail((excess / error) ** 2, 1) if error else 1.0, excess)


def _of_scores(histogram: Histogram, classes: Classes) -> _Misfit | None:
    """A minimum chi-square test that allows for the sampling error of all three histograms."""
    wanted = min(MAX_CELLS, histogram.rows // ROWS_PER_CELL)
    starts = np.flatnonzero(np.diff(np.floor(classes.ranks * wanted), prepend=-1))
    if len(starts) < 3:
        return None
    # Halfway between occupied bins, an edge keeps clear of a forest's piles.
    edges = (classes.bins[starts[1:] - 1] + classes.bins[starts[1:]]) / 2
    cells = np.searchsorted(edges, histogram.bins)
    batch = np.bincount(cells, histogram.counts, len(starts)) / histogram.rows
    positive = np.add.reduceat(classes.positive, starts)
    negative = np.add.reduceat(classes.negative, starts)

    def distances(rates: Floats) -> tuple[Floats, Floats]:
        rate = rates[:, None]
        residual = batch - rate * positive - (1 - rate) * negative
        mix = rate * _padded(positive, classes.positives)
        mix += (1 - rate) * _padded(negative, classes.negatives)
        rate = rates[:, None, None]
        covariance = (
            _multinomial(mix) / histogram.rows
            + rate**2 * _multinomial(_padded(positive, classes.positives)) / classes.positives
            + (1 - rate) ** 2
            * _multinomial(_padded(negative, classes.negatives))
            / classes.negatives
        )
        solved = np.linalg.solve(covariance[:, 1:, 1:], residual[:, 1:, None])[..., 0]
        return (residual[:, 1:] * solved).sum(axis=1), np.abs(residual).sum(axis=1) / 2

    low, high = 0.0, 1.0
    for _ in range(5):
        rates = np.linspace(low, high, 13)
        statistic, distance = distances(rates)
        best = statistic.argmin()
        low, high = rates[max(best - 1, 0)], rates[min(best + 1, 12)]
    return _Misfit(_chi_square_tail(statistic[best], len(starts) - 2), float(distance[best]))


def _mirror_fits(histogram: Histogram, classes: Classes) -> bool:
    scores = 1 - bin_scores()[histogram.bins]
    mirror = Histogram.from_dense(np.bincount(bin_of(scores), histogram.counts), 0)
    misfit = _of_scores(mirror, classes)
    return misfit is not None and not misfit.clear


def _padded(shares: Floats, rows: int) -> Floats:
    return (rows * shares + 0.5) / (rows + 0.5 * len(shares))


def _multinomial(shares: Floats) -> Floats:
    return shares[..., None] * (np.eye(shares.shape[-1]) - shares[..., None, :])


def _chi_square_tail(statistic: float, freedom: int) -> float:
    """For whole degrees of freedom the tail is a finite sum, which spares importing scipy."""
    half = max(float(statistic), 0.0) / 2
    powers = [freedom / 2 - step for step in range(1, freedom // 2 + 1)]
    tail = math.exp(-half) * sum(half**power / math.gamma(power + 1) for power in powers)
    return tail + (math.erfc(math.sqrt(half)) if freedom % 2 else 0.0)
