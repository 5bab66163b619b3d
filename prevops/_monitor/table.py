"""Records as the rows that `track`, `run` and `history` return and `--json` prints."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from prevops._drift import Cause, DriftResult, SegmentResult
from prevops._reports import warnings
from prevops._store import Record

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    "batch", "segment", "rows", "prevalence", "low", "high", "apparent", "method", "status",
    "fits", "warnings", "time", "segment_column", "segment_value", "rogan_gladen", "expected",
    "expected_low", "expected_high", "rule", "since", "rate_since", "cause_rank", "within", "mix",
    "audited", "audited_low", "audited_high", "first_prevalence", "first_low", "first_high",
    "precision", "missed", "class_name",
)  # fmt: skip
_TEXT = ("batch", "segment", "method", "status", "time", "segment_column", "segment_value",
         "rule", "since", "class_name")  # fmt: skip


def result_rows(result: DriftResult) -> list[dict[str, Any]]:
    """One for the whole batch, then one for each segment. All values are JSON's."""
    ranked = {
        (cause.segment, cause.class_name): (rank, cause)
        for rank, cause in enumerate(result.causes, 1)
    }
    return [
        _blank(result.batch, result.time)
        | _cells(row)
        | (_cause_cells(*ranked[row.key]) if row.key in ranked else {})
        for row in result.rows
    ]


def invalid_row(batch: str, time: datetime | None, problem: str) -> dict[str, Any]:
    return _blank(batch, time) | {"rows": 0, "status": "invalid", "warnings": [problem]}


def as_frame(rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """The same types whatever the rows hold: a missing number is NaN, and all else is None."""
    import pandas as pd

    names = dict.fromkeys([*COLUMNS, *(rows[0] if rows else ())])
    frame = pd.DataFrame(list(rows), columns=list(names), dtype=object)
    numbers = [name for name in COLUMNS if name not in (*_TEXT, "rows", "fits", "warnings")]
    frame = frame.astype(dict.fromkeys(numbers, "float64") | {"rows": "int64"})
    frame["time"] = pd.to_datetime(frame["time"], utc=True, format="ISO8601")
    return frame


def _blank(batch: str, time: datetime | None) -> dict[str, Any]:
    return dict.fromkeys(COLUMNS) | {"batch": batch, "time": time and time.isoformat()}


def _cells(row: SegmentResult) -> dict[str, Any]:
    best, segment = row.best, row.segment
    cells: dict[str, Any] = {
        "rows": row.estimate.rows,
        "prevalence": best.prevalence,
        "low": best.low,
        "high": best.high,
        "apparent": row.estimate.apparent,
        "method": best.method,
        "status": row.status,
        "fits": row.estimate.fits,
        "warnings": list(row.warnings),
        "rogan_gladen": row.rogan_gladen,
        "precision": best.precision,
        "missed": best.missed,
        "class_name": row.class_name,
    }
    cells |= zip(("first_prevalence", "first_low", "first_high"), row.first_reported, strict=True)
    if segment:
        cells |= {"segment": str(segment), "segment_column": segment.column}
        cells |= {"segment_value": segment.value}
    if expected := row.expected:
        cells |= {"expected": expected.rate}
        cells |= {"expected_low": expected.low, "expected_high": expected.high}
    if change := row.change:
        cells |= {"rule": change.rule, "since": change.since, "rate_since": change.rate}
    if audited := row.audited:
        cells |= {"audited": audited.prevalence}
        cells |= {"audited_low": audited.low, "audited_high": audited.high}
    return cells


def _cause_cells(rank: int, cause: Cause) -> dict[str, Any]:
    return {"cause_rank": rank, "within": cause.within, "mix": cause.mix}


def rows_of(records: Iterable[Record], alerted: Collection[str]) -> list[dict[str, Any]]:
    return [row | {"alerted": r.batch in alerted} for r in records for row in _rows(r)]


def _rows(record: Record) -> list[dict[str, Any]]:
    if record.result is None:
        return [invalid_row(record.batch, record.time, record.problem or "") | {"model": None}]
    whole, *segments = (row | {"model": record.model} for row in result_rows(record.result))
    return [whole | {"warnings": list(warnings(record))}, *segments]


def frame_of(records: Iterable[Record], alerted: Collection[str]) -> pd.DataFrame:
    frame = as_frame(rows_of(records, alerted)).reindex(columns=[*COLUMNS, "model", "alerted"])
    return frame.astype({"model": object, "alerted": bool})
