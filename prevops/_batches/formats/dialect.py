"""How one delimited file is laid out: its delimiter, its header, and where its rows end."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import mode

import numpy as np

from prevops._batches.formats.header import SAMPLE_ROWS, column_names_in, extent, find_header, holds
from prevops._batches.formats.text import as_utf8, last_line_end

_DELIMITERS = ",;\t|"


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
