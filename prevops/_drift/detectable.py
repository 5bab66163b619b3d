"""The smallest change that a monitor can detect, before it has seen any batch."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

from prevops._drift.decision import LEVEL, MARGIN
from prevops._drift.measure import frozen_statistic, tuning
from prevops._drift.settings import DriftSettings
from prevops._estimation import Validation

POWER = 0.8
# By window: how much higher the bar lies because the wobble is not known to be nil. Simulated.
_LEARNING_COST = {1: 1.35, 14: 1.15}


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
    frozen = frozen_statistic(validation, tuning(rate))
    critical, power = (NormalDist().inv_cdf(p) for p in (1 - LEVEL / 2, POWER))
    most = settings.limits[1] if settings.limits else None

    def caught(moved: float, batches: int) -> bool:
        if most is not None and moved - most > (1.96 + power) * math.sqrt(
            frozen.variance(moved, rows)
        ):
            return True
        if not settings.baseline_batches:
            return False
        baseline = frozen.batch_variance(rate, rows) / settings.baseline_batches
        tested, spread = (
            math.sqrt(frozen.batch_variance(at, rows) / batches + baseline)
            for at in (rate + (moved - rate) / 3, moved)
        )
        bar = max(
            critical * _LEARNING_COST[batches] * tested,
            settings.min_change * min(rate, 1 - rate) + MARGIN * tested,
        )
        return moved - rate > bar + power * spread

    within_14 = _smallest(lambda moved: caught(moved, 14), rate)
    share = frozen.validation_variance(rate) / (frozen.variance(rate, rows) or math.inf)
    sized = validation.positives is not None and validation.negatives is not None
    return Detectable(
        one_batch=_smallest(lambda moved: caught(moved, 1), rate),
        within_14=within_14,
        helps="validation labels" if share > 0.5 else "larger batches",
        validation_share=share if sized else None,
        at_min_change=within_14 is not None and within_14 < rate * (1 + 1.5 * settings.min_change),
    )


def _smallest(caught: Callable[[float], bool], rate: float) -> float | None:
    low, high = rate, 1.0
    if not caught(high):
        return None
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (low, middle) if caught(middle) else (middle, high)
    return high
