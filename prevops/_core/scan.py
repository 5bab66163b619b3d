"""What one pass over a batch's rows leaves behind."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from prevops._core.histogram import Histogram

MAX_SEGMENT_VALUES = 200  # per column


@dataclass(frozen=True)
class Segment:
    """The rows that share one value of one column. The value is None where the cell is empty."""

    column: str
    value: str | None

    def __str__(self) -> str:
        return f"{self.column} is empty" if self.value is None else f"{self.column}={self.value}"


@dataclass(frozen=True)
class Scan:
    """The rows that one model version scored in a batch, as a whole and per segment. Scans add."""

    whole: Histogram
    segments: Mapping[Segment, Histogram] = field(default_factory=dict)
    missing: int = 0  # rows without a score, which the histograms leave out

    def __add__(self, other: Scan) -> Scan:
        segments = dict(self.segments)
        for segment, histogram in other.segments.items():
            segments[segment] = segments[segment] + histogram if segment in segments else histogram
        return Scan(self.whole + other.whole, segments, self.missing + other.missing)
