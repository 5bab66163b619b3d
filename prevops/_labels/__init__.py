"""Estimates that use labels: audit design and prediction-powered inference."""

from typing import TYPE_CHECKING

from prevops._lazy import on_first_use

if TYPE_CHECKING:
    from prevops._labels.api import estimate
    from prevops._labels.design import SMALLEST_DRAW, Plan, draw, plan_audit
    from prevops._labels.error_rates import rates_moved
    from prevops._labels.prediction_powered import audit_labels, foresee
    from prevops._labels.result import Audit, RatesCheck
else:
    __getattr__ = on_first_use(__file__)
