"""Write the sheet that a person fills in. Its cells stay text in a spreadsheet."""

import csv
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq

from prevops._base import FORMULA_START, ConfigError, InvalidBatch, PrevopsError
from prevops._export.staging import new_file
from prevops._scan import read_text_table
from prevops._sources import list_files, plain

Lines = Sequence[Sequence[str]]  # the header, then the rows

_FORMULA = re.compile(rf"(?!-\d+(\.\d+)?$)(?= *{FORMULA_START})")  # -5 is harmless
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_WIDEST_COLUMN = 60


def check_destination(path: str, given: Sequence[str], label: str) -> None:
    """Refuse a path that cannot be written, or whose file holds more than the `given` columns."""
    _writer(path)
    if not any(file.size for file in list_files(path, lambda _: False)):
        return
    try:
        table = read_text_table(path, [given[0], label])
    except InvalidBatch:
        holds = "is not an empty sheet"
    else:
        ours = set(map(plain, given))
        columns = zip(table.column_names, table.columns, strict=True)
        if not any(any(cells.to_pylist()) for name, cells in columns if plain(name) not in ours):
            return
        holds = "holds labels or notes"
    raise PrevopsError(
        f"{path} is there already and {holds}, so it was left as it is. "
        "Move it away, or choose another place with --output."
    )


def write_sheet(path: str, lines: Lines) -> None:
    with new_file(path) as draft:
        _writer(path)(draft, lines)


def _writer(path: str) -> Callable[[str, Lines], None]:
    writers: dict[str, Callable[[str, Lines], None]] = {
        ".xlsx": _write_xlsx,
        ".csv": partial(_write_delimited, delimiter=","),
        ".tsv": partial(_write_delimited, delimiter="\t"),
        ".parquet": _write_parquet,
    }
    if writer := writers.get(PurePosixPath(path).suffix.lower()):
        return writer
    raise ConfigError(
        f"{path}: a sheet cannot be written in this format. "
        f"End labels.path or --output in one of {', '.join(writers)}."
    )


def _write_xlsx(path: str, lines: Lines) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Font

    book = Workbook()
    sheet = book.active
    for row, line in enumerate(lines, 1):
        if _NOT_IN_XML.search(line[0]):
            raise InvalidBatch("An id holds a control character, which no workbook can. Use .csv.")
        for place, text in enumerate(line, 1):
            cell = sheet.cell(row, place, _NOT_IN_XML.sub("\ufffd", text) or None)
            # openpyxl takes a leading = for a formula, and "@" keeps a cell text when it is edited.
            cell.data_type, cell.number_format = "s", "@"
    for header, texts in zip(sheet[1], zip(*lines, strict=True), strict=True):
        header.font = Font(bold=True)
        width = min(max(map(len, texts)) + 4, _WIDEST_COLUMN)
        sheet.column_dimensions[header.column_letter].width = width
    sheet.freeze_panes = "A2"
    book.save(path)


def _write_delimited(path: str, lines: Lines, delimiter: str) -> None:
    # Excel needs the byte order mark to see UTF-8, but scripts trip over it: write it only then.
    is_ascii = all(text.isascii() for line in lines for text in line)
    with open(path, "w", newline="", encoding="utf-8" if is_ascii else "utf-8-sig") as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [f"'{text}" if _FORMULA.match(text) else text for text in line] for line in lines
        )


def _write_parquet(path: str, lines: Lines) -> None:
    pq.write_table(pa.table({name: texts for name, *texts in zip(*lines, strict=True)}), path)
