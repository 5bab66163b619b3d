"""Judge one batch from the batches before it. The monitor and `track` both come through here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from prevops._core.baseline import RECENT, Baseline, needed, to_remember
from prevops._core.causes import causes_of
from prevops._core.detectable import Detectable, detectable_change
from prevops._core.drift_settings import DriftSettings
from prevops._core.errors import InputError
from prevops._core.judgement import Cause, Judgement, Row
from prevops._core.limits import beyond_limits, undecided
from prevops._core.measure import Part, best_reading, measure, segments_of
from prevops._core.result import Estimate
from prevops._core.scan import Segment
from prevops._core.series import Point, points_since
from prevops._core.verdict import Case, Verdict, against_baseline

__all__ = [
    "RECENT",
    "Detectable",
    "Part",
    "clearly_back",
    "detectable_change",
    "judge_batch",
    "needed",
    "with_audit",
]

History = Mapping[Segment | None, Sequence[Point]]


def judge_batch(
    batch: str,
    time: datetime | None,
    parts: Sequence[Part],
    earlier: Sequence[Judgement],
    settings: DriftSettings,
    *,
    accept: bool = False,
) -> Judgement:
    """`earlier` is in time order, and only what `needed` keeps of it counts."""
    if not any(len(part.scan.whole.bins) for part in parts):
        raise InputError(f"Batch {batch!r} has no scores to judge.")
    earlier = needed(earlier)
    history = _history(earlier)
    tuned = {segment: points[-1].reading.tuned for segment, points in history.items()}
    rows = tuple(measure(s, parts, tuned.get(s)) for s in (None, *segments_of(parts)))
    number = earlier[-1].number + 1 if earlier else 0
    measured = Judgement(batch=batch, time=time, rows=rows, number=number, accepted=accept)
    return _judged(measured, earlier, history, settings)


def with_audit(
    judgement: Judgement,
    audited: Estimate | None,
    earlier: Sequence[Judgement],
    settings: DriftSettings,
) -> Judgement:
    """Set the audited estimate, or withdraw it. Where the fit check failed, judge again."""
    whole = replace(judgement.whole, audited=audited)
    measured = replace(judgement, rows=(whole, *judgement.rows[1:]))
    if whole.best == judgement.whole.best:
        return measured
    earlier = needed(earlier)
    return _judged(measured, earlier, _history(earlier), settings)


def clearly_back(row: Row, settings: DriftSettings) -> bool:
    """Whether a row leaves so little doubt that recovery can be announced at once."""
    least, most = settings.limits if settings.limits and row.segment is None else (None, None)
    inside = (least or 0) <= row.best.low and (most is None or row.best.high <= most)
    return row.status in ("stable", "learning") and not row.memory.doubt and inside


def _history(earlier: Sequence[Judgement]) -> History:
    history = defaultdict(list)
    for judgement in earlier:
        for point in _points(judgement):
            history[point.row.segment].append(point)
    return dict(history)


def _points(judgement: Judgement) -> list[Point]:
    place = judgement.batch, judgement.time, judgement.number
    return [
        Point(*place, row, best_reading(row, row.reading)) for row in judgement.rows if row.reading
    ]


def _judged(
    measured: Judgement, earlier: Sequence[Judgement], history: History, settings: DriftSettings
) -> Judgement:
    points = _points(measured)
    recent = {judgement.batch for judgement in earlier[-RECENT:]}
    baselines = _baselines(measured, earlier, history, settings)
    verdicts = []
    for point in points:
        segment = point.row.segment
        past = [past for past in history.get(segment, ()) if past.batch in recent]
        case = Case(point, past, settings, rivals=len(points) - 1 if segment else 1)
        verdicts.append(_verdict(case, baselines.get(segment, Baseline())))
    # What is remembered has a limit, so the rows that can least spare their baseline come first.
    by_need = sorted(
        zip(points, verdicts, strict=True),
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
            status=verdict.status,
            expected=verdict.expected,
            change=verdict.change,
            memory=verdict.baseline.stored(verdict.memory, remembers),
        )
        for point, verdict in zip(points, verdicts, strict=True)
    )
    judgement = replace(measured, rows=rows, remembers=remembers)
    return replace(judgement, causes=_causes(judgement, earlier, [v for _, v in by_need]))


def _baselines(
    present: Judgement, earlier: Sequence[Judgement], history: History, settings: DriftSettings
) -> dict[Segment | None, Baseline]:
    """Each row's baseline as its last batch left it, and any accept since then."""
    if not settings.baseline_batches:
        return {}
    positions = {judgement.batch: position for position, judgement in enumerate(earlier)}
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


def _verdict(case: Case, baseline: Baseline) -> Verdict:
    point, recent, settings = case.point, case.recent, case.settings
    verdict = against_baseline(case, baseline)
    if settings.limits and point.row.segment is None:
        if change := beyond_limits(point, recent, settings.limits):
            return replace(verdict, status="drifted", change=change)
        if verdict.status != "drifted" and undecided(point, recent, settings.limits):
            return replace(verdict, status="inconclusive")
    if verdict.memory.since or not settings.baseline_batches:
        return verdict
    return replace(verdict, baseline=verdict.baseline.learn(point, settings.baseline_batches))


def _causes(
    judgement: Judgement, earlier: Sequence[Judgement], verdicts: Sequence[Verdict]
) -> tuple[Cause, ...]:
    """Over the whole's stretch, or else over that of the largest drifted segment."""
    verdict = next((verdict for verdict in verdicts if verdict.change), None)
    if verdict is None or verdict.change is None:
        return ()
    batches = [*earlier[-RECENT:], judgement]
    first = next((i for i, j in enumerate(batches) if j.batch == verdict.change.since), 0)
    normal = {point.batch for point in verdict.baseline.points} - {j.batch for j in batches[first:]}
    return causes_of(batches[first:], [j for j in earlier if j.batch in normal])
