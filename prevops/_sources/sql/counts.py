"""Have the database count a batch, so that its rows need not travel.

The database groups rows that prevops would treat alike: the same bin, the same side of each
threshold, and the same labels. It returns one score from each group with the group's size, and
those go through the same checks and arithmetic as a file's rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import sqlalchemy as sa

from prevops._base import DOUBLINGS, STEPS, Cutoff
from prevops._config import SourceSettings
from prevops._sources.batch import BatchRef, Chunk, Load, Projection
from prevops._sources.sql.database import Database, Expression, connect, read_table, tables

_CLOSE = 1e-6  # scores this near a threshold, 0 or 1 travel as they are, so rounding cannot matter
_LARGEST_LOGIT = 30


def count_table(
    source: SourceSettings,
    batch: BatchRef,
    labels: Sequence[str],
    cutoffs: Iterable[Cutoff] | None = None,
) -> Iterator[Load]:
    """Counts by the label columns, and by score unless there are no cutoffs."""
    with connect(source) as database:
        keys = {database.column(name).name: database.label(name) for name in labels}
        by = {database.batch_column().name: database.batch_key()} | keys
        score = source.score if cutoffs is not None else None
        number = database.number(score) if score else None
        if (score and number is None) or any(isinstance(database.types[n], sa.JSON) for n in keys):
            # Text and arrays are beyond what portable SQL can bin.
            yield from read_table(source, batch, Projection.of(score, source.batch, *labels))
            return

        names = list(by)
        grouping = list(by.values())
        if score and number is not None and database.column(score).name not in by:
            names.append(database.column(score).name)
            grouping += _score_groups(database, score, number, cutoffs or ())
        else:
            number = None
        query = _counting(database, batch, grouping, len(by), number)
        origin = f"{database.origin}, batch {batch.name}"
        for table in tables(database, query, [*names, ""]):
            yield partial(Chunk, table.select(names), origin, counts=table[""].to_numpy())


def _counting(
    database: Database,
    batch: BatchRef,
    grouping: list[Expression],
    shown: int,
    number: Expression | None,
) -> sa.Select[tuple[object, ...]]:
    columns = [one.label(f"key_{i}") for i, one in enumerate(grouping)]
    if number is not None:
        columns.append(number.label("number"))
    rows = sa.select(*columns).where(database.within(batch)).subquery()
    keys = list(rows.c)[: len(grouping)]
    results: list[Expression] = list(keys[:shown])
    if number is not None:
        middle = (sa.func.min(rows.c.number) + sa.func.max(rows.c.number)) * 0.5
        results.append(sa.func.coalesce(keys[shown], middle))
    return sa.select(*results, sa.func.count()).group_by(*keys)


def _score_groups(
    database: Database, score: str, number: Expression, cutoffs: Iterable[Cutoff]
) -> list[Expression]:
    """First the cell itself where it is unusual, then what tells the usual ones apart."""
    thresholds = sorted({cutoff.threshold for cutoff in cutoffs})
    readings = _probabilities(database.source, number)
    clear = [sa.func.abs(p - edge) > _CLOSE for p in readings for edge in thresholds]
    usual = sa.and_(readings[0] > 0, readings[0] < 1, *clear)
    if database.source.scale == "logit":
        usual = sa.and_(usual, number > -_LARGEST_LOGIT, number < _LARGEST_LOGIT)
    cell = database.column(score) if database.is_sqlite else number
    groups: list[Expression] = [sa.case((usual, sa.null()), else_=cell)]
    for p in readings:
        odds = p / sa.type_coerce(1 - p, sa.Double)
        step = _bin(database, odds, -DOUBLINGS, DOUBLINGS)
        side = sum((sa.case((p > edge, 1), else_=0) for edge in thresholds), sa.literal(0))
        groups.append(sa.case((usual, step * (len(thresholds) + 1) + side)))
    return groups


def _probabilities(source: SourceSettings, number: Expression) -> list[Expression]:
    """What a cell may mean. A confidence means one of two things, by the row's prediction."""
    if source.scale == "logit":
        within = sa.case((number.between(-_LARGEST_LOGIT, _LARGEST_LOGIT), number))
        return [1.0 / (1.0 + sa.func.exp(-within, type_=sa.Double))]
    readings = {
        "percent": [number * 0.01],
        "complement": [1.0 - number],
        "confidence": [number, 1.0 - number],
    }
    return readings.get(source.scale or "", [number])


def _bin(database: Database, odds: Expression, low: int, high: int) -> Expression:
    """The histogram's bin, up to a constant, for odds from 2**low to 2**high.

    Halving the range finds the doubling that the odds lie in with no logarithm, and so exactly.
    """
    if high - low > 1:
        middle = (low + high) // 2
        below, above = _bin(database, odds, low, middle), _bin(database, odds, middle, high)
        return sa.case((odds < 2.0**middle, below), else_=above)
    step = database.floor(odds * (STEPS / 2.0**low) + 0.5) + low * STEPS
    if low == -DOUBLINGS:
        return sa.case((odds < 2.0**low, (low + 1) * STEPS), else_=step)
    if high == DOUBLINGS:
        return sa.case((odds > 2.0**high, (high + 1) * STEPS), else_=step)
    return step
