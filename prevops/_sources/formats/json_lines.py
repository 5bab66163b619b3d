"""JSON Lines. Python's parser is used because Arrow's turns text into times and numbers."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, chain
from typing import IO, Any

import pyarrow as pa

from prevops._base import InvalidBatch
from prevops._sources.batch import Chunk, FileSlice, Load, Projection
from prevops._sources.cells import array_of
from prevops._sources.columns import NoSuchKey, locate, plain, position, positions, usual_keys
from prevops._sources.formats.text import as_utf8, blocks
from prevops._sources.limits import MAX_NESTING, check_columns, too_deep

_TEXT_FIELD = re.compile(r'"([^"]{1,100})"\s*:\s*"([^"]{1,100})"')
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])')


def read_json_lines(stream: IO[bytes], part: FileSlice, wanted: Projection) -> Iterator[Load]:
    origin = part.file.path
    known: Counter[str] = Counter()
    names = [name for name in wanted.names if name not in part.may_lack]
    lacking, seen = None, 0
    for block, (data, lines_before) in enumerate(blocks(stream, part.file)):
        if not known or lacking:  # writers leave out null fields, so a column may start late
            rows = _objects(data, lines_before, origin, wanted)[0]
            known.update(chain.from_iterable(rows))
            seen += len(rows)
            check_columns(len(known), origin)
            lacking = _lacking(names, known, seen, origin) if known else None
        if part.holds(block):
            yield partial(_parse, data, lines_before, block, origin, wanted, list(known))
    if lacking:
        raise lacking


def _lacking(names: list[str], keys: Counter[str], rows: int, origin: str) -> InvalidBatch | None:
    shown = usual_keys(keys, rows)
    for name in names:
        try:
            locate(name, list(keys), origin, shown)
        except InvalidBatch as error:
            lacking = NoSuchKey(str(error))
            lacking.name = name
            return lacking
    return None


def _parse(
    data: bytes, lines_before: int, block: int, origin: str, wanted: Projection, known: list[str]
) -> Chunk:
    rows, lines, faults = _objects(data, lines_before, origin, wanted)
    header = list(dict.fromkeys(chain(known, *rows)))
    check_columns(len(header), origin)
    for name in wanted.names:
        if position(name, header, origin) is position(name.split(".")[0], header, origin) is None:
            header.append(name)
    keys = [header[i] for i in positions(wanted, header, origin, ())]
    table = pa.table({key: array_of([row.get(key) for row in rows]) for key in keys})
    return Chunk(table, origin, lambda row: f"line {lines[row]}", block, faults=faults)


def _objects(
    data: bytes, lines_before: int, origin: str, wanted: Projection
) -> tuple[list[dict[str, Any]], list[int], tuple[tuple[int, str], ...]]:
    """The rows, their lines, and the rows that stand in for lines which hold no whole object."""
    rows: list[dict[str, Any]] = []
    lines, faults = [], []
    for line, encoded in enumerate(as_utf8(data).splitlines(), lines_before + 1):
        text = encoded.decode().strip()
        if not text:
            continue
        if text.count("{") + text.count("[") > MAX_NESTING and _is_too_deep(text):
            raise too_deep(f"{origin}, line {line}")
        try:
            row = json.loads(text)
        except ValueError:
            row = None
        if not isinstance(row, dict):
            problem = (
                f"{origin}, line {line}: this is not a whole JSON object. Write one object on "
                "each line. If the file was cut short, write it again."
            )
            row = _batch_cell(text, wanted.batch, rows[-1] if rows else {})
            if not row:
                raise InvalidBatch(problem)
            faults.append((len(rows), problem))
        rows.append(row)
        lines.append(line)
    return rows, lines, tuple(faults)


def _batch_cell(text: str, name: str | None, previous: dict[str, Any]) -> dict[str, Any]:
    """The batch of a malformed line: the one that it names, or else that of the line before."""
    if name is None:
        return {}
    for cells in (dict(_TEXT_FIELD.findall(text)), previous):
        if found := {key: cell for key, cell in cells.items() if plain(key) == plain(name)}:
            return found
    return {}


def _is_too_deep(text: str) -> bool:
    steps = (bool(found[1]) - bool(found[2]) for found in _STRING_OR_BRACKET.finditer(text))
    return any(depth > MAX_NESTING for depth in accumulate(steps))
