"""Which batch each row belongs to, where a column says so."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prevops._batches.batch import Chunk, Load
from prevops._batches.cells import MISSING_WORDS, labels, names
from prevops._batches.columns import column
from prevops._config.source import Source
from prevops._core.batch_names import Period, Span, batch_span, period_of
from prevops._core.errors import InputError
from prevops._core.histogram import Integers

Named = tuple[str | None, Span | None]

_SHORTEST: dict[Period, timedelta] = {
    "month": timedelta(days=28),
    "week": timedelta(weeks=1),
    "day": timedelta(days=1),
    "hour": timedelta(),
}
_DATE_COLUMN = re.compile("date|day|time", re.IGNORECASE)
_SPREADSHEET_DAY = re.compile(r"[345]\d{4}([.,]\d+)?")  # a date that has lost its format
_SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)
_SECONDS = r"^(\d{4}-\d\d-\d\d[T ]\d\d:\d\d):\d\d(?:\.\d+)?"


def batches_of_rows(source: Source, chunk: Chunk) -> tuple[Integers, list[Named]]:
    """A code for each row, and the name and span of the batch that each code stands for."""
    assert source.batch is not None
    array = column(chunk, source.batch)
    date_format = None if pa.types.is_temporal(array.type) else source.date_format
    # Times are coarsened first, so that few are left to be read one by one.
    if pa.types.is_timestamp(array.type):
        array = pc.floor_temporal(array.cast(pa.timestamp(array.type.unit)), unit="hour")
    codes, values = labels(array)
    if values.type in (pa.string(), pa.large_string()) and not date_format:
        coarser, values = labels(pc.replace_substring_regex(values, _SECONDS, r"\1"))
        codes = coarser[codes]

    holds_dates = bool(_DATE_COLUMN.search(source.batch)) and chunk.is_text and not date_format
    batches: dict[Named, int] = {}
    renumbered = []
    for code, text in enumerate(names(values)):
        if holds_dates and text and _SPREADSHEET_DAY.fullmatch(text):
            seconds = round(float(text.replace(",", ".")) * 86400)
            text = (_SPREADSHEET_DAY_ZERO + timedelta(seconds=seconds)).isoformat()
        try:
            named = batch_of(text, date_format, source.period)
        except InputError as error:
            place = chunk.locate(int((codes == code).argmax())) if chunk.locate else "a row"
            raise InputError(f"column {source.batch!r}, {place}: {error}") from None
        renumbered.append(batches.setdefault(named, len(batches)))
    return np.array(renumbered)[codes], list(batches)


def rows_of_batch(source: Source, name: str, load: Load) -> Chunk:
    chunk = load()
    codes, batches = batches_of_rows(source, chunk)
    wanted = np.array([found == name for found, _ in batches])[codes]
    return chunk if wanted.all() else chunk.take(np.flatnonzero(wanted))


@lru_cache(maxsize=2**16)
def batch_of(text: str | None, date_format: str | None, period: Period) -> Named:
    if text is None or text.casefold() in (*MISSING_WORDS, "nat"):
        return None, None
    span = batch_span(text, date_format)
    if span is None:
        return text, None
    # A value that names a whole month is never squeezed into its first day.
    length = max(span[1] - span[0], _SHORTEST[period])
    return period_of(span[0], next(one for one, least in _SHORTEST.items() if length >= least))
