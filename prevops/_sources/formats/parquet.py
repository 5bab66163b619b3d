"""Parquet, read a slice at a time, so that memory does not grow with a row group."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import accumulate
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from prevops._base import InvalidBatch
from prevops._sources.batch import Chunk, File, FileSlice, Load, Projection
from prevops._sources.columns import position, positions
from prevops._sources.limits import MAX_NESTING, check_columns, check_unpacked, too_deep
from prevops._sources.storage import is_remote, open_file, reaching

_CHUNK_ROWS = 2**18  # threads take turns at the Python between chunks, so there should be few
_CHUNK_BYTES = 2**23
_BUFFER_BYTES = 2**14  # under a page, so that pages are read straight into place
_PIECE_ROWS = 2**20  # small row groups are read together, since each opening has its cost


def split_parquet(part: FileSlice) -> list[FileSlice]:
    """The part as runs of row groups that can be read apart."""
    starts = footer_of(part.file)[1]
    runs: dict[int, list[int]] = {}
    for group in filter(part.holds, range(len(starts) - 1)):
        runs.setdefault((starts[group + 1] - 1) // _PIECE_ROWS, []).append(group)
    return [FileSlice(part.file, tuple(groups)) for groups in runs.values()] or [part]


def read_parquet(part: FileSlice, wanted: Projection) -> Iterator[Load]:
    origin = part.file.path
    metadata, starts, schema = footer_of(part.file)
    names = [schema.names[i] for i in positions(wanted, schema.names, origin)]
    found = [position(name, schema.names, origin) for name in wanted.labels]
    coded = [schema.names[i] for i in found if i is not None and _is_text(schema.types[i])]
    with _opened(part.file) as stream:
        reader = pq.ParquetFile(
            stream,
            metadata=metadata,
            read_dictionary=coded,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        if not metadata.num_rows:
            yield partial(Chunk, schema.empty_table().select(names), origin)
        for group in part.blocks or range(metadata.num_row_groups):
            _check_size(metadata.row_group(group), names, part.file)
            start = starts[group]
            size = _CHUNK_ROWS
            if wanted.everything:
                # Encoded sizes understate repeated values, so each cell counts for eight bytes too.
                rows = max(starts[group + 1] - start, 1)
                width = metadata.row_group(group).total_byte_size // rows + 8 * len(names)
                size = _CHUNK_BYTES // width + 1
            chosen = None if wanted.everything else names
            for records in reader.iter_batches(size, [group], chosen, use_threads=False):
                table = pa.Table.from_batches([records])
                yield partial(Chunk, table, origin, partial(_row, start), group)
                start += len(table)


def _check_size(group: pq.RowGroupMetaData, names: list[str], file: File) -> None:
    try:
        check_unpacked(group.total_byte_size, file.size, file.path)
    except InvalidBatch:  # looking at each column is slow, but only those that are read matter
        columns = map(group.column, range(group.num_columns))
        read = [one for one in columns if one.path_in_schema.startswith(tuple(names))]
        check_unpacked(sum(one.total_uncompressed_size for one in read), file.size, file.path)


def _row(start: int, index: int) -> str:
    return f"row {start + index + 1}"


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


@contextmanager
def _opened(file: File) -> Iterator[IO[bytes]]:
    with reaching(file.path):
        stream = open_file(file) if is_remote(file.path) else pa.OSFile(file.path)
    with stream:
        yield stream


@lru_cache(maxsize=16)  # every piece of a file needs it, and a File names one version
def footer_of(file: File) -> tuple[pq.FileMetaData, list[int], pa.Schema]:
    """A file's metadata, the row at which each row group starts, and its schema."""
    with _opened(file) as stream:
        reader = pq.ParquetFile(stream)
        metadata, schema = reader.metadata, reader.schema_arrow
    check_columns(metadata.num_columns, file.path)
    kinds = schema.types
    for _ in range(MAX_NESTING):
        kinds = [kind.field(i).type for kind in kinds for i in range(kind.num_fields)]
    if kinds:
        raise too_deep(file.path)
    sizes = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
    return metadata, [0, *accumulate(sizes)], schema
