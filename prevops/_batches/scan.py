"""One pass over a batch, which leaves its histograms."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from prevops._batches.batch import Batch, Load, Wanted
from prevops._batches.limits import MAX_MODEL_VERSIONS
from prevops._batches.read import chunks, loads, only_batch, pieces
from prevops._batches.tally import Summary, Tally, by_version, too_many_values
from prevops._batches.threads import THREADS, in_threads
from prevops._batches.traps import check_meaning, check_rows, origin_of
from prevops._config.source import Dask, Source
from prevops._core.batch_names import batch_order
from prevops._core.histogram import Cutoff
from prevops._core.scan import MAX_SEGMENT_VALUES, Scan


def model_versions(source: Source, batch: Batch) -> list[str | None]:
    """The versions that scored the batch. None stands for rows that name no version."""
    name = source.model_version
    if name is None:
        return [None]
    if source.path is None:
        from prevops._batches.sql.counts import count_table

        counted = only_batch(source, batch, count_table(source, batch, [name]))
        found = (load() for load in counted)
    else:
        found = chunks(source, batch, Wanted.of(name, labels=(name,)))
    versions: set[str | None] = set()
    for chunk in found:
        versions.update(version for version, _ in by_version(source, chunk))
        if len(versions - {None}) > MAX_MODEL_VERSIONS:
            raise too_many_values(chunk.origin, name, MAX_MODEL_VERSIONS)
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
    if dask and source.path:
        from prevops._batches.cluster import sum_on_cluster

        summary = sum_on_cluster(dask, partial(scan, threads=1), pieces(batch), Summary())
    else:
        summary = scan(batch, threads=THREADS)

    origin = origin_of(source, batch)
    scans = {version: summary.scans[version] for version in cutoffs if version in summary.scans}
    missing = sum(one.missing for one in scans.values())
    scans = {version: one for version, one in scans.items() if one.whole.rows}
    check_rows(source, origin, sum(one.whole.rows for one in scans.values()), missing)
    seen = {segment for one in scans.values() for segment in one.segments if segment.value}
    for name, count in Counter(segment.column for segment in seen).items():
        if count > MAX_SEGMENT_VALUES:
            raise too_many_values(origin, name, MAX_SEGMENT_VALUES)
    check_meaning(source, batch, sum(one.whole.dense() for one in scans.values()), summary.flagged)

    # A version none of whose rows has a score cannot be judged, but its rows are still reported.
    first = next(iter(scans))
    unclaimed = missing - sum(one.missing for one in scans.values())
    scans[first] = replace(scans[first], missing=scans[first].missing + unclaimed)
    return {version: _in_order(one, segments) for version, one in scans.items()}


def _scan(
    source: Source,
    cutoffs: Mapping[str | None, Cutoff],
    segments: Sequence[str],
    batch: Batch,
    *,
    threads: int,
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
    elif len(cut := pieces(batch)) >= threads:
        work = (loads(source, piece, wanted) for piece in cut)
    else:  # too few pieces to go round, so threads share each one's chunks
        work = ([load] for load in loads(source, batch, wanted))
    for _ in in_threads(count, work, threads):
        pass
    return sum((tally.summary() for tally in tallies.values()), Summary())


def _in_order(scan: Scan, columns: Sequence[str]) -> Scan:
    """Threads meet segments in any order, which must not show in the result."""
    order = sorted(
        scan.segments,
        key=lambda one: (columns.index(one.column), one.value is None, one.value or ""),
    )
    return replace(scan, segments={segment: scan.segments[segment] for segment in order})
