"""Write chunks of rows as one Parquet, CSV, TSV or JSON Lines file."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from prevops._base import COPY_THREADS, ConfigError, InvalidBatch, as_text, in_threads
from prevops._scan import common_schema, conform
from prevops._sources import text_of

_SUFFIX = re.compile(
    r"\.(?:(parquet|pq)|(csv|tsv|jsonl|ndjson)(?:\.(gz|bz2|zst))?)$", re.IGNORECASE
)
_CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}
_DELIMITERS = {"csv": ",", "tsv": "\t"}
_SAMPLE = 2**14

Tables = Callable[[], Iterable[pa.Table]]  # the rows, as often as they are asked for


@dataclass(frozen=True)
class Format:
    kind: str
    codec: str | None

    @property
    def is_typed(self) -> bool:
        return self.kind not in _DELIMITERS


def format_of(path: str) -> Format:
    suffix = _SUFFIX.search(path)
    if not suffix:
        raise ConfigError(
            f"rescaled.path: the ending of {path!r} names no format that can be written. Use "
            ".parquet, .csv, .tsv or .jsonl. The last three may be followed by .gz, .bz2 or .zst."
        )
    kind = "parquet" if suffix[1] else suffix[2].lower()
    return Format(kind, _CODECS.get((suffix[3] or "").lower()))


def write_file(path: str, form: Format, tables: Tables) -> None:
    """Write to a local path. If a later chunk has other types than the first, start again."""
    try:
        _write(path, form, tables(), None)
    except _TypesDiffer:
        schema = common_schema(table.schema for table in tables())
        last = schema.field(next(iter(tables())).column_names[-1])  # the added column stays last
        _write(path, form, tables(), schema.remove(schema.names.index(last.name)).append(last))


class _TypesDiffer(Exception):
    pass


def _write(path: str, form: Format, tables: Iterable[pa.Table], schema: pa.Schema | None) -> None:
    rest = iter(tables)
    first = next(rest)

    def alike(table: pa.Table) -> pa.Table:
        if schema is not None:
            return conform(table, schema)
        if table.schema != first.schema:
            raise _TypesDiffer
        return table

    rows = map(alike, chain([first], rest))
    try:
        if form.kind == "parquet":
            _write_parquet(path, alike(first), rows)
        else:
            _write_text(path, form, alike(first).column_names, rows)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InvalidBatch(
            f"The batch's columns cannot be written as {form.kind} ({type(error).__name__}). "
            "Give each column one type, or choose another format for rescaled.path."
        ) from None


def _write_parquet(path: str, first: pa.Table, tables: Iterable[pa.Table]) -> None:
    # Most of a writer's time would go on building dictionaries for columns that repeat little.
    columns = zip(first.column_names, first.columns, strict=True)
    repeating = [name for name, cells in columns if not _is_varied(cells)]
    # Spark and Avro trust their own copies of the schema, which lack the new column.
    stale = (b"spark.sql.parquet.row.metadata", b"avro.schema")
    notes = {k: v for k, v in (first.schema.metadata or {}).items() if not k.endswith(stale)}
    with pq.ParquetWriter(
        path, first.schema.with_metadata(notes), use_dictionary=repeating
    ) as writer:
        for _ in in_threads(writer.write_table, tables, threads=1):
            pass


def _is_varied(cells: pa.ChunkedArray) -> bool:
    if pa.types.is_dictionary(cells.type):  # without its dictionary, it would lose its order
        return False
    sample = cells.slice(0, _SAMPLE)
    try:
        return len(sample.unique()) > len(sample) / 2
    except pa.ArrowNotImplementedError:
        return False


def _write_text(path: str, form: Format, names: list[str], tables: Iterable[pa.Table]) -> None:
    encode = _json_lines
    with pa.output_stream(path, compression=form.codec) as stream:
        if form.kind in _DELIMITERS:
            encode = partial(_delimited, delimiter=_DELIMITERS[form.kind])
            stream.write(encode(pa.table([[name] for name in names], names)))
        for data in in_threads(encode, tables, COPY_THREADS):
            stream.write(data)


def _delimited(table: pa.Table, delimiter: str) -> bytes:
    """Arrow's own writer quotes all text or none; this quotes the cells that need it."""
    columns = []
    for cells in table.columns:
        text = text_of(cells.combine_chunks()).fill_null("")
        characters = _characters(text).to_pybytes()
        if any(special.encode() in characters for special in f'{delimiter}"\r\n'):
            quoted = pc.binary_join_element_wise(
                '"', pc.replace_substring(text, '"', '""'), '"', ""
            )
            text = pc.if_else(pc.match_substring_regex(text, f'[{delimiter}"\r\n]'), quoted, text)
        columns.append(text)
    columns[-1] = pc.binary_join_element_wise(columns[-1], "\n", "")
    return _characters(pc.binary_join_element_wise(*columns, delimiter))


def _characters(text: pa.Array) -> pa.Buffer:
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return pa.py_buffer(b"")
    start, end = np.frombuffer(offsets, np.int32)[[text.offset, text.offset + len(text)]]
    return data[start:end]


def _json_lines(table: pa.Table) -> bytes:
    encode = json.JSONEncoder(ensure_ascii=False, default=as_text).encode
    return "".join(f"{encode(row)}\n" for row in table.to_pylist()).encode()
