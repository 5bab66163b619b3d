"""One best estimate for a batch that has labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from prevops._drift.measure import labelled_batches, next_number, past_rows, summing_to_one
from prevops._drift.result import DriftResult, SegmentResult
from prevops._estimation import Estimate, Validation
from prevops._labels import INCOMPLETE, Key, Labelled, corrected, looks_incomplete

_CONFIDENCE = 0.98  # gives 95% on real streams, whose errors have heavier tails than the model's


def with_labels(
    rows: Sequence[SegmentResult],
    audited: Mapping[Key, Estimate],
    earlier: Sequence[DriftResult],
    validation: Validation,
    *,
    are_final: bool = False,
    are_lower_bounds: bool = False,
) -> tuple[SegmentResult, ...]:
    """The rows with these labels in place of any that they had.

    Labels that are not known to be final are doubted if they hold far fewer positives than the
    scores imply. Those that are lower bounds are always doubted.
    """
    past, number = past_rows(earlier), next_number(earlier)
    whole, doubted = audited.get((None, None)), False
    if whole and not are_final:
        doubted = looks_incomplete(whole, rows[0].estimate)
        doubted |= are_lower_bounds and whole.prevalence < rows[0].estimate.low
    found: list[SegmentResult] = []
    for _, group in groupby(rows, lambda row: row.segment):
        own = [
            replace(row, audited=audited.get(row.key), combined=None, incomplete=False)
            for row in group
        ]
        labels = [row.audited for row in own if row.audited]
        if doubted:
            own = [_doubted(row, whole) for row in own]
        if labels and not (doubted and whole and whole.low == whole.high):
            best = [
                _combined(row, number, labelled_batches(row.key, past, validation)) for row in own
            ]
            own = [
                replace(row, combined=_at_least(one, row) if are_lower_bounds else one)
                for row, one in zip(own, summing_to_one(best), strict=True)
            ]
        found += [
            replace(row, incomplete=doubted or (are_lower_bounds and bool(labels))) for row in own
        ]
    return tuple(found)


def _doubted(row: SegmentResult, whole: Estimate | None) -> SegmentResult:
    if row.segment or not whole:
        return row
    return replace(row, audited=replace(whole, warnings=(*whole.warnings, INCOMPLETE)))


def _at_least(labels: Estimate, row: SegmentResult) -> Estimate:
    return replace(labels, high=max(labels.high, row.estimate.high))


def _combined(row: SegmentResult, number: int, labelled: Sequence[Labelled]) -> Estimate:
    assert row.audited
    audited = replace(row.audited, fits=row.estimate.fits)
    if row.shift is None or audited.low == audited.high:
        return audited
    best = corrected(
        row.estimate,
        row.shift,
        number,
        [*labelled, Labelled.of(number, row.shift, audited)],
        _CONFIDENCE,
    )
    if not audited.low <= best.prevalence <= audited.high:
        return audited  # the scores may sharpen what the labels show, but never overrule it
    rates = {name: getattr(best, name) for name in ("prevalence", "unclipped", "low", "high")}
    return replace(audited, **rates, warnings=best.warnings + audited.warnings)
