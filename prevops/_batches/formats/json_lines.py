"""JSON Lines. Python's parser is used because Arrow's turns text into times and numbers."""

import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, chain
from typing import IO, Any

import pyarrow as pa

from prevops._batches.batch import Chunk, Load, Part, Wanted
from prevops._batches.cells import array_of
from prevops._batches.columns import positions
from prevops._batches.formats.text import as_utf8, blocks
from prevops._batches.limits import MAX_NESTING, check_columns, too_deep
from prevops._core.errors import InvalidBatch

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])')


def read_json_lines(stream: IO[bytes], part: Part, wanted: Wanted) -> Iterator[Load]:
    origin = part.file.path
    known: list[str] = []
    for block, (data, lines_before) in enumerate(blocks(stream, origin)):
        if not known:
            # Writers leave out null fields, so a later block may lack a column that this one has.
            known = _keys(_objects(data, lines_before, origin)[0])
        if known and part.holds(block):
            yield partial(_parse, data, lines_before, block, origin, wanted, known)


def _parse(
    data: bytes, lines_before: int, block: int, origin: str, wanted: Wanted, known: list[str]
) -> Chunk:
    rows, lines = _objects(data, lines_before, origin)
    header = _keys([dict.fromkeys(known), *rows])
    check_columns(len(header), origin)
    keys = [header[i] for i in positions(wanted, header, origin)]
    table = pa.table({key: array_of([row.get(key) for row in rows]) for key in keys})
    return Chunk(table, origin, lambda row: f"line {lines[row]}", block)


def _keys(rows: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(rows)))


def _objects(data: bytes, lines_before: int, origin: str) -> tuple[list[dict[str, Any]], list[int]]:
    rows, lines = [], []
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
            raise InvalidBatch(
                f"{origin}, line {line}: {text[:100]!r} is not a whole JSON object. Write one "
                "object on each line. If the file was cut short, write it again."
            )
        rows.append(row)
        lines.append(line)
    return rows, lines


def _is_too_deep(text: str) -> bool:
    steps = (bool(found[1]) - bool(found[2]) for found in _STRING_OR_BRACKET.finditer(text))
    return any(depth > MAX_NESTING for depth in accumulate(steps))
