"""From a batch's histogram and the validation results to an estimate of prevalence."""

from __future__ import annotations

import math

from prevops._base import Histogram, InputError, as_share
from prevops._estimation.calibration import odds
from prevops._estimation.fit import Fit, check_fit
from prevops._estimation.intervals import fieller, lang_reiczigel
from prevops._estimation.mixture import lack_of_fit
from prevops._estimation.multiclass import class_rates
from prevops._estimation.result import MISFIT, Estimate, Estimated, Shift, clipped
from prevops._estimation.statistic import efficient_statistic, flag_statistic, shrunk, uses_scores
from prevops._estimation.validation import ASSUMED_CLASS_SIZE, Validation


def under_label_shift(
    histogram: Histogram, validation: Validation, *, method: str = "auto", confidence: float = 0.95
) -> list[Estimated]:
    """The positive class's rate, or each class's, if only the classes' shares have changed."""
    confidence = as_share(confidence, "confidence", ends=False)
    if not histogram.rows:
        raise InputError("There are no rows to estimate from. Pass at least one score.")
    _check_method(method, histogram, validation)
    if validation.multiclass:
        flags_only = method == "rogan-gladen"
        return class_rates(
            histogram, validation.multiclass, validation.digest, confidence, flags_only
        )
    efficient = method != "rogan-gladen" and uses_scores(histogram, validation)
    classes = validation.classes if efficient else None
    if classes:
        # The interval rests on the labels alone, so it holds however poor the calibration is.
        statistic = efficient_statistic(classes, histogram)
        low, high = fieller(statistic, histogram, confidence)
        unclipped = shrunk(statistic, classes).unclipped(histogram)
    else:
        statistic = flag_statistic(validation)
        low, high = lang_reiczigel(histogram, validation, confidence)
        unclipped = statistic.unclipped(histogram)
    rate, fit, size = clipped(unclipped), check_fit(histogram, validation), histogram.size
    estimate = Estimate(
        prevalence=rate,
        low=clipped(min(low, unclipped)),
        high=clipped(max(high, unclipped)),
        unclipped=unclipped,
        apparent=histogram.flagged_share,
        rows=histogram.rows,
        method="efficient" if efficient else "rogan-gladen",
        fits=fit.fits,
        warnings=_warnings(unclipped, fit, validation),
    )
    chi_square, freedom = lack_of_fit(histogram, classes) if classes else (0.0, 0)
    negatives, positives = (math.sqrt(statistic.validation_variance(end)) for end in (0, 1))
    shift = Shift(
        model=validation.digest[:7] + ("s" if efficient else "f"),
        adjusted=rate,
        calibrated=_mean_calibrated_score(histogram, validation, efficient, rate),
        size=size,
        sampling_variance=statistic.batch_variance(rate, size) - rate * (1 - rate) / size,
        validation_errors=(negatives, positives),
        chi_square=chi_square,
        degrees_of_freedom=freedom,
    )
    return [Estimated(estimate, shift, fit.large, fit.mirrored)]


def _mean_calibrated_score(
    histogram: Histogram, validation: Validation, scored: bool, otherwise: float
) -> float:
    """The rate if each score, or each flag, still means what it did in validation."""
    rate = validation.positive_share
    if rate is None:
        return otherwise
    if scored and validation.classes:
        ratios = validation.classes.likelihood_ratio[histogram.bins] * odds(rate)
        return float(histogram.shares @ (ratios / (1 + ratios)))
    hits, false_alarms = rate * validation.recall, (1 - rate) * (1 - validation.specificity)
    flagged, share = hits + false_alarms, histogram.flagged_share
    return share * hits / flagged + (1 - share) * (rate - hits) / (1 - flagged)


def check_weights(histogram: Histogram, validation: Validation) -> None:
    if histogram.weights is not None and not validation.is_weighted:
        raise InputError(
            "The rows have weights, and validation's had none. Error rates differ by amount, so "
            "pass the same kind of weights as weights= to Validation.from_scores or log_validation."
        )
    if histogram.weights is None and validation.is_weighted:
        raise InputError(
            "Validation was weighted, so it describes a rate by weight, and these rows have no "
            "weights. Pass weights= (source.weight in a config), or validate without weights."
        )
    if histogram.rows and not histogram.total:
        raise InputError("Every weight is 0, so there is no rate by weight.")


def rogan_gladen(histogram: Histogram, validation: Validation) -> float | None:
    """The clipped estimate from flags. None where only the scores can be told from chance."""
    if validation.multiclass or not validation.flags_inform:
        return None
    return clipped(flag_statistic(validation).unclipped(histogram))


def _check_method(method: str, histogram: Histogram, validation: Validation) -> None:
    if method not in ("auto", "rogan-gladen", "efficient"):
        raise InputError(
            f"method is {method!r}. Choose 'auto', 'rogan-gladen', 'efficient' or 'audited'."
        )
    if validation.multiclass:
        return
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
        warnings.append(MISFIT)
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
