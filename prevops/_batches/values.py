"""Questions that only a whole batch can answer, so that no answer depends on how it is split."""

from collections import Counter
from collections.abc import Callable, Iterable, Set
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from prevops._batches.batch import Batch, Chunk, Part, Wanted
from prevops._batches.cells import NO, YES, labels, names
from prevops._batches.cluster import sum_on_cluster
from prevops._batches.columns import NoSuchKey, column
from prevops._batches.predictions import with_negative
from prevops._batches.privacy import withholding_cells
from prevops._batches.read import chunks, only_batch, part_loads, pieces
from prevops._batches.scores import NotANumber
from prevops._config.source import Dask, Source
from prevops._core.errors import InvalidBatch
from prevops._core.scan import ValueCounts

Result = TypeVar("Result")


def origin_of(source: Source, batch: Batch) -> str:
    """What a message calls the whole batch."""
    if len(batch.parts) == 1 and not source.batch:
        return batch.parts[0].file.path
    return f"{source.path or source.table}, batch {batch.name}"


def total(
    work: Callable[[Batch], Result], source: Source, batch: Batch, dask: Dask | None, zero: Result
) -> Result:
    guarded = partial(_guarded, work, origin_of(source, batch))
    if dask is None or source.path is None:  # a database does its own counting
        return guarded(batch)
    return sum_on_cluster(dask, guarded, pieces(batch), zero)


def _guarded(work: Callable[[Batch], Result], origin: str, batch: Batch) -> Result:
    with withholding_cells(origin):
        return work(batch)


def value_counts(
    source: Source, batch: Batch, name: str, dask: Dask | None, only: Set[str | None] | None = None
) -> ValueCounts:
    return total(partial(_value_counts, source, name, only), source, batch, dask, ValueCounts())


def _value_counts(
    source: Source, name: str, only: Set[str | None] | None, batch: Batch
) -> ValueCounts:
    found: Iterable[Chunk]
    if source.path is None:
        from prevops._batches.sql.counts import count_table

        found = (load() for load in only_batch(source, batch, count_table(source, batch, [name])))
    else:
        found = chunks(source, batch, Wanted((name,), labels=(name,)))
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


def largest_segments(source: Source, batch: Batch, name: str, dask: Dask | None) -> frozenset[str]:
    found = value_counts(source, batch, name, dask)
    if not found.is_exact:
        found = value_counts(source, batch, name, dask, only=set(found.counts))
    return found.largest()


def settled(source: Source, batch: Batch, dask: Dask | None = None) -> Source:
    """The source with its negative class settled, for a pass that cannot be done again cheaply."""
    if not source.prediction or source.negative is not None:
        return source
    found = value_counts(source, batch, source.prediction, dask)
    return with_negative(source, found, origin_of(source, batch))


def read_whole(
    work: Callable[[Source, Batch], Result], source: Source, batch: Batch, dask: Dask | None = None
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


def _has_key(source: Source, part: Part, name: str) -> bool:
    try:
        return sum(1 for _ in part_loads(source, part, Wanted.of(name))) > 0
    except NoSuchKey:
        return False


def _holds_yes_and_no(source: Source, batch: Batch, dask: Dask | None) -> bool:
    if not source.score or source.prediction or source.scale in ("percent", "logit"):
        return False
    found = value_counts(source, batch, source.score, dask)
    words = {name: rows for name, rows in found.counts.items() if name}
    others = [name for name in words if name.casefold() not in YES + NO]
    has_numbers = any(name.lstrip("+-.")[:1].isdigit() for name in others)
    return found.is_exact and len(others) < len(words) and not has_numbers
