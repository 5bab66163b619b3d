"""Excel workbooks. Cells become text, as in a CSV file."""

import re
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from functools import lru_cache
from itertools import islice, takewhile
from typing import IO, Any
from zipfile import ZipFile

import pyarrow as pa
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet._reader import WorkSheetParser

from prevops._base import InvalidBatch, as_text
from prevops._sources.batch import Chunk, File, Projection
from prevops._sources.columns import positions
from prevops._sources.formats.layout import (
    SAMPLE_ROWS,
    column_names_in,
    extent,
    find_header,
    holds,
    is_total,
    no_header,
    total_refused,
)
from prevops._sources.limits import MAX_LINE_BYTES, check_columns, check_unpacked
from prevops._sources.storage import open_file

_CHUNK_CELLS = 500_000
_XML_BYTES = 2**20
_ROW_OR_STRING = re.compile(rb"<(\w+:)?(row|si|xf|cellStyle|definedName)\b")

Cells = dict[int, str]  # a row's filled cells, by column


@lru_cache(maxsize=1)  # parsing is slow, and one sheet may hold hundreds of batches
def read_xlsx(file: File, wanted: Projection, sheet_name: str | None) -> list[Chunk]:
    with open_file(file) as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # some of them quote cells
        reader = ExcelReader(stream, read_only=True, data_only=True, keep_links=False)
        reader.archive = _Archive(stream, file)
        reader.read()
        sheet = _choose(reader.wb.worksheets, wanted, sheet_name, file)
        return [] if sheet is None else list(_chunks(sheet, wanted, file))


class _Archive(ZipFile):
    """Checks each part that is opened, since an XML parser holds a whole row in memory."""

    def __init__(self, stream: IO[bytes], file: File) -> None:
        super().__init__(stream)
        self._file = file
        self._checked: dict[str, int] = {}

    def open(self, name: Any, *args: Any, **kwargs: Any) -> IO[bytes]:
        if name not in self._checked:
            self._checked[name] = self.getinfo(name).file_size
            check_unpacked(sum(self._checked.values()), self._file.size, self._file.path)
            with super().open(name) as part:
                unbroken = 0
                while data := part.read(_XML_BYTES):
                    unbroken = 0 if _ROW_OR_STRING.search(data) else unbroken + len(data)
                    _check_row(unbroken, self._file.path)
        return super().open(name, *args, **kwargs)


def _check_row(size: int, place: str) -> None:
    if size >= MAX_LINE_BYTES:
        raise InvalidBatch(
            f"{place}: a row or a cell is larger than the limit of {MAX_LINE_BYTES >> 20} MB. "
            "Write less in each row."
        )


def _choose(sheets: list[Any], wanted: Projection, name: str | None, file: File) -> Any:
    if name is not None:
        chosen = [sheet for sheet in sheets if sheet.title.casefold() == name.casefold()]
        problem = f"there is no sheet {name!r}"
    else:
        samples = {sheet: _sample(sheet, file) for sheet in sheets}
        filled = [sheet for sheet in sheets if any(map(extent, samples[sheet]))]
        chosen = [one for one in filled if any(holds(row, wanted.names) for row in samples[one])]
        if not chosen:
            return max(
                filled or sheets, key=lambda one: sum(map(extent, samples[one])), default=None
            )
        problem = f"several sheets have a column {wanted.names[0]!r}"
    if len(chosen) != 1:
        titles = ", ".join(repr(sheet.title) for sheet in chosen or sheets)
        raise InvalidBatch(f"{file.path}: {problem}. Set source.sheet to one of {titles}.")
    return chosen[0]


def _chunks(sheet: Any, wanted: Projection, file: File) -> Iterator[Chunk]:
    origin = f"{file.path}, sheet {sheet.title!r}"
    sample = _sample(sheet, file)
    at = find_header(sample, wanted.names)
    if at is None:
        if any(cells for _, cells in _rows(sheet, file)):
            raise no_header(origin)
        return
    width = max(map(extent, sample[at:]))
    header = (sample[at] + [""] * width)[:width]
    shown = column_names_in(header, sample[at + 1 :], wanted.names)
    columns = positions(wanted, header, origin, shown)

    filled = ((number, cells) for number, cells in _rows(sheet, file) if cells and number > at + 1)
    size = _CHUNK_CELLS // width + 1
    some, rows = list(islice(filled, size)), 0
    while True:
        following = list(islice(filled, size))
        if some and not following:
            *before, last = (_dense(cells) for _, cells in some[-SAMPLE_ROWS:])
            if is_total(last, before):
                raise total_refused(f"{origin}, row {some[-1][0]}", last)
        rows += len(some)
        check_unpacked(rows * len(columns), file.size, origin)  # empty cells take room too
        yield _chunk(some, header, columns, origin)
        if not following:
            return
        some = following


def _chunk(
    rows: list[tuple[int, Cells]], header: list[str], columns: list[int], origin: str
) -> Chunk:
    numbers = [number for number, _ in rows]
    cells = [pa.array([row.get(i, "") for _, row in rows], pa.string()) for i in columns]
    table = pa.table(cells, [header[i] for i in columns])
    return Chunk(table, origin, lambda row: f"row {numbers[row]}", is_text=True)


def _sample(sheet: Any, file: File) -> list[list[str]]:
    first = islice(_rows(sheet, file), SAMPLE_ROWS)
    rows = dict(takewhile(lambda row: row[0] <= SAMPLE_ROWS, first))
    return [_dense(rows.get(number, {})) for number in range(1, SAMPLE_ROWS + 1)]


def _dense(cells: Cells) -> list[str]:
    return [cells.get(i, "") for i in range(max(cells, default=-1) + 1)]


def _rows(sheet: Any, file: File) -> Iterator[tuple[int, Cells]]:
    """Each stored row with its number. `iter_rows` would make up all the cells and rows between."""
    book, total = sheet.parent, 0
    with sheet._get_source() as xml:
        formats = book._date_formats, book._timedelta_formats
        parser = WorkSheetParser(xml, sheet._shared_strings, True, book.epoch, *formats)
        for number, stored in parser.parse():
            parser.row_dimensions.clear()
            texts = {cell["column"] - 1: _text(ReadOnlyCell(sheet, **cell)) for cell in stored}
            size = sum(map(len, texts.values()))  # many cells can share one long string
            _check_row(size, file.path)
            check_unpacked(total := total + size, file.size, file.path)
            cells = {column: text for column, text in texts.items() if text.strip()}
            check_columns(max(cells, default=0), file.path)
            yield number, cells


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # an id that is shown with leading zeros
    return as_text(value)
