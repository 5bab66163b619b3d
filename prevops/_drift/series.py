"""The whole batch, or one segment, followed over time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from prevops._drift.result import Observation, SegmentResult
from prevops._estimation import Estimate, clipped


@dataclass(eq=False, slots=True)
class Point:
    """The whole batch, or one segment, in one batch."""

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

    @property
    def size(self) -> float:
        """The effective number of rows."""
        return self.row.shift.size if self.row.shift else self.row.estimate.rows

    @property
    def correction(self) -> float:
        """How far earlier labels have moved its estimate."""
        row = self.row
        is_corrected = row.shift and row.estimate.method == "corrected"
        return row.estimate.prevalence - row.shift.blended if row.shift and is_corrected else 0.0

    def sampling_variance(self, rate: float) -> float:
        """The observation's variance from drawing the rows, were the prevalence `rate`."""
        if_negative, if_positive = self.observation.noise
        binomial = rate * (1 - rate) / self.size
        return (1 - rate) * if_negative + rate * if_positive + binomial


def label_observation(point: Point, labels: Estimate) -> Observation:
    """What the labels say of a batch. No validation error is in it."""
    variance = ((labels.high - labels.low) / (2 * 1.96)) ** 2
    return replace(point.observation, value=labels.unclipped, noise=(variance, variance), models=())


def points_since(points: Sequence[Point], since: str) -> Sequence[Point]:
    """All of them, where that batch is no longer among them."""
    return points[next((i for i, point in enumerate(points) if point.batch == since), 0) :]


def mean_rate(points: Sequence[Point]) -> float:
    rates = [point.row.best.prevalence for point in points]
    return clipped(np.average(rates, weights=[point.row.estimate.rows for point in points]))
