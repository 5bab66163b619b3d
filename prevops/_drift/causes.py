"""Each segment's part in a change of the whole rate: its own rate, or its share of the rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from prevops._base import Segment
from prevops._drift.result import Cause, DriftResult, SegmentResult
from prevops._estimation import clipped


def causes_of(
    changed: Sequence[DriftResult], normal: Sequence[DriftResult], class_name: str | None
) -> tuple[Cause, ...]:
    """Compare the batches since the change, the present one last, with the baseline's.

    The parts of one column add up to the change. The likeliest cause comes first.
    """
    now, before = _pooled(changed, class_name), _pooled(normal, class_name)
    columns = {s.column for s in now} & {s.column for s in before}
    overall = {
        column: sum(share * rate for s, (share, rate) in before.items() if s.column == column)
        for column in columns
    }
    causes = []
    for segment in (s for s in now | before if s.column in columns):
        # A new segment brings its own rate, and one that has vanished takes its rate away.
        normal_share, normal_rate = before.get(segment) or (0.0, now[segment][1])
        share, rate = now.get(segment, (0.0, normal_rate))
        cause = Cause(
            segment=segment,
            class_name=class_name,
            within=share * (rate - normal_rate),
            mix=(share - normal_share) * (normal_rate - overall[segment.column]),
            rate=clipped(rate),
            normal_rate=clipped(normal_rate) if segment in before else None,
            row_share=share,
            normal_row_share=normal_share,
        )
        causes.append(cause)
    return _ranked(causes, [row for row in changed[-1].rows if row.class_name == class_name])


def _ranked(causes: Sequence[Cause], present: Sequence[SegmentResult]) -> tuple[Cause, ...]:
    if change := present[0].change:
        direction = 1 if change.rate > change.reference else -1
        return tuple(sorted(causes, key=lambda cause: -direction * (cause.within + cause.mix)))
    # The whole has not moved, so what matters is the segments that have.
    drifted = {row.segment for row in present if row.status == "drifted"}
    return tuple(sorted(causes, key=lambda c: (c.segment not in drifted, -abs(c.within))))


def _pooled(
    results: Sequence[DriftResult], class_name: str | None
) -> dict[Segment, tuple[float, float]]:
    """Each segment's share of its column's rows, and its rate."""
    rows: dict[Segment, int] = defaultdict(int)
    positives: dict[Segment, float] = defaultdict(float)
    totals: dict[str, int] = defaultdict(int)
    for row in (row for result in results for row in result.rows):
        if row.segment and row.class_name == class_name:
            rows[row.segment] += row.estimate.rows
            positives[row.segment] += row.estimate.rows * row.best.prevalence
            totals[row.segment.column] += row.estimate.rows
    return {s: (count / totals[s.column], positives[s] / count) for s, count in rows.items()}
