"""A batch, the parts that it is stored in, and the chunks that it is read in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from prevops._core.histogram import Integers


class File(NamedTuple):
    """A file as a listing shows it."""

    path: str  # a local path or a URL
    size: int
    modified: float  # seconds since 1970
    version: str  # an etag, or else the exact time of the last change
    keys: tuple[tuple[str, str | None], ...] = ()  # columns that its key=value folders stand for


class Part(NamedTuple):
    """A file, or only some of its blocks: row groups in Parquet, runs of lines in text."""

    file: File
    blocks: tuple[int, ...] | None = None
    may_lack: tuple[str, ...] = ()  # keys that other parts have, since JSON leaves out nulls

    def holds(self, block: int) -> bool:
        return self.blocks is None or block in self.blocks


@dataclass(frozen=True)
class Batch:
    """Rows that are judged together. The stamp changes whenever they may have."""

    name: str
    time: datetime | None
    stamp: str
    parts: tuple[Part, ...] = ()
    between: tuple[Any, Any] | None = None  # in a database: its batch column's least and greatest


@dataclass(frozen=True)
class Wanted:
    """The columns that a reader must find, by their names in the config."""

    names: tuple[str, ...] = ()
    everything: bool = False  # read all the other columns too
    number: str | None = None  # a text file's cells in this column may come as numbers
    labels: tuple[str, ...] = ()  # these may come dictionary-encoded
    batch: str | None = None  # given this column, a malformed row is a fault of its own batch only

    @classmethod
    def of(cls, *names: str | None, **options: Any) -> Wanted:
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
