"""Adjusted prevalence over time, with all that is needed to judge it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import UTC
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

from prevops._base import Floats
from prevops._drift import SegmentResult
from prevops._labels import Key
from prevops._reports.canvas import (
    AMBER,
    BLUE,
    GREEN,
    INK,
    MUTED,
    RED,
    VIOLET,
    as_text,
    canvas,
    one_line,
    png,
)
from prevops._reports.words import interval, percent, subject
from prevops._store import Record

_NAMED_TICKS = 6
# For ticks a year, month, day, hour, minute or second apart.
_DATES: dict[str, Any] = {
    "formats": ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"],
    "zero_formats": ["%Y", "%b %Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"],
    "offset_formats": ["", "", "%Y", "%Y, UTC", "%d %b %Y, UTC", "%d %b %Y, UTC"],
    "usetex": False,
}
_CROWDED = 150  # batches beyond which lines and marks get thinner
_GAP = 4.5  # usual steps without a batch that break the line; a long weekend does not


def prevalence_chart(
    title: str,
    records: Sequence[Record],
    *,
    key: Key | None = None,
    subtitle: str | None = None,
    limits: Sequence[float | None] | None = None,
    alerted: Collection[str] | None = None,
) -> bytes:
    """A PNG of one rate in the records, which are in time order. By default it is the whole's.

    `alerted` names the batches that raised an alert. By default they are those where drift began.
    """
    results = [record.result for record in records if record.result]
    key = key or (results[-1].whole.key if results else (None, None))
    everything, records = records, [_only(record, key) for record in records]
    records = [
        own
        for own, record in zip(records, everything, strict=True)
        if own.result or not record.result
    ]
    axes = canvas(title, subtitle or _standing(records))
    if not records:
        return png(axes)
    limits = None if key[0] else limits
    places = _lay_out(axes, records)
    weight = 1.0 if len(records) <= _CROWDED else 0.55
    _draw_rates(axes, places, records, weight)
    _draw_marks(axes, places, records, weight)
    for limit in filter(None, limits or ()):
        if limit < 1:
            axes.axhline(limit, color=RED, linewidth=0.9, linestyle=(0, (5, 3)), label="Limit")
    _draw_drift(axes, places, records, alerted)
    _draw_changes(axes, places, records)
    axes.set_ylim(0, min(1.02, max(_highest(records, limits) * 1.12, 1e-4)))
    return png(axes)


def _only(record: Record, key: Key) -> Record:
    """The record as if that rate were its only one."""
    rows = tuple(row for row in record.result.rows if row.key == key) if record.result else ()
    return replace(
        record, result=replace(record.result, rows=rows) if record.result and rows else None
    )


def _standing(records: Sequence[Record]) -> str:
    if not records:
        return "No batch has been recorded yet."
    last = records[-1]
    batch = one_line(last.batch, 30)
    if not last.result:
        return f"{batch} could not be read."
    row = last.result.whole
    return (
        f"{batch}: {subject(row, last)} {interval(row.best)}, flagged share "
        f"{percent(row.best.apparent)}, {row.status}"
    )


def _highest(records: Sequence[Record], limits: Sequence[float | None] | None) -> float:
    """Every estimate fits in, but a tiny batch's wide interval does not flatten the rest."""
    rows = [record.result.whole for record in records if record.result]
    if not rows:
        return 1.0
    points = [max(r.best.prevalence, r.first_reported[0], r.estimate.apparent) for r in rows]
    points += [row.audited.prevalence for row in rows if row.audited]
    bands = [max(r.best.high, r.expected.high if r.expected else 0) for r in rows]
    top = max(*points, float(np.quantile(bands, 0.9)))
    return max([top, *(limit for limit in limits or () if limit and limit < min(1, 2 * top))])


def _lay_out(axes: Axes, records: Sequence[Record]) -> Floats:
    """Each batch's place on the x axis: its time if all have one, else its turn."""
    times = [record.time for record in records]
    if all(times) and len(set(times)) == len(times) > _NAMED_TICKS:
        places = date2num(times)
        locator = AutoDateLocator(tz=UTC, minticks=4, maxticks=9)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, UTC, **_DATES))
    else:
        places = np.arange(len(records), dtype=float)
        ticks = range(len(records) - 1, -1, -1 - (len(records) - 1) // _NAMED_TICKS)
        labels = [one_line(records[tick].batch, 16) for tick in ticks]
        axes.set_xticks(list(ticks), labels, **as_text())
    margin = max(_step(places) / 2, 0.025 * (places[-1] - places[0]))
    axes.set_xlim(places[0] - margin, places[-1] + margin)
    return places


def _step(places: Floats) -> float:
    return float(np.median(np.diff(places))) if len(places) > 1 else 1.0


def _series(records: Sequence[Record], read: Callable[[SegmentResult], float | None]) -> Floats:
    return np.array([r.result and read(r.result.whole) for r in records], dtype=float)


def _draw_rates(axes: Axes, places: Floats, records: Sequence[Record], weight: float) -> None:
    gaps = np.flatnonzero(np.diff(places) > _GAP * _step(places)) + 1
    x = np.insert(places, gaps, places[gaps])

    def line(read: Callable[[SegmentResult], float | None]) -> Floats:
        return np.insert(_series(records, read), gaps, np.nan)

    rate = line(lambda row: row.best.prevalence)
    low, high = line(lambda row: row.best.low), line(lambda row: row.best.high)
    # A batch with no neighbour makes neither a line nor a band, so it gets a dot and a bar.
    known = np.pad(~np.isnan(rate), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]
    dots: dict[str, Any] = {"marker": "o" if alone.any() else "", "ms": 4, "markevery": list(alone)}

    axes.plot(x, rate, color=BLUE, lw=2 * weight, zorder=4, label="Adjusted prevalence", **dots)
    axes.fill_between(x, low, high, color=BLUE, alpha=0.17, lw=0, zorder=3, label="95% interval")
    axes.vlines(x[alone], low[alone], high[alone], color=BLUE, alpha=0.25, lw=6)
    flagged = line(lambda row: row.estimate.apparent)
    axes.plot(x, flagged, color=MUTED, lw=1.2 * weight, label="Flagged share", **dots)

    first = line(lambda row: row.first[0] if row.first else None)
    if not np.isnan(first).all():
        axes.plot(
            x, first, "o", color=INK, ms=3.2 * weight, mfc="white", zorder=7, label="First estimate"
        )
    floor = line(lambda row: row.expected.low if row.expected else None)
    ceiling = line(lambda row: row.expected.high if row.expected else None)
    if not np.isnan(floor).all():
        axes.fill_between(x, floor, ceiling, color=GREEN, alpha=0.15, lw=0, label="Expected range")


def _draw_marks(axes: Axes, places: Floats, records: Sequence[Record], weight: float) -> None:
    audited = _series(records, lambda row: row.audited.prevalence if row.audited else None)
    if not np.isnan(audited).all():
        low = _series(records, lambda row: row.audited.low if row.audited else None)
        high = _series(records, lambda row: row.audited.high if row.audited else None)
        axes.vlines(places, low, high, color=VIOLET, lw=1.2 * weight, alpha=weight, zorder=5)
        axes.plot(
            places, audited, "D", color=VIOLET, ms=4 * weight, zorder=6, label="From labels alone"
        )

    misfit = _series(records, lambda r: r.best.prevalence if r.fit_worse else None)
    if not np.isnan(misfit).all():
        ring: dict[str, Any] = {
            "markerfacecolor": "white",
            "markeredgewidth": 1.6 * weight,
            "zorder": 5,
        }
        axes.plot(places, misfit, "o", color=AMBER, ms=6 * weight, label="Fit is worse", **ring)

    invalid = places[[record.result is None for record in records]]
    if invalid.size:
        on_axis: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.plot(invalid, 0 * invalid, "X", color=INK, ms=7, label="Invalid batch", **on_axis)


def _draw_drift(
    axes: Axes, places: Floats, records: Sequence[Record], alerted: Collection[str] | None
) -> None:
    half = _step(places) / 2
    # An unreadable or tiny batch neither starts drift nor ends it.
    judged = [
        (index, record.result.drifted)
        for index, record in enumerate(records)
        if record.result and (record.result.drifted or record.status != "inconclusive")
    ]
    starts = []
    for drifted, group in groupby(judged, key=lambda pair: pair[1]):
        if drifted:
            run = [index for index, _ in group]
            starts.append(records[run[0]].batch)
            change = (result := records[run[0]].result) and result.whole.change
            began = (
                n for n, record in enumerate(records) if change and record.batch == change.since
            )
            left, right = places[next(began, run[0])] - half, places[run[-1]] + half
            axes.axvspan(left, right, color=RED, alpha=0.07, lw=0, zorder=0, label="Drifted")

    names = set(starts if alerted is None else alerted)
    alerts = places[[record.batch in names for record in records]]
    if alerts.size:
        on_top: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.vlines(alerts, 0, 1, color=RED, lw=0.9, **on_top)
        axes.plot(alerts, np.ones(alerts.size), "v", color=RED, ms=8, label="Alert", **on_top)


def _draw_changes(axes: Axes, places: Floats, records: Sequence[Record]) -> None:
    """A line where another model took over or a new level was accepted, named if there is room."""
    changes, model = [], None
    for place, record in zip(places, records, strict=True):
        notes = ["new normal accepted"] if record.accepted else []
        if record.models:
            if model and record.models[0].uri != model:
                notes.append(one_line(record.models[0].label, 28))
            model = record.models[0].uri
        if notes:
            changes.append((place, ", ".join(notes)))

    left, right = axes.get_xlim()
    free_until = right
    for place, note in reversed(changes):
        axes.axvline(place, color=INK, linewidth=0.9, linestyle=":")
        half_width = 0.0055 * len(note) * (right - left)
        centre = min(max(place, left + half_width), right - half_width)
        if centre + half_width <= free_until + 1e-9:
            above: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "ha": "center"}
            axes.text(centre, 1.03, note, size=8.5, color=INK, **above, **as_text())
            free_until = centre - half_width
