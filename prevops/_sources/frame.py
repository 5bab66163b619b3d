"""Batches that are in memory already, as those of `prevops.track` are."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import pyarrow as pa

from prevops._base import Integers
from prevops._config import SourceSettings
from prevops._sources.batch import BatchRef, Chunk, Listing, Load, Projection, Source


@dataclass(frozen=True)
class FrameBatch:
    title: str
    time: datetime | None
    rows: Integers  # positions in the table


@dataclass(frozen=True)
class FrameSource(Source):
    """A batch is named by its position, so that any order can be kept."""

    table: pa.Table
    held: Sequence[FrameBatch]
    counts: Integers | None = None  # how many rows each line stands for
    listed: Sequence[int] | None = None  # the positions of the batches to list, if not all

    def location(self, settings: SourceSettings) -> str:
        return "a DataFrame"

    def batches(
        self,
        settings: SourceSettings,
        now: datetime,
        segments: Sequence[str],
        recorded: Mapping[str, str],
    ) -> Listing:
        listed = range(len(self.held)) if self.listed is None else self.listed
        return Listing(tuple(BatchRef(str(n), self.held[n].time, "", self) for n in listed))

    def read(self, settings: SourceSettings, batch: BatchRef, wanted: Projection) -> Iterator[Load]:
        whole = Chunk(self.table, self.place(settings, batch), counts=self.counts)
        yield partial(whole.take, self.held[int(batch.name)].rows)

    def place(self, settings: SourceSettings, batch: BatchRef) -> str:
        return f"Batch {self.held[int(batch.name)].title}"
