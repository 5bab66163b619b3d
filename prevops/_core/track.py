"""The public `track`."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from prevops._core.batch_names import batch_order, batch_time
from prevops._core.drift_settings import DriftSettings
from prevops._core.errors import InputError, InvalidBatch
from prevops._core.histogram import Cutoff, Floats, Histogram, Integers
from prevops._core.inputs import as_categories, as_counts, as_scores, as_share
from prevops._core.judge import Part, judge_batch, needed
from prevops._core.judgement import Judgement
from prevops._core.mismatch import refuse_constant
from prevops._core.scan import MAX_SEGMENT_VALUES, POOLED, Scan, Segment, ValueCounts
from prevops._core.table import as_frame, invalid_row, judgement_rows
from prevops._core.validation import Validation, evidence_of

_MAX_ONE_ROW_BATCHES = 1_000

Positions = NDArray[np.intp]
Categories = tuple[list[str | None], Positions]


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
    evidence = evidence_of(validation)
    settings = DriftSettings(
        baseline_batches=baseline_batches, min_change=min_change, limits=limits
    )
    max_missing = as_share(max_missing, "max_missing")
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"frame is a {type(frame).__name__}. Pass a pandas DataFrame.")
    scores = as_scores(_column(frame, score, "score"), f"frame[{score!r}]", allow_missing=True)
    counts = np.ones(len(frame), dtype=np.int64)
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

    rows: list[dict[str, Any]] = []
    earlier: list[Judgement] = []
    histograms: deque[Histogram] = deque(maxlen=30)
    for each in batches:
        scan = _scan(each.rows, scores, counts, segments, evidence.cutoff)
        if problem := _problem(scan, max_missing) or _constant(each, scan, histograms):
            rows.append(invalid_row(each.name, each.time, problem))
            continue
        histograms.append(scan.whole)
        judgement = judge_batch(each.name, each.time, [Part(evidence, scan)], earlier, settings)
        earlier = needed([*earlier, judgement])
        rows += judgement_rows(judgement)
    result = as_frame(rows)
    values = pd.Series([each.value for each in batches], [each.name for each in batches])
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
    batches = []
    for code, rows in _groups(merged[codes]):
        value, name = values[codes[rows[0]]], str(names[code])
        batches.append(_Batch(value, name, _time(value, name), rows))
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


def _categories(column: pd.Series) -> Categories:
    codes, distinct = pd.factorize(column)
    values, merged = as_categories([*distinct, None], "segment")
    return values, merged[codes]


def _pooled(categories: Categories, rows: Positions, counts: Integers) -> Categories:
    """The segment of each of a batch's rows."""
    values, codes = categories
    if len(values) <= MAX_SEGMENT_VALUES:
        return values, codes[rows]
    present, own = np.unique(codes[rows], return_inverse=True)
    sizes = np.bincount(own, counts[rows]).astype(np.int64).tolist()
    found = Counter({values[code]: size for code, size in zip(present, sizes, strict=True)})
    kept = [POOLED, None, *sorted(ValueCounts(+found, found.total()).largest())]
    position = {value: code for code, value in enumerate(kept)}
    return kept, np.array([position.get(value, 0) for value in found])[own]


def _groups(codes: Positions) -> Iterator[tuple[int, Positions]]:
    order = np.argsort(codes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        if len(rows):
            yield int(codes[rows[0]]), rows


def _scan(
    rows: Positions,
    scores: Floats,
    counts: Integers,
    segments: dict[str, Categories],
    cutoff: Cutoff,
) -> Scan:
    def histogram(of: Positions) -> Histogram:
        return Histogram.of(scores[of], cutoff.flags(scores[of]), counts[of])

    missing = np.isnan(scores[rows])
    scored = rows[~missing]
    parts = {}
    for column, categories in segments.items():
        values, codes = _pooled(categories, rows, counts)
        for code, own in _groups(codes[~missing]):
            parts[Segment(column, values[code])] = histogram(scored[own])
    return Scan(histogram(scored), parts, int(counts[rows[missing]].sum()))


def _constant(batch: _Batch, scan: Scan, earlier: Sequence[Histogram]) -> str | None:
    try:
        refuse_constant(f"Batch {batch.name}", scan.whole, list(earlier))
    except InvalidBatch as error:
        return str(error)
    return None


def _problem(scan: Scan, max_missing: float) -> str | None:
    rows = scan.whole.rows + scan.missing
    if scan.missing > max_missing * rows:
        return (
            f"{scan.missing:,} of {rows:,} rows have no score, and max_missing allows "
            f"{max_missing:.4g} of them. Score them, or raise max_missing."
        )
    return None if scan.whole.rows else "The batch has no rows with a score."
