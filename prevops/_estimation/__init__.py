"""One batch without labels: validation, estimators, intervals, the fit check and rescaling."""

from prevops._estimation.estimators import estimate_histogram, rogan_gladen
from prevops._estimation.fit import check_fit
from prevops._estimation.mismatch import other_cutoff, refuse_constant, refuse_mirrored
from prevops._estimation.rescale import Rescaler, rescaler
from prevops._estimation.result import Estimate, Method, clipped
from prevops._estimation.statistic import ScoreStatistic, flag_statistic, transform, uses_scores
from prevops._estimation.validation import Validation, as_validation
from prevops._estimation.validation_from import (
    at_threshold,
    validation_from_counts,
    validation_from_rates,
    validation_from_scores,
)
