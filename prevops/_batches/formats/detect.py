"""Choose a file's reader and decompressor. Its first bytes say more than its name does."""

import io
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import IO, Any

import pyarrow as pa

from prevops._batches.batch import Chunk, File, Load, Part, Wanted
from prevops._batches.formats.text import narrowed
from prevops._batches.storage import open_file, reaching
from prevops._config.secrets import scrub
from prevops._core.errors import InvalidBatch, PrevopsError

_PARQUET_NAME = re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE)
_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.(gz|bz2|xz|zst|lz4|zip))?$", re.IGNORECASE)
_STANDARD_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}
_ARROW_CODECS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def is_parquet(file: File) -> bool:
    return bool(_PARQUET_NAME.search(file.path))


def split(part: Part) -> list[Part]:
    """The pieces of a part that threads or workers can read apart."""
    if not is_parquet(part.file):
        return [part]
    from prevops._batches.formats.parquet import split_parquet

    with decoding(part.file.path):
        return split_parquet(part)


def read_part(
    part: Part, wanted: Wanted, *, columns: tuple[str, ...] | None = None, sheet: str | None = None
) -> Iterator[Load]:
    """A part's chunks. `columns` and `sheet` are the source's settings of those names."""

    def guarded(load: Load) -> Chunk:
        with decoding(part.file.path):
            return load()

    with decoding(part.file.path):
        for load in _loads(part, wanted, columns, sheet):
            yield partial(guarded, load)


def _loads(
    part: Part, wanted: Wanted, columns: tuple[str, ...] | None, sheet: str | None
) -> Iterator[Load]:
    # Readers are imported when needed: one file's estimate should not wait for the others.
    path = part.file.path
    with ExitStack() as stack:
        magic = b"PAR1"
        if not is_parquet(part.file):
            raw: Any = stack.enter_context(open_file(part.file))
            magic = raw.peek(8)[:8]
        if magic.startswith(b"PAR1"):
            from prevops._batches.formats.parquet import read_parquet

            yield from read_parquet(part, wanted)
            return
        if magic.startswith(_OLD_EXCEL):
            raise InvalidBatch(f"{path}: this is an .xls or a locked workbook. Save it as .xlsx.")
        unpacked = _unzipped(raw, path) if magic.startswith(b"PK\3\4") else _unpacked(raw, magic)
        if unpacked is None:
            from prevops._batches.formats.xlsx import read_xlsx

            for chunk in read_xlsx(part.file, wanted, sheet):
                yield partial(replace, chunk)
            return
        stream: Any = narrowed(stack.enter_context(unpacked))
        if _JSON_NAME.search(path) or re.match(rb'\s*\{\s*"', stream.peek(64)):
            from prevops._batches.formats.json_lines import read_json_lines

            yield from read_json_lines(stream, part, wanted)
        else:
            from prevops._batches.formats.delimited import read_delimited

            yield from read_delimited(stream, part, wanted, columns)


def _unpacked(raw: IO[bytes], magic: bytes) -> Any:
    for start, module in _STANDARD_CODECS.items():
        if magic.startswith(start):
            return import_module(module).open(raw)
    for start, codec in _ARROW_CODECS.items():
        if magic.startswith(start):
            return io.BufferedReader(pa.CompressedInputStream(raw, codec))
    return raw


def _unzipped(raw: IO[bytes], path: str) -> Any:
    """The one file in a zip archive, or None if the archive is a workbook."""
    from zipfile import ZipFile

    archive = ZipFile(raw)
    if "[Content_Types].xml" in archive.namelist():
        return None
    members = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX|(^|/)\.", name)]
    if len(members) != 1:
        raise InvalidBatch(f"{path}: the archive holds {len(members)} files. Zip each on its own.")
    return archive.open(members[0])


@contextmanager
def decoding(path: str) -> Iterator[None]:
    """Blame the file for whatever its decoders raise, unless the system is at fault."""
    try:
        yield
    except (PrevopsError, MemoryError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            with reaching(path):
                raise
        cause = scrub(error).partition("\n")[0][:200].rstrip(". ")
        raise InvalidBatch(
            f"{path}: the file is truncated or damaged ({cause}). Write it again."
        ) from None
