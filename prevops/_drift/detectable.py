"""The smallest change that a monitor can detect, before it has seen any batch."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Literal

import numpy as np

from prevops._drift.decision import MARGIN, critical_value
from prevops._drift.measure import fixed_statistic, tuning
from prevops._drift.regression import BETWEEN_BATCH_SD, VARIANCE_PRIOR_BATCHES
from prevops._drift.settings import DriftSettings
from prevops._estimation import Validation

POWER = 0.8


@dataclass(frozen=True, kw_only=True)
class Detectable:
    """Rates to which a rise is caught 4 times in 5, if batches vary by sampling alone.

    A rate is None where no rise is large enough.
    """

    one_batch: float | None
    within_14: float | None
    # What would narrow a batch's interval most. Against a baseline only larger batches help.
    helps: Literal["validation labels", "larger batches"]
    validation_share: float | None  # of the estimate's variance; None without class sizes
    at_min_change: bool  # min_change, and not the data, is what holds `within_14` up


def detectable_change(
    validation: Validation, rate: float, rows: int, settings: DriftSettings
) -> Detectable:
    """For batches of `rows` rows whose normal rate is `rate`."""
    fixed = fixed_statistic(validation, tuning(rate))
    power, most = NormalDist().inv_cdf(POWER), settings.limits[1] if settings.limits else None
    unit, size = min(rate, 1 - rate), settings.baseline_batches

    def margin(batches: int, moved: float) -> float:
        """By how much a rise to `moved` passes what is caught 4 times in 5."""
        margins = [-1.0]
        if most is not None:
            margins.append(moved - most - (1.96 + power) * math.sqrt(fixed.variance(moved, rows)))
        if size:
            usual = fixed.batch_variance(rate, rows)
            # The between-batch variance is estimated, and so is never quite 0.
            between = usual / 10 + (BETWEEN_BATCH_SD * unit) ** 2 * VARIANCE_PRIOR_BATCHES / size
            tested, spread = (
                math.sqrt((fixed.batch_variance(at, rows) + more) / batches + (usual + more) / size)
                for at, more in ((rate + (moved - rate) / 3, between), (moved, 0))
            )
            critical = float(critical_value(np.array(2.0 * size), 1))
            bar = max(critical * tested, settings.min_change * unit + MARGIN * tested)
            margins.append(moved - rate - bar - power * spread)
        return max(margins)

    within_14 = _smallest(partial(margin, 14), rate)
    share = fixed.validation_variance(rate) / (fixed.variance(rate, rows) or math.inf)
    sized = validation.positives is not None and validation.negatives is not None
    return Detectable(
        one_batch=_smallest(partial(margin, 1), rate),
        within_14=within_14,
        helps="validation labels" if share > 0.5 else "larger batches",
        validation_share=share if sized else None,
        at_min_change=within_14 is not None and within_14 < rate * (1 + 1.5 * settings.min_change),
    )


def _smallest(margin: Callable[[float], float], rate: float) -> float | None:
    from scipy.optimize import brentq

    if margin(1.0) <= 0:
        return None
    return rate if margin(rate) > 0 else float(brentq(margin, rate, 1.0, xtol=1e-7))
