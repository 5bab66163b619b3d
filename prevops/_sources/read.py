"""List and read batches, from whichever source the settings name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

import pyarrow as pa

from prevops._base import ConfigError, Cutoff, InputError, in_threads
from prevops._config import SourceSettings
from prevops._sources.batch import BatchRef, Chunk, FileSlice, Listing, Load, Projection, Source
from prevops._sources.columns import plain
from prevops._sources.formats.detect import read_part, split


def source_for(settings: SourceSettings) -> Source:
    if settings.delta:
        from prevops._sources.delta import DeltaSource

        return DeltaSource()
    if settings.table:
        from prevops._sources.sql.table import TableSource

        return TableSource()
    from prevops._sources.files import FILES

    return FILES


def find_batches(
    settings: SourceSettings,
    now: datetime,
    *,
    segments: Sequence[str] = (),
    recorded: Mapping[str, str] | None = None,
    source: Source | None = None,
) -> Listing:
    try:
        return (source or source_for(settings)).batches(settings, now, segments, recorded or {})
    except InputError as error:  # a date that only a setting can settle
        raise ConfigError(f"{settings.place}: {error}") from None


def pieces(batch: BatchRef) -> list[BatchRef]:
    """The batch cut by part and row group, for threads or workers to read apart."""
    cut = [piece for some in in_threads(split, batch.parts) for piece in some]
    return [replace(batch, parts=(piece,)) for piece in cut] or [batch]


def chunks(source: SourceSettings, batch: BatchRef, wanted: Projection) -> Iterator[Chunk]:
    return in_threads(lambda load: load(), loads(source, batch, wanted))


def loads(source: SourceSettings, batch: BatchRef, wanted: Projection) -> Iterator[Load]:
    if source.batch and source.batch not in wanted.names:
        wanted = replace(wanted, names=(*wanted.names, source.batch))
    return _only_batch(source, batch, batch.source.read(source, batch, wanted))


def counted(
    source: SourceSettings,
    batch: BatchRef,
    labels: Sequence[str],
    cutoffs: Iterable[Cutoff] | None = None,
) -> Iterator[Load] | None:
    """The batch as the source has counted it, if it can."""
    found = batch.source.count(source, batch, labels, cutoffs)
    return found and _only_batch(source, batch, found)


def origin_of(source: SourceSettings, batch: BatchRef) -> str:
    return batch.source.place(source, batch)


def _only_batch(source: SourceSettings, batch: BatchRef, found: Iterator[Load]) -> Iterator[Load]:
    """Leave out the rows of other batches that are stored beside this one's."""
    if not source.batch:
        return found
    from prevops._sources.batch_column import rows_of_batch

    return (partial(rows_of_batch, source, batch.name, load) for load in found)


def part_loads(source: SourceSettings, part: FileSlice, wanted: Projection) -> Iterator[Load]:
    keys = part.file.keys
    in_path = {plain(key) for key, _ in keys}
    in_file = replace(wanted, names=tuple(n for n in wanted.names if plain(n) not in in_path))
    if source.batch in in_file.names:
        in_file = replace(in_file, batch=source.batch)
    for load in read_part(part, in_file, columns=source.columns, sheet=source.sheet):
        yield partial(_with_keys, load, keys) if keys else load


def _with_keys(load: Load, keys: tuple[tuple[str, str | None], ...]) -> Chunk:
    chunk = load()
    table = chunk.table
    for key, value in keys:
        if plain(key) not in map(plain, table.column_names):
            table = table.append_column(key, pa.repeat(pa.scalar(value, pa.string()), len(table)))
    return replace(chunk, table=table)
