"""Several classes: what validation says of them, and their rates under label shift.

A row's statistic is its calibrated class probabilities. Their mean over a batch is linear in the
rates, with validation's class means as the coefficients, so all classes are estimated together.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from prevops._base import Floats, Histogram, Partition
from prevops._estimation.result import MISFIT, Estimate, Estimated, Shift, clipped, normal_quantile
from prevops._estimation.shrinkage import overdispersion

_PENALTY = 3.0  # on the calibration's departure from the model's own scores
_ROWS_PER_CELL = 10  # that the fit check needs, on average
_ARRAYS = ("shares", "sizes", "prevalence", "scores")


@dataclass(frozen=True, eq=False)
class Multiclass:
    """Validation results for several classes. Arrays are by true class first."""

    partition: Partition
    shares: Floats  # [class, cell]: how each class's rows are spread. A cell is one fold of a leaf
    sizes: Floats  # the effective number of rows
    prevalence: Floats
    scores: Floats  # [cell, class]: the mean score vector of the other fold's rows in that leaf

    @property
    def names(self) -> tuple[str, ...]:
        return self.partition.classes

    @cached_property
    def confusion(self) -> Floats:
        return self.shares.reshape(len(self.names), len(self.names), -1).sum(axis=2)

    @cached_property
    def _calibration(self) -> Floats:
        return self._fitted(self.shares)

    @cached_property
    def _cross_fitted_logits(self) -> Floats:
        """Each cell's, from a calibration that has seen only the other fold's labels."""
        features, fold = _features(self.scores), np.arange(len(self.scores)) % 2
        first, second = (features @ self._fitted(self.shares * (fold != own)) for own in (0, 1))
        return np.where(fold[:, None], second, first)

    def _fitted(self, shares: Floats) -> Floats:
        """Multinomial logistic regression on the log scores (Kull and others, 2019)."""
        from scipy.optimize import minimize
        from scipy.special import log_softmax

        count, features = len(self.names), _features(self.scores)
        rows = (shares * (self.prevalence * self.sizes.sum())[:, None]).T
        start = np.eye(count + 1, count)
        # One class's effect on another is held down by how many such effects there are.
        is_own = start + (np.arange(count + 1) == count)[:, None]
        penalty = _PENALTY * np.where(is_own, 0.1, count**2 / 4)

        def loss(flat: Floats) -> tuple[float, Floats]:
            move = flat.reshape(start.shape)
            logs = log_softmax(features @ (start + move), axis=1)
            slope = features.T @ (np.exp(logs) * rows.sum(axis=1, keepdims=True) - rows)
            value = (penalty * move**2).sum() / 2 - (rows * logs).sum()
            return float(value), (slope + penalty * move).ravel()

        found = minimize(loss, np.zeros(start.size), jac=True, method="L-BFGS-B")
        return start + found.x.reshape(start.shape)

    def calibrated(self, scores: Floats, rates: Floats | None = None) -> Floats:
        """Each row's class probabilities at these rates, or else at validation's."""
        return self._shifted(_features(scores) @ self._calibration, rates)

    def cross_fitted(self, rates: Floats) -> Floats:
        """The same for each cell, such that validation's class means of it are unbiased."""
        return self._shifted(self._cross_fitted_logits, rates)

    def _shifted(self, logits: Floats, rates: Floats | None) -> Floats:
        from scipy.special import softmax

        shift = 0 if rates is None else np.log(np.maximum(rates, 1e-4) / self.prevalence)
        return softmax(logits + shift, axis=1)

    @cached_property
    def smoothed(self) -> Floats:
        """`shares`, averaged with those that the calibration implies, for use in variances.

        Validation shows few of a large class's confusions with each of many others, and a count of
        0 would pass for certainty.
        """
        implied = self.calibrated(self.scores).T * (self.prevalence @ self.shares)
        return (self.shares + implied / implied.sum(axis=1, keepdims=True)) / 2

    @cached_property
    def indistinct(self) -> list[tuple[str, str]]:
        """The pairs of classes that the difference of their two scores does not tell apart."""
        pairs = []
        for pair in map(list, combinations(range(len(self.names)), 2)):
            values, shares = self.scores[:, pair[0]] - self.scores[:, pair[1]], self.shares[pair]
            means = shares @ values
            variance = ((shares @ values**2 - means**2) / self.sizes[pair]).sum()
            if (means[0] - means[1]) ** 2 <= 1.96**2 * variance:
                pairs.append((self.names[pair[0]], self.names[pair[1]]))
        return pairs

    def to_dict(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).tolist() for name in _ARRAYS}
        return arrays | {"partition": asdict(self.partition)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Multiclass:
        tree: Any = {
            k: tuple(v) if isinstance(v, list) else v for k, v in stored["partition"].items()
        }
        return cls(Partition(**tree), *(np.array(stored[name]) for name in _ARRAYS))


def _features(scores: Floats) -> Floats:
    logs = np.log(scores + 1e-4)
    return np.column_stack([logs - logs.mean(axis=1, keepdims=True), np.ones(len(scores))])


@dataclass(frozen=True, eq=False)
class _Problem:
    """A batch and validation on the same cells: the folds of leaves, or else predicted classes."""

    validation: Multiclass
    batch: Floats
    size: float
    shares: Floats  # [class, cell]
    is_scored: bool

    @classmethod
    def of(cls, histogram: Histogram, validation: Multiclass, flags_only: bool) -> _Problem:
        count, partition = len(validation.names), validation.partition
        hard, leaves = np.split(histogram.dense_shares()[: partition.size], [count])
        if flags_only or hard.any():
            predicted = hard + leaves.reshape(count, -1).sum(axis=1)
            return cls(validation, predicted, histogram.size, validation.confusion, False)
        return cls(validation, np.repeat(leaves / 2, 2), histogram.size, validation.shares, True)

    def chances(self, rates: Floats) -> Floats:
        """[cell, class]: the probability of each class at these rates."""
        if self.is_scored:
            return self.validation.calibrated(self.validation.scores, rates)
        joint = self.shares.T * rates + 1e-9
        return joint / joint.sum(axis=1, keepdims=True)

    def solved(self, tuned: Floats, at: Floats | None = None) -> tuple[Floats, Floats, Floats]:
        """The unconstrained rates, and their covariances from the batch and from validation."""
        count, sizes = len(tuned), self.validation.sizes
        statistic = self.validation.cross_fitted(tuned) if self.is_scored else np.eye(count)
        # The ridge keeps classes that cannot be told apart at a huge variance, and not at none.
        means = self.shares @ statistic * (1 - 1e-6) + 1e-6 * np.eye(count)
        values = statistic @ np.linalg.inv(means)  # each cell's own estimate of the rates
        rates = self.batch @ values
        at = _inside(rates) if at is None else at
        # Each class gets one more row, spread like all rows, for what validation has not shown.
        shares = self.validation.smoothed if self.is_scored else self.shares
        unseen = 0.99 * shares.mean(axis=0) + 0.01 / shares.shape[1]  # no cell is impossible
        padded = (sizes[:, None] * shares + unseen) / (sizes[:, None] + 1)
        centres = padded @ values

        def covariance(weights: Floats) -> Floats:
            return (values.T * (weights @ padded)) @ values - (centres.T * weights) @ centres

        return rates, covariance(at / self.size), covariance(at**2 / sizes)


def class_rates(
    histogram: Histogram,
    validation: Multiclass,
    digest: str,
    confidence: float,
    flags_only: bool = False,
) -> list[Estimated]:
    problem, count = _Problem.of(histogram, validation, flags_only), len(validation.names)
    rates = validation.prevalence
    for _ in range(3):
        # The best statistic weighs each class by what it adds to the variance, on both sides.
        weights = rates / problem.size + rates**2 / validation.sizes
        unclipped, sampling, shared = problem.solved(_evened(weights / weights.sum()), rates)
        rates = _on_simplex(unclipped, sampling + shared)
    chi_square, freedom = _lack_of_fit(problem, rates)
    fits = overdispersion(chi_square, freedom) == 0 if freedom else None
    variances = np.diag(sampling + shared) + rates * (1 - rates) / problem.size
    reach = normal_quantile(confidence) * np.sqrt(variances)
    lows = np.minimum(np.minimum(unclipped - reach, 1 - reach / 2), rates)
    highs = np.maximum(np.maximum(unclipped + reach, reach / 2), rates)
    predicted = problem.batch.reshape(count, -1).sum(axis=1)
    joint = (problem.batch[:, None] * problem.chances(rates)).reshape(count, -1, count).sum(axis=1)
    hits = np.minimum(rates * np.diag(joint) / np.maximum(joint.sum(axis=0), 1e-12), predicted)
    calibrated = problem.batch @ problem.chances(validation.prevalence)
    found = []
    for k, name in enumerate(validation.names):
        others = [a if b == name else b for a, b in validation.indistinct if name in (a, b)]
        named = ", ".join(map(repr, others[:5])) or "a mix of the other classes"
        doubt = (
            f"Validation cannot tell {name!r} from {named}, so only "
            "their sum is well known. Merge them, or validate on more rows."
        )
        estimate = Estimate(
            prevalence=float(rates[k]),
            low=clipped(lows[k]),
            high=clipped(highs[k]),
            unclipped=float(rates[k]),
            apparent=float(predicted[k]),
            rows=histogram.rows,
            method="efficient" if problem.is_scored else "rogan-gladen",
            fits=fits,
            warnings=(MISFIT,) * (fits is False) + (doubt,) * bool(others or shared[k, k] > 1),
            precision=float(hits[k] / predicted[k]) if predicted[k] else None,
            missed=float((rates[k] - hits[k]) * histogram.total),
        )
        error = math.sqrt(max(shared[k, k], 0) / (rates[k] ** 2 + (1 - rates[k]) ** 2))
        shift = Shift(
            model=digest[:7] + ("s" if problem.is_scored else "f"),
            adjusted=float(rates[k]),
            calibrated=float(calibrated[k]),
            size=problem.size,
            sampling_variance=max(float(sampling[k, k]), 0),
            validation_errors=(error, error),
            chi_square=chi_square,
            degrees_of_freedom=freedom,
        )
        found.append(Estimated(estimate, shift))
    return found


def fixed_class_rates(histogram: Histogram, validation: Multiclass) -> tuple[Floats, Floats]:
    """Rates and their sampling variances by one statistic, whose error cancels between batches."""
    tuned = _evened(validation.prevalence)
    rates, sampling, _ = _Problem.of(histogram, validation, False).solved(tuned)
    return rates, np.maximum(np.diag(sampling), 0)


def _evened(shares: Floats) -> Floats:
    """A statistic that is tuned to extreme shares has long tails, which validation may miss."""
    return 0.8 * shares + 0.2 / len(shares)


def _inside(rates: Floats) -> Floats:
    positive = np.maximum(rates, 1e-4)
    return positive / positive.sum()


def _on_simplex(unclipped: Floats, covariance: Floats) -> Floats:
    """The posterior mode, given a normal estimate and Perks's weak Dirichlet prior."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    count = len(unclipped)
    precision = np.linalg.inv(covariance + 1e-14 * np.eye(count) + 1 / count)

    def loss(logits: Floats) -> tuple[float, Floats]:
        logs = log_softmax(logits)
        rates = np.exp(logs)
        pull = precision @ (rates - unclipped)
        slope = rates * pull - 1 / count
        return (rates - unclipped) @ pull / 2 - logs.mean(), slope - rates * slope.sum()

    start = _inside(np.clip(unclipped, np.sqrt(np.abs(np.diag(covariance))).clip(max=1) / 2, 1))
    return np.exp(log_softmax(minimize(loss, np.log(start), jac=True, method="L-BFGS-B").x))


def _lack_of_fit(problem: _Problem, rates: Floats) -> tuple[float, int]:
    """Minimum chi-square per degree of freedom, on up to four cells for each predicted class."""
    validation, count = problem.validation, len(rates)
    rows = min(problem.size, validation.sizes.sum())
    depth = min(int(math.log2(max(rows / count / _ROWS_PER_CELL, 1))), 2)
    if not (problem.is_scored and depth):
        return 0.0, 0
    batch = problem.batch.reshape(count << depth, -1).sum(axis=1)
    shares = problem.shares.reshape(count, count << depth, -1).sum(axis=2)
    sizes = validation.sizes[:, None]
    smoothed = validation.smoothed.reshape(count, len(batch), -1).sum(axis=2)
    padded = (sizes * smoothed + 4 / len(batch)) / (sizes + 4)
    # Poisson variances serve, since a free total takes up what a multinomial's would not have.
    errors = np.sqrt((rates / problem.size + rates**2 / validation.sizes) @ padded)
    design, found = shares.T / errors[:, None], batch / errors
    residual = found - design @ np.linalg.lstsq(design, found)[0]
    freedom = int((shares.any(axis=0) | (batch > 0)).sum()) - count
    return (float(residual @ residual) / freedom, freedom) if freedom > 0 else (0.0, 0)
