"""From one batch's histograms to an estimate for each segment and class, before any test."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from prevops._base import BatchSummary, Histogram, Segment
from prevops._drift.baseline import RECENT
from prevops._drift.result import DriftResult, Observation, SegmentResult
from prevops._estimation import (
    POOLED_BATCHES,
    Estimate,
    Estimated,
    ScoreStatistic,
    Shift,
    Validation,
    blend,
    check_weights,
    clipped,
    fixed_class_rates,
    flag_statistic,
    misfit_variance,
    overdispersion,
    rogan_gladen,
    scatter_off_line,
    tuned_statistic,
    under_label_shift,
    uses_scores,
    with_precision,
)
from prevops._labels import Key, Labelled, corrected, validation_batches

BORROWED = (
    "Validation has no error rates for this segment, so the overall ones are borrowed. Its level "
    "may be off by more than the interval says; a change in it still shows."
)
# The statistic's variance is flat near its best, so a few rates to fix it at are enough.
_TUNINGS = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)
_TUNING_ROWS = 1_000

Past = Mapping[Key, Sequence[tuple[int, SegmentResult]]]  # each rate's rows, with batch numbers


@dataclass(frozen=True)
class ModelSlice:
    """The rows of a batch that one model version scored."""

    validation: Validation
    scan: BatchSummary


@dataclass(frozen=True)
class _Piece:
    """One model version's share of a segment."""

    validation: Validation
    histogram: Histogram
    share: float
    borrowed: bool


class Mirrored(Exception):
    """The scores are almost surely those of the other class."""


def next_number(earlier: Sequence[DriftResult]) -> int:
    return earlier[-1].number + 1 if earlier else 0


def estimate_rows(
    parts: Sequence[ModelSlice],
    earlier: Sequence[DriftResult],
    histograms: Sequence[Histogram] = (),
    *,
    confidence: float = 0.95,
    number: int | None = None,
    refuse_mirrored: bool = False,
) -> tuple[SegmentResult, ...]:
    """The whole batch first. `histograms` are those of the same model's recent batches."""
    for part in parts:
        check_weights(part.scan.whole, part.validation)
    past, number = past_rows(earlier), next_number(earlier) if number is None else number
    found = {s for part in parts for s, rows in part.scan.segments.items() if rows.total}
    rows: list[SegmentResult] = []
    of_whole: list[float] = []
    for segment in (None, *sorted(found, key=lambda s: (s.column, s.value is None, s.value or ""))):
        pieces = _pieces(segment, parts)
        validation, borrowed = pieces[0].validation, any(piece.borrowed for piece in pieces)
        keys = [(segment, name) for name in validation.class_names]
        own = [under_label_shift(p.histogram, p.validation, confidence=confidence) for p in pieces]
        if refuse_mirrored and not segment and any(rates[0].mirrored for rates in own):
            raise Mirrored
        rates = [_pooled(versions, pieces) for versions in zip(*own, strict=True)]
        labelled = [labelled_batches(key, past, validation) for key in keys]
        shifts = [
            _earlier_shifts(rate.shift, past.get(key, ()), seen)
            for rate, key, seen in zip(rates, keys, labelled, strict=True)
        ]
        variances = [misfit_variance(r.shift, seen) for r, seen in zip(rates, shifts, strict=True)]
        if not segment:
            variances = of_whole = (
                _without_validation_scores(rates, pieces, histograms) or variances
            )
        elif borrowed or not rates[0].shift.degrees_of_freedom:
            variances = list(map(max, variances, of_whole))
        rates = blend(rates, variances, shifts, confidence)
        estimates = summing_to_one(
            [
                corrected(r.estimate, r.shift, number, seen, confidence)
                for r, seen in zip(rates, labelled, strict=True)
            ]
        )
        notes = (BORROWED,) * borrowed + (() if segment else _missing(parts))
        tuned = _tuned(past.get(keys[0], ()), rates[0].shift.adjusted)
        observations = _observations(pieces, rates, tuned)
        for index, (rate, estimate) in enumerate(zip(rates, estimates, strict=True)):
            estimate = (
                estimate if validation.multiclass else _with_precision(estimate, pieces, confidence)
            )
            row = SegmentResult(
                segment=segment,
                class_name=keys[index][1],
                estimate=replace(estimate, warnings=estimate.warnings + notes),
                rogan_gladen=_rogan_gladen(pieces),
                status="learning",
                large_misfit=rate.large_misfit,
                observation=observations[index],
                shift=rate.shift,
            )
            rows.append(row)
    return tuple(rows)


def past_rows(earlier: Sequence[DriftResult]) -> Past:
    """Of the recent batches and the labelled ones. Estimates do not use the baseline."""
    past = defaultdict(list)
    for position, result in enumerate(earlier, -len(earlier)):
        if position >= -RECENT or result.whole.labels:
            for row in result.rows:
                past[row.key].append((result.number, row))
    return past


def labelled_batches(key: Key, past: Past, validation: Validation) -> list[Labelled]:
    first = [] if key[0] else validation_batches(validation)[validation.class_names.index(key[1])]
    rows = past.get(key, ())
    return first + [Labelled.of(n, r.shift, r.labels) for n, r in rows if r.shift and r.labels]


def summing_to_one(estimates: Sequence[Estimate]) -> list[Estimate]:
    total = sum(estimate.prevalence for estimate in estimates)
    if len(estimates) == 1 or not total or abs(total - 1) < 1e-12:
        return list(estimates)
    rates = [estimate.prevalence / total for estimate in estimates]
    return [
        replace(
            old, prevalence=rate, unclipped=rate, low=min(old.low, rate), high=max(old.high, rate)
        )
        for old, rate in zip(estimates, rates, strict=True)
    ]


def tuning(rate: float) -> float:
    return min(_TUNINGS, key=lambda tuned: abs(tuned - rate))


@lru_cache(maxsize=256)
def fixed_statistic(validation: Validation, tuned: float) -> ScoreStatistic:
    """The same for every batch of a series, so that validation's error cancels between them."""
    return tuned_statistic(validation, tuned, _TUNING_ROWS)


def _tuned(past: Sequence[tuple[int, SegmentResult]], rate: float) -> float:
    return past[-1][1].observation.tuned if past and past[-1][1].observation else tuning(rate)


def _earlier_shifts(
    shift: Shift, past: Sequence[tuple[int, SegmentResult]], labelled: Sequence[Labelled]
) -> list[Shift]:
    shifts = [*(one.shift for one in labelled if one.number < 0), *(row.shift for _, row in past)]
    return [other for other in shifts if other and other.model == shift.model]


def _without_validation_scores(
    rates: Sequence[Estimated], pieces: Sequence[_Piece], histograms: Sequence[Histogram]
) -> list[float]:
    """The misfit variance that the batches' own scores show, where validation has none."""
    validation, shift = pieces[0].validation, rates[0].shift
    if len(pieces) > 1 or validation.multiclass or shift.degrees_of_freedom or not histograms:
        return []
    scatter = scatter_off_line([*histograms[1 - POOLED_BATCHES :], pieces[0].histogram])
    return [overdispersion(*scatter) * (shift.variance - shift.validation_variance)]


def _missing(parts: Sequence[ModelSlice]) -> tuple[str, ...]:
    missing = sum(part.scan.missing for part in parts)
    total = missing + sum(part.scan.whole.rows for part in parts)
    rows = (
        "1 row has no score and is" if missing == 1 else f"{missing:,} rows have no score and are"
    )
    return (f"{rows} left out, of {total:,} in all.",) if missing else ()


def _pieces(segment: Segment | None, parts: Sequence[ModelSlice]) -> list[_Piece]:
    found = [(p, p.scan.whole if segment is None else p.scan.segments.get(segment)) for p in parts]
    held = [
        (part, histogram)
        for part, histogram in found
        if histogram and (histogram.total or not segment)
    ]
    total = sum(histogram.total for _, histogram in held) or 1
    pieces = []
    for part, histogram in held:
        validation, borrowed = part.validation.for_segment(segment)
        pieces.append(_Piece(validation, histogram, histogram.total / total, borrowed))
    return sorted(pieces, key=lambda piece: -piece.share)


def _pooled(versions: Sequence[Estimated], pieces: Sequence[_Piece]) -> Estimated:
    """The mean by rows. The ends are averaged too, as versions may share a validation set."""
    if len(versions) == 1:
        return versions[0]
    estimates, shifts = [v.estimate for v in versions], [v.shift for v in versions]

    def means(of: Sequence[Any], *names: str) -> dict[str, Any]:
        return {
            n: sum(getattr(v, n) * p.share for v, p in zip(of, pieces, strict=True)) for n in names
        }

    fits = [estimate.fits for estimate in estimates if estimate.fits is not None]
    estimate = replace(
        estimates[0],
        **means(estimates, "prevalence", "low", "high", "unclipped", "apparent"),
        rows=sum(estimate.rows for estimate in estimates),
        fits=all(fits) if fits else None,
        warnings=tuple(dict.fromkeys(w for estimate in estimates for w in estimate.warnings)),
    )
    shift = replace(
        shifts[0],
        **means(shifts, "adjusted", "calibrated", "chi_square"),
        size=sum(shift.size for shift in shifts),
        sampling_variance=sum(
            s.sampling_variance * p.share**2 for s, p in zip(shifts, pieces, strict=True)
        ),
    )
    return Estimated(estimate, shift, any(version.large_misfit for version in versions))


def _with_precision(estimate: Estimate, pieces: Sequence[_Piece], confidence: float) -> Estimate:
    each = [
        with_precision(estimate, piece.histogram, piece.validation, confidence) for piece in pieces
    ]
    hits = sum(
        (e.precision or 0) * p.histogram.flagged_share * p.share
        for e, p in zip(each, pieces, strict=True)
    )
    precision = clipped(hits / estimate.apparent) if estimate.apparent else None
    return replace(estimate, precision=precision, missed=sum(own.missed or 0 for own in each))


def _rogan_gladen(pieces: Sequence[_Piece]) -> float | None:
    rates = [(rogan_gladen(piece.histogram, piece.validation), piece.share) for piece in pieces]
    shares = [rate * share for rate, share in rates if rate is not None]
    return min(sum(shares), 1.0) if len(shares) == len(pieces) else None


def _observations(
    pieces: Sequence[_Piece], rates: Sequence[Estimated], tuned: float
) -> list[Observation]:
    values, noise = np.zeros(len(rates)), np.zeros((len(rates), 2))
    models: list[list[tuple[str, float, float]]] = [[] for _ in rates]
    for piece in pieces:
        validation, histogram, share = piece.validation, piece.histogram, piece.share
        scored = uses_scores(histogram, validation)
        if validation.multiclass:
            found, variances = fixed_class_rates(histogram, validation.multiclass)
            values += share * found
            noise += share**2 * variances[:, None]
            errors = [rate.shift.validation_errors for rate in rates]
        else:
            fixed = fixed_statistic(validation, tuned) if scored else flag_statistic(validation)
            values += share * fixed.unclipped(histogram)
            noise += [share**2 * fixed.batch_variance(end, histogram.size) for end in (0, 1)]
            errors = [(fixed.validation_variance(0) ** 0.5, fixed.validation_variance(1) ** 0.5)]
        key = validation.digest[:7] + ("s" if scored else "f")
        for own, (negatives, positives) in zip(models, errors, strict=True):
            own.append((key, _short(share * negatives, 3), _short(share * positives, 3)))
    return [
        Observation(
            value=_short(value),
            noise=(_short(low, 3), _short(high, 3)),
            models=tuple(own),
            tuned=tuned,
        )
        for value, (low, high), own in zip(values, noise, models, strict=True)
    ]


def _short(number: float, digits: int = 7) -> float:
    return float(f"{number:.{digits}g}")
