"""The second pass: a copy of a batch with its rescaled scores."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from prevops._batches.batch import Batch, Chunk, File, Load, Part, Wanted
from prevops._batches.cells import numbers
from prevops._batches.columns import position
from prevops._batches.formats.detect import read_part
from prevops._batches.pattern import Pattern, fill
from prevops._batches.read import loads, pieces
from prevops._batches.scores import read_scores
from prevops._batches.staging import aside, foreign_files, new_file, replace_folder
from prevops._batches.storage import is_remote, list_files, normal_path
from prevops._batches.tally import by_version, changed_while_read
from prevops._batches.threads import in_threads
from prevops._batches.traps import check_rows, origin_of
from prevops._batches.writers import format_of, write_file
from prevops._config.source import Dask, Source
from prevops._core.errors import ConfigError, InvalidBatch, Unavailable
from prevops._core.histogram import Floats

RESCALED = "rescaled_score"

Rescalers = Mapping[str | None, Callable[[Floats], Floats]]

_PART_NUMBER = "part-{:05}"


def rewrite_batch(
    source: Source,
    batch: Batch,
    path_pattern: str,
    rescalers: Rescalers,
    *,
    dask: Dask | None = None,
) -> float:
    """Write the copy as one file, or as parts where its name has a `*`. Returns the mean score."""
    check_output(source, path_pattern, batch.name)
    path = normal_path(fill(path_pattern, batch.name))
    folder, _, name = path.rpartition("/")
    copy = _Copy(source, dict(rescalers), format_of(path).is_typed)
    cluster = dask if source.path else None
    if "*" in name:
        totals = _write_folder(copy, batch, folder, name, cluster)
    elif cluster:
        totals = _write_joined(copy, batch, path, cluster)
    else:
        totals = copy.write(batch, path)
    check_rows(source, origin_of(source, batch), totals.scored, 0)
    return totals.sum / totals.scored


def check_output(source: Source, path_pattern: str, name: str = "2000-01-01") -> None:
    """Refuse an output path that would overwrite input, or be taken for input by the next run."""
    format_of(path_pattern)
    folder = normal_path(path_pattern).rpartition("/")[0]
    if "*" in folder or ("*" in path_pattern and "{batch}" not in folder):
        raise ConfigError(
            f"rescaled.path is {path_pattern!r}. To write parts, give each batch its own folder, "
            "as in rescaled/{batch}/*.parquet."
        )
    path = fill(path_pattern, name).replace("*", _PART_NUMBER.format(0))
    if source.path and any(
        Pattern(settle(source.path)).holds(settle(path)) for settle in (normal_path, _real_path)
    ):
        raise ConfigError(
            f"rescaled.path: {path} matches source.path, so it would overwrite a batch or be "
            "read as one. Write the rescaled copies to another folder."
        )


def _real_path(path: str) -> str:
    """Without links, and in one case, since some disks take Scored/ for scored/."""
    path = normal_path(path)
    return path if is_remote(path) else normal_path(os.path.realpath(path)).casefold()


@dataclass(frozen=True)
class _Totals:
    sum: float = 0.0
    scored: int = 0
    files: tuple[str, ...] = ()

    def __add__(self, other: "_Totals") -> "_Totals":
        return _Totals(self.sum + other.sum, self.scored + other.scored, self.files + other.files)


@dataclass(frozen=True)
class _Copy:
    source: Source
    rescalers: Rescalers
    is_typed: bool  # whether the output tells numbers from text

    def write(self, batch: Batch, path: str) -> _Totals:
        """Write a batch or a piece of one. Nothing is written if it has no rows."""
        source = self.source
        wanted = Wanted.of(source.score, source.prediction, source.model_version, everything=True)
        totals = _Totals()

        def tables() -> Iterator[pa.Table]:
            nonlocal totals
            found = _Totals(files=(path.rpartition("/")[2],))
            is_empty = True
            for table, more in in_threads(self._rescale, loads(source, batch, wanted)):
                if len(table):
                    found, is_empty = found + more, False
                    yield table
            if is_empty:
                raise _NoRows
            totals = found

        try:
            with new_file(path) as draft:
                write_file(draft, format_of(path), tables)
        except _NoRows:
            pass
        return totals

    def _rescale(self, load: Load) -> tuple[pa.Table, _Totals]:
        chunk = load()
        scored = read_scores(self.source, chunk)
        rescaled = np.full(len(scored.scores), np.nan)
        for version, rows in by_version(self.source, chunk):
            own = slice(None) if rows is None else rows
            if version in self.rescalers:
                rescaled[own] = self.rescalers[version](scored.scores[own])
            elif not np.isnan(scored.scores[own]).all():
                raise changed_while_read(chunk, version)
        present = rescaled if scored.missing is None else rescaled[~scored.missing]
        table = self._columns(chunk).append_column(
            RESCALED, pa.array(rescaled, mask=scored.missing)
        )
        return table, _Totals(float(present.sum()), len(present))

    def _columns(self, chunk: Chunk) -> pa.Table:
        table, names = chunk.table, chunk.table.column_names
        if RESCALED in names:
            raise InvalidBatch(
                f"{chunk.origin}: there is already a column {RESCALED!r}, which the rescaled copy "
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
            table = table.set_column(at, names[at], pa.array(scores, from_pandas=True))
        return table


class _NoRows(Exception):
    pass


def _write_parts(copy: _Copy, batch: Batch, pattern: str, dask: Dask | None) -> _Totals:
    folder, _, name = pattern.rpartition("/")
    jobs = [
        (piece, f"{folder}/{name.replace('*', _PART_NUMBER.format(number))}")
        for number, piece in enumerate(pieces(batch))
    ]
    write = partial(_write_part, copy)
    if dask is None:
        return sum(map(write, jobs), _Totals())
    from prevops._batches.cluster import sum_on_cluster

    return sum_on_cluster(dask, write, jobs, _Totals())


def _write_part(copy: _Copy, job: tuple[Batch, str]) -> _Totals:
    return copy.write(*job)


def _write_folder(copy: _Copy, batch: Batch, folder: str, name: str, dask: Dask | None) -> _Totals:
    ours = re.compile(re.escape(name).replace(r"\*", r"part-\d+") + "$")
    if others := foreign_files(folder, ours):
        raise ConfigError(
            f"rescaled.path: {folder} is replaced as a whole, but holds {others[0]}, which "
            "prevops did not write. Give the rescaled parts a folder of their own."
        )
    with aside(folder.rpartition("/")[0]) as draft:
        totals = _write_parts(copy, batch, f"{draft}/{name}", dask)
        if totals.files:
            replace_folder(draft, folder, totals.files)
    return totals


def _write_joined(copy: _Copy, batch: Batch, path: str, dask: Dask) -> _Totals:
    """Workers write parts aside, and one of them joins those: no row passes through here."""
    from prevops._batches.cluster import sum_on_cluster

    with aside(path.rpartition("/")[0]) as draft:
        suffix = "parquet" if copy.is_typed else "csv"
        totals = _write_parts(copy, batch, f"{draft}/*.{suffix}", dask)
        if totals.files:
            sum_on_cluster(dask, partial(_join, draft, totals.files), [path], _Totals())
    return totals


def _join(draft: str, names: tuple[str, ...], path: str) -> _Totals:
    found: dict[str, File] = {file.path: file for file in list_files(draft, lambda _: False)}
    if any(f"{draft}/{name}" not in found for name in names):
        raise Unavailable(f"{draft} lacks a part. Every Dask worker must see the same folder.")

    def tables() -> Iterator[pa.Table]:
        for name in sorted(names, key=lambda name: (len(name), name)):
            for load in read_part(
                Part(found[f"{draft}/{name}"]), Wanted.of(RESCALED, everything=True)
            ):
                yield load().table

    with new_file(path) as joined:
        write_file(joined, format_of(path), tables)
    return _Totals()
