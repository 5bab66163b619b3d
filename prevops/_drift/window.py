"""A row's latest batches, set against what its baseline predicts for them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prevops._drift.baseline import Baseline
from prevops._drift.noise import Noise, noise_of
from prevops._drift.result import Change, Expected
from prevops._drift.series import Mask, Point, Series, mean_rate
from prevops._drift.steps import Forecast, Whitened
from prevops._estimation import clipped

RANGE_ERRORS = 3.0


@dataclass(frozen=True, eq=False)
class View:
    """The learned, the recent and the present batch as one series."""

    noise: Noise
    learned: Mask
    longest: int  # the longest window that has a level before it

    @classmethod
    def of(
        cls, point: Point, recent: Sequence[Point], baseline: Baseline, ended: set[Point]
    ) -> View:
        """Batches of a stretch that has `ended` are left out, and no window reaches past them."""
        own, former = set(baseline.points), set(baseline.former)
        older = sorted((own | former) - set(recent), key=lambda past: past.number)
        points = [*older, *(past for past in recent if past in own or past not in ended), point]
        normal, before = (np.array([past in held for past in points]) for held in (own, former))
        fresh = next((i for i, past in enumerate(reversed(recent)) if past in ended), len(recent))
        # A level takes two batches, or one whose noise is known from before an accept.
        level = np.flatnonzero(normal)[0 if former else 1 :]
        enough = len(level) and len(points) > 3
        longest = min(fresh + 1, len(points) - 1 - int(level[0])) if enough else 0
        return cls(noise_of(Series(points), normal, before), normal | before, longest)

    @property
    def points(self) -> Sequence[Point]:
        return self.noise.series.points

    def window(self, length: int, whitened: Whitened | None = None) -> Window:
        whitened = whitened or Whitened.of(self.noise, [length])
        return Window(self, whitened.forecast(length, self.learned))

    @cached_property
    def offset(self) -> float:
        """How far estimates lie above readings, whose transform is not tuned to the batch."""
        model = self.points[-1].model
        gaps = [point.row.best.unclipped - point.observation.value for point in self.points]
        rows = self.noise.series.rows * self.learned * [p.model == model for p in self.points]
        return float(rows @ gaps / rows.sum()) if rows.any() else 0.0


@dataclass(frozen=True, eq=False)
class Window:
    """The last batches of a view."""

    view: View
    forecast: Forecast

    @property
    def points(self) -> Sequence[Point]:
        return self.view.points[-len(self.forecast.excess) :]

    @cached_property
    def normal(self) -> float:
        """The normal level of these batches, as a reading."""
        return self.view.noise.scale.rate(self.forecast.level)

    def relative(self, excess: float) -> float:
        """An excess as a share of the rarer class's normal rate."""
        moved = self.view.noise.scale.rate(self.forecast.level + excess)
        return (moved - self.normal) / max(min(self.normal, 1 - self.normal), 1e-9)

    def change(self, since: str) -> Change:
        reference = clipped(self.normal + self.view.offset)
        return Change(
            rule="baseline", since=since, rate=mean_rate(self.points), reference=reference
        )

    def expected(self) -> Expected:
        """For the last batch alone."""
        normal, reach = self.forecast.normal[-1], RANGE_ERRORS * self.forecast.mean(-1)[1]
        low, rate, high = (
            clipped(self.view.noise.scale.rate(normal + side * reach) + self.view.offset)
            for side in (-1, 0, 1)
        )
        return Expected(rate=rate, low=low, high=high)
