"""Adjusted prevalence as a metric for your own Evidently reports.

Examples:
    >>> from evidently import Report
    >>> from evidently.tests import lte
    >>> validation = Validation.from_counts(tp=80, fn=20, tn=855, fp=45)
    >>> metric = AdjustedPrevalence(column="score", validation=validation, tests=[lte(0.1)])
    >>> report = Report([metric])
"""

import json
from typing import Any

from evidently import Dataset
from evidently.core.metric_types import (
    MetricConfig,
    SingleValue,
    SingleValueCalculation,
    SingleValueMetric,
)
from evidently.core.report import Context
from evidently.legacy.renderers.html_widgets import CounterData, counter, table_data

from prevops._base import InputError
from prevops._drift import estimate
from prevops._estimation import Estimate, Validation, as_validation

__all__ = ["AdjustedPrevalence"]


class AdjustedPrevalence(SingleValueMetric):
    """The share of rows that are truly positive, as `prevops.estimate` gives it.

    Args:
        column: The column of scores. Rows without a score are skipped.
        validation: The model's validation results.
        tests: Evidently's tests of a single value, such as `[gte(0.01), lte(0.1)]`.
    """

    column: str
    validation: str  # as JSON, since Evidently hashes and saves a metric's fields

    def __init__(
        self, *, column: str, validation: Validation | str, tests: Any = None, **saved: Any
    ) -> None:
        if not isinstance(validation, str) or not validation.startswith("{"):
            validation = json.dumps(as_validation(validation).to_dict())  # type: ignore[arg-type]
        super().__init__(column=column, validation=validation, tests=tests, **saved)


class _Calculation(SingleValueCalculation[AdjustedPrevalence]):
    def display_name(self) -> str:
        return "Adjusted prevalence"  # with no column name, since Evidently does not escape text

    def to_metric_config(self) -> MetricConfig:
        """A dashboard follows a metric by these, so they must outlast a change of model."""
        params = {"type": self.metric.type, "column": self.metric.column}
        return MetricConfig(metric_id=self.metric.metric_id, params=params)

    def calculate(
        self, context: Context, current_data: Dataset, reference_data: Dataset | None
    ) -> tuple[SingleValue, SingleValue | None]:
        validation = Validation.from_dict(json.loads(self.metric.validation))
        current, warnings = self._estimate(current_data, validation)
        counters = [
            CounterData("truly positive", f"{current.prevalence:.2%}"),
            CounterData("95% interval", f"{current.low:.2%} to {current.high:.2%}"),
            CounterData("flagged", f"{current.apparent:.2%}"),
        ]
        reference = None
        if reference_data is not None:
            reference = self.result(self._estimate(reference_data, validation)[0].prevalence)
            counters.append(CounterData("truly positive in reference", f"{reference.value:.2%}"))

        result = self.result(current.prevalence)
        result.widget = [counter(title=self.display_name(), counters=counters)]
        if warnings:
            result.widget.append(table_data(column_names=["Warnings"], data=zip(warnings)))
        return result, reference

    def _estimate(self, data: Dataset, validation: Validation) -> tuple[Estimate, list[str]]:
        frame, column = data.as_dataframe(), self.metric.column
        if column not in frame:
            raise InputError(f"There is no column {column!r}. The columns are {list(frame)[:20]}.")
        found = estimate(frame[column].dropna(), validation)
        skipped = len(frame) - found.rows
        warnings = [f"{skipped:,} rows have no score and were skipped."] if skipped else []
        return found, [*warnings, *found.warnings]
