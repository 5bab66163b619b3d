"""Labels of all batches in one file, folder or table, joined to each batch by id.

The labels are read once in a run, and spilled to disk as sorted runs of 64-bit hashes of their
ids. The hashes of each batch's ids are kept on this machine, so that no batch is read again
unless its own labels have changed.
"""

import os
import tempfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prevops._base import ConfigError, InvalidBatch, Unavailable, digest
from prevops._config import Config, LabelSettings, SourceSettings
from prevops._estimation import Validation
from prevops._join.ids import clean_ids, loosely
from prevops._join.source import (
    NO_LABEL,
    Joined,
    LabelSource,
    check_rows_of_labels,
    label_values,
    positive_class,
    probabilities_in,
    read_labels,
    times_in,
    unclear_label,
    words_in,
)
from prevops._scan import Rows
from prevops._sources import (
    BatchRef,
    Chunk,
    Projection,
    chunks,
    column,
    mixed,
    origin_of,
    source_for,
    withholding_cells,
)

_ROW = np.dtype([("id", "u8"), ("word", "i8"), ("time", "f8"), ("probability", "f8")])
_RUN_ROWS = 2**19
_MAX_WORDS = 200
_ROUNDED_ID = r"^-?\d[.,]\d+[eE]\+\d+$"


@dataclass
class _Spill:
    folder: tempfile.TemporaryDirectory[str]
    origin: str = ""
    runs: list[Path] = field(default_factory=list)
    words: dict[str, str] = field(default_factory=dict)  # each with the place of its first row
    rows: int = 0
    checksum: int = 0

    def add(self, rows: NDArray[Any]) -> None:
        rows = rows[np.argsort(rows["id"])]
        self.runs.append(path := Path(self.folder.name, str(len(self.runs))))
        np.save(f"{path}.npy", rows)
        np.save(f"{path}.ids.npy", rows["id"])
        self.rows += len(rows)
        self.checksum += self.checksum_of(rows)

    def checksum_of(self, rows: NDArray[Any]) -> int:
        """A sum, so that the order of the rows does not matter."""
        words = np.array([zlib.crc32(word.encode()) for word in self.words], np.uint64)
        bits = mixed(rows["id"]) + words[rows["word"]]
        for name in ("time", "probability"):
            bits = mixed(bits) + rows[name].copy().view(np.uint64)
        return int(mixed(bits).sum())

    def matching(self, ids: NDArray[np.uint64]) -> NDArray[Any]:
        """The rows whose id is among the sorted ones."""
        found = [np.empty(0, _ROW)]
        for path in self.runs if len(ids) else ():
            own = np.load(f"{path}.ids.npy", mmap_mode="r")
            if len(own) < len(ids):
                hits = np.flatnonzero(ids[np.searchsorted(ids[:-1], own)] == own)
            else:
                first, last = (np.searchsorted(own, ids, side) for side in ("left", "right"))
                counts = last - first
                hits = np.unique(
                    np.repeat(last - counts.cumsum(), counts) + np.arange(counts.sum())
                )
            found.append(np.load(f"{path}.npy", mmap_mode="r")[hits])
        return np.concatenate(found)


@dataclass
class TableLabels(LabelSource):
    settings: LabelSettings
    cache: Callable[[], Path]

    def version(self) -> str:
        table = self._table[1]
        return table.etag if table and table.etag else f"{self._spill.checksum % 2**64:x}"

    def etags(self, config: Config, batches: Sequence[BatchRef]) -> dict[str, str]:
        etags, matched = {}, 0
        for batch in batches if batches and self._spill.origin else ():
            try:
                rows = self._spill.matching(self._ids(config, batch))
            except (InvalidBatch, Unavailable):  # the join will say what is wrong with this batch
                etags[batch.name] = "unreadable"
                continue
            matched += len(rows)
            if len(rows) or self.settings.positives_only:
                etags[batch.name] = f"{self._spill.checksum_of(rows) % 2**64:x}"
        if matched and matched > self._spill.rows:
            raise ConfigError(
                f"labels.id: the same {self.settings.id!r} occurs in several batches, so its label "
                "could be any one's. Name a column that is unique over all batches."
            )
        return etags

    def join(self, config: Config, batch: BatchRef, rows: Rows, validation: Validation) -> Joined:
        settings, spill, positive = self.settings, self._spill, positive_class(config, validation)
        values, unclear, warnings = label_values(list(spill.words), validation, positive)
        ids = _hashed(clean_ids(rows.table[settings.id]))
        distinct, codes, repeats = np.unique(ids, return_inverse=True, return_counts=True)
        found = spill.matching(distinct)
        for word in set(unclear) & set(found["word"].tolist()):
            raise unclear_label(list(spill.words.values())[word], settings, validation, positive)
        # With times, a later label corrects an earlier one, and a repeat of it is no news.
        found = found[np.argsort(found["time"], kind="stable")]
        places, labels = np.searchsorted(distinct, found["id"]), values[found["word"]]
        joined = np.full((3, len(distinct)), np.nan)
        joined[0, places] = labels
        agrees = joined[0, places] == labels
        if (repeats[places] > 1).any():
            raise InvalidBatch(
                f"{spill.origin}: a labelled id fits several rows of batch {batch.name}. "
                "Set labels.id to a column that names each row once."
            )
        if not settings.time and not agrees.all():
            raise InvalidBatch(
                f"{spill.origin}: an id of batch {batch.name} has conflicting labels. Keep the "
                "right one, or set labels.time so that the latest counts."
            )
        first = found[agrees][::-1]
        joined[1:, places[agrees][::-1]] = first["time"], first["probability"]
        return Joined(joined[0, codes], joined[1, codes], joined[2, codes], warnings, spill.origin)

    @cached_property
    def _table(self) -> tuple[SourceSettings, BatchRef | None]:
        keys = self.settings.model_dump(
            include={"path", "delta", "table", "url", "url_env", "url_block"}
        )
        source = SourceSettings.model_construct(**keys)
        return source, source_for(source).everything(source)

    @cached_property
    def _spill(self) -> _Spill:
        return read_labels(self.settings, self._spilled)

    def _spilled(self, columns: list[str]) -> _Spill:
        settings, (source, table) = self.settings, self._table
        spill = _Spill(tempfile.TemporaryDirectory(prefix="prevops-"))
        if table is None:
            return spill
        spill.origin = str(source.path or source.delta or f"table {source.table}")
        waiting: list[NDArray[Any]] = []
        with withholding_cells(spill.origin):
            for chunk in chunks(source, table, Projection.of(*columns)):
                waiting.append(_rows_of(chunk, settings, spill.words))
                if sum(map(len, waiting)) >= _RUN_ROWS:
                    spill.add(np.concatenate(waiting))
                    waiting = []
        if sum(map(len, waiting)):
            spill.add(np.concatenate(waiting))
        return spill

    def _ids(self, config: Config, batch: BatchRef) -> NDArray[np.uint64]:
        name = self.settings.id
        path = self.cache() / f"{digest(batch.name)}.{digest([batch.etag, name])}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.load(path, mmap_mode="r")
        with withholding_cells(origin_of(config.source, batch)):
            read = chunks(config.source, batch, Projection.of(name))
            hashes = [_hashed(clean_ids(column(chunk, name))) for chunk in read]
        ids = np.sort(np.concatenate([np.empty(0, np.uint64), *hashes]))
        with suppress(OSError):
            for stale in path.parent.glob(f"{digest(batch.name)}.*"):
                stale.unlink()
            np.save(draft := path.with_suffix(f".{os.getpid()}.npy"), ids)
            draft.replace(path)
        return ids


def _rows_of(chunk: Chunk, settings: LabelSettings, known: dict[str, str]) -> NDArray[Any]:
    """A chunk's labelled rows. New words are added to `known`."""
    codes, words = words_in(chunk, settings)
    for code, first in zip(*np.unique(codes, return_index=True), strict=True):
        if words[code] not in known:
            known[words[code]] = chunk.place(int(first))
        if len(known) > _MAX_WORDS:
            raise InvalidBatch(
                f"{chunk.origin}: the column {settings.label!r} has more than {_MAX_WORDS} "
                "different values. Set labels.label to the column of labels."
            )
    filled = np.array([word not in NO_LABEL for word in words])[codes]
    ids, times = clean_ids(column(chunk, settings.id)), times_in(chunk, settings)
    check_rows_of_labels(chunk, settings, filled, ids, times)
    if (rounded := np.asarray(pc.match_substring_regex(ids, _ROUNDED_ID))).any():
        raise InvalidBatch(
            f"{chunk.place(int(rounded.argmax()))}: it seems that a spreadsheet has written the id "
            "in scientific notation, losing digits. Export the labels with that column as text."
        )
    numbers = {word: number for number, word in enumerate(known)}
    rows = np.empty(len(codes), _ROW)
    rows["id"], rows["time"], rows["probability"] = (
        _hashed(ids),
        times,
        probabilities_in(chunk, settings),
    )
    rows["word"] = np.array([numbers.get(word, 0) for word in words])[codes]
    return rows[filled]


def _hashed(ids: pa.Array) -> NDArray[np.uint64]:
    from pandas.util import hash_array

    return hash_array(loosely(ids).to_numpy(zero_copy_only=False), categorize=False)
