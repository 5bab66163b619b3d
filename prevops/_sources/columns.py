"""Find the column that the config names, however its header was typed."""

import difflib
import re
from collections.abc import Mapping, Sequence

import pyarrow as pa

from prevops._base import InvalidBatch
from prevops._sources.batch import Chunk, Projection
from prevops._sources.limits import is_like_a_name

CLASS_LISTS = ("classes", "displayNames")  # a list of scores cannot be read without these
_SHOWN = 12


class NoSuchKey(InvalidBatch):
    """No row of a JSON file has a wanted key. Other parts of its batch may."""

    name: str


def plain(name: str) -> str:
    """A name without what people vary: case, and spaces for underscores."""
    return re.sub(r"[\s_\ufeff-]+", " ", name.casefold()).strip(' "')


def position(name: str, header: Sequence[str], origin: str) -> int | None:
    found = [i for i, cell in enumerate(header) if cell == name]
    if not found:
        wanted = plain(name)
        found = [i for i, cell in enumerate(header) if plain(cell) == wanted]
    if len(found) > 1:
        raise InvalidBatch(
            f"{origin}: columns {found[0] + 1} and {found[1] + 1} are both called {name!r}. "
            "Rename one of them."
        )
    return found[0] if found else None


def locate(
    name: str, header: Sequence[str], origin: str, shown: Sequence[str] | None = None
) -> tuple[int, list[str]]:
    """A column's position, and the fields inside it that a dotted name goes on to."""
    steps = name.split(".")
    for count in range(len(steps), 0, -1):
        top = ".".join(steps[:count])
        if top and (found := position(top, header, origin)) is not None:
            return found, steps[count:]
    raise no_such_column(name, header if shown is None else shown, origin)


def positions(
    wanted: Projection, header: Sequence[str], origin: str, shown: Sequence[str] | None = None
) -> list[int]:
    """Which columns to read. If the header may be data, an error lists only the names `shown`."""
    named = {locate(name, header, origin, shown)[0] for name in wanted.names}
    named |= {i for i, name in enumerate(header) if name in CLASS_LISTS}
    return list(range(len(header))) if wanted.everything else sorted(named)


def column(chunk: Chunk, name: str) -> pa.Array:
    return column_and_parent(chunk, name)[0]


def column_and_parent(chunk: Chunk, name: str) -> tuple[pa.Array, dict[str, pa.Array]]:
    """A column, and everything beside it if it is a field of another."""
    found, steps = locate(name, chunk.table.column_names, chunk.origin)
    pieces = chunk.table.column(found)
    array = pieces.chunk(0) if pieces.num_chunks == 1 else pieces.combine_chunks()
    fields: dict[str, pa.Array] = {}
    for step in steps:
        if pa.types.is_null(array.type):
            break
        fields = fields_of(array)
        if (inner := position(step, list(fields), chunk.origin)) is None:
            held = {key: len(cells) - cells.null_count for key, cells in fields.items()}
            raise no_such_column(name, usual_keys(held, len(array)), chunk.origin)
        array = list(fields.values())[inner]
    return array, fields


def fields_of(array: pa.Array) -> dict[str, pa.Array]:
    if not pa.types.is_struct(array.type):
        return {}
    return {field.name: values for field, values in zip(array.type, array.flatten(), strict=True)}


def usual_keys(held: Mapping[str, int], rows: int) -> list[str]:
    """The keys that may be shown. One that some rows lack may be data, such as a user's name."""
    return [key for key, count in held.items() if count == rows > 1 and is_like_a_name(key)]


def no_such_column(name: str, header: Sequence[str], origin: str) -> InvalidBatch:
    if not header:
        return InvalidBatch(
            f"{origin}: there is no column {name!r}. Check the name. If this is a text file with "
            "no header, name its columns in source.columns."
        )
    shown = ", ".join(repr(cell[:40]) for cell in header[:_SHOWN])
    more = f" and {len(header) - _SHOWN:,} more" if len(header) > _SHOWN else ""
    if near := difflib.get_close_matches(name, [cell[:100] for cell in header], n=1):
        fix = f"Did you mean {near[0]!r}?"
    else:
        fix = "Name one of those."
    return InvalidBatch(f"{origin}: there is no column {name!r}. Found {shown}{more}. {fix}")
