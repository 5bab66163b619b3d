"""One pass over a batch, which leaves its histograms."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from prevops._base import (
    POOLED,
    THREADS,
    BatchSummary,
    Cutoff,
    InvalidBatch,
    ValueCounts,
    batch_order,
    in_threads,
)
from prevops._config import Dask, SourceSettings
from prevops._scan.checks import check_meaning, check_rows
from prevops._scan.tally import Segments, Summary, Tally, TooManySegments
from prevops._scan.values import largest_segments, read_whole, total, value_counts
from prevops._sources import (
    MAX_MODEL_VERSIONS,
    BatchRef,
    Load,
    Projection,
    counted,
    loads,
    meaning,
    origin_of,
    pieces,
    values_in,
    with_negative,
)


def model_versions(
    source: SourceSettings, batch: BatchRef, *, dask: Dask | None = None
) -> list[str | None]:
    """The versions that scored the batch. None stands for rows that name no version."""
    if source.model_version is None:
        return [None]
    count = partial(value_counts, name=source.model_version, dask=dask)
    found = read_whole(count, source, batch, dask)
    if not found.is_exact or len(found.counts.keys() - {None}) > MAX_MODEL_VERSIONS:
        raise InvalidBatch(
            f"{origin_of(source, batch)}: the column {source.model_version!r} has more than "
            f"{MAX_MODEL_VERSIONS} different values, which is the limit. Name another column."
        )
    return sorted(found.counts, key=lambda version: batch_order(version or "", None)) or [None]


def scan_batch(
    source: SourceSettings,
    batch: BatchRef,
    cutoffs: Mapping[str | None, Cutoff],
    *,
    segments: Sequence[str] = (),
    dask: Dask | None = None,
) -> dict[str | None, BatchSummary]:
    """A scan for each model version that scored a row, in the order of `cutoffs`."""
    return read_whole(partial(_checked_scans, dict(cutoffs), segments, dask), source, batch, dask)


def _checked_scans(
    cutoffs: Mapping[str | None, Cutoff],
    segments: Sequence[str],
    dask: Dask | None,
    source: SourceSettings,
    batch: BatchRef,
) -> dict[str | None, BatchSummary]:
    def summarize(source: SourceSettings, kept: Segments) -> Summary:
        return total(partial(_scan, source, cutoffs, kept), source, batch, dask, Summary())

    # Most batches have few segments and two classes, and are read only once.
    origin = origin_of(source, batch)
    kept: Segments = dict.fromkeys(segments)
    try:
        summary = summarize(source, kept)
    except TooManySegments:
        kept = {name: largest_segments(source, batch, name, dask) for name in segments}
        summary = summarize(source, kept)
    advice, found = "", summary.predictions
    if source.prediction and not source.classes:
        assumed, source = source, with_negative(source, found, origin)
        if not found.is_exact or _neither(source, found) != _neither(assumed, found):
            summary = summarize(source, kept)
        if _neither(source, found):
            advice = (
                f"A value of neither class counts as missing, and {values_in(source, found)}. "
                "Check source.positive and source.negative, or raise source.max_missing."
            )

    scans = {version: summary.scans[version] for version in cutoffs if version in summary.scans}
    missing = sum(one.missing for one in scans.values())
    scans = {version: one for version, one in scans.items() if one.whole.rows}
    check_rows(source, origin, sum(one.whole.rows for one in scans.values()), missing, advice)
    check_meaning(
        source,
        batch,
        np.sum([one.whole.dense() for one in scans.values()], axis=0),
        summary.predicted,
    )

    # A version none of whose rows has a score cannot be judged, but its rows are still reported.
    first = next(iter(scans))
    unclaimed = missing - sum(one.missing for one in scans.values())
    scans[first] = replace(scans[first], missing=scans[first].missing + unclaimed)
    return {version: _in_order(one, segments) for version, one in scans.items()}


def _neither(source: SourceSettings, found: ValueCounts) -> set[str]:
    return {name for name in found.counts if name and np.isnan(meaning(source, name))}


def _scan(
    source: SourceSettings,
    cutoffs: Mapping[str | None, Cutoff],
    segments: Segments,
    batch: BatchRef,
) -> Summary:
    labels = tuple(filter(None, (source.prediction, source.model_version, *segments)))
    number = None if source.score in labels else source.score
    wanted = Projection.of(*source.numbers, *labels, number=number, labels=labels)
    tallies: dict[int, Tally] = defaultdict(lambda: Tally(source, cutoffs, segments))

    def count(some: Iterable[Load]) -> None:
        tally = tallies[threading.get_ident()]
        for load in some:
            tally.add(load())

    work: Iterable[Iterable[Load]]
    if groups := counted(source, batch, labels, cutoffs.values()):
        work = [groups]
    elif len(cut := pieces(batch)) >= THREADS:
        work = (loads(source, piece, wanted) for piece in cut)
    else:  # too few pieces to go round, so threads share each one's chunks
        work = ([load] for load in loads(source, batch, wanted))
    for _ in in_threads(count, work):
        pass
    return sum((tally.summary() for tally in tallies.values()), Summary())


def _in_order(scan: BatchSummary, columns: Sequence[str]) -> BatchSummary:
    """Threads meet segments in any order, which must not show in the result."""
    order = sorted(
        scan.segments,
        key=lambda one: (
            columns.index(one.column),
            one.value is None,
            one.value == POOLED,
            one.value or "",
        ),
    )
    return replace(scan, segments={segment: scan.segments[segment] for segment in order})
