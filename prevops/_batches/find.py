"""Which batches there are, and which of them are complete."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import ValidationError

from prevops._batches.batch import Batch, File, Listing, Part
from prevops._batches.pattern import SPARK_BUSY, Pattern, fill
from prevops._batches.storage import list_files, normal_path
from prevops._batches.strays import strays
from prevops._config.source import Source
from prevops._core.batch_names import Span, batch_order, batch_span
from prevops._core.errors import ConfigError, InputError

__all__ = ["Batch", "Listing", "find_batches", "single_file"]

_NO_BATCH = "(no batch)"
_SPARK_DONE = "_SUCCESS"

_Found = tuple[Batch, str | None]  # with the reason why it must wait, if there is one


def find_batches(source: Source, now: datetime) -> Listing:
    """List the source once. No file is opened unless a column tells the batches apart."""
    try:
        found = list(_by_column(source, now) if source.batch else _by_path(source, now))
    except InputError as error:  # a date that only a setting can settle
        raise ConfigError(f"{source.path or source.table}: {error}") from None
    found.sort(key=lambda pair: batch_order(pair[0].name, pair[0].time))
    unread = strays([batch for batch, reason in found if not reason], now)
    found = [(batch, reason or unread.get(batch.name)) for batch, reason in found]
    return Listing(
        ready=tuple(batch for batch, reason in found if not reason),
        waiting=tuple((batch.name, reason) for batch, reason in found if reason),
    )


def single_file(path: str | os.PathLike[str], **keys: Any) -> tuple[Source, Batch]:
    """One file, folder or glob as a batch. `keys` are those of the config's `source`."""
    path = os.fspath(path)
    try:
        source = Source(path="{batch}", **keys).model_copy(update={"path": path})
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, ("source", *problem["loc"])))
        raise ConfigError(f"{place}: {problem['msg'].removeprefix('Value error, ')}.") from None
    files = [file for group in _Folder(source).batches.values() for file in group]
    if not files:
        raise ConfigError(f"{path}: there is no such file. Check the path.")
    name = normal_path(path).rpartition("/")[2].partition(".")[0] or path
    return source, Batch(name, None, _stamp(files), tuple(map(Part, files)))


class _Folder:
    """One listing of a source's files."""

    def __init__(self, source: Source) -> None:
        assert source.path is not None
        self._source = source
        self.pattern = Pattern(source.path)
        files = sorted(list_files(self.pattern.root, self.pattern.may_enter))
        self._paths = {file.path for file in files}
        self._busy = {path.partition(SPARK_BUSY)[0] for path in self._paths if SPARK_BUSY in path}
        self.batches: dict[str, list[File]] = defaultdict(list)
        for file in files:
            name = self.pattern.name(file.path)
            if name is not None and file.path != self._marker(name, file):
                keys = self.pattern.keys(file.path)
                self.batches[name].append(file._replace(keys=keys) if keys else file)

    def unfinished(self, name: str, files: list[File], now: datetime) -> str | None:
        marker, settle = self._marker(name, files[0]), self._source.settle
        if marker and not self._exists(marker):
            return f"its marker {marker} is not there yet"
        if self._busy and not marker:
            home = self.pattern.home(files[0].path)
            if home in self._busy and f"{home}/{_SPARK_DONE}" not in self._paths:
                return f"it is still being written: {home} holds _temporary and no {_SPARK_DONE}"
        if settle:
            changed = datetime.fromtimestamp(max(file.modified for file in files), UTC)
            if now < changed + settle:
                return f"it changed at {changed:%Y-%m-%d %H:%M:%S} UTC and has not settled yet"
        return None

    def _marker(self, name: str, file: File) -> str | None:
        marker = self._source.marker
        return f"{self.pattern.home(file.path)}/{fill(marker, name)}" if marker else None

    def _exists(self, path: str) -> bool:
        if path in self._paths or path.startswith(self.pattern.root.rstrip("/") + "/"):
            return path in self._paths
        return bool(list_files(path, lambda _: False))  # beside a source that is a single file


def _by_path(source: Source, now: datetime) -> Iterable[_Found]:
    folder = _Folder(source)
    for name, files in folder.batches.items():
        span = batch_span(name, source.date_format)
        reason = folder.unfinished(name, files, now)
        growing = None if source.marker else _growing(span, now)
        if growing and folder.pattern.may_grow(files[0].path):
            reason = f"{growing}. Set source.marker to read it as soon as it is complete"
        batch = Batch(name, span[0] if span else None, _stamp(files), tuple(map(Part, files)))
        yield batch, reason


def _by_column(source: Source, now: datetime) -> Iterable[_Found]:
    if source.path is None:
        from prevops._batches.sql.groups import groups_in_table

        groups = groups_in_table(source)
    else:
        from prevops._batches.groups import groups_in_files

        folder = _Folder(source)
        files = folder.batches.get("", [])
        if files and (reason := folder.unfinished("", files, now)):
            yield Batch(source.path, None, ""), reason
            return
        groups = groups_in_files(source, files)
    for name, group in groups.items():
        if name is None:
            reason = f"the column {source.batch!r} is empty in {group.rows:,} of the rows"
            yield Batch(_NO_BATCH, None, ""), reason
            continue
        late = source.settle if source.path is None else None  # a table has no time of change
        marked = source.marker is not None
        yield group.batch(name), None if marked else _growing(group.span, now, late)


def _growing(span: Span | None, now: datetime, late: timedelta | None = None) -> str | None:
    if span is None or now >= (end := span[1] + (late or timedelta())):
        return None
    return f"more rows may arrive until {end:%Y-%m-%d %H:%M} UTC"


def _stamp(files: list[File]) -> str:
    # Without the folders, so that moving or mounting the source elsewhere changes nothing.
    facts = [(file.path.rpartition("/")[2], *file.keys, file.size, file.version) for file in files]
    return hashlib.blake2b(repr(facts).encode(), digest_size=8).hexdigest()
