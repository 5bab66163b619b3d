"""A batch's rows as chunks, from whichever place and format it is stored in."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pyarrow as pa

from prevops._batches.batch import Batch, Chunk, Load, Part, Wanted
from prevops._batches.columns import plain
from prevops._batches.formats.detect import read_part, split
from prevops._batches.threads import in_threads
from prevops._config.source import Source
from prevops._core.errors import InvalidBatch


def pieces(batch: Batch) -> list[Batch]:
    """The batch cut by part and row group, for threads or workers to read apart."""
    cut = [piece for some in in_threads(split, batch.parts) for piece in some]
    return [replace(batch, parts=(piece,)) for piece in cut] or [batch]


def chunks(source: Source, batch: Batch, wanted: Wanted) -> Iterator[Chunk]:
    return in_threads(lambda load: load(), loads(source, batch, wanted))


def loads(source: Source, batch: Batch, wanted: Wanted) -> Iterator[Load]:
    if source.batch and source.batch not in wanted.names:
        wanted = replace(wanted, names=(*wanted.names, source.batch))
    if source.path is None:
        from prevops._batches.sql.rows import read_table

        found = read_table(source, batch, wanted)
    else:
        found = (load for part in batch.parts for load in part_loads(source, part, wanted))
    return only_batch(source, batch, found) if source.batch else found


def only_batch(source: Source, batch: Batch, found: Iterator[Load]) -> Iterator[Load]:
    """Leave out the rows of other batches that are stored beside this one's."""
    from prevops._batches.batch_column import rows_of_batch

    return (partial(rows_of_batch, source, batch.name, load) for load in found)


def part_loads(source: Source, part: Part, wanted: Wanted) -> Iterator[Load]:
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


def column_names(source: Source, batch: Batch) -> list[str]:
    """The batch's columns. The configured ones need not be among them."""
    if source.path is None:
        from prevops._batches.sql.database import connect

        with connect(source) as database:
            return list(database.types)
    for wanted in (Wanted.of(source.score or source.prediction), Wanted()):
        found = (
            load
            for part in batch.parts
            for load in part_loads(source, part, replace(wanted, everything=True))
        )
        try:
            return next((load().table.column_names for load in found), [])
        except InvalidBatch:
            if not wanted.names:
                raise
    return []
