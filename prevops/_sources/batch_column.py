"""The batches that a column tells apart, each with a checksum of its own rows as its etag.

Adding a day to a file therefore leaves the etags of the other days as they were.
"""

import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prevops._base import (
    MISSING_WORDS,
    ConfigError,
    InputError,
    Integers,
    InvalidBatch,
    Period,
    Span,
    Unavailable,
    are_counters,
    batch_span,
    in_threads,
    needs_date_format,
    period_of,
)
from prevops._config import SourceSettings
from prevops._sources.batch import BatchRef, Chunk, File, FileSlice, Load, Projection, Source
from prevops._sources.cells import amounts, labels, names, numbers
from prevops._sources.columns import column
from prevops._sources.limits import MAX_BATCHES_IN_COLUMN
from prevops._sources.listing import Found, growing
from prevops._sources.read import part_loads
from prevops._sources.scores import written_scores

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
_ODD = np.uint64(0x9E3779B97F4A7C15)
_ID_COLUMN = re.compile(r"(id|run|job|seq|number)$", re.IGNORECASE)
_MAX_COUNTER_DIGITS = 9  # more make a time, such as Unix time, unless the column is named as ids
_NO_BATCH = "(no batch)"


class Named(NamedTuple):
    """A value of the batch column, and the batch that it stands for if the column holds dates."""

    text: str | None
    name: str | None = None
    span: Span | None = None
    problem: str = ""  # why its date cannot be read

    def is_in(self, batch: str) -> bool:
        return batch in (self.name, self.text)  # the text, where the column holds counters


def batches_of_rows(source: SourceSettings, chunk: Chunk) -> tuple[Integers, list[Named]]:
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


def rows_of_batch(source: SourceSettings, name: str, load: Load) -> Chunk:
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


@dataclass
class Group:
    """What a listing has seen of one batch so far."""

    named: Named  # the first of its values
    rows: int = 0
    checksum: int = 0  # a sum, so that the order of the rows does not matter
    blocks: dict[File, set[int]] = field(default_factory=dict)
    between: tuple[Any, Any] | None = None

    @property
    def span(self) -> Span | None:
        return self.named.span

    @property
    def problem(self) -> str:
        return self.named.problem

    def add(self, other: "Group") -> None:
        self.rows += other.rows
        self.checksum += other.checksum
        for file, blocks in other.blocks.items():
            self.blocks.setdefault(file, set()).update(blocks)
        if other.between:
            ends = sorted((*(self.between or ()), *other.between), key=_sqlite_order)
            self.between = (ends[0], ends[-1])

    def batch(self, name: str, origin: Source) -> BatchRef:
        parts = tuple(FileSlice(file, tuple(sorted(found))) for file, found in self.blocks.items())
        etag = f"{self.rows}-{self.checksum % 2**64:016x}"
        return BatchRef(
            name, self.span[0] if self.span else None, etag, origin, parts, self.between
        )


Groups = dict[str | None, Group]


def series_of(source: SourceSettings, pieces: Iterable[Group], recorded: Collection[str]) -> Groups:
    """Add up pieces by batch. Only the whole column shows whether it holds dates or counters."""
    values = _summed(source, ((_value_key(source, piece.named), piece) for piece in pieces))
    readable = [one.named.text for one in values.values() if one.named.text and not one.problem]
    unreadable = [one for one in values.values() if one.named.text and one.problem]
    texts = {one.named.text for one in values.values() if one.named.text}
    are_apart = texts <= values.keys()
    if are_apart and not source.date_format and are_counters({*texts, *recorded}):
        for text in texts:
            values[text].named = Named(text, text)
    elif unreadable and needs_date_format(readable, len(unreadable), source.date_format):
        raise InputError(f"column {source.batch!r}: {unreadable[0].problem}.")
    return _summed(source, ((one.named.name, one) for one in values.values()))


def _value_key(source: SourceSettings, named: Named) -> str | None:
    """Values that may be counters are kept apart. Times are too many for that."""
    digits = re.sub(r"\D", "", named.text or "")
    is_time = ":" in (named.text or "") or (
        len(digits) > _MAX_COUNTER_DIGITS and not _ID_COLUMN.search(source.batch or "")
    )
    return named.name if is_time else named.text or named.name


def _summed(source: SourceSettings, pieces: Iterable[tuple[str | None, Group]]) -> Groups:
    groups: Groups = {}
    for key, piece in pieces:
        groups.setdefault(key, Group(piece.named)).add(piece)
        if len(groups) > MAX_BATCHES_IN_COLUMN:
            raise ConfigError(
                f"source.batch: the column {source.batch!r} has more than "
                f"{MAX_BATCHES_IN_COLUMN:,} values, which is the limit. "
                "Name a column of dates or of run ids."
            )
    return groups


def _sqlite_order(value: Any) -> tuple[bool, Any]:
    return isinstance(value, str), 0 if value is None else value


def groups_in_files(
    source: SourceSettings, files: list[File], segments: Sequence[str], unreadable: dict[str, str]
) -> Iterator[Group]:
    """Pieces of batches. A file that cannot be read is noted in `unreadable`, unless all are."""
    has_rows = False
    errors = []
    for file in files:
        try:
            try:
                pieces = _in_file(source, file, segments)
            except InvalidBatch:
                if not segments:
                    raise
                pieces = _in_file(source, file, ())  # the scan reports a missing segment
        except (InvalidBatch, Unavailable) as error:
            errors.append(error)
            unreadable[file.path] = str(error).removeprefix(f"{file.path}: ").rstrip(".")
            continue
        has_rows = has_rows or bool(pieces)
        yield from pieces
    if not has_rows:
        empty = InvalidBatch(f"{source.path}: there are no rows. Write it again.")
        raise errors[0] if errors else empty


def _in_file(source: SourceSettings, file: File, segments: Sequence[str]) -> list[Group]:
    labels = tuple(filter(None, (source.prediction, source.model_version, *segments)))
    number = None if source.score in labels else source.score
    wanted = Projection.of(*source.numbers, *labels, source.batch, number=number)

    def summarise(load: Load) -> list[Group]:
        chunk = load()
        codes, batches = batches_of_rows(source, chunk)
        sums = np.zeros(len(batches), np.uint64)
        np.add.at(sums, codes, _row_hashes(source, chunk, labels))
        counts = np.bincount(codes, minlength=len(batches))
        found = zip(batches, counts.tolist(), sums.tolist(), strict=True)
        return [Group(named, n, total, {file: {chunk.block}}) for named, n, total in found if n]

    summaries = in_threads(summarise, part_loads(source, FileSlice(file), wanted))
    pieces = ((_value_key(source, one.named), one) for some in summaries for one in some)
    return list(_summed(source, pieces).values())


def _row_hashes(source: SourceSettings, chunk: Chunk, columns: Sequence[str]) -> NDArray[np.uint64]:
    hashes = np.zeros(len(chunk.table), np.uint64)
    if source.score:
        scores = written_scores(source, chunk).astype(np.float64)
        hashes = np.where(np.isnan(scores), np.nan, scores).view(np.uint64)  # one NaN of many
    for name in source.numbers[bool(source.score) :]:
        cells = column(chunk, name)
        values64 = (amounts(cells)[0] if name == source.weight else numbers(cells)).astype(
            np.float64
        )
        hashes = mixed(hashes) + np.nan_to_num(values64, nan=-1).view(np.uint64)
    for name in columns:
        codes, values = labels(column(chunk, name))
        of_values = [zlib.crc32(repr(value).encode()) for value in names(values)]
        hashes = mixed(hashes) + np.array(of_values, np.uint64)[codes]
    return mixed(hashes)


def mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * _ODD
    return bits


def found_in_column(
    source: SourceSettings, groups: Groups, now: datetime, origin: Source
) -> Iterator[Found]:
    for name, group in groups.items():
        one = Found(group.batch(name or _NO_BATCH, origin), group.rows)
        if group.blocks:
            one.modified = max(file.modified for file in group.blocks)
        elif group.span:
            # A table has no time of change. A period's rows are mostly loaded during the next.
            start, end = group.span
            one.modified = min(now, end + min(end - start, timedelta(days=1))).timestamp()
        if group.problem or name is None:
            empty = f"the column {source.batch!r} is empty in {group.rows:,} of the rows"
            one.hold(group.problem or empty, is_problem=True)
        elif source.marker is None:
            one.hold(growing(group.span, now, None if group.blocks else source.settle) or "")
        yield one
