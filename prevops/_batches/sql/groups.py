"""List a table's batches with one query, in which the database sums up each batch's rows."""

import zlib
from datetime import date
from typing import Any

import sqlalchemy as sa

from prevops._batches.batch_column import batch_of
from prevops._batches.groups import Groups, count_into
from prevops._batches.sql.database import Database, Expression, connect
from prevops._config.source import Source
from prevops._core.cell_names import name_of


def groups_in_table(source: Source) -> Groups:
    groups: Groups = {}
    with connect(source) as database:
        for key, least, greatest, rows, *sums in database.connection.execute(_summing(database)):
            date_format = None if isinstance(key, date) else source.date_format
            named = batch_of(name_of(key), date_format, source.period)
            checksum = zlib.crc32(repr([name_of(one) for one in (key, rows, *sums)]).encode())
            group = count_into(groups, named, rows, checksum, source)
            ends = sorted((*(group.between or ()), least, greatest), key=_sqlite_order)
            group.between = (ends[0], ends[-1])
    return groups


def _sqlite_order(value: Any) -> tuple[bool, Any]:
    return isinstance(value, str), 0 if value is None else value


def _summing(database: Database) -> sa.Executable:
    source = database.source
    column, key = database.batch_column(), database.batch_key()
    labels = [database.column(name) for name in (source.prediction, source.model_version) if name]
    rows = sa.select(
        key.label("batch_key"),
        column.label("stored"),
        _whole_number(database).label("score"),
        *(label.label(f"label_{i}") for i, label in enumerate(labels)),
    ).subquery()
    by = list(rows.c)[3:]
    ends: list[Expression] = [rows.c.batch_key, rows.c.batch_key]
    if key is not column:
        ends = [sa.func.min(rows.c.stored), sa.func.max(rows.c.stored)]
    sums = (sa.func.count(), sa.func.count(rows.c.score), sa.func.sum(rows.c.score))
    return sa.select(rows.c.batch_key, *ends, *sums, *by).group_by(rows.c.batch_key, *by)


def _whole_number(database: Database) -> Expression:
    """A score as an integer, since a sum of floats depends on the order of its terms."""
    name = database.source.score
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
