"""One batch's Evidently report: its prevalence, its scores against validation, and its features."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from evidently import DataDefinition, Dataset, Report
from evidently.core.metric_types import SingleValue, SingleValueCalculation, SingleValueMetric
from evidently.legacy.renderers.html_widgets import CounterData, counter, plotly_figure, table_data
from evidently.metrics import MissingValueCount, ValueDrift
from evidently.tests import Reference, eq
from plotly.graph_objects import Bar, Figure

from prevops._base import Histogram, bin_scores
from prevops._drift import SegmentResult
from prevops._estimation import Validation
from prevops._reports.canvas import BLUE, one_line
from prevops._reports.features import Feature, coarsened, inert
from prevops._reports.words import causes, lead_row, percent, standing, subject, warnings
from prevops._store import Record

RAW_ROWS = 100
_SCORE_BANDS = 12
_LEAST_MISSING_CHANGE = 0.05
_DATA_LINE = re.compile(r"^ *var (?:additional_graphs_)?metric_\w+ = .*$", re.MULTILINE)


class Finding(SingleValueMetric):
    """A number that the monitor has worked out from all rows, with what to show for it."""

    title: str
    value: float
    widgets: list[Any]


class _FindingCalculation(SingleValueCalculation[Finding]):
    def display_name(self) -> str:
        return self.metric.title

    def calculate(self, context: Any, current_data: Any, reference_data: Any) -> SingleValue:
        result = self.result(self.metric.value)
        result.widget = self.metric.widgets
        return result


def evidently_report(
    record: Record,
    validation: Validation,
    current: pd.DataFrame,
    baseline: pd.DataFrame | None,
    features: Sequence[str],
    *,
    raw_rows: bool = False,
) -> str:
    """The page of a valid batch. The frames are samples, with a "score" column and the features."""
    assert record.result and record.histogram
    rows, whole = record.result.rows, record.result.whole
    drifted = sum(row.status == "drifted" for row in rows)
    fit = (
        [_scores_against_validation(record.histogram, validation, whole)]
        if validation.classes
        else []
    )
    metrics: list[Any] = [
        Finding(title="Drifted rates", value=drifted, widgets=_headline(record), tests=[eq(0)]),
        Finding(
            title="Worse fit to validation",
            value=whole.fit_worse,
            widgets=fit,
            tests=[eq(0)],
        ),
    ]
    found = {
        name: coarsened(baseline[name], current[name], reveal=raw_rows)
        for name in features
        if baseline is not None
        and name in baseline
        and name in current
        and len(current) * len(baseline)
    }
    skipped = {
        name: found[name].skipped if name in found else "there is no sample" for name in features
    }
    notes = []
    if any(skipped.values()):
        reasons = [pair for pair in skipped.items() if pair[1]]
        notes.append(table_data(column_names=["Feature", "Not compared, since"], data=reasons))
    if raw_rows:
        sample = current.sample(min(RAW_ROWS, len(current)), random_state=0)
        cells = [[one_line(str(cell), 80) for cell in cells] for cells in sample.to_numpy(object)]
        notes.append(table_data(title="Sample rows", column_names=list(sample), data=cells))
    found = {inert(name): feature for name, feature in found.items()}
    metrics += [metric for pair in found.items() for metric in _feature_metrics(*pair)]
    metrics += [Finding(title="Notes", value=0, widgets=notes, tests=[])]
    definition = DataDefinition(
        numerical_columns=[name for name, feature in found.items() if feature.is_numeric],
        categorical_columns=[name for name, feature in found.items() if not feature.is_numeric],
    )
    now, before = (
        Dataset.from_pandas(
            pd.DataFrame({n: getattr(f, side) for n, f in found.items()}), definition
        )
        for side in ("batch", "baseline")
    )
    page = Report(metrics, include_tests=True).run(now, before).get_html_str(as_iframe=False)
    # The data stands in a script element as JSON, where `</script>` in a value would end it.
    return _DATA_LINE.sub(lambda line: line[0].replace("<", r"\u003c"), page)


def _feature_metrics(name: str, feature: Feature) -> Iterator[Any]:
    if not feature.skipped:
        method = "wasserstein" if feature.is_numeric else "jensenshannon"
        yield ValueDrift(column=name, method=method, threshold=feature.threshold)
    if feature.baseline.hasnans or feature.batch.hasnans:
        margin = max(_LEAST_MISSING_CHANGE, 2 / math.sqrt(len(feature.batch)))
        yield MissingValueCount(column=name, tests=[], share_tests=[eq(Reference(absolute=margin))])


def _headline(record: Record) -> list[Any]:
    assert record.result
    best = (row := lead_row(record.result)).best
    counters = [
        CounterData(subject(row), percent(best.prevalence)),
        CounterData("95% interval", f"{percent(best.low)} to {percent(best.high)}"),
        CounterData(f"flagged share, of {best.rows:,} rows", percent(best.apparent)),
    ]
    lines = [standing(record), *causes(record.result), *warnings(record)]
    return [
        counter(title=f"Batch {record.batch}, scored by {record.model}", counters=counters),
        table_data(column_names=["Findings"], data=zip(lines)),
    ]


def _scores_against_validation(batch: Histogram, validation: Validation, row: SegmentResult) -> Any:
    """In bands of validation's ranks, so that scores piled in a narrow range still spread out."""
    classes, rate = validation.classes, row.estimate.prevalence
    assert classes
    steps = np.searchsorted(classes.ranks, np.arange(1, _SCORE_BANDS) / _SCORE_BANDS)
    edges = np.unique(classes.bins[np.clip(steps, 1, len(classes.bins) - 1)])

    def per_band(bins: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return np.bincount(np.searchsorted(edges, bins, "right"), shares, len(edges) + 1)

    mix = rate * classes.positive + (1 - rate) * classes.negative
    starts = [0.0, *bin_scores()[edges]]
    digits = next(n for n in range(2, 18) if len({f"{s:.{n}g}" for s in starts}) == len(starts))
    shares = pd.DataFrame(
        {
            f"validation's classes, mixed at {percent(rate)}": per_band(classes.bins, mix),
            "batch": per_band(batch.bins, batch.shares),
        },
        index=[f"from {start:.{digits}g}" for start in starts],
    )
    title = "Scores against validation: the bars match if only the rate has changed"
    figure = Figure(layout={"yaxis_tickformat": ".0%", "legend": {"orientation": "h", "y": 1.12}})
    for name, colour in zip(shares, ("#a9b1bd", BLUE), strict=True):
        heights = shares[name].round(5).tolist()
        figure.add_trace(Bar(x=list(shares.index), y=heights, name=name, marker_color=colour))
    return plotly_figure(title=title, figure=figure)
