"""Output is built aside under a hidden name, and appears whole or not at all."""

import os
import re
import shutil
import socket
import tempfile
import time
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from prevops._base import Unavailable
from prevops._sources import filesystem, is_remote, list_files, reaching

_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_ASIDE = re.compile(r"\.prevops-(?P<host>\w{8})-(?P<process>\d+)-(?P<time>\d+)-\w+\.tmp")
_ABANDONED_SECONDS = 24 * 3600
_DONE = "_SUCCESS"


@contextmanager
def aside(folder: str) -> Iterator[str]:
    """A path in `folder` for a temporary file or folder, which is gone afterwards."""
    with _writing(folder):
        if not is_remote(folder):
            os.makedirs(folder, exist_ok=True)
        _clear_abandoned(folder)
    path = f"{folder}/.prevops-{_HOST}-{os.getpid()}-{int(time.time())}-{uuid.uuid4().hex}.tmp"
    try:
        yield path
    finally:
        _remove(path)


@contextmanager
def new_file(path: str) -> Iterator[str]:
    """A local path to write to. If all goes well, the file then takes the place of `path`."""
    folder = tempfile.gettempdir() if is_remote(path) else os.path.dirname(path)
    with aside(folder) as draft, _writing(path):
        yield draft
        if is_remote(path):
            with reaching(path):
                filesystem(path).put_file(draft, path)  # an object appears only once it is whole
        else:
            with open(draft, "rb+") as written:
                os.fsync(written.fileno())  # or a power cut could leave the name without the rows
            os.replace(draft, path)


def replace_folder(draft: str, folder: str, names: Sequence[str]) -> None:
    """Make `folder` hold the named files of `draft`, and none of its former ones."""
    with reaching(folder):
        if missing := set(names) - _names_in(draft):
            raise Unavailable(
                f"{draft}/{min(missing)} is not there. Every Dask worker must see the same "
                "output folder as this machine."
            )
        if is_remote(folder):
            _replace_objects(draft, folder, names)
            return
        for name in set(os.listdir(draft)) - set(names):  # left by a worker that was killed
            _remove(f"{draft}/{name}")
        open(f"{draft}/{_DONE}", "wb").close()
        while os.path.exists(draft):
            with aside(os.path.dirname(folder)) as former:
                with suppress(FileNotFoundError):
                    os.rename(folder, former)
                try:
                    os.rename(draft, folder)
                except OSError:
                    if not os.path.isdir(folder):  # else another run got in between: go again
                        raise


def foreign_files(folder: str, ours: re.Pattern[str]) -> list[str]:
    """The files in an output folder that prevops did not write, and so must not replace."""
    with reaching(folder):
        return sorted(name for name in _names_in(folder) if not (ours.match(name) or name == _DONE))


def _replace_objects(draft: str, folder: str, names: Sequence[str]) -> None:
    """A store cannot swap folders, so the marker is away for as long as the parts change."""
    store = filesystem(folder)
    former = _names_in(folder)
    if _DONE in former:
        store.rm_file(f"{folder}/{_DONE}")
    for name in names:
        store.cp_file(f"{draft}/{name}", f"{folder}/{name}")
    for name in former - {*names, _DONE}:
        store.rm_file(f"{folder}/{name}")
    store.pipe_file(f"{folder}/{_DONE}", b"")


def _names_in(folder: str) -> set[str]:
    names = (file.path[len(folder) + 1 :] for file in list_files(folder, lambda _: True))
    return {name for name in names if not name.startswith(".")}


def _clear_abandoned(folder: str) -> None:
    names: list[str] = []
    with reaching(folder), suppress(FileNotFoundError):
        names = filesystem(folder).ls(folder, False) if is_remote(folder) else os.listdir(folder)
    for name in names:
        if ".prevops-" in name and (found := _ASIDE.search(name)):
            is_old = time.time() - int(found["time"]) > _ABANDONED_SECONDS
            if is_old or (found["host"] == _HOST and _has_ended(int(found["process"]))):
                _remove(f"{folder}/{found[0]}")


def _has_ended(process: int) -> bool:
    if os.name != "posix":  # elsewhere, signal 0 is not a mere question
        return False
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _remove(path: str) -> None:
    with suppress(Exception):  # what cannot be removed now is cleared as abandoned later
        if is_remote(path):
            for file in list_files(path, lambda _: True):
                filesystem(path).rm_file(file.path)
        elif os.path.isdir(path):
            shutil.rmtree(path)
        else:
            os.remove(path)


@contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"{path} could not be written ({error.strerror or error}). "
            "Check the folder's permissions and its free space."
        ) from None
