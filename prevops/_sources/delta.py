"""Batches in a Delta table. Its log says which files hold which batches, so few need be read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import PyFileSystem

from prevops._base import ConfigError, Unavailable, digest, name_of, need
from prevops._config import SourceSettings, scrub
from prevops._sources.batch import BatchRef, Chunk, Listing, Load, Projection, Source
from prevops._sources.batch_column import (
    Group,
    Named,
    batch_of,
    batches_of_rows,
    found_in_column,
    series_of,
)
from prevops._sources.columns import locate, positions
from prevops._sources.listing import listing_of
from prevops._sources.storage import machine_folder, normal_path

_READABLE = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}


class DeltaSource(Source):
    def location(self, settings: SourceSettings) -> str:
        return scrub(normal_path(settings.delta or ""))

    def batches(
        self,
        settings: SourceSettings,
        now: datetime,
        segments: Sequence[str],
        recorded: Mapping[str, str],
    ) -> Listing:
        with _opened(settings) as table:
            groups = series_of(settings, _groups(settings, table), recorded)
        return listing_of(
            settings, list(found_in_column(settings, groups, now, self)), now, recorded
        )

    def everything(self, settings: SourceSettings) -> BatchRef:
        with _opened(settings) as table:
            return BatchRef("labels", None, f"{table.metadata().id}-{table.version()}", self)

    def read(self, settings: SourceSettings, batch: BatchRef, wanted: Projection) -> Iterator[Load]:
        origin = self.place(settings, batch)
        with _opened(settings) as table:
            header = _schema(table).names
            chosen = [header[i] for i in positions(wanted, header, origin)]
            for rows in _scan(settings, table, chosen, batch.between):
                yield partial(Chunk, rows, origin)


@contextmanager
def _opened(settings: SourceSettings) -> Iterator[Any]:
    deltalake = need("deltalake", extra="delta", purpose="A Delta table")
    path, errors = normal_path(settings.delta or ""), deltalake.exceptions
    try:
        table = deltalake.DeltaTable(path)
        if unread := sorted(set(table.protocol().reader_features or ()) - _READABLE):
            raise ConfigError(
                f"{path} uses the Delta feature {', '.join(unread)}, which prevops cannot read. "
                "Drop the feature, or read the table through a database with source.table."
            )
        yield table
    except errors.TableNotFoundError:
        raise ConfigError(f"There is no Delta table at {path}. Check the path.") from None
    except (errors.DeltaError, OSError, pa.ArrowException) as error:
        # Its text may quote a row, so only a feature's name is taken from it.
        feature = re.search(r"(?i)feature.*?\b([a-z]+(?:[A-Z]\w*)+)", str(error))
        cause = f"it uses the feature {feature[1]}" if feature else type(error).__name__
        raise Unavailable(f"The Delta table {path} could not be read ({cause}).") from None


def _schema(table: Any) -> pa.Schema:
    return pa.schema(table.schema().to_arrow())


def _batch_column(settings: SourceSettings, table: Any) -> str:
    header = _schema(table).names
    return header[locate(settings.batch or "", header, str(settings.delta))[0]]


def _scan(
    settings: SourceSettings, table: Any, columns: list[str], between: tuple[Any, Any] | None
) -> Iterator[pa.Table]:
    predicate = None
    if between and None not in between:
        name, (least, greatest) = _batch_column(settings, table).replace('"', '""'), between
        if isinstance(greatest, datetime):  # the log keeps times only to the millisecond
            greatest += timedelta(milliseconds=1)
        predicate = f'"{name}" >= {_literal(least)} AND "{name}" <= {_literal(greatest)}'
    for records in pa.RecordBatchReader.from_stream(table.scan(columns, predicate)):
        fields = [
            f.with_type(pa.string()) if f.type == pa.string_view() else f for f in records.schema
        ]
        yield pa.Table.from_batches([records]).cast(pa.schema(fields))


def _literal(value: Any) -> str:
    if isinstance(value, int | float):
        return repr(value)
    text = value.isoformat() if isinstance(value, date) else str(value)
    return "'" + text.replace("'", "''") + "'"


def _groups(settings: SourceSettings, table: Any) -> Iterator[Group]:
    """Each live file's part in each batch. A file's name stands for its rows."""
    name = _batch_column(settings, table)
    masks = {}  # the rows that a deletion vector keeps
    if "deletionVectors" in (table.protocol().reader_features or ()):
        for records in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
            for path, kept in zip(records["filepath"], records["selection_vector"], strict=True):
                masks[path.as_py().rpartition("/")[2]] = kept.values
    for file in pa.table(table.get_add_actions(flatten=True)).to_pylist():
        mask = masks.get(file["path"].rpartition("/")[2])
        version = digest([file["path"], None if mask is None else mask.false_count])
        value = file.get(f"partition.{name}")
        ends = (
            (value, value)
            if value is not None
            else (file.get(f"min.{name}"), file.get(f"max.{name}"))
        )
        first, last = (_named(settings, end) for end in ends)
        if first.name and first.name == last.name and not file.get(f"null_count.{name}"):
            rows = (file.get("num_records") or 1) - (0 if mask is None else mask.false_count)
            pieces = [(*ends, rows)] if rows else []
        else:
            pieces = _batches_in(settings, table, file["path"], mask, version)
        for least, greatest, rows in pieces:
            yield Group(_named(settings, least), rows, int(version, 16), between=(least, greatest))


def _named(settings: SourceSettings, value: Any) -> Named:
    date_format = None if isinstance(value, date) else settings.date_format
    return batch_of(name_of(value), date_format, settings.period)


def _batches_in(
    settings: SourceSettings, table: Any, path: str, kept: pa.Array | None, version: str
) -> list[tuple[Any, Any, int]]:
    """The least and greatest value and the rows of each batch in one file.

    This machine remembers them, so the batch column is read once for each file.
    """
    name = _batch_column(settings, table)
    key = digest([table.metadata().id, version, name, settings.period, settings.date_format])
    cache = machine_folder("delta-files") / f"{key}.parquet"
    try:
        found = pq.read_table(cache)
    except (OSError, pa.ArrowException):
        values = _column_of_file(table, path, name)
        if kept is not None:  # the mask may end at the last deleted row
            values = values.filter(
                pa.concat_arrays([kept, pa.repeat(True, len(values) - len(kept))])
            )
        rows = pa.table({name: values})
        codes = batches_of_rows(settings, Chunk(rows, str(settings.delta)))[0]
        grouped = pa.table({"code": codes, "value": rows[name]}).group_by("code")
        summary = grouped.aggregate([("value", "min"), ("value", "max"), ([], "count_all")])
        found = summary.drop_columns("code")
        with suppress(OSError):
            pq.write_table(found, cache)
    return list(zip(*found.to_pydict().values(), strict=True))


def _column_of_file(table: Any, path: str, name: str) -> pa.ChunkedArray:
    """Read past deltalake's scan, which cannot be held to one file."""
    from deltalake.fs import DeltaStorageHandler

    field = _schema(table).field(name)
    stored = _physical_name(table, name)
    files = PyFileSystem(DeltaStorageHandler(table.table_uri))
    with files.open_input_file(unquote(path)) as stream:
        file = pq.ParquetFile(stream)
        if stored not in file.schema_arrow.names:  # an empty partition, or a column added since
            return pa.chunked_array([pa.nulls(file.metadata.num_rows, field.type)])
        return file.read([stored], use_threads=False)[stored].cast(field.type, safe=False)


def _physical_name(table: Any, name: str) -> str:
    field = next(field for field in table.schema().fields if field.name == name)
    return str(field.metadata.get("delta.columnMapping.physicalName", name))
