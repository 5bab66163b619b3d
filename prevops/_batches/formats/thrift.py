"""Thrift's compact encoding, in which Parquet writes its footer.

Nothing is interpreted, so fields that this module has never heard of survive a round trip.
"""

import io
from typing import Any

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, STRUCT = 1, 2, 3, 4, 5, 6, 7, 8, 9, 12
_FIXED_BYTES = {TRUE: 1, FALSE: 1, BYTE: 1, DOUBLE: 8}


class Struct(dict[int, Any]):
    """Values by field number. A list is a pair of its items' type and its items."""

    def __init__(self) -> None:
        self.types: dict[int, int] = {}


def decode(data: bytes) -> Struct:
    return _read_struct(io.BytesIO(data))


def encode(struct: Struct) -> bytes:
    out, previous = bytearray(), 0
    for number, value in sorted(struct.items()):
        kind, step = struct.types[number], number - previous
        out += bytes([step << 4 | kind]) if step < 16 else bytes([kind]) + _encoded(I16, number)
        if kind not in (TRUE, FALSE):  # a field's type is all there is to a boolean
            out += _encoded(kind, value)
        previous = number
    return bytes(out) + b"\0"


def _encoded(kind: int, value: Any) -> bytes:
    if kind in _FIXED_BYTES:
        return value
    if kind == BINARY:
        return _varint(len(value)) + value
    if kind == STRUCT:
        return encode(value)
    if kind == LIST:
        of, items = value
        size = len(items)
        head = bytes([min(size, 15) << 4 | of]) + (_varint(size) if size >= 15 else b"")
        return head + b"".join(_encoded(of, item) for item in items)
    return _varint(value << 1 ^ value >> 63)


def _varint(number: int) -> bytes:
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes([*out, number])


def _read_struct(stream: io.BytesIO) -> Struct:
    struct, number = Struct(), 0
    while head := stream.read(1)[0]:
        step, kind = divmod(head, 16)
        number = number + step if step else _read(stream, I16)
        struct.types[number] = kind
        struct[number] = None if kind in (TRUE, FALSE) else _read(stream, kind)
    return struct


def _read(stream: io.BytesIO, kind: int) -> Any:
    if kind in _FIXED_BYTES:
        return stream.read(_FIXED_BYTES[kind])
    if kind == BINARY:
        return stream.read(_read_varint(stream))
    if kind == STRUCT:
        return _read_struct(stream)
    if kind == LIST:
        size, of = divmod(stream.read(1)[0], 16)
        return of, [_read(stream, of) for _ in range(size if size < 15 else _read_varint(stream))]
    if kind not in (I16, I32, I64):
        raise ValueError(f"Parquet's footer holds a value of the unknown type {kind}")
    zigzag = _read_varint(stream)
    return zigzag >> 1 ^ -(zigzag & 1)


def _read_varint(stream: io.BytesIO) -> int:
    number = shift = 0
    while (byte := stream.read(1)[0]) > 127:
        number |= (byte & 127) << shift
        shift += 7
    return number | byte << shift
