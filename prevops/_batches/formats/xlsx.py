"""Excel workbooks. Cells become text, as in a CSV file."""

import re
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import openpyxl
import pyarrow as pa

from prevops._batches.batch import Chunk, File, Wanted
from prevops._batches.columns import positions
from prevops._batches.formats.header import (
    SAMPLE_ROWS,
    extent,
    find_header,
    holds,
    is_total,
    total_refused,
)
from prevops._batches.limits import check_columns
from prevops._batches.storage import open_file
from prevops._core.cell_names import as_text
from prevops._core.errors import InvalidBatch

_CHUNK_CELLS = 500_000


@lru_cache(maxsize=1)  # parsing is slow, and one sheet may hold hundreds of batches
def read_xlsx(file: File, wanted: Wanted, sheet_name: str | None) -> list[Chunk]:
    with open_file(file) as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it would drop
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        sheet = _choose(book.worksheets, wanted, sheet_name, file.path)
        if sheet is None:
            return []
        return list(_chunks(sheet, wanted, f"{file.path}, sheet {sheet.title!r}"))


def _choose(sheets: list[Any], wanted: Wanted, name: str | None, origin: str) -> Any:
    if name is not None:
        chosen = [sheet for sheet in sheets if sheet.title.casefold() == name.casefold()]
        problem = f"there is no sheet {name!r}"
    else:
        samples = {sheet: list(islice(_rows(sheet), SAMPLE_ROWS)) for sheet in sheets}
        filled = [sheet for sheet in sheets if any(map(extent, samples[sheet]))]
        chosen = [one for one in filled if any(holds(row, wanted.names) for row in samples[one])]
        if not chosen:
            return max(filled, key=lambda sheet: sum(map(extent, samples[sheet])), default=None)
        problem = f"several sheets have a column {wanted.names[0]!r}"
    if len(chosen) != 1:
        titles = ", ".join(repr(sheet.title) for sheet in chosen or sheets)
        raise InvalidBatch(f"{origin}: {problem}. Set source.sheet to one of {titles}.")
    return chosen[0]


def _chunks(sheet: Any, wanted: Wanted, origin: str) -> Iterator[Chunk]:
    rows = _rows(sheet)
    sample = list(islice(rows, SAMPLE_ROWS))
    at = find_header(sample, wanted.names)
    if at is None:
        return
    width = max(map(extent, sample[at:]))
    check_columns(width, origin)
    header = (sample[at] + [""] * width)[:width]
    columns = positions(wanted, header, origin)

    numbered = enumerate(chain(sample[at + 1 :], rows), at + 2)
    filled = ((number, row) for number, row in numbered if extent(row))
    size = max(_CHUNK_CELLS // width, 1)
    some = list(islice(filled, size))
    while True:
        following = list(islice(filled, size))
        if some and not following and is_total(some[-1][1], [row for _, row in some[:-1]]):
            raise total_refused(f"{origin}, row {some[-1][0]}", some[-1][1])
        yield _chunk(some, header, columns, origin)
        if not following:
            return
        some = following


def _chunk(
    rows: list[tuple[int, list[str]]], header: list[str], columns: list[int], origin: str
) -> Chunk:
    numbers = [number for number, _ in rows]
    cells = [[row[i] if i < len(row) else "" for _, row in rows] for i in columns]
    table = pa.table([pa.array(one, pa.string()) for one in cells], [header[i] for i in columns])
    return Chunk(table, origin, lambda row: f"row {numbers[row]}", is_text=True)


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some writers state a wrong size, which would hide rows
    return ([_text(cell) for cell in row] for row in sheet.iter_rows())


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # an id that is shown with leading zeros
    return as_text(value)
