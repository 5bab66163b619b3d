"""Batches in a database table. One query lists them, in which the database sums up each."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from typing import Any

import sqlalchemy as sa

from prevops._base import Cutoff, InvalidBatch, name_of
from prevops._config import SourceSettings, reveal
from prevops._sources.batch import BatchRef, Listing, Load, Projection, Source
from prevops._sources.batch_column import Group, batch_of, found_in_column, series_of
from prevops._sources.listing import listing_of
from prevops._sources.sql.counts import count_table
from prevops._sources.sql.database import Database, Expression, connect, read_table

_PRIME = 46_337  # its square fits in 32 bits


class TableSource(Source):
    def location(self, settings: SourceSettings) -> str:
        url = sa.make_url(
            settings.url or reveal("source.url", env=settings.url_env, block=settings.url_block)
        )
        server = ":".join(str(part) for part in (url.host, url.port) if part)
        return f"{settings.table} in {url.get_backend_name()}://{server}/{url.database or ''}"

    def batches(
        self,
        settings: SourceSettings,
        now: datetime,
        segments: Sequence[str],
        recorded: Mapping[str, str],
    ) -> Listing:
        groups = series_of(settings, groups_in_table(settings, segments), recorded)
        found = list(found_in_column(settings, groups, now, self))
        return listing_of(settings, found, now, recorded)

    def read(self, settings: SourceSettings, batch: BatchRef, wanted: Projection) -> Iterator[Load]:
        return read_table(settings, batch, wanted)

    def count(
        self,
        settings: SourceSettings,
        batch: BatchRef,
        labels: Sequence[str],
        cutoffs: Iterable[Cutoff] | None = None,
    ) -> Iterator[Load] | None:
        if cutoffs is not None and (settings.weight or settings.classes):
            return None
        return count_table(settings, batch, labels, cutoffs)


def groups_in_table(source: SourceSettings, segments: Sequence[str]) -> Iterator[Group]:
    """Pieces of batches: one for each combination of the batch, label and segment columns."""
    with connect(source) as database:
        query = _summing(database, [name for name in segments if _exists(database, name)])
        found = database.connection.execute(query, execution_options={"yield_per": 10_000})
        for key, least, greatest, rows, *sums in found:
            date_format = None if isinstance(key, date) else source.date_format
            named = batch_of(name_of(key), date_format, source.period)
            checksum = zlib.crc32(repr([name_of(one) for one in (key, rows, *sums)]).encode())
            yield Group(named, rows, checksum, between=(least, greatest))


def _exists(database: Database, segment: str) -> bool:
    try:
        database.column(segment)
    except InvalidBatch:  # the scan reports it
        return False
    return True


def _summing(database: Database, segments: Sequence[str]) -> sa.Executable:
    source = database.source
    column, key = database.batch_column(), database.batch_key()
    names = filter(None, (source.prediction, source.model_version, *segments))
    labels = [database.label(name) for name in names]
    rows = sa.select(
        key.label("batch_key"),
        column.label("stored"),
        sum(
            (
                _whole_number(database, name) * (2 * n + 1)
                for n, name in enumerate(source.numbers[1:], 1)
            ),
            _whole_number(database, next(iter(source.numbers), None)),
        ).label("score"),
        *(label.label(f"label_{i}") for i, label in enumerate(labels)),
    ).subquery()
    by = list(rows.c)[3:]
    ends: list[Expression] = [rows.c.batch_key, rows.c.batch_key]
    if database.cuts_times:
        ends = [sa.func.min(rows.c.stored), sa.func.max(rows.c.stored)]
    sums = [sa.func.count(), sa.func.count(rows.c.score), sa.func.sum(rows.c.score)]
    if segments:  # or rows scored 0.1 and 0.4 could change segments with 0.2 and 0.3 unnoticed
        remainder = rows.c.score % _PRIME
        sums.append(sa.func.sum(remainder * remainder))
    return sa.select(rows.c.batch_key, *ends, *sums, *by).group_by(rows.c.batch_key, *by)


def _whole_number(database: Database, name: str | None) -> Expression:
    """A score as an integer, since a sum of floats depends on the order of its terms."""
    if name is None:
        return sa.literal(0)
    cell = database.column(name)
    number = database.number(name)
    text = sa.cast(cell, sa.String)
    # Of a cell that is not a number, only its digits can be summed everywhere.
    digits: Any = sum(
        (sa.func.length(text) - sa.func.length(sa.func.replace(text, str(digit), ""))) * 5**digit
        for digit in range(1, 10)
    ) + sa.func.length(text)
    if number is None:
        return digits
    return sa.case(
        (number.between(-1000, 1000), sa.cast(number * 1e8, sa.BigInteger)), else_=digits
    )
