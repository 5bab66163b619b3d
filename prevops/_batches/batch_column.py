"""Which batch each row belongs to, where a column says so."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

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


class Named(NamedTuple):
    """A value of the batch column, and the batch that it stands for if the column holds dates."""

    text: str | None
    name: str | None = None
    span: Span | None = None
    problem: str = ""  # why its date cannot be read

    def is_in(self, batch: str) -> bool:
        return batch in (self.name, self.text)  # the text, where the column holds counters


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
    batches = []
    for text in names(values):
        if holds_dates and text and _SPREADSHEET_DAY.fullmatch(text):
            seconds = round(float(text.replace(",", ".")) * 86400)
            text = (_SPREADSHEET_DAY_ZERO + timedelta(seconds=seconds)).isoformat()
        batches.append(batch_of(text, date_format, source.period))
    return codes, batches


def rows_of_batch(source: Source, name: str, load: Load) -> Chunk:
    chunk = load()
    codes, batches = batches_of_rows(source, chunk)
    wanted = np.array([named.is_in(name) for named in batches])[codes]
    return chunk if wanted.all() else chunk.take(np.flatnonzero(wanted))


@lru_cache(maxsize=2**16)
def batch_of(text: str | None, date_format: str | None, period: Period) -> Named:
    if text is None or text.casefold() in (*MISSING_WORDS, "nat"):
        return Named(None)
    try:
        span = batch_span(text, date_format)
    except InputError as error:
        return Named(text, text, problem=str(error).rstrip("."))
    if span is None:
        return Named(text, text)
    # A value that names a whole month is never squeezed into its first day.
    length = max(span[1] - span[0], _SHORTEST[period])
    shortest = next(one for one, least in _SHORTEST.items() if length >= least)
    return Named(text, *period_of(span[0], shortest))
