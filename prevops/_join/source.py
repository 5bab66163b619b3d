"""What a monitor needs of the place where labels come back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prevops._base import (
    MISSING_WORDS,
    Floats,
    InputError,
    Integers,
    InvalidBatch,
    batch_time,
    binary_classes,
    class_numbers,
    class_of,
)
from prevops._config import Config, LabelSettings
from prevops._estimation import Validation
from prevops._scan import Rows
from prevops._sources import BatchRef, Chunk, column, labels, names, numbers, position

Read = TypeVar("Read")
NO_LABEL = frozenset(MISSING_WORDS) - {"none", "-"}  # these two could mean "no"
LISTED = " listed"  # stands for the label of a row in a list of positives


@dataclass(frozen=True)
class Joined:
    """For each scored row of a batch: its label, and NaN where it has none."""

    labels: Floats
    times: Floats | None = None  # when each became known, in seconds since 1970
    probabilities: Floats | None = None
    warnings: tuple[str, ...] = ()
    origin: str = ""


class LabelSource(ABC):
    @abstractmethod
    def etags(self, config: Config, batches: Sequence[BatchRef]) -> dict[str, str]:
        """For each of the batches that has labels, an etag that changes whenever they may have."""

    @abstractmethod
    def join(self, config: Config, batch: BatchRef, rows: Rows, validation: Validation) -> Joined:
        """`rows` hold the id column. Raises InvalidBatch for labels that cannot be used."""

    def version(self) -> str | None:
        """An etag of all labels together, where finding each batch's is costly."""
        return None


def label_source(settings: LabelSettings, cache: Callable[[], Path]) -> LabelSource:
    """`cache` gives a folder on this machine, whose loss costs only time."""
    from prevops._join.files import FileLabels
    from prevops._join.table import TableLabels

    return FileLabels(settings) if settings.is_per_batch else TableLabels(settings, cache)


def label_values(
    words: Sequence[str], validation: Validation, positive: str | None
) -> tuple[Floats, list[int], tuple[str, ...]]:
    """What each distinct word means, the positions of those that are unclear, and warnings."""
    used = set(words) - NO_LABEL
    warnings: tuple[str, ...] = ()
    if validation.multiclass:
        values = class_numbers(words, validation.multiclass.names)
    else:
        meanings = binary_classes(used - {LISTED}, positive) | {LISTED: 1}
        values = np.array([meanings.get(word, np.nan) for word in words], dtype=np.float64)
        if len(used) == 1 and positive and not used & {LISTED, *binary_classes((), positive)}:
            warnings = (
                f"Every label is one word, taken as negative since it is not {positive!r}.",
            )
    return (
        values,
        [n for n, word in enumerate(words) if word in used and np.isnan(values[n])],
        warnings,
    )


def unclear_label(
    place: str, settings: LabelSettings, validation: Validation, positive: str | None
) -> InvalidBatch:
    named = positive or validation.multiclass
    return InvalidBatch(
        f"{place}: the label in column {settings.label!r} cannot be read. "
        + how_to_label(validation, positive)
        + ("" if named else " To use the classes' names, set model.pos_label.")
    )


def how_to_label(validation: Validation, positive: str | None) -> str:
    if validation.multiclass:
        choices = f"one of {', '.join(validation.multiclass.names)}"
    elif positive is None or class_of(positive) == "1":
        choices = "1 or 0, yes or no, or true or false"
    else:
        choices = f"{positive!r} for a positive row and the other class's name for a negative one"
    return f"Write {choices}, and leave it empty if you do not know."


def positive_class(config: Config, validation: Validation) -> str | None:
    return config.source.positive or validation.pos_label


def read_labels(settings: LabelSettings, read: Callable[[list[str]], Read]) -> Read:
    """Read the columns that the settings name. A list of positives needs no label column."""
    columns = [settings.id, *filter(None, (settings.time, settings.probability))]
    try:
        return read([*columns, settings.label])
    except InvalidBatch:
        if not settings.positives_only or "label" in settings.model_fields_set:
            raise
    return read(columns)


def words_in(chunk: Chunk, settings: LabelSettings) -> tuple[Integers, list[str]]:
    """A code for each row, and the class that each code names."""
    if position(settings.label, chunk.table.column_names, chunk.origin) is None:
        return np.zeros(len(chunk.table), np.int64), [LISTED]
    codes, spellings = labels(column(chunk, settings.label))
    return codes, [class_of(name) for name in names(spellings)]


def times_in(chunk: Chunk, settings: LabelSettings) -> Floats:
    if not settings.time:
        return np.zeros(len(chunk.table))
    cells = column(chunk, settings.time)
    if pa.types.is_timestamp(cells.type):
        cells = pc.floor_temporal(cells.cast(pa.timestamp(cells.type.unit)), unit="minute")
    codes, values = labels(cells)
    seconds = np.full(len(values), np.nan)
    for code, text in enumerate(names(values)):
        with suppress(InputError):
            seconds[code] = found.timestamp() if text and (found := batch_time(text)) else np.nan
    return seconds[codes]


def probabilities_in(chunk: Chunk, settings: LabelSettings) -> Floats:
    name = settings.probability
    return numbers(column(chunk, name)).astype(np.float64) if name else np.ones(len(chunk.table))


def check_rows_of_labels(
    chunk: Chunk, settings: LabelSettings, filled: Any, ids: pa.Array, times: Floats
) -> None:
    faults = {
        f"has nothing under {settings.id!r}. Put its id back, or delete the row.": pc.equal(
            ids, ""
        ),
        f"has no clear time under {settings.time!r}. Write it as 2026-03-01 08:00.": np.isnan(
            times
        ),
    }
    for fault, rows in faults.items():
        if (wrong := filled & np.asarray(rows)).any():
            raise InvalidBatch(f"{chunk.place(int(wrong.argmax()))}: a label {fault}")
