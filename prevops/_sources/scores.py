"""A chunk's rows as checked probabilities of the positive class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prevops._base import (
    CLASS_SUM_ERROR,
    MAX_WEIGHT,
    Floats,
    Integers,
    InvalidBatch,
    class_numbers,
    name_of,
)
from prevops._config import SourceSettings
from prevops._sources.batch import Chunk
from prevops._sources.cells import UNREADABLE, amounts, labels, names, numbers
from prevops._sources.columns import CLASS_LISTS, column, column_and_parent, fields_of, plain
from prevops._sources.limits import quoted_score
from prevops._sources.predictions import read_predictions

_LARGEST = float(np.finfo(np.float32).max)
_RANGES = {"percent": (0, 100), "logit": (-_LARGEST, _LARGEST)}
_ROUNDING = 1e-4  # of the scale's range; fastText, for one, writes 1.00001
_CLASS_FIELDS = ("label", "labels", "class", "classes", "displaynames", "key", "name")
_SPARK_VECTOR = {"type", "size", "indices", "values"}


class NotANumber(InvalidBatch):
    """A score cell holds text. The whole column may yet turn out to hold yes and no."""


@dataclass(frozen=True)
class Scored:
    """Each row's score, class scores or predicted class's number. NaN where it is missing."""

    scores: Floats
    flags: NDArray[np.bool_] | None  # where a prediction column decides them
    missing: NDArray[np.bool_] | None  # None where no score is missing
    within: tuple[float, float] = (0.0, 1.0)  # bounds on the scores, as narrow as came for free
    weights: Floats | None = None


def read_scores(source: SourceSettings, chunk: Chunk) -> Scored:
    if chunk.faults:
        raise InvalidBatch(chunk.faults[0][1])
    scored = _of_classes(source, chunk) if source.classes else _of_positive(source, chunk)
    if not source.weight:
        return scored
    weights, ambiguous = amounts(column(chunk, source.weight))
    weights = weights.astype(np.float64)
    wrong = ambiguous | ~((weights >= 0) & (weights <= MAX_WEIGHT))
    if (wrong := wrong if scored.missing is None else wrong & ~scored.missing).any():
        weight = weights[wrong.argmax()]
        problem = "empty" if np.isnan(weight) else "negative" if weight < 0 else "no finite number"
        if ambiguous[wrong.argmax()]:
            problem = "ambiguous, since its comma may mark thousands or decimals. Write no commas"
        raise InvalidBatch(
            f"{chunk.place(int(wrong.argmax()))}: the weight in column {source.weight!r} is "
            f"{problem}. Give every scored row a weight of 0 or more."
        )
    return replace(scored, weights=weights)


def _of_classes(source: SourceSettings, chunk: Chunk) -> Scored:
    if source.prediction:
        codes, values = labels(column(chunk, source.prediction))
        predicted = class_numbers(names(values), source.classes)[codes]
        return Scored(predicted, None, np.isnan(predicted))
    columns = {name_of(name): own for name, own in source.class_scores}
    each = [source.model_copy(update={"score": columns[name]}) for name in source.classes]
    scores = np.column_stack([_of_positive(one, chunk).scores for one in each]).astype(np.float64)
    totals = scores.sum(axis=1)
    if (wrong := np.abs(totals - 1) > CLASS_SUM_ERROR).any():
        raise InvalidBatch(
            f"{chunk.place(int(wrong.argmax()))}: the class scores add up to "
            f"{totals[wrong.argmax()]:.3g}, and not to 1. Check the columns in source.score."
        )
    return Scored(scores / totals[:, None], None, np.isnan(totals))


def _of_positive(source: SourceSettings, chunk: Chunk) -> Scored:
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


def written_scores(source: SourceSettings, chunk: Chunk, *, yes_no: bool = True) -> Floats:
    """The score column's numbers, unchecked and on their own scale."""
    assert source.score is not None
    array, beside = column_and_parent(chunk, source.score)
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_nested(array.type):
        return class_scores(source, chunk, array, beside)
    scores = numbers(array, in_percent=source.scale == "percent", yes_no=yes_no)
    if (
        source.positive
        and array.type in (pa.string(), pa.large_string())
        and np.isinf(scores).any()
    ):
        return scores_in_text(source, chunk, array.cast(pa.string()), scores)
    return scores


def _checked(
    source: SourceSettings, chunk: Chunk, scores: Floats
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


def _as_probability(source: SourceSettings, scores: Floats, predicted: Floats | None) -> Floats:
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


def class_scores(
    source: SourceSettings, chunk: Chunk, array: pa.Array, beside: dict[str, pa.Array]
) -> Floats:
    """One score a row. `beside` holds the other fields of the struct that `array` lies in."""
    fields = fields_of(array)
    if fields.keys() >= _SPARK_VECTOR:
        return _from_vector(source, chunk, fields)
    if pa.types.is_struct(array.type) and all(f.null_count == len(f) for f in fields.values()):
        return np.full(len(array), np.nan)
    if fields:
        lists = [field for name, field in fields.items() if plain(name) not in _CLASS_FIELDS]
        if len(lists) == 1 and pa.types.is_nested(lists[0].type):
            return class_scores(source, chunk, lists[0], fields)
        chosen = _is_positive(source, chunk, list(fields)).index(True)
        scores = numbers(list(fields.values())[chosen])
        has_any = np.any([~np.isnan(numbers(field)) for field in fields.values()], axis=0)
        return np.where(np.isnan(scores) & has_any, scores.dtype.type(UNREADABLE), scores)
    if pa.types.is_map(array.type):
        entry = pa.struct([array.type.key_field, array.type.item_field])
        array = array.cast(pa.list_(entry))

    items, rows, places = _items(array)
    pairs = fields_of(items)
    if not pairs and pa.types.is_nested(items.type):
        return np.full(len(array), UNREADABLE)
    if not beside:
        beside = {
            name: column(chunk, name) for name in CLASS_LISTS if name in chunk.table.column_names
        }
    classes = _classes_in(pairs) if pairs else _parallel_classes(beside, rows)
    if pairs:
        values = [field for field in pairs.values() if field is not classes]
        if classes is None or len(values) != 1:
            return np.full(len(array), UNREADABLE)
        items = values[0]
    codes, values = labels(pa.array(places) if classes is None else classes)
    hits = np.array(_is_positive(source, chunk, names(values)))[codes]

    scores = numbers(items)
    picked = np.full(len(array), np.nan, scores.dtype)
    picked[rows] = UNREADABLE  # a row that lists other classes only is not one without a score
    picked[rows[hits]] = scores[hits]
    return picked


def scores_in_text(
    source: SourceSettings, chunk: Chunk, text: pa.Array, as_numbers: Floats
) -> Floats:
    """Read cells such as "[0.2, 0.8]" as lists, since CSV has no other way to hold one."""
    is_list = pc.starts_with(text, "[").fill_null(False)
    inner = pc.utf8_trim(pc.if_else(is_list, text, ""), "[] ")
    lists = pc.split_pattern_regex(pc.if_else(pc.equal(inner, ""), None, inner), "[, ]+")
    return np.where(is_list, class_scores(source, chunk, lists, {}), as_numbers)


def _from_vector(source: SourceSettings, chunk: Chunk, fields: dict[str, pa.Array]) -> Floats:
    """Spark's vectors are dense, or else sparse, with their zeros left out."""
    values, rows, places = _items(fields["values"])
    kind = numbers(fields["type"])
    sparse = kind == 0
    if sparse.any():
        places[sparse[rows]] = numbers(fields["indices"].filter(sparse).flatten())
    classes = [str(place) for place in range(max(places.max(initial=0) + 1, 2))]
    hits = places == _is_positive(source, chunk, classes).index(True)
    picked = np.where(np.isnan(kind), np.nan, np.where(sparse, 0.0, UNREADABLE))
    picked[rows[hits]] = numbers(values)[hits]
    return picked


def _items(lists: pa.Array) -> tuple[pa.Array, Integers, Integers]:
    """The items of all lists, with each one's row and its place in that row's list."""
    lengths = np.nan_to_num(numbers(pc.list_value_length(lists))).astype(np.int64)
    rows = np.repeat(np.arange(len(lists)), lengths)
    return lists.flatten(), rows, np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]


def _classes_in(fields: dict[str, pa.Array]) -> pa.Array | None:
    return next((field for name, field in fields.items() if plain(name) in _CLASS_FIELDS), None)


def _parallel_classes(beside: dict[str, pa.Array], rows: Integers) -> pa.Array | None:
    lists = {name: field for name, field in beside.items() if hasattr(field.type, "value_field")}
    if (classes := _classes_in(lists)) is None:
        return None
    items, their_rows, _ = _items(classes)
    return items if np.array_equal(rows, their_rows) else pa.nulls(len(rows), pa.string())


def _is_positive(source: SourceSettings, chunk: Chunk, classes: Sequence[str | None]) -> list[bool]:
    positive = (name_of(source.positive) or "").casefold()
    hits = [name is not None and name.casefold() == positive for name in classes]
    if any(hits) or (classes and classes == [None]):
        return hits
    found = ", ".join(repr(name) for name in classes[:10] if name and len(name) <= 40)
    problem = f"none is {source.positive!r}" if source.positive else "none is named as positive"
    raise InvalidBatch(
        f"{chunk.origin}: the column {source.score!r} holds a score for each of the classes "
        f"{found}, and {problem}. Set source.positive to one of them."
    )
