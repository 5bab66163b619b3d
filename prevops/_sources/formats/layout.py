"""Find the table in a file that a person made: its delimiter, its header, and any total."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import median_high, mode

import numpy as np

from prevops._base import MISSING_WORDS, InvalidBatch
from prevops._sources.cells import FAILURE
from prevops._sources.columns import plain
from prevops._sources.formats.text import as_utf8, last_line_end
from prevops._sources.limits import MAX_ROWS_ABOVE_HEADER, is_like_a_name

SAMPLE_ROWS = MAX_ROWS_ABOVE_HEADER + 20

_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|average|mean)( result)? ?:?", re.IGNORECASE)
_NUMBER = re.compile(r"[\d\s.,%eE+-]*")

Row = Sequence[str]
_DELIMITERS = ",;\t|"


def extent(row: Row) -> int:
    """How far a row's filled cells reach."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip()), 0)


def holds(row: Row, names: Sequence[str]) -> bool:
    """Whether a row has the first of the wanted columns."""
    if not names:
        return False
    wanted = plain(names[0])
    word = wanted.partition(" ")[0]
    return word in "".join(row).casefold() and any(plain(cell) == wanted for cell in row)


def find_header(rows: Sequence[Row], names: Sequence[str]) -> int | None:
    """The first row that is as wide as the data, of those with the wanted column if any has it."""
    extents = {i: reach for i, row in enumerate(rows) if (reach := extent(row))}
    if not extents:
        return None
    usual = median_high(list(extents.values())[len(extents) // 2 :])
    early = [i for i in extents if i <= MAX_ROWS_ABOVE_HEADER] or list(extents)
    candidates = [i for i in early if holds(rows[i], names)] or early
    return max(candidates, key=lambda i: (min(extents[i], usual), -i))


def column_names_in(header: Row, below: Sequence[Row], names: Sequence[str]) -> list[str]:
    """The cells that a message may list: none, unless the row is surely a header and not data."""
    cells = [cell.strip() for cell in header]
    shown = [cell for cell in cells if is_like_a_name(cell)]
    if any(holds(header, [name]) for name in names):
        return shown
    # Otherwise the sign of a header is a word above each column of numbers.
    columns = zip_longest(*(row for row in below if extent(row)), fillvalue="")
    above_numbers = [
        cell
        for cell, column in zip(cells, columns, strict=False)
        if cell and all(_NUMBER.fullmatch(one) for one in column) and "".join(column).strip()
    ]
    is_data = any(
        plain(cell) in MISSING_WORDS or FAILURE.search(plain(cell)) for cell in above_numbers
    )
    return shown if above_numbers and not is_data and shown == list(filter(None, cells)) else []


def is_total(last: Row, before: Sequence[Row]) -> bool:
    """Whether the last row sums up the others, rather than being one that is called "Total"."""
    filled = [(i, cell.strip()) for i, cell in enumerate(last) if cell.strip()]
    if not filled or not _TOTAL.fullmatch(filled[0][1]):
        return False
    i, word = filled[0]
    return not any(len(row) > i and row[i].strip() == word for row in before)


def no_header(origin: str) -> InvalidBatch:
    return InvalidBatch(
        f"{origin}: there is no header, and the limit is {MAX_ROWS_ABOVE_HEADER} rows above it. "
        "Remove the empty rows."
    )


def total_refused(place: str, row: Row) -> InvalidBatch:
    word = next(cell.strip() for cell in row if cell.strip())
    return InvalidBatch(f"{place}: the last row is a summary ({word!r}), not data. Remove it.")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: tuple[str, ...]
    header_lines: int  # lines up to the first row of data
    shown: tuple[str, ...]  # the names that a message may list

    def last_row_end(self, data: bytes) -> int:
        """Where the last whole row ends. A line break inside quotes ends none."""
        end = last_line_end(data)
        if b'"' not in data:
            return end
        characters = np.frombuffer(data, np.uint8, end)
        quotes = np.flatnonzero(characters == ord('"'))
        openers = quotes[::2]
        may_precede = np.frombuffer(f'{self.delimiter}"\r\n'.encode(), np.uint8)
        if (
            len(quotes) % 2 == 0
            and np.isin(characters[openers[openers > 0] - 1], may_precede).all()
        ):
            return end
        # Counting quotes is not enough, as one in the middle of a cell (5" disk) opens nothing.
        gap = re.escape(self.delimiter).encode()
        row = rb'(?:[^"\r\n]++|(?<![^%b\r\n])"(?:[^"]++|"")*+"|(?<=[^%b\r\n])")*+[\r\n]' % (
            gap,
            gap,
        )
        rows = re.compile(rb"(?:%b)*+" % row).match(data, 0, end)
        return rows.end() if rows else 0


def records(lines: Iterable[bytes], delimiter: str) -> Iterator[tuple[list[str], int]]:
    """Each row's cells, with the number of lines up to its end. For samples and messages only."""
    reader = csv.reader((line.decode(errors="replace") for line in lines), delimiter=delimiter)
    while True:
        try:
            yield next(reader), reader.line_num
        except StopIteration:
            return
        except csv.Error:  # a cell that is too long for this reader, though not for Arrow's
            yield ["..."], reader.line_num


def find_dialect(
    lines: Sequence[bytes], wanted: Sequence[str], given: tuple[str, ...] | None
) -> Dialect | None:
    """The reading of a file's first lines that makes the best table. None if they are empty."""
    sample = as_utf8(b"".join(lines[:SAMPLE_ROWS]))
    used = [delimiter for delimiter in _DELIMITERS if delimiter.encode() in sample]
    unused = [delimiter for delimiter in _DELIMITERS if delimiter not in used]
    readings: list[tuple[tuple[int, ...], Dialect]] = []
    for delimiter in used + unused[:1]:  # a file of one column may hold decimal commas
        parsed = list(records(sample.splitlines(keepends=True), delimiter))
        rows = [row for row, _ in parsed]
        if given:
            fitting = sum(len(row) == len(given) for row in rows)
            readings.append(((fitting,), Dialect(delimiter, given, 0, given)))
        elif (at := find_header(rows, wanted)) is not None:
            below = [row for row in rows[at + 1 :] if extent(row)]
            header = _as_wide_as(rows[at], below)
            merit = (
                holds(header, wanted),
                any(character.isalpha() for character in "".join(header)),
                len(header) > 1,
                2 * sum(len(row) == len(header) for row in below) >= len(below),
                -at,
                len(header),
            )
            shown = tuple(column_names_in(header, below, wanted))
            readings.append((merit, Dialect(delimiter, header, parsed[at][1], shown)))
    if not sample.strip(f"{_DELIMITERS} \r\n".encode()):
        return None
    return max(readings, key=lambda reading: reading[0])[1] if readings else None


def _as_wide_as(header: list[str], rows: list[list[str]]) -> tuple[str, ...]:
    """Some writers end the rows with a delimiter but not the header, or the other way round."""
    width = mode(map(len, rows)) if rows else len(header)
    if extent(header) <= width and all(extent(row) <= len(header) for row in rows):
        return tuple((header + [""] * width)[:width])
    return tuple(header)
