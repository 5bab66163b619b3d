"""What a run leaves in MLflow for people: a summary, charts and Evidently reports."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from prevops._alerts import RecordRef, State, order_of
from prevops._base import log
from prevops._config import Config
from prevops._monitor.measure import models_of, outdated
from prevops._monitor.monitor import Monitor, now
from prevops._monitor.rescaled import rescalers
from prevops._reports import remarks, timeline_note
from prevops._scan import read_rows
from prevops._sources import BatchRef
from prevops._store import (
    CHART,
    REPORT,
    SCORE_CHART,
    Record,
    describe,
    links,
    log_file,
    log_report,
    remove_report,
    runs_with_reports,
)

if TYPE_CHECKING:
    import pandas as pd

SAMPLE_ROWS = 10_000
BASELINE_BATCHES = 4
MAX_PER_RUN = 4  # catching up on a year must not take a report's time for every old alert
_SHOWN_AS = {"score": "score (column)"}  # the report keeps that name for the model's score
CHARTED_BATCHES = 90  # so that drawing costs the same after years


def log_reports(monitor: Monitor, batches: Mapping[str, BatchRef]) -> None:
    config, ledger = monitor.config, monitor.ledger
    worthy = _worthy(ledger.state, config.report.keep)
    recorded = monitor.recorded
    due = [filed for filed in worthy if filed.batch in recorded][:MAX_PER_RUN]
    for filed in due:
        from prevops._reports import evidently_report

        record = recorded[filed.batch]
        baseline = _baseline(monitor, batches, filed) if config.report.features else []
        html = evidently_report(
            record,
            monitor.find_model(record.models[0].uri, None).validation,
            _sample(config, [batches[filed.batch]]),
            _sample(config, baseline) if baseline else None,
            [_SHOWN_AS.get(name, name) for name in config.report.features],
            raw_rows=config.report.raw_rows,
        )
        log_report(ledger, filed.run, html)
    unworthy = set(ledger.state.runs.values()) - {filed.run for filed in worthy}
    for run in runs_with_reports(ledger):
        if run.info.run_id in unworthy:
            remove_report(ledger, run)


def _worthy(state: State, keep: int) -> list[RecordRef]:
    """The latest batch, then those that alerted, newest first."""
    alerted = [filed for filed in state.valid[:-1] if filed.batch in state.alerted]
    return [*state.valid[-1:], *reversed(alerted)][:keep]


def _baseline(
    monitor: Monitor, batches: Mapping[str, BatchRef], current: RecordRef
) -> list[BatchRef]:
    """The earliest batches, since the last accept, that did not drift and are still there."""
    state = monitor.ledger.state
    before = state.valid[: state.place(current.batch, current.time)]
    start = max((n for n, filed in enumerate(before) if filed.accepted), default=0)
    usable = [f for f in before[start:] if f.status != "drifted" and f.batch in batches]
    usable = usable[: max(monitor.config.drift.baseline_batches, BASELINE_BATCHES)]
    spread = usable[:: max(1, len(usable) // BASELINE_BATCHES - 1)][:BASELINE_BATCHES]
    return [batches[filed.batch] for filed in spread]


def _sample(config: Config, batches: Sequence[BatchRef]) -> "pd.DataFrame":
    import pandas as pd

    size = SAMPLE_ROWS // len(batches)
    samples = [read_rows(config.source, b, config.report.features, sample=size) for b in batches]
    frames = [
        rows.table.to_pandas().rename(columns=_SHOWN_AS).assign(score=rows.scores)
        for rows in samples
    ]
    return pd.concat(frames, ignore_index=True)


def pages(monitor: Monitor, batch: str | None = None) -> dict[str, str]:
    """Pages of the MLflow UI that are worth a link, by label."""
    ledger = monitor.ledger
    state, experiment = ledger.state, ledger.experiment_id
    if not state.timeline or not state.valid:
        return {"Open in MLflow": links.runs_page(experiment)}
    audited = any(filed.labels for filed in state.valid)
    found = {
        "Chart in MLflow": links.chart_page(experiment, state.timeline, audited=audited),
        "Picture": links.run_page(experiment, state.timeline, CHART),
    }
    if filed := state.filed.get(batch or ""):
        found["Batch"] = links.run_page(experiment, filed.run)
        if monitor.config.report.keep and (filed == state.valid[-1] or batch in state.alerted):
            found["Evidently report"] = links.run_page(experiment, filed.run, REPORT)
    return found


def addresses(monitor: Monitor, batch: str | None = None) -> dict[str, str]:
    """The same pages, for use outside MLflow."""
    ui = links.ui_address(monitor.config.mlflow)
    return {label: ui + page for label, page in pages(monitor, batch).items()}


def summarise(monitor: Monitor) -> None:
    ledger, state = monitor.ledger, monitor.ledger.state
    latest = ledger.latest()
    for line in outdated(monitor.config, latest):
        log().warning(line)
    links = pages(monitor, latest.batch if latest else None)
    describe(ledger, timeline_note(latest, remarks(state, now()), links))


def chart(monitor: Monitor) -> bytes:
    from prevops._reports import prevalence_chart

    config, state = monitor.config, monitor.ledger.state
    shown = state.valid[-CHARTED_BATCHES:]
    invalid = [filed for filed in state.filed.values() if filed.status == "invalid"]
    latest = sorted(shown + invalid, key=order_of)[-CHARTED_BATCHES:]
    records = monitor.ledger.read(latest)
    return prevalence_chart(config.name, records, limits=config.drift.limits, alerted=state.alerted)


def log_charts(monitor: Monitor) -> None:
    ledger, state = monitor.ledger, monitor.ledger.state
    if not state.timeline or not state.valid:
        return
    log_file(ledger, state.timeline, CHART, chart(monitor))
    latest = ledger.latest()
    if latest and (scores := _score_chart(monitor, latest)):
        log_file(ledger, state.timeline, SCORE_CHART, scores)


def _score_chart(monitor: Monitor, record: Record) -> bytes | None:
    from prevops._reports import score_chart

    if not record.histogram or not record.rescaled:
        return None
    models = models_of(record, monitor.find_model)
    shifts = rescalers(monitor.config, models, record.rescaled.rate)
    return score_chart(record.batch, record.histogram, shifts[record.models[0].cell])
