"""A monitor fed with simulated batches, for the tests of drift."""

from datetime import UTC, datetime, timedelta

import numpy as np

from prevops._base import BatchSummary, Histogram, Segment
from prevops._drift import DriftSettings, ModelSlice, detect, estimate_rows
from prevops._drift.baseline import needed
from prevops._estimation import validation_from_counts

MONDAY = datetime(2025, 1, 6, tzinfo=UTC)


class Model:
    """A classifier of known error rates, and one draw of its validation."""

    def __init__(self, recall=0.8, specificity=0.97, *, seed=0, positives=500, negatives=1500):
        self.recall, self.specificity = recall, specificity
        rng = np.random.default_rng(seed)
        tp, tn = rng.binomial(positives, recall), rng.binomial(negatives, specificity)
        self.validation = validation_from_counts(tp=tp, fn=positives - tp, tn=tn, fp=negatives - tn)

    def histogram(self, rng, rate, rows):
        flagged = rng.binomial(rows, rate * self.recall + (1 - rate) * (1 - self.specificity))
        scores = np.array([0.0, 1.0])
        return Histogram.of(scores, scores > 0, np.array([rows - flagged, flagged]))


class Monitor:
    """Batches are named by their number. `step` is None for batches without times."""

    def __init__(self, seed=0, *, model=None, step=timedelta(days=1), **settings):
        self.rng = np.random.default_rng(seed)
        self.model = model or Model()
        self.step = step
        self.settings = DriftSettings(**settings)
        self.results = []

    @property
    def last(self):
        return self.results[-1]

    @property
    def time(self):
        return self.step and MONDAY + len(self.results) * self.step

    def judge(self, parts, accept=False):
        name, earlier = str(len(self.results)), needed(self.results)
        self.results.append(
            detect(
                name,
                self.time,
                estimate_rows(parts, earlier),
                earlier,
                self.settings,
                accept=accept,
            )
        )
        return self.last

    def part(self, rate, rows=20_000, model=None):
        model = model or self.model
        return ModelSlice(model.validation, BatchSummary(model.histogram(self.rng, rate, rows)))

    def feed(self, rates, rows=20_000, *, accept=False):
        """The first letter of each batch's status."""
        judged = [
            self.judge([self.part(rate, rows)], accept and not i) for i, rate in enumerate(rates)
        ]
        return "".join(result.whole.status[0] for result in judged)

    def feed_segments(self, segments, batches=1, *, accept=False):
        """`segments` maps a country to its rate and rows. Gives each batch's drifted ones."""
        drifted = []
        for batch in range(batches):
            parts = {
                Segment("country", value): self.model.histogram(self.rng, *cell)
                for value, cell in segments.items()
            }
            first, *rest = parts.values()
            scan = BatchSummary(sum(rest, first), parts)
            rows = self.judge([ModelSlice(self.model.validation, scan)], accept and not batch).rows
            drifted.append({row.segment.value for row in rows[1:] if row.status == "drifted"})
        return drifted


def learned(seed=0, rate=0.05, rows=20_000, **options):
    monitor = Monitor(seed, **options)
    assert monitor.feed([rate] * 35, rows) == "l" * 28 + "s" * 7
    return monitor
