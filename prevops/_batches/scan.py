"""One pass over a batch, which leaves its histograms."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from prevops._batches.batch import Batch, Chunk, Load, Wanted
from prevops._batches.cluster import Total, sum_on_cluster
from prevops._batches.limits import MAX_MODEL_VERSIONS
from prevops._batches.read import chunks, loads, only_batch, pieces
from prevops._batches.tally import Summary, Tally, by_version, too_many_values
from prevops._batches.threads import THREADS, in_threads
from prevops._batches.traps import check_meaning, check_rows, origin_of
from prevops._config.source import Dask, Source
from prevops._core.batch_names import batch_order
from prevops._core.histogram import Cutoff
from prevops._core.scan import MAX_SEGMENT_VALUES, Scan


def model_versions(source: Source, batch: Batch, *, dask: Dask | None = None) -> list[str | None]:
    """The versions that scored the batch. None stands for rows that name no version."""
    if source.model_version is None:
        return [None]
    versions = _total(partial(_versions, source), source, batch, dask, Counter[str | None]())
    if len(versions.keys() - {None}) > MAX_MODEL_VERSIONS:
        raise too_many_values(origin_of(source, batch), source.model_version, MAX_MODEL_VERSIONS)
    return sorted(versions, key=lambda version: batch_order(version or "", None)) or [None]


def scan_batch(
    source: Source,
    batch: Batch,
    cutoffs: Mapping[str | None, Cutoff],
    *,
    segments: Sequence[str] = (),
    dask: Dask | None = None,
) -> dict[str | None, Scan]:
    """A scan for each model version that scored a row, in the order of `cutoffs`."""
    scan = partial(_scan, source, dict(cutoffs), tuple(segments))
    summary = _total(scan, source, batch, dask, Summary())

    origin = origin_of(source, batch)
    scans = {version: summary.scans[version] for version in cutoffs if version in summary.scans}
    missing = sum(one.missing for one in scans.values())
    scans = {version: one for version, one in scans.items() if one.whole.rows}
    check_rows(source, origin, sum(one.whole.rows for one in scans.values()), missing)
    seen = {segment for one in scans.values() for segment in one.segments if segment.value}
    for name, count in Counter(segment.column for segment in seen).items():
        if count > MAX_SEGMENT_VALUES:
            raise too_many_values(origin, name, MAX_SEGMENT_VALUES)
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


def _total(
    work: Callable[[Batch], Total], source: Source, batch: Batch, dask: Dask | None, zero: Total
) -> Total:
    if dask is None or source.path is None:  # a database does its own counting
        return work(batch)
    return sum_on_cluster(dask, work, pieces(batch), zero)


def _versions(source: Source, batch: Batch) -> Counter[str | None]:
    assert source.model_version is not None
    labels = (source.model_version,)
    found: Iterable[Chunk]
    if source.path is None:
        from prevops._batches.sql.counts import count_table

        found = (load() for load in only_batch(source, batch, count_table(source, batch, labels)))
    else:
        found = chunks(source, batch, Wanted(labels, labels=labels))
    return Counter(version for chunk in found for version, _ in by_version(source, chunk))


def _scan(
    source: Source,
    cutoffs: Mapping[str | None, Cutoff],
    segments: Sequence[str],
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
        key=lambda one: (columns.index(one.column), one.value is None, one.value or ""),
    )
    return replace(scan, segments={segment: scan.segments[segment] for segment in order})
