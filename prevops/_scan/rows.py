"""Rows themselves, for audits and reports: all of a batch's, or a sample."""

import os
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from prevops._base import Floats, Integers, InvalidBatch
from prevops._config import SourceSettings
from prevops._scan.checks import check_rows
from prevops._scan.values import read_whole, settled
from prevops._sources import (
    BatchRef,
    Chunk,
    FileSlice,
    Projection,
    chunks,
    column,
    list_files,
    normal_path,
    origin_of,
    read_part,
    read_scores,
    text_of,
    withholding_cells,
)


@dataclass(frozen=True)
class Rows:
    """Rows that have a score, in the batch's order."""

    scores: Floats
    flags: NDArray[np.bool_] | None  # where a prediction column decides them
    table: pa.Table  # the columns asked for, under the names that they were asked by
    weights: Floats | None = None
    counts: Integers | None = None


def read_rows(
    source: SourceSettings, batch: BatchRef, columns: Sequence[str], *, sample: int | None = None
) -> Rows:
    """All rows, or a simple random sample that is the same each time for the same batch."""
    return read_whole(partial(_rows, list(dict.fromkeys(columns)), sample), source, batch)


def _rows(columns: list[str], sample: int | None, source: SourceSettings, batch: BatchRef) -> Rows:
    source = settled(source, batch)
    random = np.random.default_rng(zlib.crc32(batch.name.encode()))
    kept: list[pa.Table] = []
    scored = missing = 0
    for chunk in chunks(source, batch, Projection.of(*source.numbers, source.prediction, *columns)):
        found = read_scores(source, chunk)
        rows = len(found.scores)
        own = {"flag": found.flags, "weight": found.weights, "count": chunk.counts}
        table = pa.table(
            {f"score{n}": scores for n, scores in enumerate(np.atleast_2d(found.scores.T))}
            | {name: values for name, values in own.items() if values is not None}
            | {"lot": random.random(rows)}
            | {str(n): column(chunk, name) for n, name in enumerate(columns)}
        )
        if found.missing is not None:
            table = table.filter(~found.missing)
        scored, missing = scored + len(table), missing + rows - len(table)
        kept.append(table)
        if sample is not None and scored > sample:
            pool = joined(kept)
            lowest_lots = np.argpartition(pool["lot"].to_numpy(), min(sample, len(pool) - 1))
            kept = [pool.take(np.sort(lowest_lots[:sample]))]
    check_rows(source, origin_of(source, batch), scored, 0 if scored else missing)
    table = joined(kept)
    arrays = {n: table[n].to_numpy() for n in table.column_names if not n.isdigit()}
    scores = [values for name, values in arrays.items() if name.startswith("score")]
    return Rows(
        np.column_stack(scores) if scores[1:] else scores[0],
        arrays.get("flag"),
        table.drop_columns(list(arrays)).rename_columns(columns),
        arrays.get("weight"),
        arrays.get("count"),
    )


def read_text_table(path: str | os.PathLike[str], columns: Sequence[str] = ()) -> pa.Table:
    return read_text_chunk(path, columns).table


def read_text_chunk(path: str | os.PathLike[str], columns: Sequence[str] = ()) -> Chunk:
    """A small file of any format, as text. The `columns` that it must have show its header."""
    path = normal_path(os.fspath(path))
    files = [file for file in list_files(path, lambda _: False) if file.path == path]
    if not files:
        raise InvalidBatch(f"{path}: there is no such file. Check the path.")
    loads = list(read_part(FileSlice(files[0]), Projection.of(*columns, everything=True)))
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


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Every column, in the narrowest type that holds all its values. Text holds anything."""
    fields: dict[str, pa.Field] = {}
    for schema in schemas:
        for field in schema:
            pair = [pa.schema([one]) for one in (fields.get(field.name, field), field)]
            try:
                merged = pa.unify_schemas(pair, promote_options="permissive").field(0)
            except pa.ArrowException:
                merged = field.with_type(pa.string())
            fields[field.name] = merged.with_nullable(True)
    return pa.schema(fields.values())


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    if table.schema == schema:
        return table
    columns = []
    for field in schema:
        if field.name not in table.column_names:
            columns.append(pa.nulls(len(table), field.type))
        elif field.type == pa.string():
            columns.append(text_of(table.column(field.name)))
        else:
            columns.append(table.column(field.name).cast(field.type))
    return pa.table(columns, schema=schema)


def joined(tables: list[pa.Table]) -> pa.Table:
    if any(table.schema != tables[0].schema for table in tables):
        schema = common_schema(table.schema for table in tables)
        tables = [conform(table, schema) for table in tables]
    return pa.concat_tables(tables)
