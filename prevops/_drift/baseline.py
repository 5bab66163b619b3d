"""Which batches show what is normal for a row, and how they are remembered."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from prevops._drift.result import DetectorState, DriftResult
from prevops._drift.series import Point
from prevops._estimation import LABELLED_BATCHES

RECENT = 30  # results that the next one sees, beside those remembered
ANCHORS = 7  # batches that fix the level after an accept, of a new model, or of a first weekend


@dataclass(frozen=True)
class Baseline:
    """A row's learned batches, in time order."""

    points: tuple[Point, ...] = ()
    former: tuple[Point, ...] = ()  # from before an accept
    learned: bool = False  # it has been full, though it may since have lost batches

    @classmethod
    def recalled(cls, points: Sequence[Point], remembers: Sequence[str]) -> Baseline:
        """As the last of a row's points left it. `remembers` is that point's result's."""
        memory = points[-1].row.memory
        masks = (int(memory.baseline, 16), int(memory.former, 16))
        bits = [reversed(f"{mask:b}") for mask in masks]
        names = [{n for n, bit in zip(remembers, own, strict=False) if bit == "1"} for own in bits]
        own, former = (tuple(p for p in points if p.batch in held) for held in names)
        return cls(own, former, memory.learned and bool(own))

    @property
    def batches(self) -> list[str]:
        return [point.batch for point in (*self.points, *self.former)]

    def stored(self, memory: DetectorState, remembers: Sequence[str]) -> DetectorState:
        bits = {name: 1 << bit for bit, name in enumerate(remembers)}
        baseline, former = (
            f"{sum({bits.get(point.batch, 0) for point in points}):x}"
            for points in (self.points, self.former)
        )
        return replace(memory, baseline=baseline, former=former, learned=self.learned)

    def learn(self, point: Point, size: int) -> Baseline:
        """Once it is full, it takes only the first few batches of a kind that it has not seen."""
        if point in self.points:
            return self
        if len(self.points) < size:
            full = len(self.points) + 1 == size
            return Baseline(
                (*self.points, point), () if full else self.former, self.learned or full
            )
        alike = sum((p.model, p.weekend) == (point.model, point.weekend) for p in self.points)
        if point.model is None or alike >= min(ANCHORS, size // 4 + 1):
            return self
        anchors = (*self.points[size:], point)[-2 * ANCHORS :]
        return Baseline((*self.points[:size], *anchors), learned=True)

    def without(self, points: Sequence[Point]) -> Baseline:
        left_out = set(points)
        return replace(self, points=tuple(p for p in self.points if p not in left_out))

    def accepting(self, level: Sequence[Point], size: int) -> Baseline:
        """Start again from the latest of these batches."""
        points = tuple(level[-min(ANCHORS, size - 1) :])
        older = self.without(level).points
        return Baseline(points, max(older, self.former, key=len)[:size], self.learned)


def to_remember(baselines: Iterable[Baseline], size: int) -> tuple[str, ...]:
    """The batches to keep at hand. Past a limit, the baselines that come last lose theirs."""
    names = dict.fromkeys(name for baseline in baselines for name in baseline.batches)
    return tuple(names)[: 2 * size + 2 * ANCHORS]


def needed(earlier: Sequence[DriftResult]) -> list[DriftResult]:
    """Of all results so far, in time order, those that the next one needs."""
    remembered = set(earlier[-1].remembers) if earlier else set()
    labelled = (result.batch for result in reversed(earlier) if result.whole.labels)
    remembered.update(islice(labelled, LABELLED_BATCHES))
    older = [result for result in earlier[:-RECENT] if result.batch in remembered]
    return [*older, *earlier[-RECENT:]]
