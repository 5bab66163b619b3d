"""Find and read the files in which labels come back."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from prevops._base import MISSING_WORDS, Floats, InvalidBatch, binary_classes, class_of, digest
from prevops._config import LabelSettings
from prevops._join.ids import clean_ids, listed
from prevops._scan import read_text_chunk
from prevops._sources import Chunk, Pattern, column, fill, list_files, normal_path
from prevops._sources import labels as coded

_NO_LABEL = frozenset(MISSING_WORDS) - {"none", "-"}  # these two could mean "no"


@dataclass(frozen=True)
class Sheet:
    """The rows of a label file that have a label."""

    rows: Chunk
    ids: pa.Array
    labels: Floats  # 1 or 0
    blank: int  # rows without one
    warnings: tuple[str, ...]


def label_path(labels: LabelSettings, batch: str) -> str:
    return normal_path(fill(labels.path, batch))


def label_etags(labels: LabelSettings) -> dict[str, str]:
    """For each batch that has a label file, a stamp that changes whenever its reading may."""
    pattern = Pattern(labels.path)
    return {
        name: digest([file.size, file.version, labels.id, labels.label])
        for file in list_files(pattern.root, pattern.may_enter)
        if (name := pattern.name(file.path))
    }


def read_sheet(labels: LabelSettings, path: str, positive_class: str | None = None) -> Sheet:
    """Raises InvalidBatch, naming the line, for a label that could be read in two ways."""
    chunk = read_text_chunk(path, [labels.id, labels.label])
    ids = clean_ids(column(chunk, labels.id))
    codes, spellings = coded(column(chunk, labels.label))
    words = [class_of(spelling) for spelling in spellings.to_pylist()]
    used = set(words) - _NO_LABEL
    meanings = binary_classes(used, positive_class)
    warnings: tuple[str, ...] = ()
    if len(used) == 1 and positive_class and not used & set(binary_classes((), positive_class)):
        warnings = (
            f"Every label is the same word, taken as negative since it is not {positive_class!r}.",
        )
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
    if positive_class is None or class_of(positive_class) == "1":
        return "Write 1 or 0, yes or no, or true or false, and leave it empty if you do not know."
    return (
        f"Write {positive_class!r} for a positive row and the other class's name for a negative "
        "one, and leave it empty if you do not know."
    )
