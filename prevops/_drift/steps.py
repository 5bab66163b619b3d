"""Did the level step before the last few batches? Least squares under each candidate noise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prevops._base import Floats
from prevops._drift.noise import Noise
from prevops._drift.series import Mask, median

ENOUGH = 14  # batches to learn the noise from
SECOND_CHANGE = 4.0  # the rise in a batch's variance that is taken for one

_erfc = np.vectorize(math.erfc, otypes=[float])


@dataclass(frozen=True)
class Step:
    """A change of level over the last `length` batches."""

    length: int
    size: float  # on the scale of the residuals
    p_value: float
    log_likelihood: float  # to choose between lengths


@dataclass(frozen=True, eq=False)
class Forecast:
    """The last batches as the baseline predicts them, on the scale of the residuals."""

    normal: Floats
    excess: Floats  # by how much each batch lies above that
    covariance: Floats  # of the excess, if nothing has changed
    weights: Floats

    @property
    def level(self) -> float:
        return float(self.weights @ self.normal / self.weights.sum())

    def mean(self, first: int = 0) -> tuple[float, float]:
        """The mean excess of the batches from `first` on, and its standard error."""
        return self._contrast(self._shares(slice(first, None)))

    def step(self, first: int) -> tuple[float, float]:
        """The same, less the mean of the batches before them."""
        return self._contrast(self._shares(slice(first, None)) - self._shares(slice(first)))

    def _shares(self, batches: slice) -> Floats:
        shares = np.zeros_like(self.weights)
        shares[batches] = self.weights[batches]
        return shares / shares.sum()

    def _contrast(self, shares: Floats) -> tuple[float, float]:
        return float(shares @ self.excess), math.sqrt(shares @ self.covariance @ shares)


@dataclass(frozen=True, eq=False)
class Whitened:
    """The residuals, the constant and each step, with every candidate's correlation taken out.

    Cholesky's factor works forwards in time, so the first columns serve the first batches alone.
    """

    noise: Noise
    lengths: Sequence[int]
    columns: Floats  # [candidate, column, batch]
    log_scales: Floats  # [candidate, batch]

    @classmethod
    def of(cls, noise: Noise, lengths: Sequence[int]) -> Whitened:
        count, extra = len(noise.residuals), 2 + len(lengths)
        steps = np.arange(count) >= count - np.array(lengths)[:, None]
        # Bordering the covariance with the columns makes one factorisation solve for them too.
        terms = np.zeros((1 + len(noise.shapes), count + extra, count + extra))
        terms[0, :count, :count], terms[1:, :count, :count] = noise.known, noise.shapes
        terms[0, count:, :count] = np.vstack([noise.residuals, np.ones(count), steps])
        terms[0, count:, count:] = np.eye(extra) * 1e100
        sizes = np.column_stack([np.ones(len(noise.sizes)), noise.sizes])
        factors = np.linalg.cholesky(np.tensordot(sizes, terms, 1))
        scales = np.diagonal(factors, axis1=1, axis2=2)[:, :count]
        return cls(noise, lengths, factors[:, count:, :count], np.log(scales))

    def steps(self) -> list[Step]:
        """Each step's p-value is a mean over the candidates, weighted by restricted likelihood."""
        sizes, precision, log_posterior = self._stepped
        weights, log_likelihoods = _normalised(log_posterior)
        size = (weights * sizes).sum(axis=0)
        # Real wobble has heavy tails, so one batch of the window gets twice its variance.
        heavy = self.noise.wobble[:, None] / np.square(self.lengths)
        variances = 1 / precision + heavy + self._skew(size)
        p_values = (weights * _erfc(np.abs(sizes) / np.sqrt(2 * variances))).sum(axis=0)
        found = zip(self.lengths, size, p_values, log_likelihoods, strict=True)
        return [Step(length, float(s), float(p), float(fit)) for length, s, p, fit in found]

    def forecast(self, length: int, learned: Mask) -> Forecast:
        """Predict the last batches from the learned ones."""
        noise, first = self.noise, len(self.noise.residuals) - length
        weights = self._posterior(length)
        sizes = weights @ noise.sizes
        covariance = noise.covariance(sizes)
        past = np.flatnonzero(learned[:first])
        cross = covariance[past, first:]
        columns = np.column_stack([np.ones(len(past)), cross])
        solved = np.linalg.solve(covariance[np.ix_(past, past)], columns)
        # Kriging: the weights on the past that sum to 1 and leave the least variance.
        level, pull = solved[:, 0], solved[:, 1:]
        short = 1 - pull.sum(axis=0)
        normal = noise.residuals[past] @ (pull + np.outer(level, short) / level.sum())
        left = covariance[first:, first:] - cross.T @ pull + np.outer(short, short) / level.sum()
        own = noise.sampling[first:] + weights @ noise.wobble
        return Forecast(normal, noise.residuals[first:] - normal, left, 1 / own)

    def _posterior(self, length: int) -> Floats:
        """The candidates' weights from all batches, unless a second change would pass for noise."""
        weights, _ = _normalised(self._stepped[2][:, self.lengths.index(length)])
        first = len(self.noise.residuals) - length
        if length == 1 or first < ENOUGH:
            return weights
        before, _ = _normalised(self._about_the_level(first)[1])
        variances = self.noise.wobble + median(self.noise.sampling)
        return before if weights @ variances > SECOND_CHANGE * before @ variances else weights

    @cached_property
    def _stepped(self) -> tuple[Floats, Floats, Floats]:
        """By candidate and length: the step's size, its precision, and the log posterior."""
        products, flat = self._about_the_level(len(self.noise.residuals))
        precision = np.diagonal(products, axis1=1, axis2=2)[:, 2:]
        sizes = products[:, 0, 2:] / precision
        return sizes, precision, flat[:, None] + (sizes**2 * precision - np.log(precision)) / 2

    def _about_the_level(self, count: int) -> tuple[Floats, Floats]:
        """Over the first batches: the columns' products less their level, and the log posterior."""
        columns = self.columns[:, :, :count]
        constant = columns[:, 1:2]
        precision = (constant**2).sum(axis=2, keepdims=True)
        columns = columns - (columns * constant).sum(axis=2, keepdims=True) / precision * constant
        products = columns @ columns.transpose(0, 2, 1)
        misfit = products[:, 0, 0] + np.log(precision[:, 0, 0])
        return products, self.noise.log_prior - self.log_scales[:, :count].sum(axis=1) - misfit / 2

    def _skew(self, sizes: Floats) -> Floats:
        """Counts have a long tail. Their variance a third of the way to the new level covers it."""
        noise = self.noise
        moved = noise.series.sampling_variance(noise.scale.centre + sizes[:, None] / 3)
        inside = np.arange(len(noise.sampling)) >= len(noise.sampling) - np.c_[self.lengths]
        extra = 1 / (inside / moved).sum(axis=1) - 1 / (inside / noise.sampling).sum(axis=1)
        return np.maximum(extra, 0)


def likeliest_length(noise: Noise, longest: int) -> int:
    """Where a step fits best, if the batches are taken as independent."""
    weights = (1 / (noise.sampling + median(noise.sampling)))[::-1]
    centred = noise.residuals[::-1] - weights @ noise.residuals[::-1] / weights.sum()
    inside = np.cumsum(weights)[:longest]
    fit = np.cumsum(weights * centred)[:longest] ** 2 / (inside * (weights.sum() - inside))
    return int(fit.argmax()) + 1


def _normalised(log_weights: Floats) -> tuple[Floats, Floats]:
    top = log_weights.max(axis=0)
    weights = np.exp(log_weights - top)
    total = weights.sum(axis=0)
    return weights / total, top + np.log(total)
