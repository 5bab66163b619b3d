"""Count chunks of rows into histograms: for each model version, whole and per segment."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from prevops._base import (
    BINS,
    MAX_SEGMENT_VALUES,
    POOLED,
    BatchSummary,
    Cutoff,
    Histogram,
    Integers,
    InvalidBatch,
    PrevopsError,
    Segment,
    Unavailable,
    ValueCounts,
    bin_of,
)
from prevops._config import SourceSettings
from prevops._scan.values import counts_in
from prevops._sources import Chunk, Scored, column, labels, names, read_scores

_SLOTS = 2 * BINS  # a row's slot is its bin among the unflagged rows or among the flagged ones

Segments = Mapping[str, Set[str] | None]  # for each column, the values not to pool, or None for all


class TooManySegments(PrevopsError):
    """Ends a scan, which starts again once the largest segments are known."""


@dataclass(frozen=True)
class Summary:
    """All that leaves a thread or a Dask worker. Summaries add."""

    scans: Mapping[str | None, BatchSummary] = field(default_factory=dict)
    # Per bin, the rows that a prediction column calls positive.
    predicted: Integers = field(default_factory=lambda: np.zeros(BINS, np.int64))
    predictions: ValueCounts = field(default_factory=ValueCounts)
    segments: frozenset[Segment] = frozenset()  # also those none of whose rows has a score

    def __add__(self, other: Summary) -> Summary:
        scans = dict(self.scans)
        for version, scan in other.scans.items():
            scans[version] = scans[version] + scan if version in scans else scan
        segments = self.segments | other.segments
        values = Counter(one.column for one in segments if one.value not in (None, POOLED))
        if max(values.values(), default=0) > MAX_SEGMENT_VALUES:
            raise TooManySegments
        predictions = self.predictions + other.predictions
        return Summary(scans, self.predicted + other.predicted, predictions, segments)


class Tally:
    """One thread's running counts."""

    def __init__(
        self, source: SourceSettings, cutoffs: Mapping[str | None, Cutoff], segments: Segments
    ) -> None:
        self._source = source
        self._cutoffs = cutoffs
        self._segments = segments
        self._versions: dict[str | None, _Counts] = {}
        self._predictions = ValueCounts()

    def add(self, chunk: Chunk) -> None:
        if chunk.faults:
            raise InvalidBatch(chunk.faults[0][1])
        if self._source.prediction and not self._source.classes:
            self._predictions += counts_in(chunk, self._source.prediction)
        for version, rows in by_version(self._source, chunk):
            if version not in self._cutoffs:
                raise changed_while_read(chunk)
            if version not in self._versions:
                self._versions[version] = _Counts(self._cutoffs[version], self._segments)
            self._versions[version].add(self._source, chunk if rows is None else chunk.take(rows))

    def summary(self) -> Summary:
        found = (
            Summary({version: counts.scan()}, counts.predicted, segments=counts.segments())
            for version, counts in self._versions.items()
        )
        return sum(found, Summary(predictions=self._predictions))


def by_version(source: SourceSettings, chunk: Chunk) -> list[tuple[str | None, Integers | None]]:
    """Each model version in a chunk, with its rows, or with None where it scored them all."""
    if not len(chunk.table):
        return []
    if source.model_version is None:
        return [(None, None)]
    codes, values = labels(column(chunk, source.model_version))
    found = names(values)
    present = np.flatnonzero(np.bincount(codes))
    if len(present) == 1:
        return [(found[present[0]], None)]
    return [(found[code], np.flatnonzero(codes == code)) for code in present]


def changed_while_read(chunk: Chunk) -> Unavailable:
    return Unavailable(f"{chunk.origin}: rows of another model version arrived while it was read.")


class _Counts:
    def __init__(self, cutoff: Cutoff, segments: Segments) -> None:
        self._cutoff = cutoff
        self._segments = {name: _SegmentCounts(name, kept) for name, kept in segments.items()}
        self._rows = np.zeros(BINS, np.int64)
        self._flagged = self._missing = 0
        self._general: BatchSummary | None = None
        self.predicted = np.zeros(BINS, np.int64)

    def add(self, source: SourceSettings, chunk: Chunk) -> None:
        scored = read_scores(source, chunk)
        counts = chunk.counts
        kept = slice(None) if scored.missing is None else ~scored.missing
        if scored.missing is not None:
            self._missing += _count(scored.missing, counts)
            counts = None if counts is None else counts[kept]
        scores = scored.scores[kept]
        if source.classes or source.weight:
            self._add_slowly(chunk, scored, kept, counts)
            return
        flags = self._cutoff.flags(scores) if scored.flags is None else scored.flags[kept]
        bins = bin_of(scores, scored.within)

        if scored.flags is not None:
            self.predicted += _per_bin(bins[flags], None if counts is None else counts[flags])
        if not self._segments:  # else the whole is the sum of any one column's segments
            self._rows += _per_bin(bins, counts)
            self._flagged += _count(flags, counts)
            return
        np.add(bins, flags * np.int16(BINS), out=bins)
        for segment in self._segments.values():
            slots = segment.starts_of_rows(chunk)[kept]
            slots += bins
            segment.count(slots, counts)

    def _add_slowly(self, chunk: Chunk, scored: Scored, kept: Any, counts: Integers | None) -> None:
        """Weights and class scores need more than one count for each bin."""
        scores, weights = scored.scores[kept], scored.weights
        weights = None if weights is None else weights[kept]
        if partition := self._cutoff.partition:
            bins, flags = partition.cells(scores), np.zeros(len(scores), bool)
        else:
            bins = bin_of(scores)
            flags = self._cutoff.flags(scores) if scored.flags is None else scored.flags[kept]
            self.predicted += 0 if scored.flags is None else _per_bin(bins[flags], None)

        def histogram(rows: Any) -> Histogram:
            own_counts, own_weights = (None if v is None else v[rows] for v in (counts, weights))
            return Histogram.of_bins(bins[rows], flags[rows], own_counts, own_weights)

        segments = {}
        for name, segment in self._segments.items():
            starts = segment.starts_of_rows(chunk)[kept]
            for value, start in segment.starts.items():
                if len(rows := np.flatnonzero(starts == start)):
                    segments[Segment(name, value)] = histogram(rows)
        found = BatchSummary(histogram(slice(None)), segments)
        self._general = self._general + found if self._general else found

    def segments(self) -> frozenset[Segment]:
        found = self._segments.items()
        return frozenset(Segment(name, value) for name, one in found for value in one.starts)

    def scan(self) -> BatchSummary:
        if self._general:
            return replace(self._general, missing=self._missing)
        whole = Histogram.from_dense(self._rows, self._flagged)
        segments = {}
        for name, counts in self._segments.items():
            by_value = counts.slots.reshape(-1, _SLOTS)
            whole = _histogram(by_value.sum(axis=0, dtype=np.int64))
            for value, slots in zip(counts.starts, by_value, strict=True):
                if slots.any():
                    segments[Segment(name, value)] = _histogram(slots)
        return BatchSummary(whole, segments, self._missing)


class _SegmentCounts:
    """The slots of all of one column's values in one array, so that one pass fills them."""

    def __init__(self, name: str, kept: Set[str] | None) -> None:
        self._name, self._kept = name, kept
        self._values = pa.nulls(0)
        self._names: list[str | None] = []
        self.starts: dict[str | None, int] = {None: 0}
        self.slots: Integers = np.zeros(_SLOTS, np.uint32)  # narrow, so that more stay in cache
        self._rows = 0

    def count(self, slots: Integers, counts: Integers | None) -> None:
        self._rows += len(slots) if counts is None else int(counts.sum())
        if self._rows >= 2**32:
            self.slots = self.slots.astype(np.int64, copy=False)
        np.add.at(self.slots, slots, np.asarray(1 if counts is None else counts, self.slots.dtype))

    def starts_of_rows(self, chunk: Chunk) -> NDArray[np.int64]:
        codes, values = labels(column(chunk, self._name))
        if not values.equals(self._values):  # a row group's chunks share one dictionary
            self._values, self._names = values, names(values)
            if (kept := self._kept) is not None:
                self._names = [n if n is None or n in kept else POOLED for n in self._names]
        if not self.starts.keys() >= set(self._names):
            for code in np.flatnonzero(np.bincount(codes)):
                self.starts.setdefault(self._names[code], len(self.starts) * _SLOTS)
            if len(self.starts.keys() - {None, POOLED}) > MAX_SEGMENT_VALUES:
                raise TooManySegments
            self.slots.resize(len(self.starts) * _SLOTS, refcheck=False)
        return np.array([self.starts.get(name, 0) for name in self._names], np.int64).take(codes)


def _count(chosen: NDArray[np.bool_], counts: Integers | None) -> int:
    return int(np.count_nonzero(chosen) if counts is None else counts[chosen].sum())


def _per_bin(bins: Integers, counts: Integers | None) -> NDArray[np.int64]:
    return np.bincount(bins, counts, BINS).astype(np.int64, copy=False)


def _histogram(slots: Integers) -> Histogram:
    return Histogram.from_dense(slots[:BINS] + slots[BINS:], int(slots[BINS:].sum()))
