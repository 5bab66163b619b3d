"""Add a column to a Parquet file by copying its other columns' bytes, without decoding them.

Only the footer is rewritten. The numbers below are those of the fields in parquet.thrift.
"""

import base64
from collections.abc import Iterable
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from prevops._batches.batch import File, Part
from prevops._batches.formats import thrift
from prevops._batches.formats.detect import decoding, is_parquet
from prevops._batches.formats.parquet import footer_of
from prevops._batches.formats.thrift import Struct
from prevops._batches.storage import open_file
from prevops._core.errors import Unavailable

_SCHEMA, _FILE_ROWS, _GROUPS, _NOTES, _ORDERS = 2, 3, 4, 5, 7  # FileMetaData
_CHILDREN = 5  # SchemaElement
_KEY, _VALUE = 1, 2  # KeyValue
_COLUMNS, _BYTES, _ROWS = 1, 2, 3  # RowGroup
_GROUP_OFFSET, _GROUP_SIZE, _ORDINAL = 5, 6, 7
_CHUNK_OFFSET, _DETAILS, _PAGE_INDEXES = 2, 3, (4, 5, 6, 7)  # ColumnChunk
_SIZE, _DATA_PAGE, _INDEX_PAGE, _DICTIONARY_PAGE, _BLOOM = 7, 9, 10, 11, (14, 15)  # ColumnMetaData

_MOST_GROUP_ROWS = 2**21  # a row group's new column is held in memory
_MOST_FOOTER_BYTES = 2**21  # it is parsed in Python
_COPY_BYTES = 2**20


def groups_to_splice(part: Part, name: str) -> list[int]:
    """The part's row groups that have rows, or none if it has to be decoded and written anew."""
    if part.file.keys or not is_parquet(part.file):
        return []
    with decoding(part.file.path):
        metadata, _, schema = footer_of(part.file)
    groups = filter(part.holds, range(metadata.num_row_groups))
    rows = {group: metadata.row_group(group).num_rows for group in groups}
    is_modest = max(rows.values(), default=0) <= _MOST_GROUP_ROWS
    if not is_modest or metadata.serialized_size > _MOST_FOOTER_BYTES or name in schema.names:
        return []
    return [group for group in rows if rows[group]]


def encoded(column: pa.Table) -> pa.Buffer:
    """One row group's new column, as a Parquet file of its own."""
    sink = pa.BufferOutputStream()
    pq.write_table(column, sink, row_group_size=len(column), use_dictionary=False)
    return sink.getvalue()


def splice(
    file: File, path: str, field: pa.Field, additions: Iterable[tuple[int, pa.Buffer]]
) -> None:
    """Write the row groups that `additions` names, each with its encoded new column."""
    with open_file(file) as original, open(path, "wb") as out:
        footer = _read_footer(original, file.size)
        groups: list[Struct] = []
        out.write(b"PAR1")
        for number, buffer in additions:
            addition = pa.BufferReader(buffer)
            added = _read_footer(addition, len(buffer))
            group, (new,) = footer[_GROUPS][1][number], added[_GROUPS][1]
            if group[_ROWS] != new[_ROWS]:
                raise Unavailable(f"{file.path} changed while it was read.")
            start = out.tell()
            for stream, chunks in ((original, group[_COLUMNS][1]), (addition, new[_COLUMNS][1])):
                for chunk in chunks:
                    _move(chunk, stream, out)
            group[_COLUMNS][1].extend(new[_COLUMNS][1])
            group[_BYTES] += new[_BYTES]
            changes = {_GROUP_OFFSET: start, _GROUP_SIZE: out.tell() - start, _ORDINAL: len(groups)}
            group.update({key: value for key, value in changes.items() if key in group})
            groups.append(group)

        footer[_GROUPS] = (thrift.STRUCT, groups)
        footer[_FILE_ROWS] = sum(group[_ROWS] for group in groups)
        _describe(footer, added, field)
        ending = thrift.encode(footer)
        out.write(ending + len(ending).to_bytes(4, "little") + b"PAR1")


def _read_footer(stream: IO[bytes], size: int) -> Struct:
    stream.seek(size - 8)
    length, magic = int.from_bytes(stream.read(4), "little"), stream.read(4)
    if magic != b"PAR1":
        raise Unavailable("A Parquet file changed while it was read.")
    stream.seek(size - 8 - length)
    return thrift.decode(stream.read(length))


def _move(chunk: Struct, stream: IO[bytes], out: IO[bytes]) -> None:
    """Copy a column chunk, and make its description point at the copy."""
    details = chunk[_DETAILS]
    pages = [key for key in (_DATA_PAGE, _INDEX_PAGE, _DICTIONARY_PAGE) if details.get(key)]
    start = min(details[key] for key in pages)
    details.update({key: details[key] + out.tell() - start for key in pages})
    chunk[_CHUNK_OFFSET] = 0  # deprecated, and this is the value that the format asks for
    for struct, optional in ((chunk, _PAGE_INDEXES), (details, _BLOOM)):
        for key in optional:  # these point outside the chunk, at what is not copied
            struct.pop(key, None)

    stream.seek(start)
    for done in range(0, details[_SIZE], _COPY_BYTES):
        wanted = min(_COPY_BYTES, details[_SIZE] - done)
        if out.write(stream.read(wanted)) != wanted:
            raise Unavailable("A Parquet file changed while it was read.")


def _describe(footer: Struct, added: Struct, field: pa.Field) -> None:
    """Add the new column wherever the footer lists the columns."""
    elements = footer[_SCHEMA][1]
    elements[0][_CHILDREN] += 1
    elements.append(added[_SCHEMA][1][-1])
    if _ORDERS in footer:
        footer[_ORDERS][1].extend(added[_ORDERS][1])
    notes = footer.get(_NOTES, (None, []))[1]
    notes[:] = [note for note in notes if is_still_true(note[_KEY])]
    for note in notes:
        if note[_KEY] == b"ARROW:schema":
            schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(note[_VALUE])))
            kept = {k: v for k, v in (schema.metadata or {}).items() if is_still_true(k)}
            note[_VALUE] = base64.b64encode(schema.append(field).with_metadata(kept).serialize())


def is_still_true(key: bytes) -> bool:
    """Spark and Avro trust their own copies of the schema, which lack the new column."""
    return not key.endswith((b"spark.sql.parquet.row.metadata", b"avro.schema"))
