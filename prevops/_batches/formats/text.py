"""Text files as blocks of whole lines, which threads can parse apart."""

import io
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from prevops._batches.batch import File
from prevops._batches.limits import MAX_LINE_BYTES, MAX_STREAM_COMPRESSION_RATIO, check_unpacked
from prevops._core.errors import InvalidBatch

BLOCK_BYTES = 2**21
BOM = b"\xef\xbb\xbf"


def encoding_of(data: bytes, choices: tuple[str, ...]) -> str | None:
    """The first of the encodings that the bytes can be in."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=list(choices), threshold=2, preemptive_behaviour=False)
    possible = {name for match in matches for name in match.could_be_from_charset}
    return next((name for name in choices if name in possible), None)


def as_utf8(data: bytes) -> bytes:
    if data.isascii():
        return data
    return data.decode(encoding_of(data, ("utf_8", "cp1252")) or "utf_8").encode()


def narrowed(stream: io.BufferedReader) -> IO[bytes]:
    """The stream with one byte to each ASCII character, so that lines can be found in it."""
    head = stream.peek(4)[:4]
    if b"\0" in head or head.startswith((b"\xff\xfe", b"\xfe\xff")):
        wide = encoding_of(head, ("utf_16", "utf_16_le" if head[0] else "utf_16_be"))
        recoded = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), wide or "utf_8", "utf_8")
        stream = io.BufferedReader(recoded)
    if stream.peek(3).startswith(BOM):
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
