"""List and open files, on local disks and in object stores."""

import io
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from prevops._base import ConfigError, PrevopsError, Unavailable, digest, need
from prevops._config import scrub
from prevops._sources.batch import File

_REMOTE_BUFFER = 4 * 2**20

OnError = Callable[[str, OSError], None]


def is_remote(path: str) -> bool:
    return "://" in path and not path.startswith("file://")


def normal_path(path: str) -> str:
    """A URL as it is, or an absolute local path with forward slashes."""
    if is_remote(path):
        return path.rstrip("/")
    return os.path.abspath(path.removeprefix("file://")).replace(os.sep, "/")


def filesystem(url: str) -> Any:
    import fsspec

    protocol = url.partition("://")[0]
    if protocol in ("s3", "s3a"):
        need("s3fs", extra="s3", purpose="A path in S3")
    try:
        # A cached listing would hide the files that have arrived since.
        return fsspec.filesystem(protocol, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise ConfigError(f"{scrub(url)} cannot be opened: {error}") from None


@contextmanager
def reaching(path: str) -> Iterator[None]:
    """Turn whatever a store raises, and each has its own errors, into Unavailable."""
    try:
        yield
    except PrevopsError:
        raise
    except Exception as error:
        raise Unavailable(
            scrub(f"{path} could not be reached ({type(error).__name__}: {error}). ")
            + "Check the path, the connection and the permissions."
        ) from None


def list_files(
    root: str, may_enter: Callable[[str], bool], on_error: OnError | None = None
) -> list[File]:
    """Every file at or below `root`. On a local disk, only folders that may matter are entered.

    What cannot be listed below the root goes to `on_error`, or else raises Unavailable.
    """
    with reaching(root):
        if is_remote(root):
            return _list_remote(root)
        if os.path.isfile(root):
            return [_local_file(root, os.stat(root))]
        return list(_walk(root, may_enter, on_error))


def open_file(file: File) -> IO[bytes]:
    with reaching(file.path):
        if is_remote(file.path):
            return io.BufferedReader(_Ranges(file), _REMOTE_BUFFER)
        return open(file.path, "rb")


def _walk(
    folder: str, may_enter: Callable[[str], bool], on_error: OnError | None
) -> Iterator[File]:
    try:
        entries = list(os.scandir(folder))
    except FileNotFoundError:
        return
    for entry in entries:
        path = f"{folder.rstrip('/')}/{entry.name}"
        try:
            if not entry.is_dir():
                yield _local_file(path, entry.stat())
            elif may_enter(path):
                yield from _walk(path, may_enter, on_error)
        except OSError as error:
            is_gone = isinstance(error, FileNotFoundError)  # a writer has just renamed it
            if on_error and (not is_gone or entry.is_symlink()) and may_enter(path):
                on_error(path, error)
            elif not on_error and not is_gone:
                raise


def _local_file(path: str, stat: os.stat_result) -> File:
    return File(path, stat.st_size, stat.st_mtime, str(stat.st_mtime_ns))


def _list_remote(root: str) -> list[File]:
    store = filesystem(root)
    inner_root = store._strip_protocol(root)
    files = []
    for path, info in store.find(root, detail=True).items():
        if path.endswith("/"):  # consoles stand for a folder by an empty object
            continue
        times = ("LastModified", "last_modified", "mtime", "created")
        time = next((info[key] for key in times if info.get(key)), 0.0)
        modified = time.timestamp() if isinstance(time, datetime) else float(time)
        version = str(info.get("ETag") or info.get("etag") or modified)
        files.append(File(root + path.removeprefix(inner_root), info["size"], modified, version))
    return files


class _Ranges(io.RawIOBase):
    """A remote file whose faults are Unavailable, so that no reader takes one for bad content."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._store = filesystem(file.path)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._file.size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._file.size)
        if end <= self._position:
            return 0
        with reaching(self._file.path):
            data = self._store.cat_file(self._file.path, start=self._position, end=end)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def machine_folder(*key: object) -> Path:
    """A private folder for what this machine remembers. Its loss costs only time or a message."""
    folder = Path(tempfile.gettempdir(), f"prevops-{digest([*key, str(Path('~').expanduser())])}")
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder
