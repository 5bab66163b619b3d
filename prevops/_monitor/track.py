"""The public `track`."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from prevops._base import (
    InputError,
    are_counters,
    as_categories,
    as_counts,
    as_scores,
    as_share,
    batch_order,
    batch_time,
)
from prevops._config import Config, Drift, Model, SourceSettings
from prevops._drift import DriftSettings
from prevops._estimation import Validation, as_validation
from prevops._models import ResolvedModel
from prevops._monitor.loop import Steps, directly, record_batches
from prevops._monitor.monitor import Monitor
from prevops._monitor.table import as_frame, invalid_row, result_rows
from prevops._sources import FrameBatch, FrameSource
from prevops._store import MemoryStore, Record

_MAX_ONE_ROW_BATCHES = 1_000
_SCORE = "prevops.score"  # apart from any segment's name

Positions = NDArray[np.intp]


@dataclass(frozen=True)
class _Batch:
    value: Any  # as the frame has it
    name: str
    time: datetime | None
    rows: Positions


def track(
    frame: pd.DataFrame,
    validation: Validation,
    *,
    batch: str = "day",
    score: str = "score",
    count: str | None = None,
    segment: str | Sequence[str] | None = None,
    max_missing: float = 0.05,
    baseline_batches: int = DriftSettings.baseline_batches,
    min_change: float = DriftSettings.min_change,
    limits: Sequence[float | None] | None = None,
) -> pd.DataFrame:
    """Estimate each batch's prevalence and judge it from earlier batches, as the monitor does.

    Args:
        frame: The scored rows of all batches, in any order.
        validation: How the model did on labelled rows.
        batch: The column of dates, times, names or numbers. Each distinct value is one batch.
        score: The column of the positive class's probability, or of predictions of 0 and 1.
        count: The column that says how many rows each line stands for.
        segment: A column, or several, each of whose values is also tracked on its own.
            Where a batch has more than 200 values, the smaller segments are pooled.
        max_missing: The share of a batch's rows that may lack a score before it is `invalid`.
        baseline_batches: How many batches to learn the normal rate from. 0 leaves only `limits`.
        min_change: The smallest move that alerts, relative to the normal rate.
        limits: Also alert when the whole interval lies outside these two rates. One may be None.

    Returns:
        A row for each batch and segment, oldest first. `segment` is None for the whole batch.
        `status` is `learning`, `stable`, `drifted`, `inconclusive` or `invalid`.

    Example:
        >>> flagged = [1300, 1330, 1280, 1310, 1290, 2050]
        >>> frame = pd.DataFrame({"day": [*range(6)] * 2, "score": [1] * 6 + [0] * 6})
        >>> frame["n"] = flagged + [20_000 - n for n in flagged]
        >>> validation = Validation.from_counts(tp=400, fn=100, tn=1460, fp=40)
        >>> track(frame, validation, count="n").status.tolist()[-2:]
        ['learning', 'drifted']
    """
    validation = as_validation(validation)
    settings = DriftSettings(
        baseline_batches=baseline_batches, min_change=min_change, limits=limits
    )
    max_missing = as_share(max_missing, "max_missing")
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"frame is a {type(frame).__name__}. Pass a pandas DataFrame.")
    scores = as_scores(_column(frame, score, "score"), f"frame[{score!r}]", allow_missing=True)
    counts = None
    if count is not None:
        counts = as_counts(_column(frame, count, "count"), len(frame), f"frame[{count!r}]")
    batches = _batches(_column(frame, batch, "batch"))
    if count is None and len(batches) > max(_MAX_ONE_ROW_BATCHES, len(frame) / 2):
        raise InputError(
            f"frame[{batch!r}] has {len(batches):,} different values in {len(frame):,} rows, and "
            "each would be a batch. Round times to the batch, as with .dt.floor('D')."
        )
    names = list(segment) if pd.api.types.is_list_like(segment) else [segment]  # type: ignore[arg-type]
    segments = {
        str(name): _categories(_column(frame, name, "segment"))
        for name in names
        if name is not None
    }

    table = pa.table(segments | {_SCORE: scores})
    source = FrameSource(table, [FrameBatch(b.name, b.time, b.rows) for b in batches], counts)
    config = Config.model_construct(
        name="track",
        model=Model(uri="validation"),
        source=SourceSettings.model_construct(
            score=_SCORE, scale="probability", max_missing=max_missing
        ),
        drift=Drift.model_construct(**vars(settings)),
        segments=tuple(segments),
        timeout=timedelta(weeks=1),
    )
    model = ResolvedModel(uri="validation", validation=validation)
    monitor = Monitor(config, source, MemoryStore(), lambda *_: model)
    attempt = Steps(config, directly)
    record_batches(monitor, attempt)
    for error in (*attempt.errors, *monitor.unread.values()):
        raise error
    return _result(monitor.store.read(list(monitor.store.state.filed.values())), batches)


def _result(records: Sequence[Record], batches: Sequence[_Batch]) -> pd.DataFrame:
    """With each batch called as the frame calls it."""
    rows = []
    for record, batch in zip(records, batches, strict=True):
        problem = (record.problem or "").replace("source.", "")
        own = result_rows(record.result) if record.result else [invalid_row("", None, problem)]
        time = batch.time and batch.time.isoformat()
        rows += [row | {"batch": record.batch, "time": time} for row in own]
    result = as_frame(rows)
    values = pd.Series([each.value for each in batches], [record.batch for record in records])
    result["batch"] = values[result["batch"]].array
    result["since"] = pd.Series([values.get(since) for since in result["since"]], dtype=object)
    return result


def _column(frame: pd.DataFrame, name: Hashable, argument: str) -> pd.Series:
    found = list(frame.columns).count(name)
    if found != 1:
        held = ", ".join(repr(column) for column in frame.columns[:20]) or "none"
        raise InputError(
            f"{argument} is {name!r}, and the frame has {found or 'no'} columns of that name. "
            f"Its columns are {held}. Pass the name of one as {argument}=."
        )
    return frame[name]


def _batches(column: pd.Series) -> list[_Batch]:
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
        batches.append(_Batch(value, name, None if counters else _time(value, name), rows))
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        return sorted(batches, key=lambda each: column.cat.categories.get_loc(each.value))
    if pd.api.types.is_numeric_dtype(column) and not all(each.time for each in batches):
        ordered = sorted(batches, key=lambda each: each.value)
        return [_Batch(each.value, each.name, None, each.rows) for each in ordered]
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


def _categories(column: pd.Series) -> pa.Array:
    codes, distinct = pd.factorize(column)
    values, merged = as_categories([*distinct, None], "segment")
    return pa.array(values, pa.string()).take(merged[codes])


def _groups(codes: Positions) -> Iterator[tuple[int, Positions]]:
    order = np.argsort(codes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        if len(rows):
            yield int(codes[rows[0]]), rows
