"""The columns of the frame that `track` is given, checked and grouped into batches."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from prevops._base import (
    InputError,
    Period,
    are_counters,
    are_words,
    as_categories,
    as_scores,
    batch_order,
    batch_time,
    class_of,
)
from prevops._drift import as_predictions
from prevops._estimation import Validation

Positions = NDArray[np.intp]
SCORE, WEIGHT, LABEL = "prevops:score", "prevops:weight", "prevops:label"  # no segment's names


@dataclass(frozen=True)
class Group:
    value: Any  # as the frame has it
    name: str
    time: datetime | None
    rows: Positions


def score_columns(
    frame: pd.DataFrame, score: Any, validation: Validation
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The checked columns, and the source's settings that name them."""
    if isinstance(score, Mapping):
        if not validation.multiclass:
            raise InputError(
                "score names several classes, and validation has two. Name one column."
            )
        cells = pd.DataFrame({name: column_of(frame, own, "score") for name, own in score.items()})
        scores = as_predictions(cells, validation, "score", allow_missing=True)
        own = {name: f"{SCORE}_{n}" for n, name in enumerate(validation.multiclass.names)}
        return dict(zip(own.values(), scores.T, strict=True)), {"class_scores": tuple(own.items())}
    cells, place = column_of(frame, score, "score"), f"frame[{score!r}]"
    if validation.multiclass:
        return {SCORE: categories_of(cells)}, {"prediction": SCORE}
    if are_words(cells):  # an answer that is neither class then counts as missing
        answers = categories_of(cells)
        is_yes_no = {"0", "1"} & set(map(class_of, answers.unique().to_pylist()))
        return {SCORE: answers}, {
            "prediction": SCORE,
            "positive": None if is_yes_no else validation.pos_label,
        }
    return {SCORE: as_scores(cells, place, allow_missing=True)}, {
        "score": SCORE,
        "scale": "probability",
    }


def in_periods(column: pd.Series, period: Period | None) -> pd.Series:
    """Each time as the start of its period."""
    if period is None:
        return column
    units = {"hour": "h", "day": "D", "week": "W", "month": "M"}
    if period not in units:
        raise InputError(f"period is {period!r}. Choose 'hour', 'day', 'week' or 'month'.")
    try:
        if pd.api.types.is_numeric_dtype(column):
            raise ValueError
        times = pd.to_datetime(column, utc=True, format="ISO8601")
    except (ValueError, TypeError):
        raise InputError(
            f"period needs times, and frame[{column.name!r}] holds others. Convert the column "
            "first, as with pandas.to_datetime."
        ) from None
    return times.dt.tz_localize(None).dt.to_period(units[period]).dt.start_time


def column_of(frame: pd.DataFrame, name: Hashable, argument: str) -> pd.Series:
    found = list(frame.columns).count(name)
    if found != 1:
        held = ", ".join(repr(column) for column in frame.columns[:20]) or "none"
        raise InputError(
            f"{argument} is {name!r}, and the frame has {found or 'no'} columns of that name. "
            f"Its columns are {held}. Pass the name of one as {argument}=."
        )
    return frame[name]


def groups_of(column: pd.Series) -> list[Group]:
    """In time order. Numbers and ordered categories keep their own order."""
    if column.empty:
        raise InputError("frame has no rows. Pass the scored rows of at least one batch.")
    codes, distinct = pd.factorize(column)
    values = [*distinct, None]  # the code of an empty cell is -1
    names, merged = as_categories([_name(value) for value in values], "batch")
    if (nameless := merged[codes] == names.index(None)).any():
        raise InputError(
            f"frame[{column.name!r}][{nameless.argmax()}] is empty, as are {nameless.sum():,} in "
            "all. Give every row a batch, or leave those rows out."
        )
    counters = are_counters([name for name in names if name])
    batches = []
    for code, rows in _groups(merged[codes]):
        value, name = values[codes[rows[0]]], str(names[code])
        batches.append(Group(value, name, None if counters else _time(value, name), rows))
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        return sorted(batches, key=lambda each: column.cat.categories.get_loc(each.value))
    if pd.api.types.is_numeric_dtype(column) and not all(each.time for each in batches):
        ordered = sorted(batches, key=lambda each: each.value)
        return [Group(each.value, each.name, None, each.rows) for each in ordered]
    return sorted(batches, key=lambda each: batch_order(each.name, each.time))


def _name(value: Any) -> Any:
    return (value.strip() or None) if isinstance(value, str) else value


def _time(value: Any, name: str) -> datetime | None:
    if isinstance(value, pd.Period):
        value = value.start_time
    if isinstance(value, date):
        time = pd.Timestamp(value).to_pydatetime(warn=False)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    try:
        return batch_time(name)
    except InputError:
        raise InputError(
            f"The date in the batch {name!r} does not show which number is the day. Convert the "
            "column first, as with pandas.to_datetime(column, format='%d/%m/%Y')."
        ) from None


def categories_of(column: pd.Series) -> pa.Array:
    codes, distinct = pd.factorize(column)
    values, merged = as_categories([*distinct, None], "segment")
    return pa.array(values, pa.string()).take(merged[codes])


def _groups(codes: Positions) -> Iterator[tuple[int, Positions]]:
    order = np.argsort(codes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        if len(rows):
            yield int(codes[rows[0]]), rows
