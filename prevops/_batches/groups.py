"""The batches that a column tells apart, each stamped with a checksum of its own rows.

Adding a day to a file therefore leaves the stamps of the other days as they were.
"""

import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prevops._batches.batch import Batch, Chunk, File, Load, Part, Wanted
from prevops._batches.batch_column import Named, batches_of_rows
from prevops._batches.cells import labels, names
from prevops._batches.columns import column
from prevops._batches.limits import MAX_BATCHES_IN_COLUMN
from prevops._batches.read import part_loads
from prevops._batches.scores import written_scores
from prevops._batches.threads import in_threads
from prevops._config.source import Source
from prevops._core.batch_names import Span
from prevops._core.errors import ConfigError, InvalidBatch

_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class Group:
    """What a listing has seen of one batch so far."""

    span: Span | None
    rows: int = 0
    checksum: int = 0  # a sum, so that the order of the rows does not matter
    blocks: dict[File, set[int]] = field(default_factory=dict)
    between: tuple[Any, Any] | None = None

    def batch(self, name: str) -> Batch:
        parts = tuple(Part(file, tuple(sorted(found))) for file, found in self.blocks.items())
        stamp = f"{self.rows}-{self.checksum % 2**64:016x}"
        return Batch(name, self.span[0] if self.span else None, stamp, parts, self.between)


Groups = dict[str | None, Group]


def count_into(groups: Groups, named: Named, rows: int, checksum: int, source: Source) -> Group:
    name, span = named
    group = groups.setdefault(name, Group(span))
    group.rows += rows
    group.checksum += checksum
    if len(groups) > MAX_BATCHES_IN_COLUMN:
        raise ConfigError(
            f"source.batch: the column {source.batch!r} has more than {MAX_BATCHES_IN_COLUMN:,} "
            "values, which is the limit. Name a column of dates or of run ids."
        )
    return group


def groups_in_files(source: Source, files: list[File]) -> Groups:
    columns = (source.score, source.prediction, source.model_version, source.batch)
    wanted = Wanted.of(*columns, number=source.score)

    def summarise(found: tuple[File, Load]) -> tuple[File, int, list[tuple[Named, int, int]]]:
        file, load = found
        chunk = load()
        codes, batches = batches_of_rows(source, chunk)
        sums = np.zeros(len(batches), np.uint64)
        np.add.at(sums, codes, _row_hashes(source, chunk))
        rows = np.bincount(codes, minlength=len(batches))
        return file, chunk.block, list(zip(batches, rows.tolist(), sums.tolist(), strict=True))

    groups: Groups = {}
    found = ((file, load) for file in files for load in part_loads(source, Part(file), wanted))
    for file, block, summary in in_threads(summarise, found):
        for named, rows, checksum in summary:
            if rows:
                group = count_into(groups, named, rows, checksum, source)
                group.blocks.setdefault(file, set()).add(block)
    if files and not groups:
        raise InvalidBatch(f"{source.path}: there are no rows. Write it again.")
    return groups


def _row_hashes(source: Source, chunk: Chunk) -> NDArray[np.uint64]:
    hashes = np.zeros(len(chunk.table), np.uint64)
    if source.score:
        scores = written_scores(source, chunk).astype(np.float64)
        hashes = np.where(np.isnan(scores), np.nan, scores).view(np.uint64)  # one NaN of many
    for name in filter(None, (source.prediction, source.model_version)):
        codes, values = labels(column(chunk, name))
        of_values = [zlib.crc32(repr(value).encode()) for value in names(values)]
        hashes = _mixed(hashes) + np.array(of_values, np.uint64)[codes]
    return _mixed(hashes)


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * _ODD
    return bits
