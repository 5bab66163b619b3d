"""Rows themselves, for audits and reports: all of a batch's, or a sample."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from prevops._batches.batch import Batch, Chunk, Part, Wanted
from prevops._batches.cells import text_of
from prevops._batches.columns import column
from prevops._batches.formats.detect import read_part
from prevops._batches.privacy import withholding_cells
from prevops._batches.read import chunks, column_names
from prevops._batches.schemas import joined
from prevops._batches.scores import read_scores
from prevops._batches.storage import list_files, normal_path
from prevops._batches.traps import check_rows
from prevops._batches.values import origin_of, read_whole, settled
from prevops._config.source import Source
from prevops._core.errors import InvalidBatch
from prevops._core.histogram import Floats

__all__ = ["Rows", "column_names", "read_rows", "read_text_table"]


@dataclass(frozen=True)
class Rows:
    """Rows that have a score, in the batch's order."""

    scores: Floats
    flags: NDArray[np.bool_] | None  # where a prediction column decides them
    table: pa.Table  # the columns asked for, under the names that they were asked by


def read_rows(
    source: Source, batch: Batch, columns: Sequence[str], *, sample: int | None = None
) -> Rows:
    """All rows, or a simple random sample that is the same each time for the same batch."""
    return read_whole(partial(_rows, list(dict.fromkeys(columns)), sample), source, batch)


def _rows(columns: list[str], sample: int | None, source: Source, batch: Batch) -> Rows:
    source = settled(source, batch)
    random = np.random.default_rng(zlib.crc32(batch.name.encode()))
    kept: list[pa.Table] = []
    scored = missing = 0
    for chunk in chunks(source, batch, Wanted.of(source.score, source.prediction, *columns)):
        found = read_scores(source, chunk)
        rows = len(found.scores)
        flags = np.zeros(rows, bool) if found.flags is None else found.flags
        arrays = [found.scores, flags, random.random(rows), *(column(chunk, n) for n in columns)]
        table = pa.table(arrays, ["score", "flag", "lot", *map(str, range(len(columns)))])
        if found.missing is not None:
            table = table.filter(~found.missing)
        scored, missing = scored + len(table), missing + rows - len(table)
        kept.append(table)
        if sample is not None and scored > sample:
            pool = joined(kept)
            lowest_lots = np.argpartition(pool["lot"].to_numpy(), min(sample, len(pool) - 1))
            kept = [pool.take(np.sort(lowest_lots[:sample]))]
    check_rows(source, origin_of(source, batch), scored, missing)
    table = joined(kept)
    return Rows(
        table["score"].to_numpy(),
        table["flag"].to_numpy() if source.prediction else None,
        table.drop_columns(["score", "flag", "lot"]).rename_columns(columns),
    )


def read_text_table(path: str | os.PathLike[str], columns: Sequence[str] = ()) -> pa.Table:
    return read_text_chunk(path, columns).table


def read_text_chunk(path: str | os.PathLike[str], columns: Sequence[str] = ()) -> Chunk:
    """A small file of any format, as text. The `columns` that it must have show its header."""
    path = normal_path(os.fspath(path))
    files = [file for file in list_files(path, lambda _: False) if file.path == path]
    if not files:
        raise InvalidBatch(f"{path}: there is no such file. Check the path.")
    loads = list(read_part(Part(files[0]), Wanted.of(*columns, everything=True)))
    found = [load() for load in loads]
    if not found:
        raise InvalidBatch(f"{path}: the file is empty. Write it again, or remove it.")

    def locate(row: int) -> str:
        for chunk in found:
            if row < len(chunk.table) and chunk.locate:
                return chunk.locate(row)
            row -= len(chunk.table)
        raise IndexError(row)

    with withholding_cells(path):
        table = joined([chunk.table for chunk in found])
        texts = [text_of(cells).fill_null("") for cells in table.columns]
    return Chunk(pa.table(texts, table.column_names), path, locate)
