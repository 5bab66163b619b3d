"""Connect to a table, name its columns and a batch's rows in SQL, and stream a query's rows."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any
from uuid import UUID

import pyarrow as pa
import sqlalchemy as sa

from prevops._base import ConfigError, Outage, Unavailable, need
from prevops._config import SourceSettings, reveal, scrub
from prevops._sources.batch import BatchRef, Chunk, Load, Projection
from prevops._sources.cells import array_of
from prevops._sources.columns import locate, positions

Expression = sa.ColumnElement[Any]

_CONNECT_SECONDS = 10
_MYSQL = ("mysql", "mariadb")
_NUMBERS = (sa.Float, sa.Numeric, sa.Integer)
_CHUNK_CELLS = 200_000


@dataclass(frozen=True)
class Database:
    """An open connection. Columns carry no type, so that values come as they are stored."""

    connection: sa.Connection
    source: SourceSettings
    table: sa.TableClause
    types: dict[str, Any]

    @property
    def origin(self) -> str:
        return f"table {self.source.table}"

    @property
    def is_sqlite(self) -> bool:
        return self.connection.dialect.name == "sqlite"

    @property
    def is_postgres(self) -> bool:
        return self.connection.dialect.name == "postgresql"

    @property
    def is_mysql(self) -> bool:
        return self.connection.dialect.name in _MYSQL

    @property
    def cuts_times(self) -> bool:
        """Whether `batch_key` may differ from the stored value."""
        if self.is_sqlite:
            return not self.source.date_format
        is_time = isinstance(self.types[self.batch_column().name], sa.DateTime)
        return is_time and (self.is_postgres or self.is_mysql)

    def column(self, name: str) -> sa.ColumnClause[Any]:
        header = list(self.types)
        return self.table.c[header[locate(name, header, self.origin)[0]]]

    def batch_column(self) -> sa.ColumnClause[Any]:
        assert self.source.batch is not None
        return self.column(self.source.batch)

    def batch_key(self) -> Expression:
        """The batch column, with times cut to the hour so that there are few groups."""
        column = self.batch_column()
        if not self.cuts_times:
            return self.label(column.name)
        if self.is_postgres:
            return sa.func.date_trunc("hour", column)
        if self.is_mysql:
            return sa.cast(sa.func.date_format(column, "%Y-%m-%d %H:00:00"), sa.DateTime)
        is_time = column.like("____-__-_____:__%")
        hour = sa.func.coalesce(sa.func.strftime("%Y-%m-%dT%H", column), column)
        return sa.case((is_time, hour), else_=column)

    def label(self, name: str) -> Expression:
        """A column in a form that can be grouped, with values apart wherever they differ."""
        column = self.column(name)
        kind = self.types[column.name]
        if self.is_mysql and isinstance(kind, sa.String):  # which ignores case and accents
            return sa.cast(column, sa.String).collate("utf8mb4_bin")
        return sa.cast(column, sa.Text) if isinstance(kind, sa.JSON) else self.exact(name)

    def exact(self, name: str) -> Expression:
        """A column with all its digits. MySQL would send only six of a FLOAT's."""
        column = self.column(name)
        return self._double(column) if self.is_mysql and self.is_float32(name) else column

    def _double(self, column: Expression) -> Expression:
        if self.is_mysql:  # older servers cannot cast to DOUBLE
            return sa.type_coerce(column + sa.literal_column("0e0"), sa.Double(asdecimal=False))
        return sa.cast(column, sa.Double)

    def within(self, batch: BatchRef) -> Expression:
        """A range that an index can serve. It may take in rows of other batches too."""
        if batch.between is None:
            return sa.true()
        column = self.batch_column()
        least, greatest = batch.between
        if not self.is_sqlite:
            kind = self.types[column.name]
            if isinstance(kind, sa.String) and least != greatest:
                if not self.is_postgres:
                    return sa.true()  # the database may sort text in another order than Python
                by_code_point = sa.cast(column, sa.Text).op("COLLATE")(sa.literal_column('"C"'))
                return by_code_point.between(least, greatest)
            least, greatest = (sa.literal(end, kind) for end in batch.between)
        return column.between(least, greatest)

    def number(self, name: str) -> Expression | None:
        """A column as doubles, which are null where a cell is none. None if no cell can be one."""
        column = self.column(name)
        double = self._double(column)
        if self.is_sqlite:  # where any column can hold anything
            return sa.case((sa.func.typeof(column).in_(["real", "integer"]), double))
        return double if isinstance(self.types[column.name], _NUMBERS) else None

    def is_float32(self, name: str) -> bool:
        single = sa.FLOAT if self.is_mysql else sa.REAL
        return not self.is_sqlite and isinstance(self.types[self.column(name).name], single)

    def floor(self, positive: Expression) -> Expression:
        return sa.cast(positive, sa.Integer) if self.is_sqlite else sa.func.floor(positive)


@contextmanager
def connect(source: SourceSettings) -> Iterator[Database]:
    assert source.table is not None
    schema, _, name = source.table.rpartition(".")
    is_connected = is_reading = False
    try:
        with _engine(source).connect() as connection:
            is_connected = True
            if connection.dialect.name == "postgresql":
                connection.exec_driver_sql("SET TIME ZONE 'UTC'")
            if connection.dialect.name in _MYSQL:
                connection.exec_driver_sql("SET time_zone = '+00:00'")
            if connection.dialect.name == "sqlite":  # not every build has it
                driver: Any = connection.connection.driver_connection
                driver.create_function("exp", 1, _exp, deterministic=True)
            found = sa.inspect(connection).get_columns(name, schema or None)
            types = {column["name"]: column["type"] for column in found}
            table = sa.table(name, *map(sa.column, types), schema=schema or None)
            is_reading = True
            yield Database(connection, source, table, types)
    except sa.exc.NoSuchTableError:
        raise ConfigError(
            f"source.table: the database has no table or view {source.table!r}. "
            "Write it as name or schema.name, in the case that the database stores it in."
        ) from None
    except sa.exc.SQLAlchemyError as error:
        cause = _cause(getattr(error, "orig", None) or error, may_quote_cells=is_reading)
        if isinstance(error, sa.exc.ProgrammingError):
            raise ConfigError(f"source.table: {source.table!r} cannot be read: {cause}") from None
        kind = Unavailable if is_connected else Outage
        raise kind(f"The database of table {source.table} failed: {cause}") from None


def _cause(error: BaseException, *, may_quote_cells: bool) -> str:
    """A query's error may quote the value that it failed on, so it is named by its code."""
    number = next((one for one in error.args[:1] if isinstance(one, int)), None)
    state = getattr(error, "sqlstate", None)
    if not may_quote_cells or str(state).startswith("42"):  # the class of names and privileges
        return scrub(error).strip().partition("\n")[0]
    code = number or state or getattr(error, "sqlite_errorname", None)
    return (
        f"{type(error).__name__}{f' (code {code})' if code else ''}. "
        "Its text may quote a row, so look for it in the database's log."
    )


def _exp(logit: float | None) -> float | None:
    return None if logit is None else math.exp(min(logit, 700))


def _engine(source: SourceSettings) -> sa.Engine:
    key = "source.url" + ("_env" if source.url_env else "_block" if source.url_block else "")
    text = source.url or reveal("source.url", env=source.url_env, block=source.url_block)
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # After a bare @ the rest of a password would be taken for the host, and shown in errors.
    if url is None or (text.count("@") > 1 and url.get_backend_name() != "sqlite"):
        raise ConfigError(
            f"{key}: this is not a database URL, such as postgresql://user@host/name or "
            "sqlite:///scores.db. In a user name or a password, write @ as %40."
        )
    options = {}
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        need("psycopg", extra="sql", purpose="A PostgreSQL source")
        url = url.set(drivername="postgresql+psycopg")
        options = {} if "connect_timeout" in url.query else {"connect_timeout": _CONNECT_SECONDS}
    if url.drivername in _MYSQL and not find_spec("MySQLdb"):  # SQLAlchemy's default driver
        need("pymysql", extra="sql", purpose="A MySQL or MariaDB source")
        url = url.set(drivername=f"{url.drivername}+pymysql")
    is_file = url.drivername == "sqlite" and "uri" not in url.query
    if is_file and not os.path.isfile(url.database or ""):  # connecting would create it
        raise ConfigError(f"{key}: there is no SQLite file {url.database}. Check the path.")
    try:
        return sa.create_engine(url, poolclass=sa.NullPool, connect_args=options)
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        raise ConfigError(
            f"{key}: the driver for {url.drivername} is missing ({scrub(error)}). Install it."
        ) from None


def read_table(source: SourceSettings, batch: BatchRef, wanted: Projection) -> Iterator[Load]:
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
