"""How a series varies while nothing changes, and how far its last batches lie from that.

    observation = level + seasonal effects + the model's offset + AR(1) noise + sampling error

The effects are fitted by weighted least squares with a ridge penalty. Sampling variance is known.
The between-batch variance and its autocorrelation are estimated from the baseline.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prevops._base import Floats
from prevops._drift.result import Observation
from prevops._drift.series import Point

Mask = NDArray[np.bool_]

# Priors. Standard deviations are shares of the rarer class's normal rate.
SEASONAL_SD = 0.25
BETWEEN_BATCH_SD, VARIANCE_PRIOR_BATCHES = 0.1, 3
AUTOCORRELATION, AUTOCORRELATION_PRIOR_BATCHES = 0.4, 10
MAX_AUTOCORRELATION = 0.8
OUTLIER_LEVEL = 0.01  # of Grubbs's test
_FLAT = 1e3  # the standard deviation of a prior that says nothing


@dataclass(frozen=True, eq=False)
class Differences:
    """Weighted sums of a series that are 0 on average while nothing changes."""

    size: Floats
    error: Floats  # the standard error
    degrees_of_freedom: Floats

    @property
    def p_value(self) -> Floats:
        from scipy.special import stdtr

        return 2 * stdtr(self.degrees_of_freedom, -np.abs(self.size) / self.error)


@dataclass(frozen=True, eq=False)
class Regression:
    """A series in time order, with the noise of its baseline."""

    points: Sequence[Point]
    values: Floats
    reported: Floats  # the adjusted prevalence, unclipped
    normal: float  # the baseline's adjusted prevalence
    unit: float  # the rarer class's normal rate
    design: Floats  # [batch, effect], scaled so that each effect's prior variance is 1
    clock: Floats  # each batch's time, in the usual steps between batches
    class_variances: Floats  # [class, batch]
    rows: Floats
    sampling: Floats
    between: float  # the between-batch variance
    autocorrelation: float
    degrees_of_freedom: float
    slope: float  # how far the adjusted prevalence moves when the observation moves by 1

    @property
    def weights(self) -> Floats:
        return 1 / (self.sampling + self.between)

    def last(self, lengths: Sequence[int] | NDArray[np.int64]) -> Mask:
        """For each length, the window of so many last batches."""
        count = len(self.points)
        return np.arange(count) >= count - np.asarray(lengths)[:, None]

    def means(self, windows: Mask) -> Floats:
        weights = windows * self.weights
        return weights / weights.sum(axis=1, keepdims=True)

    def predictions(self, windows: Mask, references: Mask) -> Floats:
        """The weights by which each reference's batches predict its window's mean."""
        weights, (batches, effects) = references * self.weights, self.design.shape
        products = (self.design[:, :, None] * self.design[:, None, :]).reshape(batches, -1)
        normal_matrix = (weights @ products).reshape(-1, effects, effects) + np.eye(effects)
        target = self.means(windows) @ self.design
        return np.linalg.solve(normal_matrix, target[:, :, None])[:, :, 0] @ self.design.T * weights

    def contrasts(self, windows: Mask, references: Mask) -> Floats:
        """Each window's mean, less its prediction."""
        return self.means(windows) - self.predictions(windows, references)

    def differences(self, contrasts: Floats) -> Differences:
        size = contrasts @ self.values
        # Counts are skewed. Their variance a third of the way to the new rate allows for that.
        moved = np.clip(self.normal + size[:, None] / 3, 0, 1)
        skewed = _sampling_variance(self.class_variances, self.rows, moved)
        sampling = np.where(contrasts > 0, np.maximum(skewed, self.sampling), self.sampling)
        between, decay = (contrasts**2).sum(axis=1), math.log(max(self.autocorrelation, 1e-9))
        for lag in range(1, min(math.ceil(-4 / decay), len(self.clock))):  # the rest is under 2%
            correlation = np.exp(decay * np.abs(self.clock[lag:] - self.clock[:-lag]))
            between += 2 * (contrasts[:, lag:] * contrasts[:, :-lag]) @ correlation
        between = self.between * np.maximum(between, 1e-12)
        effects = ((contrasts @ self.design) ** 2).sum(axis=1)
        variance = (contrasts**2 * sampling).sum(axis=1) + between + effects
        satterthwaite = self.degrees_of_freedom * (variance / between) ** 2
        return Differences(size, np.sqrt(variance), satterthwaite)


def fit(
    points: Sequence[Point], observations: Sequence[Observation], baseline: Mask, former: Mask
) -> Regression:
    """`former` marks batches from before an accept: they share the noise, but not the level."""
    values = np.array([observation.value for observation in observations])
    reported = np.array([point.row.best.unclipped for point in points])
    if correction := points[-1].correction:
        # What labels have taught since applies to the earlier batches too, and is no change.
        model = points[-1].model
        reported += correction * np.array(
            [not (p.row.labels or p.correction) and p.model == model for p in points]
        )
    rows = np.array([point.size for point in points], dtype=np.float64)
    class_variances = np.array([observation.noise for observation in observations]).T

    rate, former_rate = (_level(reported, rows, batches) for batches in (baseline, former))
    sampling = _sampling_variance(class_variances, rows, np.where(former, former_rate, rate))
    errors = _validation_errors(observations, rate)
    offsets = _model_offsets(errors, values - reported)
    # Near 0 or 1, the errors of sampling and of validation hide how near the rate is.
    hidden = math.sqrt(sampling.min() + (errors**2).sum(axis=1).max())
    unit = math.hypot(min(rate, 1 - rate), 1.5 * hidden)
    clock, seasons = _calendar(points)
    levels = np.column_stack([np.ones(len(points)), former]) * _FLAT
    design = np.hstack([levels, seasons * SEASONAL_SD * unit, offsets])

    learned = np.flatnonzero(baseline | former)
    while True:
        between, residuals, free = _between_batch_variance(
            np.column_stack([values, reported])[learned], design[learned], sampling[learned], unit
        )
        variances = sampling[learned] + between
        outlier = _outlier(residuals[:, 0] / np.sqrt(variances))
        if outlier is None or len(learned) < 0.9 * (baseline | former).sum():
            break
        sampling[learned[outlier]] += 100 * residuals[outlier, 0] ** 2
        learned = np.delete(learned, outlier)

    autocorrelation = _autocorrelation(residuals[:, 0], variances, between, clock[learned])
    independent = free * (1 - autocorrelation**2) / (1 + autocorrelation**2)
    scatter = (residuals**2 / variances[:, None]).sum(axis=0) + 1
    return Regression(
        points=points,
        values=values,
        reported=reported,
        normal=rate,
        unit=unit,
        design=design,
        clock=clock,
        class_variances=class_variances,
        rows=rows,
        sampling=sampling,
        between=between,
        autocorrelation=autocorrelation,
        degrees_of_freedom=independent + VARIANCE_PRIOR_BATCHES,
        slope=math.sqrt(scatter[1] / scatter[0]),
    )


def _level(reported: Floats, rows: Floats, batches: Mask) -> float:
    """The rate of the median row, which neither an outlier nor tiny batches can move."""
    if not batches.any():
        return 0.0
    order = np.argsort(reported[batches])
    below = np.cumsum(rows[batches][order])
    ends = np.searchsorted(below, below[-1] / 2 + np.array([-0.25, 0.25]))
    return float(np.clip(reported[batches][order][ends].mean(), 0, 1))


def _sampling_variance(class_variances: Floats, rows: Floats, rate: Floats) -> Floats:
    variance = (1 - rate) * class_variances[0] + rate * class_variances[1]
    # Where nothing has been flagged yet, the rate may still be one row in all those seen.
    return np.maximum(variance + rate * (1 - rate) / rows, 1 / (rows * rows.sum()))


def _validation_errors(observations: Sequence[Observation], rate: float) -> Floats:
    """[batch, model]: the standard error that each model's validation adds at this rate."""
    columns: dict[str, int] = {}
    found = [
        (position, columns.setdefault(key, len(columns)), negatives, positives)
        for position, observation in enumerate(observations)
        for key, negatives, positives in observation.models
    ]
    errors = np.zeros((len(observations), len(columns)))
    if found:
        positions, models, of_negatives, of_positives = map(np.array, zip(*found, strict=True))
        errors[positions, models] = np.hypot((1 - rate) * of_negatives, rate * of_positives)
    return errors


def _model_offsets(errors: Floats, gaps: Floats) -> Floats:
    """For each model, how far its observations may lie from the true rate, all alike.

    That is its validation's error and, where label shift fails, the gap between its observations
    and its adjusted prevalence. With one model the offset cancels in every difference.
    """
    largest = errors.max(axis=0)
    shares = errors / np.where(largest, largest, 1)
    return shares * np.hypot(largest, gaps @ shares / np.maximum(shares.sum(axis=0), 1))


def _calendar(points: Sequence[Point]) -> tuple[Floats, Floats]:
    """The batches' times in steps, and the seasonal effects that such steps can show."""
    days = np.array([point.time.timestamp() / 86_400 for point in points if point.time])
    gaps = np.diff(days)
    if len(days) < len(points) or not (gaps > 0).any():
        return np.array([float(point.number) for point in points]), np.empty((len(points), 0))
    step = float(np.median(gaps[gaps > 0]))
    seasons = [np.array([point.weekend and step < 5 for point in points], dtype=np.float64)]
    if step < 0.75:
        angle = 2 * np.pi * days
        seasons += [np.sin(angle), np.cos(angle), np.sin(2 * angle) / 2, np.cos(2 * angle) / 2]
    return days / step, np.column_stack(seasons)


def _between_batch_variance(
    series: Floats, design: Floats, sampling: Floats, unit: float
) -> tuple[float, Floats, float]:
    """By the method of moments, on the first series.

    Also gives each series' residuals, scaled up for leverage, and their degrees of freedom.
    """
    prior = between = (BETWEEN_BATCH_SD * unit) ** 2
    usual = np.median(sampling)
    for _ in range(3):
        weighted = design.T / (sampling + between)
        solved = np.linalg.solve(weighted @ design + np.eye(design.shape[1]), weighted)
        free = np.maximum(1 - (design * solved.T).sum(axis=1), 1e-9)
        residuals = (series - design @ (solved @ series)) / np.sqrt(free)[:, None]
        weights = free * ((usual + between) / (sampling + between)) ** 2
        excess = max(float(weights @ (residuals[:, 0] ** 2 - sampling)), 0.0)
        between = (excess + VARIANCE_PRIOR_BATCHES * prior) / (
            weights.sum() + VARIANCE_PRIOR_BATCHES
        )
    return between, residuals, float(free.sum())


def _outlier(standardized: Floats) -> int | None:
    """The batch that Grubbs's test rejects, if there is one."""
    from scipy.special import stdtr

    count, worst = len(standardized), int(np.abs(standardized).argmax())
    if count < 5:
        return None
    others = ((standardized**2).sum() - standardized[worst] ** 2 * count / (count - 1)) / (
        count - 2
    )
    t = abs(standardized[worst]) / math.sqrt(max(others, 1e-9))
    far = abs(standardized[worst]) > 2 and 2 * count * stdtr(count - 2, -t) < OUTLIER_LEVEL
    return worst if far else None


def _autocorrelation(residuals: Floats, variances: Floats, between: float, clock: Floats) -> float:
    """Of neighbouring batches' noise. A pair counts by how little of it is sampling error."""
    neighbours = np.diff(clock) < 1.5
    weights = neighbours * between**2 / (variances[1:] * variances[:-1])
    products = weights @ (residuals[1:] * residuals[:-1]) / between
    prior = AUTOCORRELATION_PRIOR_BATCHES
    estimate = (products + prior * AUTOCORRELATION) / (weights.sum() + prior)
    return float(np.clip(estimate, 0, MAX_AUTOCORRELATION))
