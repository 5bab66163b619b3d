"""A minimum chi-square test of whether a batch is a mix of validation's two classes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prevops._base import STEPS, Floats, Histogram, Integers, is_hard
from prevops._estimation.conditionals import ClassConditionals

MAX_CELLS = 20
BROAD_CELLS = 5
_SLIDE = STEPS  # in bins: one doubling of the odds
_QUANTILES = (0.05, 0.2, 0.4, 0.6, 0.8, 0.95)
_GRID = np.linspace(0, 1, 11)


@dataclass(frozen=True)
class Misfit:
    """How far a batch is from the nearest mix, and the chance of that were it one."""

    p_value: float
    distance: float  # the share of rows that would have to move


def mixture_misfit(histogram: Histogram, classes: ClassConditionals) -> Misfit | None:
    """None where the batch is too small, or the scores too few, to fill three cells."""
    # Chi-square needs several rows in a cell, from the batch and from each class.
    rows = min(int(histogram.size) // 2, 2 * min(classes.positives, classes.negatives))
    edges = _edges(classes, min(MAX_CELLS, math.isqrt(rows)))
    cells = len(edges) + 1
    if cells < 3:
        return None
    batch = _shares(histogram.bins, histogram.shares, edges)
    positive = _shares(classes.bins, classes.positive, edges)
    negative = _shares(classes.bins, classes.negative, edges)
    rate, covariance = _nearest_mix(batch, histogram.size, positive, negative, classes)
    residual = batch - rate * positive - (1 - rate) * negative

    # The commonest fault moves all scores one way, and a test aimed at that sees it sooner.
    mix = rate * classes.positive + (1 - rate) * classes.negative
    slide = _shares(classes.bins, mix, edges - _SLIDE) - _shares(classes.bins, mix, edges + _SLIDE)
    differences = np.column_stack([residual, slide, positive - negative])
    # From here on, in units of independent standard errors.
    errors, slide, rise = np.linalg.solve(np.linalg.cholesky(covariance), differences[1:]).T
    any_change = chi_square_tail(errors @ errors, cells - 2)
    all_moved = chi_square_tail(_along(errors, slide, apart_from=rise), 1)
    p_value = min(1.0, 2 * any_change, 2 * all_moved)  # either may reject, so each has half
    return Misfit(p_value, float(np.abs(residual).sum() / 2))


def lack_of_fit(histogram: Histogram, classes: ClassConditionals) -> tuple[float, int]:
    """Chi-square per degree of freedom, and those degrees, on a few broad cells.

    It is broad departures from label shift that bias an estimate.
    """
    rows = min(histogram.size, 4 * min(classes.positives, classes.negatives))
    edges = _edges(classes, min(BROAD_CELLS, math.isqrt(int(rows) // 2)))
    if len(edges) < 2:
        return 0.0, 0
    batch = _shares(histogram.bins, histogram.shares, edges)
    positive = _shares(classes.bins, classes.positive, edges)
    negative = _shares(classes.bins, classes.negative, edges)
    rate, covariance = _nearest_mix(batch, histogram.size, positive, negative, classes)
    residual = (batch - rate * positive - (1 - rate) * negative)[1:]
    freedom = len(edges) - 1
    return float(residual @ np.linalg.solve(covariance, residual)) / freedom, freedom


def scatter_off_line(histograms: Sequence[Histogram]) -> tuple[float, int]:
    """The same without validation scores: under label shift, all batches lie on one line."""
    if len(histograms) < 4 or any(map(is_hard, histograms)):
        return 0.0, 0
    sizes = np.array([histogram.size for histogram in histograms])
    bins = np.concatenate([histogram.bins for histogram in histograms])
    pooled = np.bincount(bins, np.concatenate([h.shares * h.size for h in histograms]))
    occupied = np.flatnonzero(pooled)
    mid_ranks = (pooled.cumsum() - pooled / 2)[occupied] / pooled.sum()
    edges = occupied[np.flatnonzero(np.diff(np.searchsorted(_QUANTILES, mid_ranks)))] + 0.5
    shares = np.array([_shares(h.bins, h.shares, edges) for h in histograms])
    shares = shares[:, shares.any(axis=0)]
    mean = sizes @ shares / sizes.sum()
    residuals = (shares - mean) * np.sqrt(sizes[:, None] / mean)
    freedom = (len(histograms) - 2) * max(len(mean) - 2, 0)
    off_axis = np.linalg.svd(residuals, compute_uv=False)[1:]
    return float(off_axis @ off_axis) / max(freedom, 1), freedom


def chi_square_tail(statistic: float, freedom: int) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(freedom, statistic))


def _edges(classes: ClassConditionals, cells: int) -> Floats:
    """Cells by rank, finer in the tails, where a change of scores least resembles one of rate."""
    arcsine = np.arcsin(np.sqrt(classes.ranks)) * 2 / np.pi
    last = np.flatnonzero(np.diff(np.floor(cells * (3 * arcsine + classes.ranks) / 4)))
    # Halfway between occupied bins, an edge is clear of a forest's piles.
    return (classes.bins[last] + classes.bins[last + 1]) / 2


def _shares(bins: Integers, shares: Floats, edges: Floats) -> Floats:
    below = np.concatenate([[0], np.cumsum(shares)])
    return np.diff(below[[0, *np.searchsorted(bins, edges), -1]])


def _padded(shares: Floats, rows: int) -> Floats:
    """With one row more in each cell: one that validation left empty is not impossible."""
    return (rows * shares + 1) / (rows + len(shares))


def _multinomial(shares: Floats) -> Floats:
    return shares[..., None] * (np.eye(shares.shape[-1]) - shares[..., None, :])


def _nearest_mix(
    batch: Floats, rows: float, positive: Floats, negative: Floats, classes: ClassConditionals
) -> tuple[float, Floats]:
    """The rate of least chi-square, and the covariance of the residual there.

    The covariance depends on the rate, so the rate is found on ever finer grids.
    Shares add up to 1, so the first cell is left out.
    """
    of_positive = _padded(positive, classes.positives)[1:]
    of_negative = _padded(negative, classes.negatives)[1:]
    positive_error = _multinomial(of_positive) / classes.positives
    negative_error = _multinomial(of_negative) / classes.negatives
    low, high = 0.0, 1.0
    for _ in range(4):
        rates = (low + (high - low) * _GRID)[:, None]
        residuals = (batch - rates * positive - (1 - rates) * negative)[:, 1:, None]
        covariances = (
            _multinomial(rates * of_positive + (1 - rates) * of_negative) / rows
            + rates[..., None] ** 2 * positive_error
            + (1 - rates[..., None]) ** 2 * negative_error
        )
        best = int((residuals * np.linalg.solve(covariances, residuals)).sum(axis=(1, 2)).argmin())
        low, high = rates[max(best - 1, 0), 0], rates[min(best + 1, len(rates) - 1), 0]
    return float(rates[best, 0]), covariances[best]


def _along(residual: Floats, direction: Floats, *, apart_from: Floats) -> float:
    """The residual's squared length along what one direction adds to another."""
    if apart_from.any():
        direction = direction - apart_from * (direction @ apart_from) / (apart_from @ apart_from)
    length = direction @ direction
    return float((residual @ direction) ** 2 / length) if length > 1e-9 else 0.0
