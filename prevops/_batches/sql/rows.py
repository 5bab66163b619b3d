"""Stream a query's rows as chunks."""

from collections.abc import Iterator
from functools import partial
from typing import Any
from uuid import UUID

import pyarrow as pa
import sqlalchemy as sa

from prevops._batches.batch import Batch, Chunk, Load, Wanted
from prevops._batches.cells import array_of
from prevops._batches.columns import positions
from prevops._batches.sql.database import Database, connect
from prevops._config.source import Source

_CHUNK_CELLS = 200_000


def read_table(source: Source, batch: Batch, wanted: Wanted) -> Iterator[Load]:
    with connect(source) as database:
        header = list(database.types)
        names = [header[i] for i in positions(wanted, header, database.origin)]
        query = sa.select(*map(database.exact, names)).where(database.within(batch))
        for table in tables(database, query, names):
            yield partial(Chunk, table, f"{database.origin}, batch {batch.name}")


def tables(database: Database, query: sa.Select[Any], names: list[str]) -> Iterator[pa.Table]:
    """A query's result, a few rows at a time. Columns named as the table's are typed as those."""
    size = _CHUNK_CELLS // len(names) + 1
    result = database.connection.execute(query, execution_options={"yield_per": size})
    for rows in result.partitions(size):
        arrays = [_array(values) for values in zip(*rows, strict=True)]
        for i, name in enumerate(names):
            if name in database.types and database.is_float32(name):
                arrays[i] = arrays[i].cast(pa.float32())
        yield pa.table(arrays, names)


def _array(values: tuple[Any, ...]) -> pa.Array:
    if isinstance(next((value for value in values if value is not None), None), UUID):
        values = tuple(value and str(value) for value in values)
    return array_of(values)
