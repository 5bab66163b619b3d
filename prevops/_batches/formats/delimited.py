"""CSV and TSV. No type is ever inferred: a cell is text unless it is known to be a score."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from prevops._batches.batch import Chunk, Load, Part, Wanted
from prevops._batches.columns import position, positions
from prevops._batches.formats.dialect import Dialect, find_dialect, records
from prevops._batches.formats.header import (
    SAMPLE_ROWS,
    extent,
    holds,
    is_total,
    no_header,
    total_refused,
)
from prevops._batches.formats.text import as_utf8, blocks, last_line_end, too_long
from prevops._batches.limits import MAX_LINE_BYTES, check_columns
from prevops._core.errors import InvalidBatch

_HEAD_BYTES = 2**16


def read_delimited(
    stream: IO[bytes], part: Part, wanted: Wanted, given: tuple[str, ...] | None
) -> Iterator[Load]:
    origin = part.file.path
    head = stream.read(_HEAD_BYTES) + stream.readline(MAX_LINE_BYTES)
    if len(head) - last_line_end(head[:-1]) > MAX_LINE_BYTES:
        raise too_long(f"{origin}, line {len(head.splitlines())}")
    lines = head.splitlines(keepends=True)
    dialect = find_dialect(lines, wanted.names, given)
    if dialect is None:
        if len(lines) > SAMPLE_ROWS:
            raise no_header(origin)
        return
    if b"\0" in head and wanted.names and not holds(dialect.header, wanted.names):
        raise InvalidBatch(f"{origin}: this is not text. Save it as CSV, Parquet or xlsx.")
    check_columns(len(dialect.header), origin)
    number = position(wanted.number, dialect.header, origin) if wanted.number else None
    parser = _Parser(origin, dialect, positions(wanted, dialect.header, origin), number)

    start = head[sum(map(len, lines[: dialect.header_lines])) :]
    last = None
    pieces = blocks(
        stream, origin, start=start, lines_before=dialect.header_lines, cut=dialect.last_row_end
    )
    for block, last in enumerate(pieces):
        if part.holds(block):
            yield partial(parser.parse, *last, block)
    if last:
        parser.check_ending(*last)
    else:
        yield partial(parser.parse, b"\n", 0, 0)


@dataclass(frozen=True)
class _Parser:
    origin: str
    dialect: Dialect
    columns: list[int]
    number: int | None

    def parse(self, data: bytes, lines_before: int, block: int) -> Chunk:
        table = self._read_tidy(data)
        if table is None:
            table = self._read_untidy(as_utf8(data), lines_before)
        table = table.rename_columns([self.dialect.header[i] for i in self.columns])
        return Chunk(
            table, self.origin, partial(self._line, data, lines_before), block, is_text=True
        )

    def check_ending(self, data: bytes, lines_before: int) -> None:
        delimiter = self.dialect.delimiter
        if (end := self.dialect.last_row_end(data + b"\n")) <= len(data):
            line = lines_before + len(data[:end].splitlines()) + 1
            raise InvalidBatch(
                f"{self.origin}, line {line}: a quote is never closed. "
                "If the file was cut short, write it again."
            )
        data = data.rstrip(f'{delimiter}" \r\n'.encode())
        tail = data[-_HEAD_BYTES:].splitlines()[-SAMPLE_ROWS:]
        rows = [row for row, _ in records(tail[-1:], delimiter)]
        if rows and is_total(rows[0], [row for row, _ in records(tail[:-1], delimiter)]):
            line = lines_before + len(data.splitlines())
            raise total_refused(f"{self.origin}, line {line}", rows[0])

    def _read(
        self, data: bytes, columns: list[int], number: int | None = None, on_ragged: Any = None
    ) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=[str(i) for i in range(len(self.dialect.header))],
                use_threads=False,
                block_size=len(data) + 1,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                newlines_in_values=b'"' in data,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=[str(i) for i in columns],
                column_types={
                    str(i): pa.float64() if i == number else pa.string() for i in columns
                },
                null_values=["", "NA", "NULL", "null"],
            ),
        )

    def _read_tidy(self, data: bytes) -> pa.Table | None:
        """Only the wanted columns, or None if the block is not UTF-8 or has odd or blank rows."""
        if self.number is not None:
            with suppress(pa.ArrowInvalid):  # such as 0,5 or 12.5%, which are read as text
                table = self._read(data, self.columns, self.number)
                is_complete = not table.column(str(self.number)).null_count
                return table if is_complete or not self._has_blank_row(data) else None
        with suppress(pa.ArrowInvalid):
            return None if self._has_blank_row(data) else self._read(data, self.columns)
        return None

    def _has_blank_row(self, data: bytes) -> bool:
        gap = re.escape(self.dialect.delimiter).encode()
        blank = rb'[ "]*+%b[ "%b]*+(?![^\r\n])' % (gap, gap)
        line_end = b"\n" if b"\n" in data else b"\r"
        return bool(re.match(blank, data) or re.search(line_end + blank, data))

    def _read_untidy(self, data: bytes, lines_before: int) -> pa.Table:
        """Read every column, since only all of them tell an empty row from a missing score."""
        import pyarrow.compute as pc

        width = len(self.dialect.header)
        nothing = f'{self.dialect.delimiter}" \t\x1a'
        try:
            table = self._read(
                data,
                list(range(width)),
                on_ragged=lambda row: "error" if row.text.strip(nothing) else "skip",
            )
        except pa.ArrowInvalid:
            for row, line in records(data.splitlines(keepends=True), self.dialect.delimiter):
                if extent(row) and len(row) != width and row != ["..."]:
                    raise self._ragged(row, lines_before + line) from None
            raise
        if width == 1:
            return table
        filled = np.zeros(len(table), bool)
        for cells in table.columns:
            filled |= pc.not_equal(pc.utf8_trim_whitespace(cells), "").to_numpy()
        return table.select(self.columns).filter(filled)

    def _ragged(self, row: list[str], line: int) -> InvalidBatch:
        width = len(self.dialect.header)
        fix = "If the file was cut short, write it again. If this is a note, remove it."
        if len(row) > width:
            fix = f"Put quotes round a cell that holds {self.dialect.delimiter!r}."
        return InvalidBatch(
            f"{self.origin}, line {line}: {self.dialect.delimiter.join(row)[:100]!r} has "
            f"{len(row)} cells where the header has {width}. {fix}"
        )

    def _line(self, data: bytes, lines_before: int, index: int) -> str:
        counts = bool if len(self.dialect.header) == 1 else extent
        parsed = records(data.splitlines(keepends=True), self.dialect.delimiter)
        lines = (line for row, line in parsed if counts(row))
        return f"line {lines_before + next(islice(lines, index, None), 1)}"
