"""Find and read the files in which labels come back."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from prevops._batches import cells
from prevops._batches.batch import Chunk
from prevops._batches.columns import column
from prevops._batches.label_ids import clean_ids, listed
from prevops._batches.pattern import Pattern, fill
from prevops._batches.rows import read_text_chunk
from prevops._batches.storage import list_files, normal_path
from prevops._config.labels import Labels
from prevops._core.errors import InvalidBatch
from prevops._core.fingerprint import digest
from prevops._core.histogram import Floats

_PAIRS = (*zip(cells.YES, cells.NO, strict=True), ("positive", "negative"), ("pos", "neg"))
_NO_LABEL = frozenset(cells.MISSING_WORDS) - {"none", "-"}  # these two could mean "no"


@dataclass(frozen=True)
class Sheet:
    """The rows of a label file that have a label."""

    rows: Chunk
    ids: pa.Array
    labels: Floats  # 1 or 0
    blank: int  # rows without one
    warnings: tuple[str, ...]


def label_path(labels: Labels, batch: str) -> str:
    return normal_path(fill(labels.path, batch))


def label_stamps(labels: Labels) -> dict[str, str]:
    """For each batch that has a label file, a stamp that changes whenever its reading may."""
    pattern = Pattern(labels.path)
    return {
        name: digest([file.size, file.version, labels.id, labels.label])
        for file in list_files(pattern.root, pattern.may_enter)
        if (name := pattern.name(file.path))
    }


def read_sheet(labels: Labels, path: str, positive_class: str | None = None) -> Sheet:
    """Raises InvalidBatch, naming the line, for a label that could be read in two ways."""
    chunk = read_text_chunk(path, [labels.id, labels.label])
    ids = clean_ids(column(chunk, labels.id))
    codes, spellings = cells.labels(column(chunk, labels.label))
    words = [_word(spelling) for spelling in spellings.to_pylist()]
    used = set(words) - _NO_LABEL
    meanings, warnings = _meanings(used, positive_class and _word(positive_class))
    unread = used - set(meanings)
    if strange := [code for code, word in enumerate(words) if word in unread]:
        strange.sort(key=np.bincount(codes).__getitem__)  # the rarest is the likeliest slip
        raise InvalidBatch(
            f"{path}, {listed(chunk, codes == strange[0])}: the label in column {labels.label!r} "
            f"cannot be read. {how_to_label(positive_class)}"
            + ("" if positive_class else " To use the classes' names, set model.pos_label.")
        )
    values = np.array([meanings.get(word, np.nan) for word in words])[codes]
    filled = ~np.isnan(values)
    if (nameless := filled & (np.asarray(ids) == "")).any():
        raise InvalidBatch(
            f"{path}, {listed(chunk, nameless)}: a label has nothing under {labels.id!r}. "
            "Put its id back, or delete the row."
        )
    rows = chunk.take(np.flatnonzero(filled))
    return Sheet(rows, ids.filter(filled), values[filled], int((~filled).sum()), warnings)


def how_to_label(positive_class: str | None) -> str:
    if positive_class is None or _word(positive_class) in cells.YES:
        return "Write 1 or 0, yes or no, or true or false, and leave it empty if you do not know."
    return (
        f"Write {positive_class!r} for a positive row and the other class's name for a negative "
        "one, and leave it empty if you do not know."
    )


def _word(spelling: str | None) -> str:
    """One spelling for YES and yes, and for 1, 1.0 and 1,00."""
    word = (spelling or "").strip().strip("'\"").casefold()
    try:
        number = float(word.replace(",", "."))
    except ValueError:
        return word
    return str(int(number)) if number.is_integer() else word


def _meanings(
    used: Collection[str], positive: str | None
) -> tuple[dict[str, int], tuple[str, ...]]:
    """What each word stands for, and any warning. A word that is left out is not understood."""
    meanings: dict[str, int] = {}
    for yes, no in _PAIRS:
        meanings |= {yes: 0, no: 1} if no == positive else {yes: 1, no: 0}
    if positive is None or positive in meanings:
        return meanings, ()
    others = set(used) - {positive}
    if positive.lstrip("-").isdigit():  # among classes 1 and 2, a 1 does not mean yes
        meanings = {}
    if len(others) != 1 or others & set(meanings):
        return meanings | {positive: 1}, ()
    (other,) = others
    # Nothing records the negative class's name, and most samples of a rare class hold only that.
    unsure = f"Every audit label is the same word, taken as negative since it is not {positive!r}."
    return {positive: 1, other: 0}, () if positive in used else (unsure,)
