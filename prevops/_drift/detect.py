"""Judge one batch from the batches before it. The monitor and `track` both come through here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from prevops._base import InputError, Segment
from prevops._drift.baseline import RECENT, Baseline, needed, to_remember
from prevops._drift.causes import causes_of
from prevops._drift.decision import Case, Decision, against_baseline
from prevops._drift.limits import beyond_limits, undecided
from prevops._drift.measure import ModelSlice, best_observation, measure, segments_of
from prevops._drift.result import Cause, DriftResult, SegmentResult
from prevops._drift.series import Point, points_since
from prevops._drift.settings import DriftSettings
from prevops._estimation import Estimate

History = Mapping[Segment | None, Sequence[Point]]


def detect(
    batch: str,
    time: datetime | None,
    parts: Sequence[ModelSlice],
    earlier: Sequence[DriftResult],
    settings: DriftSettings,
    *,
    accept: bool = False,
) -> DriftResult:
    """`earlier` is in time order, and only what `needed` keeps of it counts."""
    if not any(len(part.scan.whole.bins) for part in parts):
        raise InputError(f"Batch {batch!r} has no scores to judge.")
    earlier = needed(earlier)
    history = _history(earlier)
    tuned = {segment: points[-1].observation.tuned for segment, points in history.items()}
    rows = tuple(measure(s, parts, tuned.get(s)) for s in (None, *segments_of(parts)))
    number = earlier[-1].number + 1 if earlier else 0
    measured = DriftResult(batch=batch, time=time, rows=rows, number=number, accepted=accept)
    return _judged(measured, earlier, history, settings)


def with_audit(
    result: DriftResult,
    audited: Estimate | None,
    earlier: Sequence[DriftResult],
    settings: DriftSettings,
) -> DriftResult:
    """Set the audited estimate, or withdraw it. Where the fit check failed, judge again."""
    whole = replace(result.whole, audited=audited)
    measured = replace(result, rows=(whole, *result.rows[1:]))
    if whole.best == result.whole.best:
        return measured
    earlier = needed(earlier)
    return _judged(measured, earlier, _history(earlier), settings)


def clearly_back(row: SegmentResult, settings: DriftSettings) -> bool:
    """Whether a row leaves so little doubt that recovery can be announced at once."""
    least, most = settings.limits if settings.limits and row.segment is None else (None, None)
    inside = (least or 0) <= row.best.low and (most is None or row.best.high <= most)
    return row.status in ("stable", "learning") and not row.memory.doubt and inside


def _history(earlier: Sequence[DriftResult]) -> History:
    history = defaultdict(list)
    for result in earlier:
        for point in _points(result):
            history[point.row.segment].append(point)
    return dict(history)


def _points(result: DriftResult) -> list[Point]:
    place = result.batch, result.time, result.number
    return [
        Point(*place, row, best_observation(row, row.observation))
        for row in result.rows
        if row.observation
    ]


def _judged(
    measured: DriftResult, earlier: Sequence[DriftResult], history: History, settings: DriftSettings
) -> DriftResult:
    points = _points(measured)
    recent = {result.batch for result in earlier[-RECENT:]}
    baselines = _baselines(measured, earlier, history, settings)
    decisions = []
    for point in points:
        segment = point.row.segment
        past = [past for past in history.get(segment, ()) if past.batch in recent]
        case = Case(point, past, settings, tests=len(points) - 1 if segment else 1)
        decisions.append(_verdict(case, baselines.get(segment, Baseline())))
    # What is remembered has a limit, so the rows that can least spare their baseline come first.
    by_need = sorted(
        zip(points, decisions, strict=True),
        key=lambda pair: (
            bool(pair[0].row.segment),
            not pair[1].memory.since,
            -pair[0].row.estimate.rows,
        ),
    )
    present = {point.row.segment for point in points}
    away = [b for s, b in baselines.items() if s not in present and history[s][-1].batch in recent]
    remembers = to_remember([*(v.baseline for _, v in by_need), *away], settings.baseline_batches)
    rows = tuple(
        replace(
            point.row,
            status=decision.status,
            expected=decision.expected,
            change=decision.change,
            memory=decision.baseline.stored(decision.memory, remembers),
        )
        for point, decision in zip(points, decisions, strict=True)
    )
    result = replace(measured, rows=rows, remembers=remembers)
    return replace(result, causes=_causes(result, earlier, [v for _, v in by_need]))


def _baselines(
    present: DriftResult, earlier: Sequence[DriftResult], history: History, settings: DriftSettings
) -> dict[Segment | None, Baseline]:
    """Each row's baseline as its last batch left it, and any accept since then."""
    if not settings.baseline_batches:
        return {}
    positions = {result.batch: position for position, result in enumerate(earlier)}
    accepted = max((i for i, j in enumerate([*earlier, present]) if j.accepted), default=-1)
    changes = (row.change for row in earlier[accepted - 1].rows) if accepted > 0 else ()
    shared = next((change.since for change in changes if change), "")
    baselines = {}
    for segment, points in history.items():
        last = points[-1]
        baseline = Baseline.recalled(points, earlier[positions[last.batch]].remembers)
        if accepted > positions[last.batch]:
            since = last.row.memory.since or (last.row.change.since if last.row.change else shared)
            baseline = baseline.accepting(points_since(points, since), settings.baseline_batches)
        baselines[segment] = baseline
    return baselines


def _verdict(case: Case, baseline: Baseline) -> Decision:
    point, recent, settings = case.point, case.recent, case.settings
    decision = against_baseline(case, baseline)
    if settings.limits and point.row.segment is None:
        if change := beyond_limits(point, recent, settings.limits):
            return replace(decision, status="drifted", change=change)
        if decision.status != "drifted" and undecided(point, recent, settings.limits):
            return replace(decision, status="inconclusive")
    if decision.memory.since or not settings.baseline_batches:
        return decision
    return replace(decision, baseline=decision.baseline.learn(point, settings.baseline_batches))


def _causes(
    result: DriftResult, earlier: Sequence[DriftResult], decisions: Sequence[Decision]
) -> tuple[Cause, ...]:
    """Over the whole's stretch, or else over that of the largest drifted segment."""
    decision = next((decision for decision in decisions if decision.change), None)
    if decision is None or decision.change is None:
        return ()
    batches = [*earlier[-RECENT:], result]
    first = next((i for i, j in enumerate(batches) if j.batch == decision.change.since), 0)
    normal = {point.batch for point in decision.baseline.points} - {
        j.batch for j in batches[first:]
    }
    return causes_of(batches[first:], [j for j in earlier if j.batch in normal])
