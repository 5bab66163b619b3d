"""Copy a batch, or a piece of one, to one file, adding each row's rescaled score."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from prevops._base import COPY_THREADS, Floats, InvalidBatch, in_threads
from prevops._config import SourceSettings
from prevops._export.staging import new_file
from prevops._export.writers import format_of, write_file
from prevops._scan import by_version, changed_while_read
from prevops._sources import (
    BatchRef,
    Chunk,
    Load,
    Projection,
    loads,
    numbers,
    origin_of,
    position,
    read_scores,
    withholding_cells,
)

RESCALED = "rescaled_score"

Rescalers = Mapping[str | None, Callable[[Floats], Floats]]


@dataclass(frozen=True)
class Totals:
    sum: float = 0.0
    scored: int = 0
    files: tuple[str, ...] = ()

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.sum + other.sum, self.scored + other.scored, self.files + other.files)


@dataclass(frozen=True)
class RescaledWriter:
    source: SourceSettings
    rescalers: Rescalers
    is_typed: bool  # whether the output tells numbers from text

    def write(self, batch: BatchRef, path: str) -> Totals:
        """Write a batch or a piece of one. Nothing is written if it has no rows."""
        source = self.source
        wanted = Projection.of(
            *source.numbers, source.prediction, source.model_version, everything=True
        )
        totals = Totals()

        def tables() -> Iterator[pa.Table]:
            nonlocal totals
            found = Totals(files=(path.rpartition("/")[2],))
            is_empty = True
            for table, more in in_threads(
                self._rescale, loads(source, batch, wanted), COPY_THREADS
            ):
                if len(table):
                    found, is_empty = found + more, False
                    yield table
            if is_empty:
                raise _NoRows
            totals = found

        try:
            with withholding_cells(origin_of(source, batch)), new_file(path) as draft:
                write_file(draft, format_of(path), tables)
        except _NoRows:
            pass
        return totals

    def _rescale(self, load: Load) -> tuple[pa.Table, Totals]:
        chunk = load()
        rescaled, totals = self._rescaled(chunk)
        table = self._columns(chunk)
        for name, scores in zip(self._added, rescaled, strict=True):
            table = table.append_column(name, scores)
        return table, totals

    @property
    def _added(self) -> list[str]:
        return [f"{RESCALED}_{name}" for name in self.source.classes] or [RESCALED]

    def _rescaled(self, chunk: Chunk) -> tuple[list[pa.Array], Totals]:
        scored = read_scores(self.source, chunk)
        rescaled = np.full(scored.scores.shape, np.nan)
        for version, rows in by_version(self.source, chunk):
            own = slice(None) if rows is None else rows
            if version in self.rescalers:
                rescaled[own] = self.rescalers[version](scored.scores[own])
            elif not np.isnan(scored.scores[own]).all():
                raise changed_while_read(chunk)
        present = rescaled if scored.missing is None else rescaled[~scored.missing]
        arrays = [pa.array(scores, mask=scored.missing) for scores in np.atleast_2d(rescaled.T)]
        return arrays, Totals(float(present.sum()), len(present))

    def _columns(self, chunk: Chunk) -> pa.Table:
        table, names = chunk.table, chunk.table.column_names
        for name in set(self._added) & set(names):
            raise InvalidBatch(
                f"{chunk.origin}: there is already a column {name!r}, which the rescaled copy "
                "would replace. Rename it."
            )
        if not self.is_typed:
            return table
        if len(set(names)) < len(names):  # as blank headers are; only text files can repeat a name
            names = [n if names.index(n) == i else f"{n}_{i + 1}" for i, n in enumerate(names)]
            table = table.rename_columns(names)
        at = position(self.source.score, names, chunk.origin) if self.source.score else None
        if at is not None and chunk.is_text:
            scores = numbers(
                table.column(at).combine_chunks(), in_percent=self.source.scale == "percent"
            )
            if not np.isinf(scores).any():  # else they are lists, which stay text
                table = table.set_column(at, names[at], pa.array(scores, from_pandas=True))
        return table


class _NoRows(Exception):
    pass
