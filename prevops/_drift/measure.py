"""From one batch's scans to its rows' estimates and readings, before anything is judged."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from prevops._base import BatchSummary, Histogram, Segment
from prevops._drift.result import Observation, SegmentResult
from prevops._estimation import (
    Estimate,
    ScoreStatistic,
    Validation,
    check_fit,
    estimate_histogram,
    flag_statistic,
    rogan_gladen,
    transform,
    uses_scores,
)

BORROWED = (
    "Validation has no error rates for this segment, so the overall ones are borrowed. Its level "
    "may be off by more than the interval says; a change in it still shows."
)

# The transform's variance is flat near its best, so a few rates to freeze it at are enough.
_TUNINGS = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)
_TUNING_ROWS = 1_000


@dataclass(frozen=True)
class ModelSlice:
    """The rows of a batch that one model version scored."""

    validation: Validation
    scan: BatchSummary


@dataclass(frozen=True)
class _Piece:
    """One model version's share of a row."""

    validation: Validation
    histogram: Histogram
    share: float
    borrowed: bool


def segments_of(parts: Sequence[ModelSlice]) -> list[Segment]:
    """The segments that have rows, by column and value, with the empty value last."""
    found = {s for part in parts for s, rows in part.scan.segments.items() if len(rows.bins)}
    return sorted(found, key=lambda s: (s.column, s.value is None, s.value or ""))


def measure(
    segment: Segment | None, parts: Sequence[ModelSlice], tuned: float | None
) -> SegmentResult:
    """A row that is still to be judged. `tuned` is that of its last reading, if it has one."""
    pieces = _pieces(segment, parts)
    estimates = [estimate_histogram(piece.histogram, piece.validation) for piece in pieces]
    estimate = _pooled(estimates)
    warnings = estimate.warnings + ((BORROWED,) if any(p.borrowed for p in pieces) else ())
    if segment is None and (missing := sum(part.scan.missing for part in parts)):
        rows = (
            "1 row has no score and is"
            if missing == 1
            else f"{missing:,} rows have no score and are"
        )
        warnings += (f"{rows} left out, of {missing + estimate.rows:,} in all.",)
    flags = [(rogan_gladen(piece.histogram, piece.validation), piece.share) for piece in pieces]
    shares = [rate * share for rate, share in flags if rate is not None]
    return SegmentResult(
        segment=segment,
        estimate=replace(estimate, warnings=warnings),
        rogan_gladen=min(sum(shares), 1.0) if len(shares) == len(pieces) else None,
        status="learning",
        gross_misfit=any(
            own.fits is False and check_fit(piece.histogram, piece.validation).gross
            for piece, own in zip(pieces, estimates, strict=True)
        ),
        observation=_observation(pieces, tuned or tuning(estimate.prevalence)),
    )


def best_observation(row: SegmentResult, of_scores: Observation) -> Observation:
    """The audit, where it stands for the row. Its error is what its 95% interval says."""
    best = row.best
    if best is row.estimate:
        return of_scores
    variance = ((best.high - best.low) / (2 * 1.96)) ** 2
    return replace(of_scores, value=best.unclipped, noise=(variance, variance), models=())


def tuning(rate: float) -> float:
    return min(_TUNINGS, key=lambda tuned: abs(tuned - rate))


def frozen_statistic(validation: Validation, tuned: float) -> ScoreStatistic:
    """The same for every batch of a row, so that validation's error cancels between them."""
    return transform(validation, tuned, _TUNING_ROWS)


def _pieces(segment: Segment | None, parts: Sequence[ModelSlice]) -> list[_Piece]:
    found = [(p, p.scan.whole if segment is None else p.scan.segments.get(segment)) for p in parts]
    held = [(part, histogram) for part, histogram in found if histogram and len(histogram.bins)]
    rows = sum(histogram.rows for _, histogram in held)
    pieces = []
    for part, histogram in held:
        validation, borrowed = part.validation.for_segment(segment)
        pieces.append(_Piece(validation, histogram, histogram.rows / rows, borrowed))
    return sorted(pieces, key=lambda piece: -piece.share)


def _pooled(estimates: Sequence[Estimate]) -> Estimate:
    """The mean by rows. The ends are averaged too, as versions may share a validation set."""
    if len(estimates) == 1:
        return estimates[0]
    rows = sum(estimate.rows for estimate in estimates)
    means = {
        name: sum(getattr(estimate, name) * estimate.rows for estimate in estimates) / rows
        for name in ("prevalence", "low", "high", "unclipped", "apparent")
    }
    fits = [estimate.fits for estimate in estimates if estimate.fits is not None]
    return Estimate(
        **means,
        rows=rows,
        method=estimates[0].method,
        fits=all(fits) if fits else None,
        warnings=tuple(dict.fromkeys(w for estimate in estimates for w in estimate.warnings)),
    )


def _observation(pieces: Sequence[_Piece], tuned: float) -> Observation:
    value = if_negative = if_positive = 0.0
    models = []
    for piece in pieces:
        validation, share = piece.validation, piece.share
        scored = uses_scores(piece.histogram, validation)
        frozen = frozen_statistic(validation, tuned) if scored else flag_statistic(validation)
        value += share * frozen.unclipped(piece.histogram)
        if_negative += share**2 * frozen.batch_variance(0, piece.histogram.rows)
        if_positive += share**2 * frozen.batch_variance(1, piece.histogram.rows)
        errors = [_short(share * math.sqrt(frozen.validation_variance(end)), 3) for end in (0, 1)]
        models.append((validation.digest[:7] + ("s" if scored else "f"), errors[0], errors[1]))
    noise = _short(if_negative, 3), _short(if_positive, 3)
    return Observation(value=_short(value), noise=noise, models=tuple(models), tuned=tuned)


def _short(number: float, digits: int = 7) -> float:
    return float(f"{number:.{digits}g}")
