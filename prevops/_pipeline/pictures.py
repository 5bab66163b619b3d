"""The charts that go to MLflow and Slack."""

from prevops._core.record import Record
from prevops._core.state import order_of
from prevops._pipeline import measure
from prevops._pipeline.monitor import Monitor
from prevops._tracking.artifacts import CHART, SCORE_CHART, log_file
from prevops._tracking.records import latest_record, read_records

CHARTED_BATCHES = 90  # so that drawing costs the same after years


def chart(monitor: Monitor) -> bytes:
    from prevops._reports.chart import prevalence_chart

    config, state = monitor.config, monitor.ledger.state
    shown = state.valid[-CHARTED_BATCHES:]
    invalid = [filed for filed in state.filed.values() if filed.status == "invalid"]
    latest = sorted(shown + invalid, key=order_of)[-CHARTED_BATCHES:]
    records = read_records(monitor.ledger, latest)
    return prevalence_chart(config.name, records, limits=config.drift.limits, alerted=state.alerted)


def log_charts(monitor: Monitor) -> None:
    ledger, state = monitor.ledger, monitor.ledger.state
    if not state.timeline or not state.valid:
        return
    log_file(ledger, state.timeline, CHART, chart(monitor))
    latest = latest_record(ledger)
    if latest and (scores := _score_chart(monitor, latest)):
        log_file(ledger, state.timeline, SCORE_CHART, scores)


def _score_chart(monitor: Monitor, record: Record) -> bytes | None:
    from prevops._reports.score_chart import score_chart

    if not record.histogram or not record.rescaled:
        return None
    models = measure.models_of(record, monitor.find_model)
    shifts = measure.rescalers(monitor.config, models, record.rescaled.rate)
    return score_chart(record.batch, record.histogram, shifts[record.models[0].cell])
