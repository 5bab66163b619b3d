"""Test one batch for drift, given the batches before it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from prevops._drift.baseline import RECENT, Baseline, needed, to_remember
from prevops._drift.causes import causes_of
from prevops._drift.decision import Case, Decision, against_baseline
from prevops._drift.limits import beyond_limits, undecided
from prevops._drift.measure import next_number
from prevops._drift.result import Cause, Change, DriftResult, SegmentResult
from prevops._drift.series import Point, points_since
from prevops._drift.settings import DriftSettings
from prevops._labels import Key

WORSE_FIT = 4.0  # times the usual lack of fit

History = Mapping[Key, Sequence[Point]]


def detect(
    batch: str,
    time: datetime | None,
    rows: Sequence[SegmentResult],
    earlier: Sequence[DriftResult],
    settings: DriftSettings,
    *,
    accept: bool = False,
) -> DriftResult:
    """Test each rate of a batch. `earlier` is in time order; only what `needed` keeps counts."""
    earlier = needed(earlier)
    number = next_number(earlier)
    measured = DriftResult(batch=batch, time=time, rows=tuple(rows), number=number, accepted=accept)
    return _judged(measured, earlier, _history(earlier), settings)


def clearly_back(row: SegmentResult, settings: DriftSettings) -> bool:
    """Whether a row leaves so little doubt that recovery can be announced at once."""
    least, most = settings.limits if settings.limits and row.segment is None else (None, None)
    inside = (least or 0) <= row.best.low and (most is None or row.best.high <= most)
    return row.status in ("stable", "learning") and not row.memory.doubt and inside


def _history(earlier: Sequence[DriftResult]) -> History:
    history = defaultdict(list)
    for result in earlier:
        for row in result.rows:
            if row.observation:
                point = Point(result.batch, result.time, result.number, row, row.observation)
                history[row.key].append(point)
    return dict(history)


def _judged(
    measured: DriftResult, earlier: Sequence[DriftResult], history: History, settings: DriftSettings
) -> DriftResult:
    points = [point for (point,) in _history([measured]).values()]
    recent = {result.batch for result in earlier[-RECENT:]}
    baselines = _baselines(measured, earlier, history, settings)
    accepted = max((result.number for result in (*earlier, measured) if result.accepted), default=0)
    decisions = []
    for point in points:
        key, wholes = point.row.key, len(measured.wholes)
        past = [past for past in history.get(key, ())[-RECENT:] if past.batch in recent]
        case = Case(point, past, settings, tests=len(points) - wholes if key[0] else wholes)
        decisions.append(_decide(case, baselines.get(key, Baseline()), accepted))
    # What is remembered has a limit, so the rows that can least spare their baseline come first.
    by_need = sorted(
        zip(points, decisions, strict=True),
        key=lambda pair: (
            bool(pair[0].row.segment),
            not pair[1].state.since,
            -pair[0].row.estimate.rows,
        ),
    )
    present = {point.row.key for point in points}
    away = [b for s, b in baselines.items() if s not in present and history[s][-1].batch in recent]
    remembers = to_remember([*(v.baseline for _, v in by_need), *away], settings.baseline_batches)
    rows = tuple(
        replace(
            point.row,
            status=decision.status,
            expected=decision.expected,
            change=decision.change,
            fit_worse=not point.row.segment
            and _fits_worse(point, history.get(point.row.key, ()), accepted, measured),
            memory=decision.baseline.stored(decision.state, remembers),
        )
        for point, decision in zip(points, decisions, strict=True)
    )
    result = replace(measured, rows=rows, remembers=remembers)
    return replace(result, causes=_causes(result, earlier, [v for _, v in by_need]))


def _baselines(
    present: DriftResult, earlier: Sequence[DriftResult], history: History, settings: DriftSettings
) -> dict[Key, Baseline]:
    """Each row's baseline as its last batch left it, and any accept since then."""
    if not settings.baseline_batches:
        return {}
    positions = {result.batch: position for position, result in enumerate(earlier)}
    accepted = max((i for i, j in enumerate([*earlier, present]) if j.accepted), default=-1)
    changes = (row.change for row in earlier[accepted - 1].rows) if accepted > 0 else ()
    shared = next((change.since for change in changes if change), "")
    baselines = {}
    for key, points in history.items():
        last = points[-1]
        baseline = Baseline.recalled(points, earlier[positions[last.batch]].remembers)
        if accepted > positions[last.batch]:
            since = last.row.memory.since or (last.row.change.since if last.row.change else shared)
            baseline = baseline.accepting(points_since(points, since), settings.baseline_batches)
        baselines[key] = baseline
    return baselines


def _decide(case: Case, baseline: Baseline, accepted: int) -> Decision:
    point, recent, settings = case.point, case.recent, case.settings
    decision = against_baseline(case, baseline)
    if settings.limits and point.row.segment is None:
        if change := beyond_limits(point, recent, settings.limits):
            return replace(decision, status="drifted", change=change)
        if decision.status != "drifted" and undecided(point, recent, settings.limits):
            return replace(decision, status="inconclusive")
    if decision.state.since or not settings.baseline_batches:
        return decision
    if change := _shown_by_late_labels(case, accepted):
        return replace(decision, status="drifted", change=change)
    return replace(decision, baseline=decision.baseline.learn(point, settings.baseline_batches))


def _shown_by_late_labels(case: Case, accepted: int) -> Change | None:
    """The drift of the latest labelled batch, if this batch's corrected estimate is still in it.

    Without this, a change that the scores do not show would never reach the newest batch.
    """
    row, latest = case.point.row, next((p for p in reversed(case.recent) if p.row.labels), None)
    change = latest.row.change if latest and latest.number >= accepted else None
    if row.labels or row.estimate.method != "corrected" or not change or change.rule != "baseline":
        return None
    least = case.settings.min_change * min(change.reference, 1 - change.reference)
    moved = (row.best.prevalence - change.reference) * np.sign(change.rate - change.reference)
    return change if moved > least else None


def _causes(
    result: DriftResult, earlier: Sequence[DriftResult], decisions: Sequence[Decision]
) -> tuple[Cause, ...]:
    """Over the whole's drift episode, or else over that of the largest drifted segment."""
    decision = next((decision for decision in decisions if decision.change), None)
    if decision is None or decision.change is None:
        return ()
    batches = [*earlier[-RECENT:], result]
    first = next((i for i, j in enumerate(batches) if j.batch == decision.change.since), 0)
    normal = {point.batch for point in decision.baseline.points} - {
        j.batch for j in batches[first:]
    }
    class_name = next(row.class_name for row in result.rows if row.change is decision.change)
    return causes_of(batches[first:], [j for j in earlier if j.batch in normal], class_name)


def _fits_worse(point: Point, past: Sequence[Point], accepted: int, present: DriftResult) -> bool:
    """Whether the fit check fails by far more than it did in the first batches since any accept."""
    row = point.row
    if row.estimate.fits is not False or present.accepted:
        return False
    usual = [p.row for p in past if p.number >= accepted and not p.row.fit_worse][:RECENT]
    if not usual:
        return bool(past) and past[-1].row.fit_worse
    shifts = [other.shift for other in usual if other.shift and other.shift.degrees_of_freedom]
    if not (shifts and row.shift and row.shift.degrees_of_freedom):
        return 10 * sum(other.estimate.fits is False for other in usual) < len(usual)
    # At a given departure, chi-square grows with the batch's size.
    scaled = [1 + max(s.chi_square - 1, 0) * max(row.shift.size / s.size, 1) for s in shifts]
    return bool(row.shift.chi_square > WORSE_FIT * np.quantile(scaled, 0.9))
