"""What a source is, the batches that it lists, and the chunks that it reads them in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from prevops._base import Cutoff, Integers
from prevops._config import SourceSettings


class File(NamedTuple):
    """A file as a listing shows it."""

    path: str  # a local path or a URL
    size: int
    modified: float  # seconds since 1970
    version: str  # an etag, or else the exact time of the last change
    keys: tuple[tuple[str, str | None], ...] = ()  # columns that its key=value folders stand for


class FileSlice(NamedTuple):
    """A file, or only some of its blocks: row groups in Parquet, runs of lines in text."""

    file: File
    blocks: tuple[int, ...] | None = None
    may_lack: tuple[str, ...] = ()  # keys that other parts have, since JSON leaves out nulls

    def holds(self, block: int) -> bool:
        return self.blocks is None or block in self.blocks


@dataclass(frozen=True)
class BatchRef:
    """Rows that are estimated together. The etag changes whenever they may have."""

    name: str
    time: datetime | None
    etag: str
    source: Source = field(compare=False, repr=False)
    parts: tuple[FileSlice, ...] = ()
    between: tuple[Any, Any] | None = None  # in a database: its batch column's least and greatest


@dataclass(frozen=True)
class Projection:
    """The columns that a reader must find, by their names in the config."""

    names: tuple[str, ...] = ()
    everything: bool = False  # read all the other columns too
    number: str | None = None  # a text file's cells in this column may come as numbers
    labels: tuple[str, ...] = ()  # these may come dictionary-encoded
    batch: str | None = None  # given this column, a malformed row is a fault of its own batch only

    @classmethod
    def of(cls, *names: str | None, **options: Any) -> Projection:
        return cls(tuple(dict.fromkeys(name for name in names if name)), **options)


@dataclass(frozen=True)
class Chunk:
    """Rows that fit in memory, and where they came from."""

    table: pa.Table
    origin: str
    locate: Callable[[int], str] | None = None  # a row's index to "line 7"; only errors need it
    block: int = 0
    counts: Integers | None = None  # the rows that each stands for, where a database counted
    is_text: bool = False  # whether the format has no types, so that numbers are text too
    faults: tuple[tuple[int, str], ...] = ()  # rows that stand in for malformed ones, and why

    def place(self, row: int) -> str:
        return f"{self.origin}, {self.locate(row)}" if self.locate else self.origin

    def take(self, rows: Integers) -> Chunk:
        locate = self.locate
        faults = dict(self.faults)
        faulty = np.flatnonzero(np.isin(rows, list(faults))).tolist() if faults else []
        return replace(
            self,
            faults=tuple((row, faults[int(rows[row])]) for row in faulty),
            table=self.table.take(rows),
            locate=(lambda row: locate(int(rows[row]))) if locate else None,
            counts=None if self.counts is None else self.counts[rows],
        )


Load = Callable[[], Chunk]  # the costly half of reading, put off so that any thread can do it


@dataclass(frozen=True)
class Listing:
    """The complete batches, oldest first, and the name of each other one with the reason."""

    ready: tuple[BatchRef, ...]
    waiting: tuple[tuple[str, str], ...] = ()
    problems: tuple[tuple[str, str], ...] = ()  # those of `waiting` that need someone to act


class Source(ABC):
    """Where batches are. `settings` say how to read them, and may differ from call to call."""

    @abstractmethod
    def location(self, settings: SourceSettings) -> str:
        """An address without credentials, by which a monitor knows its source again."""

    @abstractmethod
    def batches(
        self,
        settings: SourceSettings,
        now: datetime,
        segments: Sequence[str],
        recorded: Mapping[str, str],
    ) -> Listing:
        """`recorded` has the etags of the batches that were read before."""

    @abstractmethod
    def read(self, settings: SourceSettings, batch: BatchRef, wanted: Projection) -> Iterator[Load]:
        """The batch's rows, perhaps with those of other batches that are stored beside them."""

    def everything(self, settings: SourceSettings) -> BatchRef | None:
        """All rows as one batch, if there are any. Its etag is empty where none is to be had."""
        return BatchRef("labels", None, "", self)

    def count(
        self,
        settings: SourceSettings,
        batch: BatchRef,
        labels: Sequence[str],
        cutoffs: Iterable[Cutoff] | None = None,
    ) -> Iterator[Load] | None:
        """Rows grouped by `labels`, and by score given `cutoffs`, where the source can do that."""
        return None

    def place(self, settings: SourceSettings, batch: BatchRef) -> str:
        """What a message calls the whole batch."""
        return f"{settings.place}, batch {batch.name}"
