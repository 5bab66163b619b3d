"""One batch without labels: validation, estimators, intervals, the fit check and rescaling."""

from prevops._estimation.decisions import (
    Threshold,
    chances,
    posterior_mean,
    threshold_for,
    with_precision,
)
from prevops._estimation.estimators import check_weights, rogan_gladen, under_label_shift
from prevops._estimation.fit import mirrored_error, other_cutoff, refuse_constant
from prevops._estimation.mixture import scatter_off_line
from prevops._estimation.multiclass import fixed_class_rates
from prevops._estimation.rescale import ClassRescaler, rescaler
from prevops._estimation.result import (
    MISFIT,
    ByClass,
    Estimate,
    Estimated,
    Shift,
    clipped,
    normal_quantile,
)
from prevops._estimation.shrinkage import (
    BLENDED,
    POOLED_BATCHES,
    added_variance,
    blend,
    misfit_variance,
    overdispersion,
)
from prevops._estimation.statistic import (
    ScoreStatistic,
    flag_statistic,
    smoothed,
    tuned_statistic,
    uses_scores,
)
from prevops._estimation.validation import Validation, as_validation
from prevops._estimation.validation_from import (
    at_threshold,
    validation_from_counts,
    validation_from_rates,
)
from prevops._estimation.validation_rows import LABELLED_BATCHES, validation_from_scores
