"""From a batch's histogram and the validation results to an estimate of prevalence."""

from __future__ import annotations

from typing import NamedTuple

from prevops._base import Histogram, InputError, as_share
from prevops._estimation.fit import Fit, check_fit
from prevops._estimation.intervals import fieller, lang_reiczigel
from prevops._estimation.result import Estimate, clipped
from prevops._estimation.statistic import efficient_statistic, flag_statistic, shrunk, uses_scores
from prevops._estimation.validation import ASSUMED_CLASS_SIZE, Validation


class Interval(NamedTuple):
    unclipped: float
    low: float
    high: float


def estimate_histogram(
    histogram: Histogram, validation: Validation, *, method: str = "auto", confidence: float = 0.95
) -> Estimate:
    confidence = as_share(confidence, "confidence", ends=False)
    if not histogram.rows:
        raise InputError("There are no rows to estimate from. Pass at least one score.")
    _check_method(method, histogram, validation)
    efficient = method != "rogan-gladen" and uses_scores(histogram, validation)
    estimator = from_scores if efficient else from_flags
    unclipped, low, high = estimator(histogram, validation, confidence)
    fit = check_fit(histogram, validation)
    return Estimate(
        prevalence=clipped(unclipped),
        low=low,
        high=high,
        unclipped=unclipped,
        apparent=histogram.flagged / histogram.rows,
        rows=histogram.rows,
        method="efficient" if efficient else "rogan-gladen",
        fits=fit.fits,
        warnings=_warnings(unclipped, fit, validation),
    )


def from_flags(histogram: Histogram, validation: Validation, confidence: float) -> Interval:
    """Rogan and Gladen's estimate (1978), with Lang and Reiczigel's interval."""
    unclipped = flag_statistic(validation).unclipped(histogram)
    return _around(unclipped, *lang_reiczigel(histogram, validation, confidence))


def from_scores(histogram: Histogram, validation: Validation, confidence: float) -> Interval:
    """The efficient estimate, with Fieller's interval."""
    assert validation.classes is not None
    best = efficient_statistic(validation.classes, histogram)
    # The interval rests on the labels alone, so it holds however poor the calibration is.
    ends = fieller(best, histogram, confidence)
    return _around(shrunk(best, validation.classes).unclipped(histogram), *ends)


def rogan_gladen(histogram: Histogram, validation: Validation) -> float | None:
    """The clipped estimate from flags. None where only the scores can be told from chance."""
    if not validation.flags_inform:
        return None
    return clipped(flag_statistic(validation).unclipped(histogram))


def _check_method(method: str, histogram: Histogram, validation: Validation) -> None:
    if method not in ("auto", "rogan-gladen", "efficient"):
        raise InputError(
            f"method is {method!r}. Choose 'auto', 'rogan-gladen', 'efficient' or 'audited'."
        )
    if method == "efficient" and validation.classes is None:
        raise InputError(
            "method='efficient' needs validation scores, and this validation has only counts or "
            "rates. Use Validation.from_scores or prevops.log_validation, or method='auto'."
        )
    if method == "efficient" and not uses_scores(histogram, validation):
        raise InputError(
            "method='efficient' needs scores, and these are all exactly 0 or 1, as predictions "
            "are. Pass the model's probabilities, or use method='auto'."
        )


def _warnings(unclipped: float, fit: Fit, validation: Validation) -> tuple[str, ...]:
    warnings = []
    if fit.fits is False:
        warnings.append(
            "The batch does not fit validation at any prevalence: the model or its inputs have "
            "changed, so the estimate cannot be trusted."
        )
    if fit.mirror_fits:
        warnings.append(
            "The scores would fit as 1 - score, so they may be the other class's probabilities. "
            "Check that the score column is the positive class's."
        )
    if abs(unclipped - clipped(unclipped)) > 1e-12:
        warnings.append(
            f"The estimate was {unclipped:.3g}, and is clipped to {clipped(unclipped):g}."
        )
    if validation.positives is None or validation.negatives is None:
        warnings.append(
            "Validation's class sizes are unknown, so the interval assumes that recall and "
            f"specificity were measured on {ASSUMED_CLASS_SIZE} rows each. Give positives and "
            "negatives with the rates: in MLflow, as two more metrics of the model's run."
        )
    if validation.flags_inform and validation.recall + validation.specificity < 1:
        warnings.append(
            "The classifier is worse than chance: it flags negatives more often than positives. "
            "The estimate allows for that, but check which class is positive."
        )
    return tuple(warnings)


def _around(unclipped: float, low: float, high: float) -> Interval:
    return Interval(unclipped, clipped(min(low, unclipped)), clipped(max(high, unclipped)))
