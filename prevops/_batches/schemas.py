"""One schema for chunks whose types differ, as those of JSON, SQL and separate parts can."""

from collections.abc import Iterable

import pyarrow as pa

from prevops._batches.cells import text_of


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Every column, in the narrowest type that holds all its values. Text holds anything."""
    fields: dict[str, pa.Field] = {}
    for schema in schemas:
        for field in schema:
            pair = [pa.schema([one]) for one in (fields.get(field.name, field), field)]
            try:
                merged = pa.unify_schemas(pair, promote_options="permissive").field(0)
            except pa.ArrowException:
                merged = field.with_type(pa.string())
            fields[field.name] = merged.with_nullable(True)
    return pa.schema(fields.values())


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    if table.schema == schema:
        return table
    columns = []
    for field in schema:
        if field.name not in table.column_names:
            columns.append(pa.nulls(len(table), field.type))
        elif field.type == pa.string():
            columns.append(text_of(table.column(field.name)))
        else:
            columns.append(table.column(field.name).cast(field.type))
    return pa.table(columns, schema=schema)


def joined(tables: list[pa.Table]) -> pa.Table:
    if any(table.schema != tables[0].schema for table in tables):
        schema = common_schema(table.schema for table in tables)
        tables = [conform(table, schema) for table in tables]
    return pa.concat_tables(tables)
