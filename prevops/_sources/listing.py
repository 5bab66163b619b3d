"""Which of a source's batches are complete, judged by the batches before them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median_low

from prevops._base import Span, batch_order
from prevops._config import SourceSettings
from prevops._sources.batch import BatchRef, File, Listing
from prevops._sources.pattern import Pattern

_FRESH = timedelta(hours=6)  # a writer that has been quiet for longer has finished or died
_COMPARED = 7  # batches
_TOGETHER = 60  # seconds within which files count as copied in one go
_MARKER = re.compile(r"(?:/[._]?|[._])(?:success|done|ok|ready|completed?|finished)$", re.I)
_LEAP = timedelta(days=45)  # more than between any two batches


@dataclass
class Found:
    """A batch that a listing shows, and the reason why it is not read, if there is one."""

    batch: BatchRef
    size: int = 0  # bytes, or rows where a column tells the batches apart
    modified: float = 0.0
    marked: int = 0  # how many markers it has, if each of its files is covered by one
    reason: str = ""
    is_problem: bool = False  # waiting will not help

    def hold(self, reason: str, *, is_problem: bool = False) -> None:
        self.reason, self.is_problem = reason, is_problem


class Markers:
    """The folders and files that a marker such as _SUCCESS or x.csv.done declares complete."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._marked = {path[: end.start()] for path in paths if (end := _MARKER.search(path))}

    def count(self, files: Sequence[File], pattern: Pattern) -> int:
        if not self._marked:
            return 0
        marks = {self._covering(file.path, pattern.named_part(file.path)) for file in files}
        return 0 if None in marks else len(marks)

    def _covering(self, path: str, top: str) -> str | None:
        folder, _, name = path.rpartition("/")
        places = [top, folder, path, path.rpartition(".")[0], f"{folder}/{name.partition('.')[0]}"]
        own = (place for place in places if len(place) > top.rfind("/"))
        return next((place for place in own if place in self._marked), None)


def is_fresh(modified: float, now: datetime) -> bool:
    # A time far in the future is a wrong clock, which must not hold a batch back for ever.
    return abs(now.timestamp() - modified) < _FRESH.total_seconds()


def hold_partial(found: Sequence[Found], now: datetime, recorded: Mapping[str, str]) -> None:
    """Hold back each fresh batch that lacks the usual marker or has under half the usual size.

    One with both signs, or with no marker and too few parts, is never read: its job has died.
    `found` is in order.
    """
    series = [one for one in found if not one.is_problem]
    later = 0.0  # the last change among later batches
    for place, one in reversed(list(enumerate(series))):
        earlier = series[max(place - _COMPARED, 0) : place]
        if earlier and not one.reason and recorded.get(one.batch.name) != one.batch.etag:
            _compare(one, earlier, now, writer_moved_on=one.modified <= later + _TOGETHER)
            if one.reason:
                continue
        later = max(later, one.modified)


def _compare(one: Found, earlier: Sequence[Found], now: datetime, *, writer_moved_on: bool) -> None:
    markers = median_low(other.marked for other in earlier)
    if one.marked >= max(markers, 1):
        return
    lacks_marker = one.marked < markers
    is_small = 2 * one.size < median_low(other.size for other in earlier)
    if not is_fresh(one.modified, now):
        lacks_parts = len(one.batch.parts) < min(len(other.batch.parts) for other in earlier)
        if lacks_marker and (is_small or lacks_parts):
            sign = "under half their size" if is_small else "fewer parts than they have"
            one.hold(
                "its job seems to have died: it lacks the marker that earlier batches have, and "
                f"has {sign}. If it is complete, add the marker",
                is_problem=True,
            )
    elif lacks_marker:
        one.hold("it may still be written: it lacks the marker that earlier batches have")
    elif is_small and not writer_moved_on:
        one.hold("it may still be written: it has under half the size of earlier batches")


def _ignored(batches: Sequence[BatchRef], now: datetime) -> dict[str, str]:
    """Of batches in order, those that match by mistake, such as sample.csv, each with the reason.

    They would sort after every real batch for good, so that no real batch were ever the newest.
    """
    undated = [batch for batch in batches if batch.time is None]
    if len(undated) * 2 > len(batches):
        return {}
    reasons = {batch.name: "its name holds no date, as those of the others do" for batch in undated}
    previous = None
    for batch in batches:
        if batch.time and previous and batch.time > max(now, previous) + _LEAP:
            reasons[batch.name] = "its date is far in the future"
        else:
            previous = batch.time
    return reasons


def growing(span: Span | None, now: datetime, late: timedelta | None = None) -> str | None:
    if span is None or now - span[1] >= (late or timedelta()):
        return None
    until = f"{span[1]:%Y-%m-%d %H:%M} UTC" + (", and for source.settle after it" if late else "")
    return f"more rows may arrive until {until}"


def listing_of(
    source: SourceSettings, found: list[Found], now: datetime, recorded: Mapping[str, str]
) -> Listing:
    """`recorded` has the etags of the batches that were read before."""
    found.sort(key=lambda one: batch_order(one.batch.name, one.batch.time))
    ignored = _ignored([one.batch for one in found if not one.is_problem], now)
    for one in found:
        if one.batch.name in ignored:
            one.hold(ignored[one.batch.name], is_problem=True)
    if source.marker is None and source.settle != timedelta():
        hold_partial(found, now, recorded)
    return Listing(
        ready=tuple(one.batch for one in found if not one.reason),
        waiting=tuple((one.batch.name, one.reason) for one in found if one.reason),
        problems=tuple((one.batch.name, one.reason) for one in found if one.is_problem),
    )
