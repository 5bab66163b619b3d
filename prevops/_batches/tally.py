"""Count chunks of rows into histograms: for each model version, whole and per segment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from prevops._batches.batch import Chunk
from prevops._batches.cells import labels, names
from prevops._batches.columns import column
from prevops._batches.limits import MAX_MODEL_VERSIONS
from prevops._batches.scores import read_scores
from prevops._config.source import Source
from prevops._core.errors import InvalidBatch, Unavailable
from prevops._core.histogram import BINS, Cutoff, Histogram, Integers, bin_of
from prevops._core.scan import MAX_SEGMENT_VALUES, Scan, Segment

_SLOTS = 2 * BINS  # a row's slot is its bin among the unflagged rows or among the flagged ones
_SLICE = 2**15  # rows whose temporaries stay in the processor's cache


@dataclass(frozen=True)
class Summary:
    """All that leaves a thread or a Dask worker. Summaries add."""

    scans: Mapping[str | None, Scan] = field(default_factory=dict)
    flagged: Integers = field(default_factory=lambda: np.zeros(BINS, np.int64))  # rows per bin

    def __add__(self, other: Summary) -> Summary:
        scans = dict(self.scans)
        for version, scan in other.scans.items():
            scans[version] = scans[version] + scan if version in scans else scan
        return Summary(scans, self.flagged + other.flagged)


class Tally:
    """One thread's running counts."""

    def __init__(
        self, source: Source, cutoffs: Mapping[str | None, Cutoff], segments: Sequence[str]
    ) -> None:
        self._source = source
        self._cutoffs = cutoffs
        self._segments = segments
        self._versions: dict[str | None, _Counts] = {}

    def add(self, chunk: Chunk) -> None:
        for version, rows in by_version(self._source, chunk):
            if version not in self._cutoffs:
                raise changed_while_read(chunk, version)
            if version not in self._versions:
                self._versions[version] = _Counts(self._cutoffs[version], self._segments)
            self._versions[version].add(self._source, chunk if rows is None else chunk.take(rows))

    def summary(self) -> Summary:
        found = (Summary({v: c.scan()}, c.whole[BINS:]) for v, c in self._versions.items())
        return sum(found, Summary())


def by_version(source: Source, chunk: Chunk) -> list[tuple[str | None, Integers | None]]:
    """Each model version in a chunk, with its rows, or with None where it scored them all."""
    if not len(chunk.table):
        return []
    if source.model_version is None:
        return [(None, None)]
    codes, found = few_labels(chunk, source.model_version, MAX_MODEL_VERSIONS)
    present = np.flatnonzero(np.bincount(codes))
    if len(present) == 1:
        return [(found[present[0]], None)]
    return [(found[code], np.flatnonzero(codes == code)) for code in present]


def few_labels(chunk: Chunk, name: str, limit: int) -> tuple[Integers, list[str | None]]:
    """A column's codes and their names, or a refusal before a column of ids costs much."""
    codes, values = labels(column(chunk, name))
    if len(values) > limit:  # a dictionary may list values that no row has
        present, codes = np.unique(codes, return_inverse=True)
        values = values.take(present[: 4 * limit])
        if len(present) > len(values) or len(set(names(values)) - {None}) > limit:
            raise too_many_values(chunk.origin, name, limit)
    return codes, names(values)


def too_many_values(origin: str, name: str, limit: int) -> InvalidBatch:
    return InvalidBatch(
        f"{origin}: the column {name!r} has more than {limit} different values, which is the "
        "limit. Group its values, or name another column."
    )


def changed_while_read(chunk: Chunk, version: str | None) -> Unavailable:
    return Unavailable(
        f"{chunk.origin}: rows of model version {version} arrived while it was read."
    )


class _Counts:
    def __init__(self, cutoff: Cutoff, segments: Sequence[str]) -> None:
        self._cutoff = cutoff
        self._segments = {name: _SegmentCounts(name) for name in segments}
        self._missing = 0
        self.whole = np.zeros(_SLOTS, np.int64)

    def add(self, source: Source, chunk: Chunk) -> None:
        scored = read_scores(source, chunk)
        scores, flags, counts = scored.scores, scored.flags, chunk.counts
        kept = slice(None) if scored.missing is None else ~scored.missing
        if scored.missing is not None:
            self._missing += int((scored.missing if counts is None else counts[~kept]).sum())
        scores = scores[kept]
        flags = self._cutoff.flags(scores) if flags is None else flags[kept]
        counts = None if counts is None else counts[kept]
        coded = [(one, *one.offsets(chunk)) for one in self._segments.values()]
        coded = [(one, codes[kept], offsets) for one, codes, offsets in coded]

        for start in range(0, len(scores), _SLICE):
            rows = slice(start, start + _SLICE)
            slots = bin_of(scores[rows])
            slots += flags[rows] * np.int16(BINS)
            weights = 1 if counts is None else counts[rows]
            np.add.at(self.whole, slots, weights)
            for segment, codes, offsets in coded:
                np.add.at(segment.slots, offsets.take(codes[rows]) + slots, weights)

    def scan(self) -> Scan:
        segments = {
            Segment(name, value): histogram
            for name, counts in self._segments.items()
            for value, start in counts.starts.items()
            if (histogram := _histogram(counts.slots[start : start + _SLOTS])).rows
        }
        return Scan(_histogram(self.whole), segments, self._missing)


class _SegmentCounts:
    """The slots of all of one column's values in one array, so that one pass fills them."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.starts: dict[str | None, int] = {None: 0}
        self.slots = np.zeros(_SLOTS, np.int64)

    def offsets(self, chunk: Chunk) -> tuple[Integers, NDArray[np.int64]]:
        """Each row's code, and where the slots of each code start."""
        codes, found = few_labels(chunk, self._name, MAX_SEGMENT_VALUES)
        if not self.starts.keys() >= set(found):
            for code in np.flatnonzero(np.bincount(codes)):
                self.starts.setdefault(found[code], len(self.starts) * _SLOTS)
            if len(self.starts) - 1 > MAX_SEGMENT_VALUES:
                raise too_many_values(chunk.origin, self._name, MAX_SEGMENT_VALUES)
            self.slots.resize(len(self.starts) * _SLOTS, refcheck=False)
        return codes, np.array([self.starts.get(value, 0) for value in found], np.int64)


def _histogram(slots: Integers) -> Histogram:
    return Histogram.from_dense(slots[:BINS] + slots[BINS:], int(slots[BINS:].sum()))
