"""A chunk's rows as checked probabilities of the positive class."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from prevops._batches.batch import Chunk
from prevops._batches.cells import MISSING_WORDS, NO, YES, labels, names, numbers
from prevops._batches.columns import column, column_and_parent
from prevops._config.source import Source
from prevops._core.cell_names import name_of
from prevops._core.errors import InvalidBatch
from prevops._core.histogram import Floats

_LARGEST = float(np.finfo(np.float32).max)
_RANGES = {"percent": (0, 100), "logit": (-_LARGEST, _LARGEST)}


@dataclass(frozen=True)
class Scored:
    """One score a row, which is NaN where it is missing."""

    scores: Floats
    flags: NDArray[np.bool_] | None  # where a prediction column decides them
    missing: NDArray[np.bool_] | None  # None where no score is missing
    within: tuple[float, float] = (0.0, 1.0)  # bounds on the scores, as narrow as came for free


def read_scores(source: Source, chunk: Chunk) -> Scored:
    scores = predicted = _predictions(source, chunk) if source.prediction else None
    extremes = None
    if source.score:
        scores = written_scores(source, chunk)
        extremes = _checked_extremes(source, chunk, scores)
    assert scores is not None
    if source.scale not in (None, "probability"):
        scores, extremes = _as_probability(source, scores, predicted), None
    if predicted is not None and np.isnan(predicted).any():
        scores, extremes = np.where(np.isnan(predicted), scores.dtype.type("nan"), scores), None
    flags = None if predicted is None else predicted == 1
    if extremes:
        return Scored(scores, flags, None, extremes)
    missing = np.isnan(scores)
    return Scored(scores, flags, missing if missing.any() else None)


def written_scores(source: Source, chunk: Chunk) -> Floats:
    """The score column's numbers, unchecked and on their own scale."""
    assert source.score is not None
    array, beside = column_and_parent(chunk, source.score)
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if source.positive and array.type == pa.string():
        from prevops._batches.classes import lists_in_text

        array = lists_in_text(array)
    if pa.types.is_nested(array.type):
        from prevops._batches.classes import class_scores

        return class_scores(source, chunk, array, beside)
    return numbers(array, in_percent=source.scale == "percent")


def _checked_extremes(source: Source, chunk: Chunk, scores: Floats) -> tuple[float, float] | None:
    """Refuse the first score outside its scale. There are no extremes if a score is missing."""
    low, high = _RANGES.get(source.scale or "", (0, 1))
    least, greatest = float(scores.min(initial=high)), float(scores.max(initial=low))
    if least >= low and greatest <= high:
        return least, greatest
    outside = (scores < low) | (scores > high)
    if not outside.any():
        return None

    assert source.score is not None
    row = int(outside.argmax())
    finite = scores[np.isfinite(scores)]
    problem = f"is outside {low} to {high}"
    if np.isinf(scores[row]):
        problem = "is not a number"
        fix = "Mend or empty the cell."
        if not len(finite):
            fix = "If the column holds labels, name it as source.prediction, not as the score."
    elif source.scale:
        fix = f"Mend it, or check source.scale, which is {source.scale}."
    elif finite.min() < 0:
        fix = "Mend it, or if the column holds logits, set source.scale to logit."
    else:
        fix = "Mend it, or if the column holds percentages, set source.scale to percent."
    value = repr(column(chunk, source.score)[row].as_py())[:100]
    raise InvalidBatch(f"{chunk.place(row)}: {value} in column {source.score!r} {problem}. {fix}")


def _as_probability(source: Source, scores: Floats, predicted: Floats | None) -> Floats:
    # Rounding to the input's own digits lets 1 - 0.9 reach a threshold of 0.1.
    digits = 7 if scores.dtype == np.float32 else 15
    scores = scores.astype(np.float64)
    if source.scale == "logit":
        return np.exp(-np.logaddexp(0, -scores, where=~np.isnan(scores), out=scores))
    if source.scale == "percent":
        return np.round(scores / 100, digits)
    complement = np.round(1 - scores, digits)
    if source.scale == "complement":
        return complement
    return np.where(predicted == 1, scores, complement)


def _predictions(source: Source, chunk: Chunk) -> Floats:
    """1 where the positive class is predicted, 0 where another is, and NaN where none is."""
    assert source.prediction is not None
    codes, values = labels(column(chunk, source.prediction))
    present = np.flatnonzero(np.bincount(codes, minlength=1))
    written = names(values)
    words = {int(code): (written[code] or "").casefold() for code in present}
    positive = (name_of(source.positive) or "1").casefold()
    synonyms = next((group for group in (YES, NO) if positive in group), (positive,))

    meaning = np.full(len(written), np.nan)
    others = {}
    for code, word in words.items():
        if word in synonyms:
            meaning[code] = 1
        elif word not in MISSING_WORDS or (word == "none" and source.positive):
            meaning[code] = 0
            others[word] = code
    if source.positive is None:
        strange = [code for word, code in others.items() if word not in NO]
        fix = (
            "is not 0 or 1, true or false, or yes or no. Set source.positive to the positive label"
        )
    else:
        # Two labels, of which neither is the positive one, show that it is misspelt.
        strange = [] if (meaning == 1).any() or len(others) < 2 else list(others.values())
        found = ", ".join(repr(written[code]) for code in strange[:10])
        fix = (
            f"is one of {found}, but source.positive is {source.positive!r}. Set it to one of them"
        )
    if strange:
        row = int(np.isin(codes, strange).argmax())
        value = repr(written[codes[row]])[:100]
        raise InvalidBatch(f"{chunk.place(row)}: {value} in column {source.prediction!r} {fix}.")
    return meaning[codes]
