"""The second pass: a copy of a batch with its rescaled scores."""

import os
import re
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from prevops._base import ConfigError, Unavailable
from prevops._config import Dask, SourceSettings
from prevops._export.rescaled_writer import RescaledWriter, Rescalers, Totals
from prevops._export.staging import aside, foreign_files, new_file, replace_folder
from prevops._export.writers import format_of, write_file
from prevops._scan import check_rows, read_whole, settled, sum_on_cluster
from prevops._sources import (
    BatchRef,
    File,
    FileSlice,
    Pattern,
    Projection,
    fill,
    is_remote,
    list_files,
    normal_path,
    origin_of,
    pieces,
    read_part,
)

_PART_NUMBER = "part-{:05}"


def rewrite_batch(
    source: SourceSettings,
    batch: BatchRef,
    path_pattern: str,
    rescalers: Rescalers,
    *,
    dask: Dask | None = None,
) -> float:
    """Write the copy as one file, or as parts where its name has a `*`. Returns the mean score."""
    check_output(source, path_pattern, batch.name)
    path = normal_path(fill(path_pattern, batch.name))
    folder, _, name = path.rpartition("/")
    cluster = dask if batch.parts else None

    def write(source: SourceSettings, batch: BatchRef) -> Totals:
        copy = RescaledWriter(
            settled(source, batch, dask), dict(rescalers), format_of(path).is_typed
        )
        if "*" in name:
            return _write_folder(copy, batch, folder, name, cluster)
        return _write_joined(copy, batch, path, cluster) if cluster else copy.write(batch, path)

    totals = read_whole(write, source, batch, dask)
    check_rows(source, origin_of(source, batch), totals.scored, 0)
    return totals.sum / totals.scored


def check_output(source: SourceSettings, path_pattern: str, name: str = "2000-01-01") -> None:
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


def _write_parts(copy: RescaledWriter, batch: BatchRef, pattern: str, dask: Dask | None) -> Totals:
    folder, _, name = pattern.rpartition("/")
    jobs = [
        (piece, f"{folder}/{name.replace('*', _PART_NUMBER.format(number))}")
        for number, piece in enumerate(pieces(batch))
    ]
    write = partial(_write_part, copy)
    if dask is None:
        return sum(map(write, jobs), Totals())

    return sum_on_cluster(dask, write, jobs, Totals())


def _write_part(copy: RescaledWriter, job: tuple[BatchRef, str]) -> Totals:
    return copy.write(*job)


def _write_folder(
    copy: RescaledWriter, batch: BatchRef, folder: str, name: str, dask: Dask | None
) -> Totals:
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


def _write_joined(copy: RescaledWriter, batch: BatchRef, path: str, dask: Dask) -> Totals:
    """Workers write parts aside, and one of them joins those: no row passes through here."""

    with aside(path.rpartition("/")[0]) as draft:
        suffix = "parquet" if copy.is_typed else "csv"
        totals = _write_parts(copy, batch, f"{draft}/*.{suffix}", dask)
        if totals.files:
            sum_on_cluster(dask, partial(_join, draft, totals.files), [path], Totals())
    return totals


def _join(draft: str, names: tuple[str, ...], path: str) -> Totals:
    found: dict[str, File] = {file.path: file for file in list_files(draft, lambda _: False)}
    if any(f"{draft}/{name}" not in found for name in names):
        raise Unavailable(f"{draft} lacks a part. Every Dask worker must see the same folder.")

    def tables() -> Iterator[pa.Table]:
        for name in sorted(names, key=lambda name: (len(name), name)):
            for load in read_part(FileSlice(found[f"{draft}/{name}"]), Projection(everything=True)):
                yield load().table

    with new_file(path) as joined:
        write_file(joined, format_of(path), tables)
    return Totals()
