"""Lists, arrays and Series become checked arrays of scores, counts, labels and segment names."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping, Set
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prevops._base.cell_names import name_of
from prevops._base.errors import InputError
from prevops._base.histogram import Floats

MAX_ROWS = 2**53  # up to here a float counts exactly
MAX_WEIGHT = 1e100  # so that sums of squares stay finite
ROUNDING_ERROR = 1e-4  # a score so far outside [0, 1] is 0 or 1: fastText writes 1.00001


def aligned(**columns: Any) -> list[Any]:
    """The columns, with each pandas object in the row order of the first.

    Only an index with the same labels is aligned. Any other is paired by position, as arrays are.
    """
    pandas = sys.modules.get("pandas")  # whoever holds a Series has imported it
    kinds = (pandas.Series, pandas.DataFrame) if pandas else ()
    indexed = [name for name, values in columns.items() if isinstance(values, kinds)]
    for name in indexed[1:]:
        wanted, index = columns[indexed[0]].index, columns[name].index
        if index.equals(wanted) or len(index) != len(wanted) or set(index) != set(wanted):
            continue
        if not index.is_unique:
            raise InputError(
                f"{name} and {indexed[0]} are in different orders, and their index repeats labels, "
                "so their rows cannot be paired. Give the frame a unique index first, with "
                "reset_index(drop=True)."
            )
        columns[name] = columns[name].reindex(wanted)
    return list(columns.values())


def as_scores(values: Any, name: str = "scores", *, allow_missing: bool = False) -> Floats:
    """Scores in [0, 1]. Floats keep their precision, since the threshold is compared at it."""
    scores = _numbers(values, name)
    outside = (scores < -ROUNDING_ERROR) | (scores > 1 + ROUNDING_ERROR)
    if outside.any():
        raise InputError(
            f"{_first(name, scores, outside)}, outside [0, 1]. Pass probabilities: divide "
            "percentages by 100, and put logits through 1 / (1 + exp(-x))."
        )
    if not allow_missing and (missing := np.isnan(scores)).any():
        raise InputError(
            f"{name}[{missing.argmax()}] is missing (NaN), as are {missing.sum():,} of "
            f"{len(scores):,} in all. Leave out the rows that have no score."
        )
    return scores.clip(0, 1)


def as_counts(values: Any, rows: int, name: str = "counts") -> NDArray[np.int64]:
    """How many rows each of `rows` scores stands for."""
    counts = _numbers(values, name).astype(np.float64)
    require_length(counts, rows, name)
    wrong = ~((counts >= 0) & (counts <= MAX_ROWS) & (counts == np.floor(counts)))
    if wrong.any():
        raise InputError(f"{_first(name, counts, wrong)}. Pass whole numbers of rows, 0 or more.")
    if counts.sum() > MAX_ROWS:
        raise InputError(f"{name} add up to {counts.sum():.3g} rows, past the limit of 2**53.")
    return counts.astype(np.int64)


def as_categories(values: Any, name: str) -> tuple[list[str | None], NDArray[np.intp]]:
    """The distinct values as text, and for each row the position of its value among them."""
    if hasattr(getattr(values, "dtype", None), "na_value") and values.isna().any():
        values = np.asarray(values, dtype=object)  # as floats, long integers would lose digits
    column = _column(values, name)
    codes = np.arange(len(column))
    if column.dtype != object:
        column, codes = np.unique(column, return_inverse=True)
    positions: dict[str | None, int] = {}
    names = (None if _is_missing(value) else name_of(value) for value in column)
    merged = [positions.setdefault(text, len(positions)) for text in names]
    return list(positions), np.array(merged, dtype=np.intp)[codes]


def as_share(value: Any, name: str, *, ends: bool = True) -> float:
    """One number from 0 to 1. Without `ends`, exactly 0 and 1 are refused."""
    if _is_number(value):
        # Through its text, a float32 0.7 becomes 0.7 and not 0.699999988.
        share = _as_float(str(value) if isinstance(value, np.floating) else value)
        if 0 < share < 1 or (ends and share in (0, 1)):
            return share
    span = "from 0 to 1" if ends else "above 0 and below 1"
    raise InputError(f"{name} is {shown_value(value)}. Pass a number {span}, such as 0.95 for 95%.")


def as_count(value: Any, name: str) -> int:
    """One whole number of rows. MLflow keeps every metric as a float, so 40.0 will do."""
    if _is_number(value) and 0 <= _as_float(value) <= MAX_ROWS and value == int(value):
        return int(value)
    raise InputError(f"{name} is {shown_value(value)}. Pass a whole number of rows, 0 or more.")


def require_length(values: NDArray[Any], rows: int, name: str) -> None:
    if len(values) != rows:
        raise InputError(
            f"{name} has length {len(values):,}, but there are {rows:,} scores. "
            "Pass one value for each score."
        )


def _column(values: Any, name: str) -> NDArray[Any]:
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise InputError(f"{name} is a {type(values).__name__}. Pass a list, an array or a Series.")
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()  # masked cells become None
    if hasattr(values, "__array__"):
        column = np.asarray(values)
    else:  # as objects, or numpy would turn a NaN among strings into "nan"
        column = np.array(list(values), dtype=object)
    if column.ndim == 2 and column.shape[1] == 1:
        return column[:, 0]
    if column.ndim != 1:
        raise InputError(
            f"{name} has shape {column.shape}. Pass one column, such as the positive class's: "
            "predict_proba(X)[:, 1]. For several classes, name the columns: "
            "pandas.DataFrame(predict_proba(X), columns=model.classes_)."
        )
    return column


def _numbers(values: Any, name: str) -> Floats:
    column = _column(values, name)
    if column.dtype.kind == "f":
        return column
    if column.dtype.kind in "biu":
        return column.astype(np.float64)
    if column.dtype.kind in "mM":
        raise InputError(f"{name} has dtype {column.dtype}. Pass numbers.")
    numbers = []
    for row, value in enumerate(column.tolist()):
        if isinstance(value, float | np.float32):
            numbers.append(value)
        elif isinstance(value, int | Real | Decimal | np.bool_):
            numbers.append(_as_float(value))
        elif _is_missing(value):
            numbers.append(math.nan)
        else:
            raise InputError(f"{name}[{row}] is {shown_value(value)}. Pass numbers.")
    single = all(isinstance(number, np.float32) or math.isnan(number) for number in numbers)
    return np.array(numbers, dtype=np.float32 if single else np.float64)


def _as_float(value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True
    except ValueError:  # nor has an array, which is not a missing value
        return False


def _first(name: str, numbers: Floats, wrong: NDArray[np.bool_]) -> str:
    return f"{name}[{wrong.argmax()}] is {numbers[wrong.argmax()]}"


def shown_value(value: Any) -> str:
    return repr(value.item() if isinstance(value, np.generic) else value)[:80]


def as_weights(values: Any, rows: int, name: str) -> Floats:
    weights = _numbers(values, name).astype(np.float64)
    require_length(weights, rows, name)
    if (wrong := ~((weights >= 0) & (weights <= MAX_WEIGHT))).any():
        raise InputError(
            f"{_first(name, weights, wrong)}. A weight must be a number from 0 to {MAX_WEIGHT:g}, "
            "and none may be missing."
        )
    return weights


def as_frame_of(values: Any) -> Any:
    """A Polars or Arrow frame as a pandas one. Anything else stays as it is."""
    is_other_frame = hasattr(values, "columns") and hasattr(values, "to_pandas")
    return values.to_pandas() if is_other_frame else values
