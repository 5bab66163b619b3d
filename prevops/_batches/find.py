"""Which batches there are, and which of them are complete."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import ValidationError

from prevops._batches.batch import Batch, File, Part
from prevops._batches.pattern import SPARK_BUSY, Pattern, fill
from prevops._batches.storage import list_files, normal_path
from prevops._batches.strays import strays
from prevops._batches.unfinished import Found, Markers, hold_partial, is_fresh
from prevops._config.source import Source
from prevops._core.batch_names import Span, batch_order, batch_spans
from prevops._core.errors import ConfigError, InputError

__all__ = ["Batch", "Listing", "find_batches", "single_file"]

_NO_BATCH = "(no batch)"


@dataclass(frozen=True)
class Listing:
    """The complete batches, oldest first, and the name of each other one with the reason."""

    ready: tuple[Batch, ...]
    waiting: tuple[tuple[str, str], ...] = ()
    problems: tuple[tuple[str, str], ...] = ()  # those of `waiting` that need someone to act


def find_batches(
    source: Source,
    now: datetime,
    *,
    segments: Sequence[str] = (),
    recorded: Mapping[str, str] | None = None,
) -> Listing:
    """List the source once. `recorded` has the stamps of the batches that were read before.

    No file is opened unless a column tells the batches apart.
    """
    recorded = recorded or {}
    folder = _Folder(source) if source.path else None
    try:
        if folder and not source.batch:
            found = list(_by_path(source, folder, now, recorded))
        else:
            found = list(_by_column(source, folder, now, segments, recorded))
    except InputError as error:  # a date that only a setting can settle
        raise ConfigError(f"{source.path or source.table}: {error}") from None
    found.sort(key=lambda one: batch_order(one.batch.name, one.batch.time))
    ignored = strays([one.batch for one in found if not one.is_problem], now)
    for one in found:
        if one.batch.name in ignored:
            one.hold(ignored[one.batch.name], is_problem=True)
    if source.marker is None and source.settle != timedelta():
        hold_partial(found, now, recorded)
    if folder and folder.unreadable:
        for one in found:  # it may only seem to have changed, for want of those rows
            if not one.reason and recorded.get(one.batch.name, one.batch.stamp) != one.batch.stamp:
                one.hold("it has changed, and part of the source cannot be read")
        for path, cause in folder.unreadable.items():
            found.append(Found(Batch(path, None, ""), reason=cause, is_problem=True))
    return Listing(
        ready=tuple(one.batch for one in found if not one.reason),
        waiting=tuple((one.batch.name, one.reason) for one in found if one.reason),
        problems=tuple((one.batch.name, one.reason) for one in found if one.is_problem),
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
    folder = _Folder(source)
    for place, cause in (folder.unreadable | folder.damaged).items():
        raise ConfigError(f"{place}: {cause}.")
    files = [file for group in folder.batches.values() for file in group]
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
        self.batches: dict[str, list[File]] = defaultdict(list)
        self.damaged: dict[str, str] = {}  # batches with a folder or file that cannot be listed
        self.unreadable: dict[str, str] = {}  # such paths that may belong to any batch
        files = sorted(self.pattern.list(self._note_unreadable))
        self._paths = {file.path for file in files}
        self.markers = Markers(self._paths)
        self._busy: dict[str, float] = defaultdict(float)  # when Spark last wrote in a folder
        for file in files:
            if SPARK_BUSY in file.path:
                home = file.path.partition(SPARK_BUSY)[0]
                self._busy[home] = max(self._busy[home], file.modified)
            name = self.pattern.name(file.path)
            if name is not None and file.path != self._marker(name, file):
                keys = self.pattern.keys(file.path)
                self.batches[name].append(file._replace(keys=keys) if keys else file)

    def found(self, batch: Batch, name: str, now: datetime) -> Found:
        """The batch, held back where a marker, Spark or `settle` shows it to be unfinished."""
        files = self.batches[name]
        one = Found(batch, sum(file.size for file in files), max(file.modified for file in files))
        markers = {self._marker(name, file) for file in files} if self._source.marker else ()
        homes = {self.pattern.home(file.path) for file in files} if self._busy else set()
        busy = {home for home in homes & set(self._busy) if f"{home}/_SUCCESS" not in self._paths}
        changed = datetime.fromtimestamp(one.modified, UTC)
        if absent := sorted(marker for marker in markers if not self._exists(marker)):
            is_stale = not is_fresh(one.modified, now)
            one.hold(f"its marker {absent[0]} is not there", is_problem=is_stale)
        elif busy and not markers:
            is_stale = not is_fresh(max(one.modified, *(self._busy[home] for home in busy)), now)
            state = "its job seems to have died" if is_stale else "it is still being written"
            one.hold(f"{state}: {min(busy)} holds _temporary and no _SUCCESS", is_problem=is_stale)
        elif self._source.settle and abs(now - changed) < self._source.settle:
            one.hold(f"it changed at {changed:%Y-%m-%d %H:%M:%S} UTC and has not settled yet")
        return one

    def _note_unreadable(self, path: str, error: OSError) -> None:
        if name := self.pattern.batch_at(path):
            self.damaged[name] = f"{path} cannot be opened ({error.strerror})"
        elif name is not None:
            self.unreadable[path] = f"it cannot be opened ({error.strerror})"

    def _marker(self, name: str, file: File) -> str:
        marker = self._source.marker
        return f"{self.pattern.home(file.path)}/{fill(marker, name)}" if marker else ""

    def _exists(self, path: str) -> bool:
        if path in self._paths or path.startswith(self.pattern.root.rstrip("/") + "/"):
            return path in self._paths
        return bool(list_files(path, lambda _: False))  # beside a source that is a single file


def _by_path(
    source: Source, folder: _Folder, now: datetime, recorded: Collection[str]
) -> Iterable[Found]:
    spans, undated = batch_spans(folder.batches, source.date_format, recorded)
    for name, cause in (undated | folder.damaged).items():
        yield Found(Batch(name, None, ""), reason=cause, is_problem=True)
    for name, span in spans.items():
        if name in folder.damaged:
            continue
        files = folder.batches[name]
        batch = Batch(name, span[0] if span else None, _stamp(files), tuple(map(Part, files)))
        one = folder.found(batch, name, now)
        one.marked = folder.markers.count(files, folder.pattern)
        growing = None if source.marker else _growing(span, now)
        if growing and folder.pattern.may_grow(files[0].path):
            one.hold(f"{growing}. Set source.marker to read it as soon as it is complete")
        yield one


def _by_column(
    source: Source,
    folder: _Folder | None,
    now: datetime,
    segments: Sequence[str],
    recorded: Collection[str],
) -> Iterable[Found]:
    from prevops._batches.groups import groups_in_files, series_of

    if folder is None:
        from prevops._batches.sql.groups import groups_in_table

        groups = series_of(source, groups_in_table(source, segments), recorded)
    elif files := folder.batches.get(""):
        if (whole := folder.found(Batch(source.path or "", None, ""), "", now)).reason:
            yield whole
            return
        read = groups_in_files(source, files, segments, folder.unreadable)
        groups = series_of(source, read, recorded)
    else:
        return
    for name, group in groups.items():
        one = Found(group.batch(name or _NO_BATCH), group.rows)
        if folder:
            one.modified = max((file.modified for file in group.blocks), default=0.0)
        elif group.span:
            # A table has no time of change. A period's rows are mostly loaded during the next.
            start, end = group.span
            one.modified = min(now, end + min(end - start, timedelta(days=1))).timestamp()
        if group.problem or name is None:
            empty = f"the column {source.batch!r} is empty in {group.rows:,} of the rows"
            one.hold(group.problem or empty, is_problem=True)
        elif source.marker is None:
            one.hold(_growing(group.span, now, None if folder else source.settle) or "")
        yield one


def _growing(span: Span | None, now: datetime, late: timedelta | None = None) -> str | None:
    if span is None or now - span[1] >= (late or timedelta()):
        return None
    until = f"{span[1]:%Y-%m-%d %H:%M} UTC" + (", and for source.settle after it" if late else "")
    return f"more rows may arrive until {until}"


def _stamp(files: list[File]) -> str:
    # Without the folders, so that moving or mounting the source elsewhere changes nothing.
    facts = [(file.path.rpartition("/")[2], *file.keys, file.size, file.version) for file in files]
    return hashlib.blake2b(repr(facts).encode(), digest_size=8).hexdigest()
