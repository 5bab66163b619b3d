"""Prevalence over time: the baseline, change detection, limits and causes."""

from prevops._drift.baseline import RECENT
from prevops._drift.detect import clearly_back, detect, with_audit
from prevops._drift.detectable import Detectable, detectable_change
from prevops._drift.measure import ModelSlice
from prevops._drift.result import Cause, DriftResult, SegmentResult, Status
from prevops._drift.settings import DriftSettings
