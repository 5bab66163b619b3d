"""The batches that a backfill or a comparison covers."""

from dataclasses import dataclass
from datetime import date, datetime

from prevops._alerts import RecordRef
from prevops._base import ConfigError, InputError, Span, batch_order, batch_span
from prevops._config import SourceSettings
from prevops._sources import BatchRef


@dataclass(frozen=True)
class _Bound:
    name: str
    span: Span | None


@dataclass(frozen=True)
class BatchRange:
    """Both ends count, and an end that names a day takes in all of its hours."""

    start: _Bound | None
    end: _Bound | None
    model: str | None = None  # in place of the version that each batch was recorded with

    def holds(self, batch: BatchRef | RecordRef) -> bool:
        return (not self.start or _side(batch, self.start) >= 0) and (
            not self.end or _side(batch, self.end) <= 0
        )


def batch_range(
    source: SourceSettings,
    start: str | date | None,
    end: str | date | None,
    model: str | None = None,
) -> BatchRange:
    first, last = _bound(source, start), _bound(source, end)
    if first and last and first.span and last.span and _is_after(first.span[0], last.span):
        raise ConfigError(f"The start, {first.name}, is after the end, {last.name}. Swap them.")
    return BatchRange(first, last, model)


def _bound(source: SourceSettings, given: str | date | None) -> _Bound | None:
    if given is None:
        return None
    name = given.isoformat() if isinstance(given, date) else str(given)
    try:
        return _Bound(name, batch_span(name, source.date_format))
    except InputError:
        return _Bound(name, batch_span(name))


def _is_after(time: datetime, span: Span) -> bool:
    opens, closes = span  # the same, for a name that gives the minute
    return time > opens and time >= closes


def _side(batch: BatchRef | RecordRef, bound: _Bound) -> int:
    """-1 before the bound, 0 within it, 1 after it."""
    name = batch.batch if isinstance(batch, RecordRef) else batch.name
    if (batch.time is None) != (bound.span is None):
        raise ConfigError(
            f"{bound.name!r} cannot be compared with the batch {name!r}. "
            "Write the start and the end as the batches are named."
        )
    if batch.time and bound.span:
        return -1 if batch.time < bound.span[0] else int(_is_after(batch.time, bound.span))
    here, there = batch_order(name, None), batch_order(bound.name, None)
    return (here > there) - (here < there)
