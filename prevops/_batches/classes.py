"""Pick the positive class's score out of a column that holds one for every class."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prevops._batches.batch import Chunk
from prevops._batches.cells import UNREADABLE, labels, names, numbers
from prevops._batches.columns import CLASS_LISTS, column, fields_of, plain
from prevops._config.source import Source
from prevops._core.cell_names import name_of
from prevops._core.errors import InvalidBatch
from prevops._core.histogram import Floats, Integers

_CLASS_FIELDS = ("label", "labels", "class", "classes", "displaynames", "key", "name")
_SPARK_VECTOR = {"type", "size", "indices", "values"}


def class_scores(
    source: Source, chunk: Chunk, array: pa.Array, beside: dict[str, pa.Array]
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


def scores_in_text(source: Source, chunk: Chunk, text: pa.Array, as_numbers: Floats) -> Floats:
    """Read cells such as "[0.2, 0.8]" as lists, since CSV has no other way to hold one."""
    is_list = pc.starts_with(text, "[").fill_null(False)
    inner = pc.utf8_trim(pc.if_else(is_list, text, ""), "[] ")
    lists = pc.split_pattern_regex(pc.if_else(pc.equal(inner, ""), None, inner), "[, ]+")
    return np.where(is_list, class_scores(source, chunk, lists, {}), as_numbers)


def _from_vector(source: Source, chunk: Chunk, fields: dict[str, pa.Array]) -> Floats:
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


def _is_positive(source: Source, chunk: Chunk, classes: Sequence[str | None]) -> list[bool]:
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
