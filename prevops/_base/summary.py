"""Score histograms for a batch and its segments, and a fingerprint of them."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from prevops._base.histogram import Cutoff, Histogram

MAX_SEGMENT_VALUES = 200  # per column; past it, the smaller segments are pooled
POOLED = " (all other values)"  # real values are stripped, so none starts with a space

_COUNTERS = 10_000


@dataclass(frozen=True)
class Segment:
    """The rows that share one value of one column. The value is None where the cell is empty."""

    column: str
    value: str | None

    def __str__(self) -> str:
        if self.value == POOLED:
            return f"{self.column}{POOLED}"
        return f"{self.column} is empty" if self.value is None else f"{self.column}={self.value}"


@dataclass(frozen=True)
class ValueCounts:
    """Rows per value of a column, in bounded memory: a Misra-Gries summary. Summaries add.

    Counts are exact up to 10,000 distinct values. Past that they are too low, but every value
    with more than one row in 10,000 is still listed.
    """

    counts: Counter[str | None] = field(default_factory=Counter)
    rows: int = 0

    @property
    def is_exact(self) -> bool:
        return self.counts.total() == self.rows

    def __add__(self, other: ValueCounts) -> ValueCounts:
        counts = self.counts + other.counts
        if len(counts) > _COUNTERS:
            floor = sorted(counts.values())[-_COUNTERS - 1]
            counts = Counter({value: n - floor for value, n in counts.items() if n > floor})
        return ValueCounts(counts, self.rows + other.rows)

    def largest(self) -> frozenset[str]:
        """The values that keep a segment of their own, given exact counts of the common ones."""
        sizes = {value: n for value, n in self.counts.items() if value is not None}
        if self.is_exact and len(sizes) <= MAX_SEGMENT_VALUES:
            return frozenset(sizes)
        common = sorted((-n, value) for value, n in sizes.items() if n * _COUNTERS > self.rows)
        return frozenset(value for _, value in common[:MAX_SEGMENT_VALUES])


@dataclass(frozen=True)
class BatchSummary:
    """The rows that one model version scored, as a whole and per segment. Summaries add."""

    whole: Histogram
    segments: Mapping[Segment, Histogram] = field(default_factory=dict)
    missing: int = 0  # rows without a score, which the histograms leave out

    def __add__(self, other: BatchSummary) -> BatchSummary:
        segments = dict(self.segments)
        for segment, histogram in other.segments.items():
            segments[segment] = segments[segment] + histogram if segment in segments else histogram
        return BatchSummary(self.whole + other.whole, segments, self.missing + other.missing)


@dataclass(frozen=True, kw_only=True)
class Fingerprint:
    """Tells other content from a copy, whatever its compression, metadata and order of rows."""

    scores: str
    cutoffs: str
    flagged: int

    def same_content(self, other: Fingerprint) -> bool:
        """Another model's threshold flags other rows of the same content."""
        same_flags = self.flagged == other.flagged or self.cutoffs != other.cutoffs
        return self.scores == other.scores and same_flags


def digest(value: Any) -> str:
    """A short hash of plain values that is the same on every machine."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def fingerprint(
    scans: Mapping[str | None, BatchSummary], cutoffs: Mapping[str | None, Cutoff]
) -> Fingerprint:
    parts = [digest([version, _of(scan.whole), scan.missing]) for version, scan in scans.items()]
    parts += [
        digest([version, segment.column, segment.value, _of(histogram)])
        for version, scan in scans.items()
        for segment, histogram in scan.segments.items()
    ]
    return Fingerprint(
        scores=digest(sorted(parts)),
        cutoffs=digest(sorted((cutoff.threshold, cutoff.strict) for cutoff in cutoffs.values())),
        flagged=sum(scan.whole.flagged for scan in scans.values()),
    )


def _of(histogram: Histogram) -> str:
    content = histogram.bins.astype("<i8").tobytes() + histogram.counts.astype("<i8").tobytes()
    if histogram.weights is not None:  # sums of floats depend a little on the order of the rows
        content += f"{histogram.total:.9g} {histogram.shares @ histogram.bins:.9g}".encode()
    return hashlib.sha256(content).hexdigest()
