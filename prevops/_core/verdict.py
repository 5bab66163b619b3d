"""One row against its baseline: when a drifted stretch starts, holds and ends."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

import numpy as np

from prevops._core.baseline import Baseline
from prevops._core.drift_settings import DriftSettings
from prevops._core.judgement import Change, Expected, Memory, Status
from prevops._core.noise import Noise, noise_of
from prevops._core.series import Mask, Point, Series, median
from prevops._core.steps import Forecast, Step, Whitened, likeliest_length

WINDOWS = (1, 2, 4, 7, 10, 14, 21, 28)
LEVEL = 0.001  # for each window's p-value
MARGIN = 1.0  # standard errors by which a change must pass min_change
GROSS, GROSS_LEVEL = 1.6, 0.02  # the factor, and its p-value, that alerts from the fourth batch on
SETTLED = 7  # baseline batches from which changes less than gross alert too
HOLD_ERRORS, HOLD_SHARE = 2.0, 0.75  # a stretch holds while it passes these errors and this share
RETURN = 4.5  # the log likelihood ratio of normal to drifted that ends a stretch
RANGE_ERRORS = 3.0
BRIEF = 3  # batches or days


@dataclass(frozen=True, kw_only=True)
class Verdict:
    status: Status
    baseline: Baseline
    memory: Memory = field(default_factory=Memory)
    expected: Expected | None = None
    change: Change | None = None


@dataclass(frozen=True)
class _View:
    """A series of the learned, the recent and the present batch, ready to be tested."""

    noise: Noise
    baseline: Baseline
    learned: Mask
    longest: int  # the longest window that may be tested

    @property
    def points(self) -> Sequence[Point]:
        return self.noise.series.points


def against_baseline(
    point: Point, recent: Sequence[Point], baseline: Baseline, settings: DriftSettings, rivals: int
) -> Verdict:
    """`rivals` is how many rows share one budget of false alerts. The batch is not learned yet."""
    if not baseline.points:
        tiny = _tiny(point, point.reading.value)
        status = "inconclusive" if tiny else _calm(baseline, settings)
        return Verdict(status=status, baseline=baseline)
    recent = points_since(recent, baseline.points[0].batch)  # none from before an accept
    stretch = open_stretch(recent, baseline)
    if not stretch:
        return _watch(point, recent, baseline, settings, rivals)

    view = _view(point, recent, baseline, stretch)
    length, memory = len(stretch) + 1, stretch[-1].row.memory
    forecast = Whitened.of(view.noise, [length]).forecast(length, view.learned)
    held = _drifted(view, forecast, memory)
    if forecast.weights[-1] < median(forecast.weights[:-1]) / 10 and _tiny(
        point, _normal(view, forecast)
    ):
        return replace(held, status="inconclusive", change=None)
    direction = 1 if memory.rising else -1
    returned = _returned(view, forecast, direction, settings)
    if not returned and _passes(view, forecast, 0, direction, settings):
        return held
    # A brief stretch may have been the first sight of a weekend, and one that faded was noise.
    for past in stretch if not returned or _brief(stretch) else ():
        baseline = baseline.learn(past, settings.baseline_batches)
    after = _watch(point, recent, baseline, settings, rivals)
    if after.change:
        return after
    # Tiny batches have added up to this, and no later one could announce it.
    tiny = after.status == "inconclusive"
    return replace(after, status=_calm(baseline, settings), memory=Memory(back=returned or tiny))


def open_stretch(recent: Sequence[Point], baseline: Baseline) -> list[Point]:
    """The recent batches of the drifted stretch that the last one left open, if it did."""
    since = recent[-1].row.memory.since if recent else None
    if since is None or recent[-1] in baseline.points:  # it is learned only by an accept
        return []
    return list(points_since(recent, since))


def points_since(points: Sequence[Point], since: str) -> Sequence[Point]:
    """All of them, where that batch is no longer among them."""
    return points[next((i for i, point in enumerate(points) if point.batch == since), 0) :]


def mean_rate(points: Sequence[Point]) -> float:
    rates = [point.row.best.unclipped for point in points]
    return _clipped(np.average(rates, weights=[point.row.estimate.rows for point in points]))


def _watch(
    point: Point, recent: Sequence[Point], baseline: Baseline, settings: DriftSettings, rivals: int
) -> Verdict:
    """Look for the start of a stretch."""
    view = _view(point, recent, baseline, [])
    lengths = {length for length in WINDOWS if length <= view.longest} | {1}
    if view.longest > 1:
        lengths.add(likeliest_length(view.noise, view.longest))
    whitened = Whitened.of(view.noise, sorted(lengths))
    steps = whitened.steps() if view.longest else []
    for step in sorted(steps, key=lambda step: -step.log_likelihood):
        if step.p_value * rivals < GROSS_LEVEL:
            forecast = whitened.forecast(step.length, view.learned)
            if _alerts(view, step, forecast, settings, rivals):
                window = view.points[-step.length :]
                memory = Memory(since=window[0].batch, rising=step.size > 0, back=False)
                return replace(_drifted(view, forecast, memory), baseline=baseline.without(window))
    forecast = whitened.forecast(1, view.learned)
    tiny = _tiny(point, _normal(view, forecast))
    return Verdict(
        status="inconclusive" if tiny else _calm(baseline, settings),
        baseline=baseline,
        memory=Memory(back=not any(p.row.memory.since for p in recent[-BRIEF:])),
        expected=_expected(view, forecast),
    )


def _view(
    point: Point, recent: Sequence[Point], baseline: Baseline, stretch: Sequence[Point]
) -> _View:
    """Batches of a stretch that has ended are left out, and no window reaches back past them."""
    ended: set[Point] = set()
    for position, past in enumerate(recent):
        if past.row.status == "drifted" or past.row.memory.since:
            since = past.row.memory.since or past.batch
            ended.update(points_since(recent[: position + 1], since))
    usable = {*baseline.points, *baseline.former, *stretch, *(set(recent) - ended)}
    older = sorted(usable - set(recent), key=lambda past: past.number)
    points = [*older, *(past for past in recent if past in usable), point]
    normal, former = (
        np.array([past in held for past in points])
        for held in (set(baseline.points), set(baseline.former))
    )
    fresh = next((i for i, past in enumerate(reversed(recent)) if past in ended), len(recent))
    # A window needs a level before it: two batches, or one whose noise is known from before.
    before = np.flatnonzero(normal)[0 if former.any() else 1 :]
    longest = min(fresh + 1, len(points) - 1 - before[0]) if len(before) else 0
    noise = noise_of(Series(points), normal, former)
    return _View(noise, baseline, normal | former, int(longest) if len(points) > 3 else 0)


def _alerts(
    view: _View, step: Step, forecast: Forecast, settings: DriftSettings, rivals: int
) -> bool:
    excess, error = forecast.mean()
    direction = math.copysign(1, step.size)
    if (
        _relative(view, forecast, excess - direction * MARGIN * error) * direction
        < settings.min_change
    ):
        return False
    learned = int(view.learned[: -step.length].sum())
    if step.p_value * rivals < LEVEL and learned >= min(SETTLED, settings.baseline_batches):
        return True
    change = _relative(view, forecast, excess)
    gross = not 1 / GROSS < 1 + change < GROSS
    return gross and (len(view.points) <= 2 * SETTLED or step.p_value * rivals < LEVEL)


def _passes(
    view: _View, forecast: Forecast, first: int, direction: int, settings: DriftSettings
) -> bool:
    """Whether the batches from `first` on are still off, by a lower bar than starts a stretch."""
    excess, error = forecast.mean(first)
    large = _relative(view, forecast, excess) * direction >= HOLD_SHARE * settings.min_change
    return large and excess * direction > HOLD_ERRORS * error


def _returned(view: _View, forecast: Forecast, direction: int, settings: DriftSettings) -> bool:
    """Whether the last few batches are far likelier at the normal level than at the stretch's."""
    count = len(forecast.excess)
    for first in (count - length for length in WINDOWS if length < count):
        drifted, _ = forecast.mean(0, first)
        excess, error = forecast.mean(first)
        log_ratio = ((excess - drifted) ** 2 - excess**2) / (2 * error**2)
        if log_ratio > RETURN and not _passes(view, forecast, first, direction, settings):
            return True
    return False


def _drifted(view: _View, forecast: Forecast, memory: Memory) -> Verdict:
    stretch = view.points[-len(forecast.excess) :]
    change = Change(
        rule="baseline",
        since=memory.since or stretch[0].batch,
        rate=mean_rate(stretch),
        reference=_clipped(_normal(view, forecast) + _offset(view)),
    )
    expected = _expected(view, forecast)
    return Verdict(
        status="drifted", baseline=view.baseline, memory=memory, expected=expected, change=change
    )


def _expected(view: _View, forecast: Forecast) -> Expected:
    reach = RANGE_ERRORS * forecast.mean(-1)[1]
    low, rate, high = (
        _clipped(view.noise.scale.rate(forecast.normal[-1] + side * reach)[-1] + _offset(view))
        for side in (-1, 0, 1)
    )
    return Expected(rate=rate, low=low, high=high)


def _normal(view: _View, forecast: Forecast) -> float:
    """The normal level of the forecast's batches, as a reading."""
    return float(view.noise.scale.rate(np.average(forecast.normal, weights=forecast.weights))[-1])


def _relative(view: _View, forecast: Forecast, excess: float) -> float:
    """An excess as a share of the normal rate."""
    level = np.average(forecast.normal, weights=forecast.weights)
    normal, moved = (view.noise.scale.rate(level + by)[-1] for by in (0, excess))
    return float((moved - normal) / max(normal, 1e-9))


def _offset(view: _View) -> float:
    """How far reported estimates lie above readings, whose transform is not tuned to the batch."""
    alike = [point for point in view.points if point.model == view.points[-1].model]
    gaps = [point.row.best.unclipped - point.reading.value for point in alike]
    return float(np.average(gaps, weights=[point.row.estimate.rows for point in alike]))


def _tiny(point: Point, normal: float) -> bool:
    """Whether sampling alone would hide a doubling, counted as at least 2 and at most 20 points."""
    rate = _clipped(normal)
    error = math.sqrt(Series([point]).sampling_variance(rate)[0])
    return 2 * error > min(max(min(rate, 1 - rate), 0.02), 0.2)


def _brief(stretch: Sequence[Point]) -> bool:
    first, last = stretch[0].time, stretch[-1].time
    if first and last:
        return (
            last - first < timedelta(days=BRIEF)
            and stretch[0].batch == stretch[-1].row.memory.since
        )
    return len(stretch) <= BRIEF


def _calm(baseline: Baseline, settings: DriftSettings) -> Status:
    return "learning" if baseline.is_learning(settings.baseline_batches) else "stable"


def _clipped(rate: float) -> float:
    return min(max(float(rate), 0.0), 1.0)
