"""The readings of one row over time, and which batches fall at like times of the week."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from prevops._base import Floats
from prevops._drift.result import Observation, SegmentResult
from prevops._estimation import clipped

Mask = NDArray[np.bool_]


@dataclass(eq=False, slots=True)
class Point:
    """One row in one batch."""

    batch: str
    time: datetime | None
    number: int
    row: SegmentResult
    observation: Observation

    @property
    def model(self) -> str | None:
        """The key of the model that scored most of its rows."""
        return self.observation.models[0][0] if self.observation.models else None

    @property
    def weekend(self) -> bool:
        return self.time is not None and self.time.weekday() >= 5


class Series:
    """Points in time order, as arrays."""

    def __init__(self, points: Sequence[Point]) -> None:
        self.points = points
        self.values = np.array([point.observation.value for point in points])
        self.rows = np.array([point.row.estimate.rows for point in points], dtype=np.float64)
        self._noise = np.array([point.observation.noise for point in points]).T
        times = [point.time.timestamp() / 86_400 for point in points if point.time]
        self._days = np.array(times) if len(times) == len(points) else None

    def sampling_variance(self, rate: float | Floats) -> Floats:
        """The variance of each reading from drawing its rows, were it at this rate."""
        variance = (1 - rate) * self._noise[0] + rate * self._noise[1]
        variance += rate * (1 - rate) / self.rows
        # Where nothing has been flagged yet, the rate may still be one row in all those seen.
        return np.maximum(variance, 1 / (self.rows * self.rows.sum()))

    def validation_errors(self, rate: Floats) -> Floats:
        """A column for each class of each model's validation: how its error moves each reading."""
        rate = np.clip(rate, 0, 1)
        columns: dict[str, Floats] = {}
        for position, point in enumerate(self.points):
            for key, negatives, positives in point.observation.models:
                if key not in columns:
                    columns[key] = np.zeros((len(self.points), 2))
                columns[key][position, 0] += negatives
                columns[key][position, 1] += positives
        weights = np.column_stack([1 - rate, rate])
        return np.hstack([weights * 0, *(weights * errors for errors in columns.values())])

    def model_medians(self, batches: Mask, otherwise: Floats, *, least: int) -> Floats:
        """For each batch, the median of those `batches` that share its model, if enough do."""
        medians, models = otherwise.copy(), [point.model for point in self.points]
        for model in set(models):
            own = np.array([other == model for other in models])
            if (own & batches).sum() >= least:
                medians[own] = median(self.values[own & batches])
        return medians

    @cached_property
    def lags(self) -> Floats:
        """How far apart each pair of batches is, in the usual steps between batches."""
        if self._days is not None and self._step:
            clock = self._days / self._step
        else:
            clock = np.array([point.number for point in self.points], dtype=np.float64)
        return np.abs(clock[:, None] - clock)

    @cached_property
    def weekend(self) -> Floats:
        """1 for pairs of batches that both fall on a weekend."""
        weekend = np.array([point.weekend and self.has_seasons for point in self.points])
        return np.outer(weekend, weekend).astype(np.float64)

    @cached_property
    def same_slot(self) -> Floats:
        """1 for pairs on the same weekday, or for sub-daily batches, near the same hour."""
        if self._days is None or not self.has_seasons:
            return np.zeros_like(self.lags)
        if self.sub_daily:
            return np.exp(-4 * np.sin(np.pi * (self._days[:, None] - self._days)) ** 2)
        weekday = np.floor(self._days) % 7
        return (weekday[:, None] == weekday).astype(np.float64)

    @cached_property
    def has_seasons(self) -> bool:
        return 0 < self._step < 5

    @property
    def sub_daily(self) -> bool:
        return 0 < self._step < 0.75

    @cached_property
    def _step(self) -> float:
        """The usual days between batches. 0 where they have no times."""
        gaps = np.diff(self._days) if self._days is not None else np.empty(0)
        gaps = gaps[gaps > 0]
        return median(gaps) if len(gaps) else 0.0


def median(values: Floats) -> float:
    """numpy's own takes ten times as long on a few dozen values."""
    ordered = np.sort(values)
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def points_since(points: Sequence[Point], since: str) -> Sequence[Point]:
    """All of them, where that batch is no longer among them."""
    return points[next((i for i, point in enumerate(points) if point.batch == since), 0) :]


def mean_rate(points: Sequence[Point]) -> float:
    rates = [point.row.best.unclipped for point in points]
    return clipped(np.average(rates, weights=[point.row.estimate.rows for point in points]))
