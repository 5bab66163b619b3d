"""Simulated streams of batches whose rows are drawn from a real model's held-out scores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from benchmarks.data import Scored
from prevops._base import BINS, BatchSummary, Histogram, bin_of
from prevops._drift import RECENT, DriftResult, DriftSettings, ModelSlice, detect, estimate_rows
from prevops._drift.baseline import needed
from prevops._estimation import Validation, validation_from_counts, validation_from_scores

RATE, VALIDATION_ROWS = 0.05, 2_000
BASELINE, LIVE, CHANGE_AT = 28, 120, 42  # the change comes with the 15th batch after the baseline
START = datetime(2025, 1, 1, tzinfo=UTC)

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Shape:
    """How a stream varies while nothing changes. Sizes of variation are in logits."""

    rows: int
    between_sd: float = 0.0
    persistence: float = 0.6
    uneven: bool = False
    weekend: float = 0.0
    heavy_tails: bool = False
    outlying_day: float = 0.0  # added to one batch of the baseline
    daily_cycle: float = 0.0
    step: timedelta = timedelta(days=1)
    missing: float = 0.0  # the share of batches that never come
    counts_only: bool = False
    new_model_every: int = 0


PROTOCOL = {
    "independent, 1,000 rows": Shape(1_000),
    "independent, 100,000": Shape(100_000),
    "varying, 1,000": Shape(1_000, between_sd=0.1),
    "varying, 100,000": Shape(100_000, between_sd=0.1),
    "uneven sizes, about 1,000": Shape(1_000, uneven=True),
    "weekly pattern, 10,000": Shape(10_000, weekend=0.35),
    "all together, about 10,000": Shape(10_000, between_sd=0.1, uneven=True, weekend=0.35),
}
OTHERS = {
    "heavy tails (t, 3 degrees)": Shape(10_000, between_sd=0.1, persistence=0, heavy_tails=True),
    "one outlying day in the baseline": Shape(10_000, between_sd=0.1, outlying_day=1.5),
    "slow variation (correlation 0.9)": Shape(10_000, between_sd=0.1, persistence=0.9),
    "large variation (0.3)": Shape(10_000, between_sd=0.3),
    "counts only": Shape(10_000, between_sd=0.1, counts_only=True),
    "a new model every 20 batches": Shape(10_000, between_sd=0.1, new_model_every=20),
    "a third of the days missing": Shape(10_000, between_sd=0.1, weekend=0.35, missing=1 / 3),
    "hourly, with a daily cycle": Shape(
        10_000, between_sd=0.1, daily_cycle=0.3, step=timedelta(hours=1)
    ),
    "weekly batches": Shape(10_000, between_sd=0.1, step=timedelta(weeks=1)),
    "tiny batches, 50 rows": Shape(50),
}


class Population:
    """Each class's scores as a histogram, from which a batch of any size is one quick draw."""

    def __init__(self, rows: Scored) -> None:
        self.rows = rows
        self.distinct, codes = np.unique(rows.scores, return_inverse=True)
        self._bins = bin_of(self.distinct)
        self._flags = self.distinct >= 0.5
        self._classes = [codes[rows.labels], codes[~rows.labels]]
        self._shares = [np.bincount(c, minlength=len(self._bins)) / len(c) for c in self._classes]

    def counts(self, rng: np.random.Generator, rows: int, rate: float) -> NDArray[np.int64]:
        """How many of a batch's rows have each distinct score."""
        if rows > 3 * len(self._bins):
            return rng.multinomial(rows, rate * self._shares[0] + (1 - rate) * self._shares[1])
        positives = rng.binomial(rows, rate)
        drawn = map(rng.choice, self._classes, (positives, rows - positives))
        return np.bincount(np.concatenate(list(drawn)), minlength=len(self._bins))

    def histogram(self, counts: NDArray[np.int64]) -> Histogram:
        dense = np.bincount(self._bins, counts, BINS)
        return Histogram.from_dense(dense, int(counts[self._flags].sum()))

    def validation(self, rng: np.random.Generator, *, counts_only: bool = False) -> Validation:
        rows, _ = self.rows.split(rng, VALIDATION_ROWS)
        if not counts_only:
            return validation_from_scores(rows.labels, rows.scores, threshold=0.5)
        tn, fp, fn, tp = np.bincount(2 * rows.labels + (rows.scores >= 0.5))
        return validation_from_counts(tp=tp, fn=fn, tn=tn, fp=fp, threshold=0.5)


class Stream:
    """One seeded draw of a shape. Its batches before a change are those of the stable stream."""

    def __init__(self, population: Population, shape: Shape, seed: Sequence[int]) -> None:
        self.population, self.shape, self.seed = population, shape, seed
        rng, length = np.random.default_rng(seed), BASELINE + LIVE
        steps = rng.integers(7) + np.cumsum(rng.geometric(1 - shape.missing, length))
        self.times = [START + int(step) * shape.step for step in steps]
        self.sizes = np.full(length, shape.rows)
        if shape.uneven:
            self.sizes = np.ceil(shape.rows * rng.lognormal(0, 1, length)).astype(int)
        self.logits = shape.between_sd * noise(rng, steps[-1] + 1, shape)[steps]
        self.logits += [shape.weekend * (time.weekday() >= 5) for time in self.times]
        self.logits += [shape.daily_cycle * np.sin(np.pi * time.hour / 12) for time in self.times]
        self.outlier = int(rng.integers(BASELINE)) if shape.outlying_day else None
        if self.outlier is not None:
            self.logits[self.outlier] += shape.outlying_day
        self._histograms: list[Histogram] = []
        self._models = [
            population.validation(rng, counts_only=shape.counts_only)
            for _ in range(length // (shape.new_model_every or length) + 1)
        ]

    def counts(self, batch: int, rate: float) -> NDArray[np.int64]:
        rng = np.random.default_rng([*self.seed, batch + 1])
        return self.population.counts(rng, self.sizes[batch], shifted(rate, self.logits[batch]))

    def judged(
        self, rate: Callable[[int], float], earlier: Sequence[DriftResult] = ()
    ) -> Iterator[DriftResult]:
        """The judgements that follow `earlier`, where `rate` gives each batch's underlying rate."""
        seen = list(earlier)
        for batch in range(len(seen), len(self.times)):
            model = self._models[batch // (self.shape.new_model_every or len(self.times))]
            parts = [
                ModelSlice(
                    model, BatchSummary(self.population.histogram(self.counts(batch, rate(batch))))
                )
            ]
            before = needed(seen)
            recent = self._histograms[-RECENT:] if self.shape.counts_only else []
            rows = estimate_rows(parts, before, recent)
            self._histograms.append(parts[0].scan.whole)
            seen.append(detect(str(batch), self.times[batch], rows, before, DriftSettings()))
            yield seen[-1]


def noise(rng: np.random.Generator, length: int, shape: Shape) -> Floats:
    """An AR(1) series of variance 1."""
    series = (
        rng.standard_t(3, length) / np.sqrt(3) if shape.heavy_tails else rng.normal(size=length)
    )
    for step in range(1, length):
        series[step] *= np.sqrt(1 - shape.persistence**2)
        series[step] += shape.persistence * series[step - 1]
    return series


def shifted(rate: float, logits: float) -> float:
    return 1 / (1 + (1 - rate) / rate * float(np.exp(-logits)))
