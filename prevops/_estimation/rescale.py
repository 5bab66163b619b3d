"""Scores corrected for a change in prevalence (Elkan, 2001)."""

from __future__ import annotations

import sys
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from prevops._base import (
    Floats,
    InputError,
    as_class_scores,
    as_frame_of,
    as_scores,
    as_share,
    bin_scores,
    has_class_columns,
    name_of,
)
from prevops._estimation.calibration import multiply_odds, odds
from prevops._estimation.multiclass import Multiclass
from prevops._estimation.validation import Validation

RATE_MARGIN = 1e-4  # how far inside (0, 1) a rate of exactly 0 or 1 is put


@dataclass(frozen=True, eq=False)
class Rescaler:
    """Turns an array of scores into float64 rescaled scores. NaN stays NaN."""

    factor: float  # on the odds
    calibrated: Floats | None = None  # at each bin's centre, for a prevalence of one half
    warnings: tuple[str, ...] = ()

    def __call__(self, scores: Floats) -> Floats:
        scores = np.asarray(scores, dtype=np.float64)
        if self.calibrated is not None:
            scores = np.interp(scores, bin_scores(), self.calibrated)
        return multiply_odds(scores, self.factor)


def rescale(scores: ArrayLike, *, base_rate: Any, new_rate: Any) -> Any:
    """Move scores from the prevalence that they assume to another one (Elkan, 2001).

    Each score's odds are multiplied by odds(new_rate) / odds(base_rate). That keeps the ranking,
    and mends neither poor calibration nor poor discrimination.

    Args:
        scores: The positive class's probabilities. A missing one stays missing. With several
            classes, a DataFrame with a column for each, and both rates are given by class name.
        base_rate: The share of positives that the scores assume, such as `Validation.base_rate`.
        new_rate: The share among these rows, such as an estimate's `prevalence`. Exactly 0 or 1
            would flatten every score, so it is moved inwards by 0.0001, with a warning.

    Returns:
        An array, or for a Series a Series with the same index and name.

    Examples:
        >>> rescale([0, 0.5, 0.9, 1], base_rate=0.5, new_rate=0.05).round(3).tolist()
        [0.0, 0.05, 0.321, 1.0]
    """
    if has_class_columns(scores := as_frame_of(scores)):
        return _rescaled_classes(scores, base_rate, new_rate)
    values = as_scores(scores, allow_missing=True)
    rate, notes = _inside(as_share(new_rate, "new_rate"))
    rescaled = Rescaler(odds(rate) / _base_odds(base_rate))(values)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    pandas = sys.modules.get("pandas")  # whoever holds a Series has imported it
    if pandas and isinstance(scores, pandas.Series):
        return pandas.Series(rescaled, index=scores.index, name=scores.name)
    return rescaled


@dataclass(frozen=True, eq=False)
class ClassRescaler:
    """Turns rows of class scores into probabilities at today's rates, after calibrating them."""

    validation: Multiclass
    rates: Floats
    warnings: tuple[str, ...] = ()

    def __call__(self, scores: Floats) -> Floats:
        return self.validation.calibrated(scores, self.rates)


def rescaler(validation: Validation, rate: float, *, recalibrate: bool = False) -> Rescaler:
    """What rescales this model's scores to `rate`, after recalibrating on validation if asked."""
    rate, notes = _inside(rate)
    if not recalibrate:
        return Rescaler(odds(rate) / _base_odds(validation.base_rate), warnings=notes)
    if validation.classes is None:
        raise InputError(
            "Recalibrating needs validation scores, and this model has only counts or rates. "
            "Log the scores with prevops.log_validation, or rescale without recalibrating."
        )
    ratio = validation.classes.likelihood_ratio
    return Rescaler(odds(rate), ratio / (1 + ratio), notes)


def _base_odds(base_rate: float | None) -> float:
    if base_rate is None:
        raise InputError(
            "Rescaling needs the base rate, which is unknown: the share of positives that the "
            "model was trained on, after any resampling. Give it as base_rate (model.base_rate in "
            "a config), or log validation scores with prevops.log_validation to have it inferred."
        )
    return odds(as_share(base_rate, "base_rate", ends=False))


def _inside(rate: float) -> tuple[float, tuple[str, ...]]:
    if 0 < rate < 1:
        return rate, ()
    inside = min(max(rate, RATE_MARGIN), 1 - RATE_MARGIN)
    return inside, (
        f"A rate of {rate:g} would flatten every score, so they are rescaled to {inside:g}.",
    )


def _rescaled_classes(frame: Any, base_rate: Any, new_rate: Any) -> Any:
    classes = [name_of(column) or "" for column in frame.columns]
    rates = []
    for name, given in (("base_rate", base_rate), ("new_rate", new_rate)):
        found = {name_of(key): rate for key, rate in getattr(given, "items", dict)()}
        if set(found) != set(classes):
            raise InputError(f"{name} must give the rate of each of the classes {classes}.")
        shares = [as_share(getattr(found[c], "prevalence", found[c]), name) for c in classes]
        rates.append(np.maximum(shares, RATE_MARGIN))
    raised = as_class_scores(frame, classes, "scores", allow_missing=True) * rates[1] / rates[0]
    return type(frame)(raised / raised.sum(axis=1, keepdims=True), frame.index, frame.columns)
