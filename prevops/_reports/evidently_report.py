"""One batch's Evidently report: its prevalence, its scores against validation, and its features.

Evidently's own column widgets show single values and do not escape them, so the page is put
together from its plain widgets, and holds only shares unless raw rows are asked for.
"""

import html
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from evidently.core.metric_types import (
    MetricConfig,
    MetricTestResult,
    metric_tests_widget,
    render_widgets,
)
from evidently.core.report import metric_tests_stats
from evidently.legacy.model.widget import BaseWidgetInfo
from evidently.legacy.renderers.html_widgets import (
    CounterData,
    WidgetSize,
    counter,
    group_widget,
    plotly_figure,
    table_data,
)
from evidently.legacy.tests.base_test import TestStatus
from plotly.graph_objects import Bar, Figure

from prevops._core.evidence import Evidence
from prevops._core.histogram import Histogram, bin_scores
from prevops._core.judgement import Row
from prevops._core.record import Record
from prevops._reports.canvas import BLUE, one_line
from prevops._reports.feature_drift import FeatureDrift, feature_drift
from prevops._reports.words import causes, percent

RAW_ROWS = 100
_SCORE_BANDS = 12
_GREY = "#a9b1bd"
_DATA_LINE = re.compile(r"^ *var (?:additional_graphs_)?metric_\w+ = .*$", re.MULTILINE)


def evidently_report(
    record: Record,
    evidence: Evidence,
    current: pd.DataFrame,
    baseline: pd.DataFrame | None,
    features: Sequence[str],
    *,
    raw_rows: bool = False,
) -> str:
    """The page of a valid batch. The frames are samples, with a "score" column and the features."""
    assert record.judgement and record.histogram
    row = record.judgement.whole
    widgets = _headline(record, row)
    if segments := causes(record.judgement):
        widgets.append(table_data(column_names=["Segments"], data=zip(segments)))
    tests = [_prevalence_test(row), _fit_test(row)]
    if evidence.classes:
        widgets.append(_scores_against_validation(record.histogram, evidence, row))

    if baseline is not None:
        drifts = [
            feature_drift(name, baseline, current, reveal=raw_rows)
            for name in dict.fromkeys(features)
            if name != "score"
        ]
        drifts.sort(key=lambda drift: (drift.drifted, drift.size), reverse=True)
        tests += map(_feature_test, drifts)
        # Scores move whenever the rate does, so they are shown but not tested.
        scores = feature_drift("score", baseline, current, reveal=True)
        widgets += _features(drifts, len(current), len(baseline))
        widgets += _distributions([*drifts, scores])
    elif features:
        note = "There is no baseline sample yet, so the features were not compared."
        widgets.append(table_data(column_names=["Features"], data=[[note]]))

    if raw_rows:
        sample = current.sample(min(RAW_ROWS, len(current)), random_state=0)
        cells = [[one_line(str(cell), 80) for cell in cells] for cells in sample.to_numpy(object)]
        widgets.append(table_data(title="Sample rows", column_names=list(sample), data=cells))

    page = render_widgets(
        [
            group_widget(title="", widgets=widgets),
            metric_tests_stats(tests),
            metric_tests_widget(tests),
        ]
    )
    # The data stands in a script element as JSON, where `</script>` in a value would end it.
    return _DATA_LINE.sub(lambda line: line[0].replace("<", r"\u003c"), page)


def _headline(record: Record, row: Row) -> list[BaseWidgetInfo]:
    best = row.best
    counters = [
        CounterData(
            f"{'audited' if best is row.audited else 'adjusted'} prevalence",
            percent(best.prevalence),
        ),
        CounterData("95% interval", f"{percent(best.low)} to {percent(best.high)}"),
        CounterData(f"flagged, of {best.rows:,} rows", percent(best.apparent)),
        CounterData(_expected(row) or "status", row.status),
    ]
    widgets = [counter(title=f"Batch {record.batch}, scored by {record.model}", counters=counters)]
    if warnings := dict.fromkeys([*row.estimate.warnings, *record.warnings]):
        widgets.append(table_data(column_names=["Warnings"], data=zip(warnings)))
    return widgets


def _expected(row: Row) -> str:
    if not row.expected:
        return ""
    return f"expected {percent(row.expected.low)} to {percent(row.expected.high)}"


def _scores_against_validation(batch: Histogram, evidence: Evidence, row: Row) -> BaseWidgetInfo:
    """In bands of validation's ranks, so that scores piled in a narrow range still spread out."""
    classes, rate = evidence.classes, row.estimate.prevalence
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
            "batch": per_band(batch.bins, batch.counts / batch.rows),
        },
        index=[f"from {start:.{digits}g}" for start in starts],
    )
    title = "Scores against validation: the bars match if only the rate has changed"
    return plotly_figure(title=title, figure=_bars(shares))


def _features(drifts: list[FeatureDrift], rows: int, baseline_rows: int) -> list[BaseWidgetInfo]:
    if not drifts:
        return []
    table = table_data(
        title=f"Feature drift: {rows:,} sampled rows against {baseline_rows:,} of the baseline",
        column_names=["Feature", "Verdict", "Distance", "Empty in baseline", "Empty in batch"],
        data=[
            [drift.name, _verdict(drift), _distance(drift), *_missing(drift)] for drift in drifts
        ],
    )
    return [table]


def _verdict(drift: FeatureDrift) -> str:
    if drift.drifted:
        return "drifted" if drift.distance >= drift.threshold else "drifted: empty cells"
    return "not compared" if drift.skipped else "no drift"


def _distance(drift: FeatureDrift) -> str:
    return drift.skipped or f"{drift.distance:.2f}, limit {drift.threshold:.2f}: {drift.method}"


def _missing(drift: FeatureDrift) -> list[str]:
    return [f"{share:.1%}" for share in drift.missing] if drift.missing else ["", ""]


def _distributions(drifts: list[FeatureDrift]) -> list[BaseWidgetInfo]:
    return [
        plotly_figure(title=drift.name, figure=_bars(drift.shares), size=WidgetSize.HALF)
        for drift in drifts
        if drift.shares is not None
    ]


def _bars(shares: pd.DataFrame) -> Figure:
    figure = Figure()
    figure.update_layout(yaxis_tickformat=".0%", legend_orientation="h", legend_y=1.12)
    figure.update_layout(margin={"l": 50, "r": 20, "t": 40, "b": 40})
    places = shares.index.tolist()
    if not pd.api.types.is_numeric_dtype(shares.index):
        # Plotly reads tags in its labels, and would put 007 on an axis of numbers.
        labels = [html.escape(one_line(label, 30), quote=False) for label in places]
        places = list(range(len(labels)))
        figure.update_xaxes(tickvals=places, ticktext=labels, automargin=True)
    for name, colour in zip(shares, (_GREY, BLUE), strict=True):
        heights = shares[name].round(5).tolist()
        hover = "%{y:.2%}<extra></extra>"
        figure.add_trace(
            Bar(x=places, y=heights, name=name, marker_color=colour, hovertemplate=hover)
        )
    return figure


def _prevalence_test(row: Row) -> MetricTestResult:
    said = f"{percent(row.best.prevalence)} is truly positive, and the status is {row.status}"
    said += f"; {_expected(row)}." if row.expected else "."
    if change := row.change:
        against = "the normal" if change.rule == "baseline" else "the limit of"
        said += (
            f" It has been {percent(change.rate)} since {change.since}, against {against} "
            f"{percent(change.reference)}."
        )
    passed = {"stable": True, "drifted": False}.get(row.status)
    return _test("Adjusted prevalence is as expected", said, passed)


def _fit_test(row: Row) -> MetricTestResult:
    said = {
        True: "The batch looks like a mix of validation's two classes.",
        False: "No mix of validation's classes gives this batch: the model or its inputs changed.",
        None: "It could not be tested.",
    }
    return _test("Scores fit validation", said[row.estimate.fits], row.estimate.fits)


def _feature_test(drift: FeatureDrift) -> MetricTestResult:
    passed = None if drift.skipped and not drift.drifted else not drift.drifted
    said = f"{_verdict(drift).capitalize()}; {_distance(drift)}."
    return _test(f"No drift in {drift.name}", said, passed)


def _test(name: str, description: str, passed: bool | None) -> MetricTestResult:
    statuses = {True: TestStatus.SUCCESS, False: TestStatus.FAIL, None: TestStatus.WARNING}
    return MetricTestResult(
        id="prevops",
        name=name,
        description=re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", description),  # it is read as Markdown
        metric_config=MetricConfig(metric_id=name, params={}),
        test_config={},
        status=statuses[passed],
    )
