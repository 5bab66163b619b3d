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

from prevops._base import InvalidBatch
from prevops._sources.batch import Chunk, FileSlice, Load, Projection
from prevops._sources.columns import position, positions
from prevops._sources.formats.layout import (
    SAMPLE_ROWS,
    Dialect,
    extent,
    find_dialect,
    is_total,
    no_header,
    records,
    total_refused,
)
from prevops._sources.formats.text import as_utf8, blocks, last_line_end, too_long
from prevops._sources.limits import MAX_LINE_BYTES, check_columns

_HEAD_BYTES = 2**16
_MAGIC_BYTES = 64
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x1a]")


def read_delimited(
    stream: IO[bytes], part: FileSlice, wanted: Projection, given: tuple[str, ...] | None
) -> Iterator[Load]:
    origin = part.file.path
    head = stream.read(_HEAD_BYTES) + stream.readline(MAX_LINE_BYTES)
    if len(head) - last_line_end(head[:-1]) > MAX_LINE_BYTES:
        raise too_long(f"{origin}, line {len(head.splitlines())}")
    if b"\0" in head and _CONTROL.search(head[:_MAGIC_BYTES]):
        raise InvalidBatch(f"{origin}: this is not text. Save it as CSV, Parquet or xlsx.")
    lines = head.splitlines(keepends=True)
    dialect = find_dialect(lines, wanted.names, given)
    if dialect is None:
        if len(lines) > SAMPLE_ROWS:
            raise no_header(origin)
        return
    check_columns(len(dialect.header), origin)
    number = position(wanted.number, dialect.header, origin) if wanted.number else None
    columns = positions(wanted, dialect.header, origin, dialect.shown)
    batch = position(wanted.batch, dialect.header, origin) if wanted.batch else None
    parser = _Parser(origin, dialect, columns, number, batch)

    start = head[sum(map(len, lines[: dialect.header_lines])) :]
    last = None
    pieces = blocks(
        stream, part.file, start=start, lines_before=dialect.header_lines, cut=dialect.last_row_end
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
    batch: int | None

    def parse(self, data: bytes, lines_before: int, block: int) -> Chunk:
        table, problems = self._read_tidy(data), list[str]()
        if table is None:
            table, problems = self._read_untidy(as_utf8(data), lines_before)
        return Chunk(
            table.rename_columns([self.dialect.header[i] for i in self.columns]),
            self.origin,
            partial(self._line, data, lines_before),
            block,
            is_text=True,
            faults=tuple(enumerate(problems, len(table) - len(problems))),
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

    def _read_untidy(self, data: bytes, lines_before: int) -> tuple[pa.Table, list[str]]:
        """Read every column, since only all of them tell an empty row from a missing score."""
        import pyarrow.compute as pc

        width = len(self.dialect.header)
        nothing = f'{self.dialect.delimiter}" \t\x1a'
        skipped = 0

        def skip(row: Any) -> str:
            nonlocal skipped
            skipped += bool(row.text.strip(nothing))
            return "skip"

        table = self._read(data, list(range(width)), on_ragged=skip)
        filled = np.full(len(table), width == 1)
        for cells in table.columns:
            filled |= pc.not_equal(pc.utf8_trim_whitespace(cells), "").to_numpy()
        table = table.select(self.columns).filter(filled)
        return self._with_ragged(table, data, lines_before) if skipped else (table, [])

    def _with_ragged(
        self, table: pa.Table, data: bytes, lines_before: int
    ) -> tuple[pa.Table, list[str]]:
        """Add a row for each batch that has a ragged one, so that only those batches suffer."""
        width, at = len(self.dialect.header), self.batch
        batches = [] if at is None else table[str(at)].to_pylist()
        known, shapes = set(batches), set(map(_shape, set(batches)))
        problems: dict[str | None, str] = {}
        whole = 0
        for row, line in records(data.splitlines(keepends=True), self.dialect.delimiter):
            if len(row) == width or row == ["..."] or not extent(row):
                whole += bool(extent(row))
                continue
            problem = self._ragged(len(row), lines_before + line)
            if at is None or not batches:
                raise InvalidBatch(problem)
            # The batch's cell has moved by no more than the cells that are extra or lacking.
            first, last = sorted((at, max(at + len(row) - width, 0)))
            cells = row[first : last + 1]
            fitting = [cell for cell in cells if cell in known]
            fitting += [cell for cell in cells if _shape(cell) in shapes]
            neighbour = batches[min(max(whole, 1), len(batches)) - 1]
            problems.setdefault(next(iter(fitting), neighbour), problem)
        if not problems:
            raise InvalidBatch(f"{self.origin}: a very long row has too many or too few cells.")
        added = pa.Table.from_pylist([{str(at): batch} for batch in problems], table.schema)
        return pa.concat_tables([table, added]), list(problems.values())

    def _ragged(self, cells: int, line: int) -> str:
        width = len(self.dialect.header)
        fix = "If the file was cut short, write it again. If this is a note, remove it."
        if cells > width:
            fix = f"Put quotes round a cell that holds {self.dialect.delimiter!r}."
        found = f"the row has {cells} cells where the header has {width}"
        return f"{self.origin}, line {line}: {found}. {fix}"

    def _line(self, data: bytes, lines_before: int, index: int) -> str:
        width = len(self.dialect.header)
        parsed = records(data.splitlines(keepends=True), self.dialect.delimiter)
        whole = ((row, line) for row, line in parsed if len(row) == width or row == ["..."])
        lines = (line for row, line in whole if width == 1 or extent(row))
        return f"line {lines_before + next(islice(lines, index, None), 1)}"


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)
