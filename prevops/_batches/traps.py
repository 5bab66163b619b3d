"""Faults that show only in a whole batch, each of which would give a wrong number silently."""

import re

import numpy as np

from prevops._batches.batch import Batch, Wanted
from prevops._batches.cells import MISSING_WORDS, YES, labels, names
from prevops._batches.columns import column, plain
from prevops._batches.read import chunks, column_names
from prevops._config.source import Source
from prevops._core.errors import InvalidBatch
from prevops._core.histogram import MIDDLE, Integers, bin_scores

_PREDICTED_LABEL = re.compile(
    r"\.?(y ?hat|y ?pred|pred|predict|predicted|prediction)( ?(label|class|category))?|predicted .+"
)
_MOST_CLASSES = 10


def origin_of(source: Source, batch: Batch) -> str:
    """What a message calls the whole batch."""
    if len(batch.parts) == 1 and not source.batch:
        return batch.parts[0].file.path
    return f"{source.path or source.table}, batch {batch.name}"


def check_rows(source: Source, origin: str, scored: int, missing: int) -> None:
    total = scored + missing
    if not total:
        raise InvalidBatch(f"{origin}: there are no rows. Write the batch again, or remove it.")
    if missing / total > source.max_missing:
        raise InvalidBatch(
            f"{origin}: {missing:,} of {total:,} rows ({missing / total:.1%}) have no score, and "
            f"at most {100 * source.max_missing:g}% may be missing. "
            "Fill them in, or raise source.max_missing."
        )


def check_meaning(source: Source, batch: Batch, rows: Integers, flagged: Integers) -> None:
    """Refuse scores that are not the positive class's, given the rows and flags in each bin."""
    if source.score is None or source.scale == "probability":
        return
    origin, unflagged = origin_of(source, batch), rows - flagged
    if source.scale is None and not rows[:MIDDLE].any():
        # Where every row is predicted positive, both readings of the score are the same.
        label = source.prediction or _label_column(source, batch)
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


def _label_column(source: Source, batch: Batch) -> str | None:
    """A column of predicted labels that the config does not mention, if some are negative."""
    for name in column_names(source, batch):
        if _PREDICTED_LABEL.fullmatch(plain(name)) and plain(name) != plain(source.score or ""):
            found: set[str] = set()
            for chunk in chunks(source, batch, Wanted.of(name)):
                found.update(
                    (one or "").casefold() for one in names(labels(column(chunk, name))[1])
                )
                if len(found) > _MOST_CLASSES:
                    break
            are_scores = any(re.match(r"-?\d*\.\d", one) for one in found)
            if not are_scores and found - {*YES, *MISSING_WORDS}:
                return name
    return None
