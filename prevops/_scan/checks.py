"""Faults that show only in a whole batch, each of which would give a wrong number silently."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from prevops._base import MIDDLE, MISSING_WORDS, YES, Integers, InvalidBatch, bin_scores
from prevops._config import SourceSettings
from prevops._sources import (
    BatchRef,
    Projection,
    chunks,
    is_like_a_name,
    labels,
    names,
    origin_of,
    plain,
)

_LABEL_WORD = re.compile(
    r"(?<![a-z])(y ?hat|y ?pred|pred(ict(ed|ions?)?|s)?|labels?|class(es|ification)?|category"
    r"|sentiment|decision|verdict|answer|result|outcome|output)(?![a-z])"
)
_MOST_CLASSES = 10
_ENOUGH_ROWS = 100  # for a column of any name to be suspected


def check_rows(
    source: SourceSettings, origin: str, scored: int, missing: int, advice: str = ""
) -> None:
    total = scored + missing
    if not total:
        raise InvalidBatch(f"{origin}: there are no rows. Write the batch again, or remove it.")
    if missing / total > source.max_missing:
        raise InvalidBatch(
            f"{origin}: {missing:,} of {total:,} rows ({missing / total:.1%}) have no score, and "
            f"at most {100 * source.max_missing:g}% may be missing. "
            + (advice or "Fill them in, or raise source.max_missing.")
        )


def check_meaning(
    source: SourceSettings, batch: BatchRef, rows: Integers, flagged: Integers
) -> None:
    """Refuse scores that are not the positive class's, given the rows and flags in each bin."""
    if source.score is None or source.scale == "probability":
        return
    origin, unflagged = origin_of(source, batch), rows - flagged
    if source.scale is None and not rows[:MIDDLE].any():
        # Where every row is predicted positive, both readings of the score are the same.
        label = source.prediction or _label_column(source, batch, int(rows.sum()))
        if label and (unflagged.any() or not source.prediction):
            raise InvalidBatch(
                f"{origin}: every score in {source.score!r} lies between 0.5 and 1, so it seems "
                f"to belong to the predicted label in {label!r}, not to the positive class. If "
                f"so, set source.prediction to {label!r} and source.scale to confidence. If "
                "not, set source.scale to probability."
            )
    if source.prediction and flagged.any() and unflagged.any():
        of_flagged, of_others = (np.average(bin_scores(), weights=n) for n in (flagged, unflagged))
        if of_flagged < of_others:
            raise InvalidBatch(
                f"{origin}: rows predicted positive in {source.prediction!r} have lower scores "
                f"in {source.score!r} (mean {of_flagged:.2f}) than the others ({of_others:.2f}), "
                "so these seem to be the other class's. Check source.score, source.positive and "
                "source.scale, which is complement for the negative class's probability."
            )


def _label_column(source: SourceSettings, batch: BatchRef, rows: int) -> str | None:
    """A column that may hold predicted labels, some of them negative, which the config omits."""
    found: dict[str, set[str]] = defaultdict(set)
    varied: set[str] = set()
    for chunk in chunks(source, batch, Projection.of(source.score, everything=True)):
        for name, cells in _flat(chunk.table):
            if name not in varied:
                first = names(labels(cells)[1][: 100 * _MOST_CLASSES])
                found[name] |= {(value or "").casefold() for value in first} - {*MISSING_WORDS}
                if len(found[name]) > _MOST_CLASSES:
                    varied.add(name)
    positive = {*YES, (source.positive or "").casefold()}
    used = {plain(name or "") for name in (source.score, source.batch, source.model_version)}
    named, unnamed = [], []
    for name, values in found.items():
        if name in varied or plain(name) in used or any(re.match(r"-?\d*\.\d", v) for v in values):
            continue
        words = plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
        if _LABEL_WORD.search(words) and values - positive:
            named.append(name)
        elif rows >= _ENOUGH_ROWS and len(values) == 2 and not any(map(str.isdigit, values)):
            unnamed.append(name)
    return next(iter(named + unnamed), None)


def _flat(table: pa.Table) -> Iterator[tuple[str, pa.Array]]:
    table = table.flatten()
    for name, cells in zip(table.column_names, table.columns, strict=True):
        cells = cells.combine_chunks()
        if is_like_a_name(name) and not pa.types.is_nested(cells.type):
            yield name, cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
