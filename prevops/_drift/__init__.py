"""Prevalence over time: the baseline, change detection, limits and causes."""

from prevops._drift.api import (
    LONG_AFTER,
    as_predictions,
    as_true_labels,
    choose_threshold,
    estimate,
)
from prevops._drift.baseline import RECENT
from prevops._drift.comparison import Comparison, compare_rows
from prevops._drift.detect import clearly_back, detect
from prevops._drift.detectable import Detectable, detectable_change
from prevops._drift.labelled import with_labels
from prevops._drift.limits import crossed
from prevops._drift.measure import Mirrored, ModelSlice, estimate_rows
from prevops._drift.result import Cause, DriftResult, SegmentResult, Status
from prevops._drift.settings import DriftSettings
