"""Choose a file's reader and decompressor. Its first bytes say more than its name does."""

import io
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from importlib import import_module
from typing import IO, Any

import pyarrow as pa

from prevops._base import InvalidBatch, PrevopsError
from prevops._sources.batch import Chunk, File, FileSlice, Load, Projection
from prevops._sources.formats.text import narrowed
from prevops._sources.limits import withholding_cells
from prevops._sources.storage import open_file, reaching

_PARQUET_NAME = re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE)
_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.(gz|bz2|xz|zst|lz4|zip))?$", re.IGNORECASE)
_STANDARD_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}
_ARROW_CODECS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}
_UNSUPPORTED = {
    rb"\xd0\xcf\x11\xe0": "an .xls or a locked workbook",
    rb"RD[XAB][23]\n|[XB]\n\0\0\0": "R data",
    rb"ARROW1|FEA1|\xff\xff\xff\xff": "an Arrow or Feather file",
    rb"ORC[\0-\x1f]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x89HDF|CDF[\x01\x02]|MATLAB \d": "an HDF5, NetCDF or MATLAB file",
    rb"SQLite format 3|.{8}DUCK.\0": "a database file",
    rb"<stata_dta>|\$FL[23]|\0{12}\xc2\xea|HEADER RECORD\*": "Stata, SPSS or SAS data",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar": "a 7z, rar or tar archive",
    rb"%PDF-|\s*<(\?xml|!DOCTYPE|html)": "a PDF, XML or HTML document",
    rb"PARE[\0-\x1f]": "encrypted Parquet",
    rb"PAR1|PK\x03\x04|\x1f\x8b": "a compressed file that was compressed again",
}
_MAGIC_BYTES = 512


def is_parquet(file: File) -> bool:
    return bool(_PARQUET_NAME.search(file.path))


@lru_cache(maxsize=16)
def _starts_as_parquet(file: File) -> bool:
    """Only a file whose footer cannot be read is looked at, to spare a store one request."""
    from prevops._sources.formats.parquet import footer_of

    try:
        footer_of(file)
    except pa.ArrowInvalid:
        with open_file(file) as raw:
            magic = raw.read(_MAGIC_BYTES)
        if b"PAR1".startswith(magic[:4]) or not magic.strip(b"\0"):
            raise
        return False
    return True


def split(part: FileSlice) -> list[FileSlice]:
    """The pieces of a part that threads or workers can read apart."""
    if not is_parquet(part.file):
        return [part]
    from prevops._sources.formats.parquet import split_parquet

    with decoding(part.file.path):
        return split_parquet(part) if _starts_as_parquet(part.file) else [part]


def read_part(
    part: FileSlice,
    wanted: Projection,
    *,
    columns: tuple[str, ...] | None = None,
    sheet: str | None = None,
) -> Iterator[Load]:
    """A part's chunks. `columns` and `sheet` are the source's settings of those names."""

    def guarded(load: Load) -> Chunk:
        with decoding(part.file.path):
            return load()

    with decoding(part.file.path):
        for load in _loads(part, wanted, columns, sheet):
            yield partial(guarded, load)


def _loads(
    part: FileSlice, wanted: Projection, columns: tuple[str, ...] | None, sheet: str | None
) -> Iterator[Load]:
    # Readers are imported when needed: one file's estimate should not wait for the others.
    path = part.file.path
    with ExitStack() as stack:
        magic = b"PAR1"
        if not is_parquet(part.file) or not _starts_as_parquet(part.file):
            raw: Any = stack.enter_context(open_file(part.file))
            magic = raw.peek(8)[:8]
        if magic.startswith(b"PAR1"):
            from prevops._sources.formats.parquet import read_parquet

            yield from read_parquet(part, wanted)
            return
        unpacked = _unzipped(raw, path) if magic.startswith(b"PK\3\4") else _unpacked(raw, magic)
        if unpacked is None:
            from prevops._sources.formats.xlsx import read_xlsx

            for chunk in read_xlsx(part.file, wanted, sheet):
                yield partial(replace, chunk)
            return
        start = stack.enter_context(unpacked).peek(_MAGIC_BYTES)[:_MAGIC_BYTES]
        for pattern, kind in _UNSUPPORTED.items():
            if re.match(pattern, start, re.DOTALL):
                raise _unsupported(path, kind)
        stream: Any = narrowed(unpacked)
        if _JSON_NAME.search(path) or re.match(rb'\s*\{\s*"', stream.peek(64)):
            from prevops._sources.formats.json_lines import read_json_lines

            yield from read_json_lines(stream, part, wanted)
        else:
            from prevops._sources.formats.delimited import read_delimited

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
    names = archive.namelist()
    if any(re.search(r"(^|/)workbook\d*\.xml$", name) for name in names):
        return None
    if {"[Content_Types].xml", "mimetype"} & set(names):
        raise _unsupported(path, "an .xlsb, .ods or other office document")
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise _unsupported(path, "an encrypted archive")
    members = [name for name in names if not re.search(r"/$|^__MACOSX|(^|/)\.", name)]
    if len(members) != 1:
        raise InvalidBatch(f"{path}: the archive holds {len(members)} files. Zip each on its own.")
    return archive.open(members[0])


def _unsupported(path: str, kind: str) -> InvalidBatch:
    return InvalidBatch(
        f"{path}: this is {kind}, which prevops does not read. "
        "Save it as Parquet, CSV, JSON Lines or .xlsx."
    )


@contextmanager
def decoding(path: str) -> Iterator[None]:
    """Blame the file for whatever its decoders raise, unless the system is at fault."""
    with withholding_cells(path):
        try:
            yield
        except (PrevopsError, MemoryError, ImportError, UnicodeError):
            raise
        except NotImplementedError:
            raise _unsupported(path, "a file with an unusual compression or column type") from None
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                with reaching(path):
                    raise
            raise InvalidBatch(
                f"{path}: the file is truncated or damaged ({type(error).__name__}). "
                "Write it again."
            ) from None
