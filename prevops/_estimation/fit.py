"""Has only the rate changed, or has the model or its input changed too?"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from prevops._base import Histogram, bin_of, bin_scores
from prevops._estimation.conditionals import ClassConditionals
from prevops._estimation.mixture import Misfit, chi_square_tail, mixture_misfit
from prevops._estimation.result import clipped
from prevops._estimation.statistic import flag_statistic, uses_scores
from prevops._estimation.validation import Validation

# A misfit must be both beyond chance and big enough to matter.
CLEAR = Misfit(p_value=0.01, distance=0.02)
GROSS = Misfit(p_value=1e-6, distance=0.1)
MIRRORED = Misfit(p_value=1e-6, distance=0.3)


@dataclass(frozen=True)
class Fit:
    fits: bool | None  # None where it cannot be tested
    gross: bool = False  # so bad that one batch is proof enough
    mirror_fits: bool = False  # the scores do not fit, but 1 - score does
    mirrored: bool = False  # so plainly that they are almost surely the other class's


def check_fit(histogram: Histogram, validation: Validation) -> Fit:
    classes = validation.classes if uses_scores(histogram, validation) else None
    if classes and (misfit := mixture_misfit(histogram, classes)):
        if not _beyond(misfit, CLEAR):
            return Fit(True)
        gross = _beyond(misfit, GROSS)
        mirror_fits = gross and _mirror_fits(histogram, classes)
        return Fit(False, gross, mirror_fits, mirror_fits and _beyond(misfit, MIRRORED))
    if validation.flags_inform and _beyond(outside := _flag_misfit(histogram, validation), CLEAR):
        return Fit(False, _beyond(outside, GROSS))
    return Fit(None)


def _beyond(misfit: Misfit, limit: Misfit) -> bool:
    return misfit.p_value < limit.p_value and misfit.distance >= limit.distance


def _flag_misfit(histogram: Histogram, validation: Validation) -> Misfit:
    """Flags alone can fail only by implying a rate outside [0, 1]."""
    flags = flag_statistic(validation)
    unclipped = flags.unclipped(histogram)
    nearest = clipped(unclipped)
    excess, variance = abs(unclipped - nearest), flags.variance(nearest, histogram.rows)
    return Misfit(chi_square_tail(excess**2 / variance, 1) if variance else 1.0, excess)


def _mirror_fits(histogram: Histogram, classes: ClassConditionals) -> bool:
    scores = 1 - bin_scores()[histogram.bins]
    mirror = Histogram.from_dense(np.bincount(bin_of(scores), histogram.counts), 0)
    misfit = mixture_misfit(mirror, classes)
    return misfit is not None and not _beyond(misfit, CLEAR)
