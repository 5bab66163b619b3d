"""Questions that only a whole batch can answer, so that no answer depends on how it is split."""

from collections import Counter
from collections.abc import Callable, Set
from dataclasses import replace
from functools import partial
from operator import call
from typing import TypeVar

import numpy as np

from prevops._base import NO, YES, InvalidBatch, ValueCounts, in_threads
from prevops._config import Dask, SourceSettings
from prevops._scan.cluster import sum_on_cluster
from prevops._sources import (
    BatchRef,
    Chunk,
    FileSlice,
    NoSuchKey,
    NotANumber,
    Projection,
    column,
    counted,
    labels,
    loads,
    names,
    origin_of,
    part_loads,
    pieces,
    with_negative,
    withholding_cells,
)

Result = TypeVar("Result")


def total(
    work: Callable[[BatchRef], Result],
    source: SourceSettings,
    batch: BatchRef,
    dask: Dask | None,
    zero: Result,
) -> Result:
    guarded = partial(_guarded, work, origin_of(source, batch))
    if dask is None or not batch.parts:  # only files are split among workers
        return guarded(batch)
    return sum_on_cluster(dask, guarded, pieces(batch), zero)


def _guarded(work: Callable[[BatchRef], Result], origin: str, batch: BatchRef) -> Result:
    with withholding_cells(origin):
        return work(batch)


def value_counts(
    source: SourceSettings,
    batch: BatchRef,
    name: str,
    dask: Dask | None,
    only: Set[str | None] | None = None,
) -> ValueCounts:
    return total(partial(_value_counts, source, name, only), source, batch, dask, ValueCounts())


def _value_counts(
    source: SourceSettings, name: str, only: Set[str | None] | None, batch: BatchRef
) -> ValueCounts:
    wanted = Projection((name,), labels=(name,))
    found = in_threads(call, counted(source, batch, [name]) or loads(source, batch, wanted))
    return sum((counts_in(chunk, name, only) for chunk in found), ValueCounts())


def counts_in(chunk: Chunk, name: str, only: Set[str | None] | None = None) -> ValueCounts:
    if chunk.faults:
        raise InvalidBatch(chunk.faults[0][1])
    codes, values = labels(column(chunk, name))
    sizes = np.bincount(codes, chunk.counts, len(values)).astype(np.int64)
    counts: Counter[str | None] = Counter()
    for value, size in zip(names(values), sizes.tolist(), strict=True):
        if size and (only is None or value in only):
            counts[value] += size
    return ValueCounts(counts, int(sizes.sum()))


def largest_segments(
    source: SourceSettings, batch: BatchRef, name: str, dask: Dask | None
) -> frozenset[str]:
    found = value_counts(source, batch, name, dask)
    if not found.is_exact:
        found = value_counts(source, batch, name, dask, only=set(found.counts))
    return found.largest()


def settled(source: SourceSettings, batch: BatchRef, dask: Dask | None = None) -> SourceSettings:
    """The source with its negative class settled, for a pass that cannot be done again cheaply."""
    if not source.prediction or source.negative is not None or source.classes:
        return source
    found = value_counts(source, batch, source.prediction, dask)
    return with_negative(source, found, origin_of(source, batch))


def read_whole(
    work: Callable[[SourceSettings, BatchRef], Result],
    source: SourceSettings,
    batch: BatchRef,
    dask: Dask | None = None,
) -> Result:
    """Run a pass, and run it again if a chunk met something that only the whole batch can judge."""
    try:
        with withholding_cells(origin_of(source, batch)):
            return work(source, batch)
    except NoSuchKey as error:
        if not any(_has_key(source, part, error.name) for part in batch.parts):
            raise
        parts = (part._replace(may_lack=(*part.may_lack, error.name)) for part in batch.parts)
        batch = replace(batch, parts=tuple(parts))
    except NotANumber:
        if not _holds_yes_and_no(source, batch, dask):
            raise
        positive = "0" if source.scale == "complement" else "1"
        keys = {"prediction": source.score, "score": None, "scale": None, "positive": positive}
        source = source.model_copy(update=keys | {"negative": (str(1 - int(positive)),)})
    return read_whole(work, source, batch, dask)


def _has_key(source: SourceSettings, part: FileSlice, name: str) -> bool:
    try:
        return sum(1 for _ in part_loads(source, part, Projection.of(name))) > 0
    except NoSuchKey:
        return False


def _holds_yes_and_no(source: SourceSettings, batch: BatchRef, dask: Dask | None) -> bool:
    if not source.score or source.prediction or source.scale in ("percent", "logit"):
        return False
    found = value_counts(source, batch, source.score, dask)
    words = {name: rows for name, rows in found.counts.items() if name}
    others = [name for name in words if name.casefold() not in YES + NO]
    has_numbers = any(name.lstrip("+-.")[:1].isdigit() for name in others)
    return found.is_exact and len(others) < len(words) and not has_numbers
