"""One pass over a batch, which leaves its histograms."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from prevops._batches.batch import Batch, Load, Wanted
from prevops._batches.limits import MAX_MODEL_VERSIONS
from prevops._batches.predictions import meaning, values_in, with_negative
from prevops._batches.read import loads, only_batch, pieces
from prevops._batches.tally import Segments, Summary, Tally, TooManySegments
from prevops._batches.threads import THREADS, in_threads
from prevops._batches.traps import check_meaning, check_rows
from prevops._batches.values import largest_segments, origin_of, read_whole, total, value_counts
from prevops._config.source import Dask, Source
from prevops._core.batch_names import batch_order
from prevops._core.errors import InvalidBatch
from prevops._core.histogram import Cutoff
from prevops._core.scan import POOLED, Scan, ValueCounts


def model_versions(source: Source, batch: Batch, *, dask: Dask | None = None) -> list[str | None]:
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
    source: Source,
    batch: Batch,
    cutoffs: Mapping[str | None, Cutoff],
    *,
    segments: Sequence[str] = (),
    dask: Dask | None = None,
) -> dict[str | None, Scan]:
    """A scan for each model version that scored a row, in the order of `cutoffs`."""
    return read_whole(partial(_checked_scans, dict(cutoffs), segments, dask), source, batch, dask)


def _checked_scans(
    cutoffs: Mapping[str | None, Cutoff],
    segments: Sequence[str],
    dask: Dask | None,
    source: Source,
    batch: Batch,
) -> dict[str | None, Scan]:
    def summarize(source: Source, kept: Segments) -> Summary:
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
    if source.prediction:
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


def _neither(source: Source, found: ValueCounts) -> set[str]:
    return {name for name in found.counts if name and np.isnan(meaning(source, name))}


def _scan(
    source: Source,
    cutoffs: Mapping[str | None, Cutoff],
    segments: Segments,
    batch: Batch,
) -> Summary:
    labels = tuple(filter(None, (source.prediction, source.model_version, *segments)))
    number = None if source.score in labels else source.score
    wanted = Wanted.of(source.score, *labels, number=number, labels=labels)
    tallies: dict[int, Tally] = defaultdict(lambda: Tally(source, cutoffs, segments))

    def count(some: Iterable[Load]) -> None:
        tally = tallies[threading.get_ident()]
        for load in some:
            tally.add(load())

    work: Iterable[Iterable[Load]]
    if source.path is None:
        from prevops._batches.sql.counts import count_table

        work = [only_batch(source, batch, count_table(source, batch, labels, cutoffs.values()))]
    elif len(cut := pieces(batch)) >= THREADS:
        work = (loads(source, piece, wanted) for piece in cut)
    else:  # too few pieces to go round, so threads share each one's chunks
        work = ([load] for load in loads(source, batch, wanted))
    for _ in in_threads(count, work):
        pass
    return sum((tally.summary() for tally in tallies.values()), Summary())


def _in_order(scan: Scan, columns: Sequence[str]) -> Scan:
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
