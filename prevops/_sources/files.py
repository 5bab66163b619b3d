"""Batches in files and folders, on a local disk or in an object store."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from prevops._base import ConfigError, batch_spans
from prevops._config import SourceSettings, scrub
from prevops._sources.batch import BatchRef, File, FileSlice, Listing, Load, Projection, Source
from prevops._sources.listing import Found, Markers, growing, is_fresh, listing_of
from prevops._sources.pattern import SPARK_BUSY, Pattern, fill
from prevops._sources.read import part_loads
from prevops._sources.storage import list_files, normal_path


class FileSource(Source):
    def location(self, settings: SourceSettings) -> str:
        return scrub(normal_path(settings.path or ""))

    def batches(
        self,
        settings: SourceSettings,
        now: datetime,
        segments: Sequence[str],
        recorded: Mapping[str, str],
    ) -> Listing:
        """No file is opened unless a column tells the batches apart."""
        folder = _Folder(settings)
        if settings.batch:
            found = list(_by_column(settings, folder, now, segments, recorded))
        else:
            found = list(_by_path(settings, folder, now, recorded))
        for one in found if folder.unreadable else ():
            # It may only seem to have changed, for want of those rows.
            if not one.reason and recorded.get(one.batch.name, one.batch.etag) != one.batch.etag:
                one.hold("it has changed, and part of the source cannot be read")
        for path, cause in folder.unreadable.items():
            found.append(Found(BatchRef(path, None, "", self), reason=cause, is_problem=True))
        return listing_of(settings, found, now, recorded)

    def read(self, settings: SourceSettings, batch: BatchRef, wanted: Projection) -> Iterator[Load]:
        return (load for part in batch.parts for load in part_loads(settings, part, wanted))

    def everything(self, settings: SourceSettings) -> BatchRef | None:
        folder = _Folder(settings)
        for place, cause in (folder.unreadable | folder.damaged).items():
            raise ConfigError(f"{place}: {cause}.")
        files = [file for group in folder.batches.values() for file in group]
        name = normal_path(settings.path or "").rpartition("/")[2].partition(".")[0]
        parts = tuple(map(FileSlice, files))
        return BatchRef(name or "file", None, _etag(files), self, parts) if files else None

    def place(self, settings: SourceSettings, batch: BatchRef) -> str:
        is_one_file = len(batch.parts) == 1 and not settings.batch
        return batch.parts[0].file.path if is_one_file else super().place(settings, batch)


FILES = FileSource()


def single_file(path: str | os.PathLike[str], **keys: Any) -> tuple[SourceSettings, BatchRef]:
    """One file, folder or glob as a batch. `keys` are those of the config's `source`."""
    path = os.fspath(path)
    try:
        source = SourceSettings(path="{batch}", **keys).model_copy(update={"path": path})
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, ("source", *problem["loc"])))
        raise ConfigError(f"{place}: {problem['msg'].removeprefix('Value error, ')}.") from None
    if (batch := FILES.everything(source)) is None:
        raise ConfigError(f"{path}: there is no such file. Check the path.")
    return source, batch


class _Folder:
    """One listing of a source's files."""

    def __init__(self, source: SourceSettings) -> None:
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

    def found(self, batch: BatchRef, name: str, now: datetime) -> Found:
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
    source: SourceSettings, folder: _Folder, now: datetime, recorded: Collection[str]
) -> Iterable[Found]:
    spans, undated = batch_spans(folder.batches, source.date_format, recorded)
    for name, cause in (undated | folder.damaged).items():
        yield Found(BatchRef(name, None, "", FILES), reason=cause, is_problem=True)
    for name, span in spans.items():
        if name in folder.damaged:
            continue
        files = folder.batches[name]
        batch = BatchRef(
            name, span[0] if span else None, _etag(files), FILES, tuple(map(FileSlice, files))
        )
        one = folder.found(batch, name, now)
        one.marked = folder.markers.count(files, folder.pattern)
        unfinished = None if source.marker else growing(span, now)
        if unfinished and folder.pattern.may_grow(files[0].path):
            one.hold(f"{unfinished}. Set source.marker to read it as soon as it is complete")
        yield one


def _etag(files: list[File]) -> str:
    # Without the folders, so that moving or mounting the source elsewhere changes nothing.
    facts = [(file.path.rpartition("/")[2], *file.keys, file.size, file.version) for file in files]
    return hashlib.blake2b(repr(facts).encode(), digest_size=8).hexdigest()


def _by_column(
    source: SourceSettings,
    folder: _Folder,
    now: datetime,
    segments: Sequence[str],
    recorded: Collection[str],
) -> Iterable[Found]:
    from prevops._sources.batch_column import found_in_column, groups_in_files, series_of

    if not (files := folder.batches.get("")):
        return []
    if (whole := folder.found(BatchRef(source.path or "", None, "", FILES), "", now)).reason:
        return [whole]
    groups = series_of(
        source, groups_in_files(source, files, segments, folder.unreadable), recorded
    )
    return found_in_column(source, groups, now, FILES)
