"""A chunk's rows as checked probabilities of the positive class."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from prevops._batches.batch import Chunk
from prevops._batches.cells import numbers
from prevops._batches.columns import column, column_and_parent
from prevops._batches.predictions import read_predictions
from prevops._batches.privacy import quoted_score
from prevops._config.source import Source
from prevops._core.errors import InvalidBatch
from prevops._core.histogram import Floats

_LARGEST = float(np.finfo(np.float32).max)
_RANGES = {"percent": (0, 100), "logit": (-_LARGEST, _LARGEST)}
_ROUNDING = 1e-4  # of the scale's range; fastText, for one, writes 1.00001


class NotANumber(InvalidBatch):
    """A score cell holds text. The whole column may yet turn out to hold yes and no."""


@dataclass(frozen=True)
class Scored:
    """One score a row, which is NaN where it is missing."""

    scores: Floats
    flags: NDArray[np.bool_] | None  # where a prediction column decides them
    missing: NDArray[np.bool_] | None  # None where no score is missing
    within: tuple[float, float] = (0.0, 1.0)  # bounds on the scores, as narrow as came for free


def read_scores(source: Source, chunk: Chunk) -> Scored:
    if chunk.faults:
        raise InvalidBatch(chunk.faults[0][1])
    scores = predicted = read_predictions(source, chunk) if source.prediction else None
    extremes = None
    if source.score:
        scores, extremes = _checked(source, chunk, written_scores(source, chunk, yes_no=False))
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


def written_scores(source: Source, chunk: Chunk, *, yes_no: bool = True) -> Floats:
    """The score column's numbers, unchecked and on their own scale."""
    assert source.score is not None
    array, beside = column_and_parent(chunk, source.score)
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_nested(array.type):
        from prevops._batches.classes import class_scores

        return class_scores(source, chunk, array, beside)
    scores = numbers(array, in_percent=source.scale == "percent", yes_no=yes_no)
    if (
        source.positive
        and array.type in (pa.string(), pa.large_string())
        and np.isinf(scores).any()
    ):
        from prevops._batches.classes import scores_in_text

        return scores_in_text(source, chunk, array.cast(pa.string()), scores)
    return scores


def _checked(
    source: Source, chunk: Chunk, scores: Floats
) -> tuple[Floats, tuple[float, float] | None]:
    """The scores within their scale, and their extremes where those came for free."""
    low, high = _RANGES.get(source.scale or "", (0, 1))
    least, greatest = float(scores.min(initial=high)), float(scores.max(initial=low))
    if least >= low and greatest <= high:
        return scores, (least, greatest)
    slack = 0 if source.scale == "logit" else _ROUNDING * high
    outside = (scores < low - slack) | (scores > high + slack)
    if not outside.any():
        return np.clip(scores, low, high), None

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
    value = quoted_score(column(chunk, source.score)[row].as_py())
    kind = NotANumber if np.isinf(scores[row]) else InvalidBatch
    raise kind(f"{chunk.place(row)}: {value} in column {source.score!r} {problem}. {fix}")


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
