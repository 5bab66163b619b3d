"""Find the table in a sheet that a person made: below its titles, and without its total."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from statistics import median_high

from prevops._batches.cells import FAILURE, MISSING_WORDS
from prevops._batches.columns import plain
from prevops._batches.limits import MAX_ROWS_ABOVE_HEADER
from prevops._batches.privacy import is_like_a_name
from prevops._core.errors import InvalidBatch

SAMPLE_ROWS = MAX_ROWS_ABOVE_HEADER + 20

_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|average|mean)( result)? ?:?", re.IGNORECASE)
_NUMBER = re.compile(r"[\d\s.,%eE+-]*")

Row = Sequence[str]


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
