"""Text files as blocks of whole lines, which threads can parse apart."""

import codecs
import io
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from prevops._base import InvalidBatch
from prevops._sources.batch import File
from prevops._sources.limits import MAX_LINE_BYTES, MAX_STREAM_COMPRESSION_RATIO, check_unpacked

BLOCK_BYTES = 2**21


def encoding_of(data: bytes, choices: list[str]) -> str:
    """The first of the encodings that the bytes can be in."""
    from charset_normalizer import from_bytes

    found = from_bytes(data, cp_isolation=choices, threshold=2, preemptive_behaviour=False)
    possible = [name for match in found for name in match.could_be_from_charset]
    return min(possible, key=choices.index, default="utf_8")


def as_utf8(data: bytes) -> bytes:
    return data if data.isascii() else data.decode(encoding_of(data, ["utf_8", "cp1252"])).encode()


def narrowed(stream: io.BufferedReader) -> IO[bytes]:
    """The stream with one byte to each ASCII character, so that lines can be found in it."""
    head = stream.peek(4)[:4]
    if b"\0" in head or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        wide = encoding_of(head, ["utf_16", "utf_16_le" if head[0] else "utf_16_be"])
        return io.BufferedReader(
            pa.transcoding_input_stream(pa.PythonFile(stream, "r"), wide, "utf_8")
        )
    if stream.peek(3).startswith(codecs.BOM_UTF8):
        stream.read(3)
    return stream


def last_line_end(data: bytes) -> int:
    return (data.rfind(b"\n") + 1) or (data.rfind(b"\r", 0, -1) + 1)


def count_lines(data: bytes) -> int:
    line_feeds = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))  # bytes.count is slow
    return int(line_feeds) or data.count(b"\r")


def blocks(
    stream: IO[bytes],
    file: File,
    *,
    start: bytes = b"",
    lines_before: int = 0,
    cut: Callable[[bytes], int] = last_line_end,
) -> Iterator[tuple[bytes, int]]:
    """Each block, with the number of lines before it. `cut` says where the last row ends."""
    pending, origin, size = start, file.path, 0
    while True:
        room = max(MAX_LINE_BYTES - len(pending), 0)
        more = stream.read(min(BLOCK_BYTES, room))
        data = b"".join((pending, more, stream.readline(room - len(more))))
        if room and not more:
            if data:
                yield data, lines_before
            return
        end = cut(data)
        if end:
            block = data[:end]
            check_unpacked(size := size + end, file.size, origin, MAX_STREAM_COMPRESSION_RATIO)
            yield block, lines_before
            lines_before += count_lines(block)
        elif len(data) >= MAX_LINE_BYTES:
            raise too_long(f"{origin}, line {lines_before + 1}")
        pending = data[end:]


def too_long(place: str) -> InvalidBatch:
    return InvalidBatch(
        f"{place}: the line is longer than the limit of {MAX_LINE_BYTES >> 20} MB. "
        "Look for a quote that is never closed, or write less in each row."
    )
