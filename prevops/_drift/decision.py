"""One row against its baseline: when a drifted stretch starts, holds and ends."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from prevops._drift.baseline import Baseline
from prevops._drift.result import Change, DetectorState, Expected, Status
from prevops._drift.series import Point, Series, points_since
from prevops._drift.settings import DriftSettings
from prevops._drift.steps import Step, Whitened, likeliest_length
from prevops._drift.window import View, Window
from prevops._estimation import clipped

WINDOWS = (1, 2, 4, 7, 10, 14, 21, 28)
LEVEL = 0.0005  # for each window's p-value
MARGIN = 1.0  # standard errors by which a change must pass min_change
GROSS = 1.6  # the factor from which a change is gross
EARLY, GROSS_LEVEL = 7, 0.02  # in so many first batches, a gross change alerts at this p-value
HOLD_SHARE = 0.75  # of min_change, that keeps a stretch going
HOLD_ERRORS, GROSS_HOLD_ERRORS = 3.1, 2.7  # and the standard errors that do
PROVEN, PROVEN_HOLD_ERRORS = 7, 1.7  # fewer do for a gross change that has alerted so many times
THIN = 8.0  # these standard errors are added, divided by the number of baseline batches
CROWD = 0.3  # and these, times the log of the number of segments
RETURN = 6.0  # the log likelihood ratio of normal to drifted that ends a stretch
BRIEF = 3  # batches or days


@dataclass(frozen=True, kw_only=True)
class Decision:
    status: Status
    baseline: Baseline
    memory: DetectorState = field(default_factory=DetectorState)
    expected: Expected | None = None
    change: Change | None = None


@dataclass(frozen=True)
class Case:
    """A batch's row, with the same row in the recent batches."""

    point: Point
    recent: Sequence[Point]
    settings: DriftSettings
    tests: int  # how many rows share one budget of false alerts


def against_baseline(case: Case, baseline: Baseline) -> Decision:
    """The verdict's baseline has not learned the present batch yet."""
    if not baseline.points:
        tiny = _tiny(case.point, case.point.observation.value)
        return Decision(status="inconclusive" if tiny else _calm(case, baseline), baseline=baseline)
    # Batches from before an accept say nothing of the level.
    case = replace(case, recent=points_since(case.recent, baseline.points[0].batch))
    last = case.recent[-1] if case.recent else None
    # A drifted batch is in the baseline only if it was accepted.
    if last is None or last.row.memory.since is None or last in baseline.points:
        return _watch(case, baseline, _ended(case.recent))
    return _follow(case, baseline, points_since(case.recent, last.row.memory.since))


def _watch(case: Case, baseline: Baseline, ended: set[Point]) -> Decision:
    """Look for the start of a stretch."""
    view = View.of(case.point, case.recent, baseline, ended)
    lengths = {length for length in WINDOWS if length <= view.longest} | {1}
    if view.longest > 1:
        lengths.add(likeliest_length(view.noise, view.longest))
    whitened = Whitened.of(view.noise, sorted(lengths))
    steps = whitened.steps() if view.longest else []
    for step in sorted(steps, key=lambda step: -step.log_likelihood):
        if step.p_value * case.tests < GROSS_LEVEL:
            window = view.window(step.length, whitened)
            if _alerts(case, step, window):
                memory = DetectorState(since=window.points[0].batch, rising=step.size > 0)
                return _drifted(window, memory, baseline.without(window.points))
    window = view.window(1, whitened)
    return Decision(
        status="inconclusive" if _tiny(case.point, window.normal) else _calm(case, baseline),
        baseline=baseline,
        memory=DetectorState(doubt=any(past.row.memory.faded for past in case.recent[-BRIEF:])),
        expected=window.expected(),
    )


def _alerts(case: Case, step: Step, window: Window) -> bool:
    excess, error = window.forecast.mean()
    direction, settings = 1 if step.size > 0 else -1, case.settings
    if window.relative(excess - direction * MARGIN * error) * direction < settings.min_change:
        return False
    if step.length > BRIEF and not _still_off(case, window, 0, direction, _bar(window)):
        return False
    early_level = GROSS_LEVEL * min(EARLY / len(window.view.points), 1) ** 3
    # A false alert from a short window is soon over, so a segment can afford more of those.
    tests = max(case.tests / BRIEF, 1) if step.length <= BRIEF else case.tests
    return step.p_value * tests < max(LEVEL, early_level if _gross(window) else 0)


def _gross(window: Window) -> bool:
    of_rarer_class = window.relative(window.forecast.mean()[0]) * (1 if window.normal < 0.5 else -1)
    return not 1 / GROSS < 1 + of_rarer_class < GROSS


def _bar(window: Window) -> float:
    """The standard errors at which a stretch holds. A gross change is the worse one to let go."""
    if not _gross(window):
        return HOLD_ERRORS
    alerts = sum(past.row.memory.since is not None for past in window.points[:-1])
    return PROVEN_HOLD_ERRORS if alerts >= PROVEN else GROSS_HOLD_ERRORS


def _follow(case: Case, baseline: Baseline, stretch: Sequence[Point]) -> Decision:
    """An open stretch goes on, ends in a return to normal, or fades for want of evidence."""
    ended, memory = _ended(case.recent), stretch[-1].row.memory
    view = View.of(case.point, case.recent, baseline, ended - set(stretch))
    window = view.window(len(stretch) + 1)
    held = _drifted(window, memory, baseline)
    weights, tiny = window.forecast.weights, _tiny(case.point, window.normal)
    if tiny and weights[-1] < weights[:-1].mean() / 10:
        return replace(held, status="inconclusive", change=None)

    direction = 1 if memory.rising else -1
    returned = _returned(case, window, direction)
    if not returned and _still_off(case, window, 0, direction, _bar(window)):
        return held
    # Among tiny batches no later one is conclusive, so this one has to announce the end.
    faded = not returned and not tiny
    # One that faded was noise, and a brief one may have been the first sight of a weekend.
    for past in stretch if faded or _brief(stretch) else ():
        baseline = baseline.learn(past, case.settings.baseline_batches)
    after = _watch(case, baseline, ended - set(stretch) if faded else ended)
    if after.memory.since and faded and after.memory.rising == memory.rising:
        return held
    if after.memory.since:
        return after
    return replace(
        after, status=_calm(case, baseline), memory=DetectorState(faded=faded, doubt=faded)
    )


def _still_off(case: Case, window: Window, first: int, direction: int, errors: float) -> bool:
    """Whether the batches from `first` on pass a lower bar than it takes to start a stretch."""
    excess, error = window.forecast.mean(first)
    large = window.relative(excess) * direction >= HOLD_SHARE * case.settings.min_change
    # An unlucky baseline would otherwise hold a stretch open for ever. Short ones are often
    # unlucky, and so is one of many.
    errors += THIN / window.view.learned[: -len(window.points)].sum()
    errors += CROWD * math.log(case.tests)
    return large and excess * direction > errors * error


def _returned(case: Case, window: Window, direction: int) -> bool:
    """Whether the last few batches are far likelier at the normal level than at the stretch's."""
    count = len(window.points)
    for first in (count - length for length in WINDOWS if length < count):
        excess, error = window.forecast.mean(first)
        step, step_error = window.forecast.step(first)
        # The baseline's own error has no part in the step, which matters where it is short.
        likelier = ((step / min(step_error, error)) ** 2 - (excess / error) ** 2) / 2 > RETURN
        if likelier and not _still_off(case, window, first, direction, PROVEN_HOLD_ERRORS):
            return True
    return False


def _ended(recent: Sequence[Point]) -> set[Point]:
    """The batches of drifted stretches, but for those that faded and may yet prove real."""
    ended: set[Point] = set()
    faded = False
    for position, past in reversed(list(enumerate(recent))):
        since = past.row.memory.since
        if since is None:
            faded = past.row.memory.faded
        if since and not faded:
            ended.update(points_since(recent[: position + 1], since))
        elif past.row.change and past.row.change.rule == "limits":
            ended.add(past)
    return ended


def _drifted(window: Window, memory: DetectorState, baseline: Baseline) -> Decision:
    return Decision(
        status="drifted",
        baseline=baseline,
        memory=memory,
        expected=window.expected(),
        change=window.change(memory.since or window.points[0].batch),
    )


def _tiny(point: Point, normal: float) -> bool:
    """Whether sampling alone would hide a doubling, counted as at least 2 and at most 20 points."""
    rate = clipped(normal)
    error = math.sqrt(Series([point]).sampling_variance(rate)[0])
    return 2 * error > min(max(min(rate, 1 - rate), 0.02), 0.2)


def _brief(stretch: Sequence[Point]) -> bool:
    first, last = stretch[0], stretch[-1]
    if first.time and last.time and first.batch == last.row.memory.since:
        return last.time - first.time < timedelta(days=BRIEF)
    return len(stretch) <= BRIEF


def _calm(case: Case, baseline: Baseline) -> Status:
    return "stable" if baseline.learned or not case.settings.baseline_batches else "learning"
