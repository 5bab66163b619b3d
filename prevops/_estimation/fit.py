"""Has only the rate changed, or the model, its inputs or the meaning of a column too?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from prevops._base import BINS, Histogram, InvalidBatch, bin_scores, is_hard
from prevops._estimation.conditionals import ClassConditionals
from prevops._estimation.mixture import Misfit, chi_square_tail, mixture_misfit
from prevops._estimation.result import clipped
from prevops._estimation.statistic import flag_statistic, uses_scores
from prevops._estimation.validation import Validation

# A misfit must be both beyond chance and big enough to matter.
CLEAR = Misfit(p_value=0.01, distance=0.02)
LARGE = Misfit(p_value=1e-6, distance=0.1)
MIRRORED = Misfit(p_value=1e-6, distance=0.3)
_BIN_WIDTH = 0.001  # at its widest
_TOLERATED = 0.01  # of the flagged rows
_IMPOSSIBLE = 1e-6
_MANY_ROWS = 100


@dataclass(frozen=True)
class Fit:
    fits: bool | None  # None where it cannot be tested
    large: bool = False  # so bad that one batch is proof enough
    mirror_fits: bool = False  # the scores do not fit, but 1 - score does
    mirrored: bool = False  # so plainly that they are almost surely the other class's


def check_fit(histogram: Histogram, validation: Validation) -> Fit:
    classes = validation.classes if uses_scores(histogram, validation) else None
    if classes and (misfit := mixture_misfit(histogram, classes)):
        if not _beyond(misfit, CLEAR):
            return Fit(True)
        large = _beyond(misfit, LARGE)
        mirror_fits = large and _mirror_fits(histogram, classes)
        return Fit(False, large, mirror_fits, mirror_fits and _beyond(misfit, MIRRORED))
    if validation.flags_inform and _beyond(outside := _flag_misfit(histogram, validation), CLEAR):
        return Fit(False, _beyond(outside, LARGE))
    return Fit(None)


def _beyond(misfit: Misfit, limit: Misfit) -> bool:
    return misfit.p_value < limit.p_value and misfit.distance >= limit.distance


def _flag_misfit(histogram: Histogram, validation: Validation) -> Misfit:
    """Flags alone can fail only by implying a rate outside [0, 1]."""
    flags = flag_statistic(validation)
    unclipped = flags.unclipped(histogram)
    nearest = clipped(unclipped)
    excess, variance = abs(unclipped - nearest), flags.variance(nearest, histogram.size)
    return Misfit(chi_square_tail(excess**2 / variance, 1) if variance else 1.0, excess)


def _mirror_fits(histogram: Histogram, classes: ClassConditionals) -> bool:
    weights = None if histogram.weights is None else histogram.weights[0] / histogram.counts
    scores = 1 - bin_scores()[histogram.bins]
    mirror = Histogram.of(scores, scores < 0, histogram.counts, weights)
    misfit = mixture_misfit(mirror, classes)
    return misfit is not None and not _beyond(misfit, CLEAR)


def refuse_constant(
    place: str, histogram: Histogram, earlier: Sequence[Histogram], validation: Validation
) -> None:
    """Refuse a batch of one repeated score, unless earlier batches were nearly as uniform."""
    varied = [other for other in earlier if len(other.bins) > 1 and not is_hard(other)]
    if not varied or not histogram.rows:
        return
    if len(histogram.bins) > 1:
        classes = filter(None, (validation.positive_scores, validation.negative_scores))
        _refuse_nearly_constant(place, histogram, [*varied, *classes])
        return
    # Some streams rest at one score for hours, and a few rows may agree in any stream.
    modal_share = max(0.5, *(other.counts.max() / other.rows for other in varied))
    if modal_share**histogram.rows < _IMPOSSIBLE:
        raise InvalidBatch(
            f"{place}: all {histogram.rows:,} scores are the same, where those of "
            "earlier batches vary, so the scoring job seems to be broken. Score the batch again."
        )


def _refuse_nearly_constant(place: str, histogram: Histogram, usual: Sequence[Histogram]) -> None:
    """No change of rate can give nine rows in ten a score that is rare in both classes.

    Only 0 and 1 count, which failed jobs fill in. A real stream may rest near any other score.
    """
    mode, rows = histogram.bins[histogram.counts.argmax()], int(histogram.counts.max())
    if mode not in (0, BINS - 1) or rows < max(0.9 * histogram.rows, _MANY_ROWS):
        return
    if all(other.counts[other.bins == mode].sum() < other.rows / 10 for other in usual):
        raise InvalidBatch(
            f"{place}: {rows:,} of {histogram.rows:,} scores are the same, where those of earlier "
            "batches vary, so the scoring job seems to be broken. Score the batch again."
        )


def other_cutoff(histogram: Histogram, validation: Validation) -> list[str]:
    """A warning, if a prediction column flags other rows than validation's threshold would."""
    scores, threshold = bin_scores()[histogram.bins], validation.cutoff.threshold
    least = histogram.counts[scores > threshold + _BIN_WIDTH].sum() * (1 - _TOLERATED)
    most = histogram.counts[scores >= threshold - _BIN_WIDTH].sum() * (1 + _TOLERATED)
    if least <= histogram.flagged <= most:
        return []
    return [
        f"The prediction column flags other rows than threshold {threshold:g} would. Recall and "
        "specificity must describe that column: set model.threshold to its cut-off."
    ]


def mirrored_error(place: str) -> InvalidBatch:
    return InvalidBatch(
        f"{place}: the scores mirror validation's, so they look like the other class's "
        "probabilities. Point source.score at the positive class's column, or set "
        "source.scale to complement to use one minus this one, or to probability if it is "
        "right as it is."
    )
