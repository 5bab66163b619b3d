"""The batches that a column tells apart, each stamped with a checksum of its own rows.

Adding a day to a file therefore leaves the stamps of the other days as they were.
"""

import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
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
from prevops._core.batch_names import Span, are_counters, needs_date_format
from prevops._core.errors import ConfigError, InputError, InvalidBatch, Unavailable

_ODD = np.uint64(0x9E3779B97F4A7C15)
_ID_COLUMN = re.compile(r"(id|run|job|seq|number)$", re.IGNORECASE)
_MAX_COUNTER_DIGITS = 9  # more make a time, such as Unix time, unless the column is named as ids


@dataclass
class Group:
    """What a listing has seen of one batch so far."""

    named: Named  # the first of its values
    rows: int = 0
    checksum: int = 0  # a sum, so that the order of the rows does not matter
    blocks: dict[File, set[int]] = field(default_factory=dict)
    between: tuple[Any, Any] | None = None

    @property
    def span(self) -> Span | None:
        return self.named.span

    @property
    def problem(self) -> str:
        return self.named.problem

    def add(self, other: "Group") -> None:
        self.rows += other.rows
        self.checksum += other.checksum
        for file, blocks in other.blocks.items():
            self.blocks.setdefault(file, set()).update(blocks)
        if other.between:
            ends = sorted((*(self.between or ()), *other.between), key=_sqlite_order)
            self.between = (ends[0], ends[-1])

    def batch(self, name: str) -> Batch:
        parts = tuple(Part(file, tuple(sorted(found))) for file, found in self.blocks.items())
        stamp = f"{self.rows}-{self.checksum % 2**64:016x}"
        return Batch(name, self.span[0] if self.span else None, stamp, parts, self.between)


Groups = dict[str | None, Group]


def series_of(source: Source, pieces: Iterable[Group], recorded: Collection[str]) -> Groups:
    """Add up pieces by batch. Only the whole column shows whether it holds dates or counters."""
    values = _summed(source, ((_value_key(source, piece.named), piece) for piece in pieces))
    readable = [one.named.text for one in values.values() if one.named.text and not one.problem]
    unreadable = [one for one in values.values() if one.named.text and one.problem]
    texts = {one.named.text for one in values.values() if one.named.text}
    are_apart = texts <= values.keys()
    if are_apart and not source.date_format and are_counters({*texts, *recorded}):
        for text in texts:
            values[text].named = Named(text, text)
    elif unreadable and needs_date_format(readable, len(unreadable), source.date_format):
        raise InputError(f"column {source.batch!r}: {unreadable[0].problem}.")
    return _summed(source, ((one.named.name, one) for one in values.values()))


def _value_key(source: Source, named: Named) -> str | None:
    """Values that may be counters are kept apart. Times are too many for that."""
    digits = re.sub(r"\D", "", named.text or "")
    is_time = ":" in (named.text or "") or (
        len(digits) > _MAX_COUNTER_DIGITS and not _ID_COLUMN.search(source.batch or "")
    )
    return named.name if is_time else named.text or named.name


def _summed(source: Source, pieces: Iterable[tuple[str | None, Group]]) -> Groups:
    groups: Groups = {}
    for key, piece in pieces:
        groups.setdefault(key, Group(piece.named)).add(piece)
        if len(groups) > MAX_BATCHES_IN_COLUMN:
            raise ConfigError(
                f"source.batch: the column {source.batch!r} has more than "
                f"{MAX_BATCHES_IN_COLUMN:,} values, which is the limit. "
                "Name a column of dates or of run ids."
            )
    return groups


def _sqlite_order(value: Any) -> tuple[bool, Any]:
    return isinstance(value, str), 0 if value is None else value


def groups_in_files(
    source: Source, files: list[File], segments: Sequence[str], unreadable: dict[str, str]
) -> Iterator[Group]:
    """Pieces of batches. A file that cannot be read is noted in `unreadable`, unless all are."""
    has_rows = False
    errors = []
    for file in files:
        try:
            try:
                pieces = _in_file(source, file, segments)
            except InvalidBatch:
                if not segments:
                    raise
                pieces = _in_file(source, file, ())  # the scan reports a missing segment
        except (InvalidBatch, Unavailable) as error:
            errors.append(error)
            unreadable[file.path] = str(error).removeprefix(f"{file.path}: ").rstrip(".")
            continue
        has_rows = has_rows or bool(pieces)
        yield from pieces
    if not has_rows:
        empty = InvalidBatch(f"{source.path}: there are no rows. Write it again.")
        raise errors[0] if errors else empty


def _in_file(source: Source, file: File, segments: Sequence[str]) -> list[Group]:
    labels = tuple(filter(None, (source.prediction, source.model_version, *segments)))
    number = None if source.score in labels else source.score
    wanted = Wanted.of(source.score, *labels, source.batch, number=number)

    def summarise(load: Load) -> list[Group]:
        chunk = load()
        codes, batches = batches_of_rows(source, chunk)
        sums = np.zeros(len(batches), np.uint64)
        np.add.at(sums, codes, _row_hashes(source, chunk, labels))
        counts = np.bincount(codes, minlength=len(batches))
        found = zip(batches, counts.tolist(), sums.tolist(), strict=True)
        return [Group(named, n, total, {file: {chunk.block}}) for named, n, total in found if n]

    summaries = in_threads(summarise, part_loads(source, Part(file), wanted))
    pieces = ((_value_key(source, one.named), one) for some in summaries for one in some)
    return list(_summed(source, pieces).values())


def _row_hashes(source: Source, chunk: Chunk, columns: Sequence[str]) -> NDArray[np.uint64]:
    hashes = np.zeros(len(chunk.table), np.uint64)
    if source.score:
        scores = written_scores(source, chunk).astype(np.float64)
        hashes = np.where(np.isnan(scores), np.nan, scores).view(np.uint64)  # one NaN of many
    for name in columns:
        codes, values = labels(column(chunk, name))
        of_values = [zlib.crc32(repr(value).encode()) for value in names(values)]
        hashes = _mixed(hashes) + np.array(of_values, np.uint64)[codes]
    return _mixed(hashes)


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * _ODD
    return bits
