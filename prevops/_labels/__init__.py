"""Estimates that use labels: audit design and prediction-powered inference."""

from typing import TYPE_CHECKING

from prevops._lazy import on_first_use

if TYPE_CHECKING:
    from prevops._labels.design import SMALLEST_DRAW, Plan, draw, plan_audit
    from prevops._labels.error_rates import rates_moved
    from prevops._labels.learning import Labelled, corrected, validation_batches
    from prevops._labels.maturity import (
        INCOMPLETE,
        QUANTILES,
        looks_incomplete,
        nowcast,
        reported_share,
        reporting_horizon,
    )
    from prevops._labels.prediction_powered import foresee
    from prevops._labels.result import Audit, RatesCheck
    from prevops._labels.sample import Key, Sample, audit_sample
else:
    __getattr__ = on_first_use(__file__)
