"""What a run leaves in MLflow for people: the overview, a picture for each message, and reports."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING

import numpy as np

from prevops._alerts import ALARMS, Notification, RecordRef, order_of
from prevops._base import PrevopsError, digest, log
from prevops._config import Config
from prevops._models import answering
from prevops._monitor.guard import guarded
from prevops._monitor.measure import earlier_records, models_of, outdated, with_classes
from prevops._monitor.monitor import Monitor, now
from prevops._monitor.outputs.rescaled import rescalers
from prevops._notify import Message, compose, destinations, lead_of
from prevops._reports import lead_row, message_note, overview_note
from prevops._scan import read_rows
from prevops._sources import BatchRef
from prevops._store import (
    CHART,
    REPORT,
    SCORE_CHART,
    Record,
    address,
    create_message_run,
    describe,
    find_message_run,
    log_file,
    log_report,
    milliseconds,
    remove_report,
    reports_by_age,
    run_page,
    runs_page,
)

if TYPE_CHECKING:
    import pandas as pd

CHARTED_BATCHES = 90  # so that drawing costs the same after years
SAMPLE_ROWS = 10_000
BASELINE_BATCHES = 4
MAX_PER_RUN = 4  # catching up on a year must not take a report's time for every old alert
REPORT_EVERY = timedelta(hours=20)  # for the latest batch, where nothing alerts
_SHOWN_AS = {"score": "score (column)"}  # the report keeps that name for the model's score
_WITH_REPORT = (*ALARMS, "recovery")
_NOT_YET = b"<p>The Evidently report is being made. If this page stays, the run's log says why.</p>"
_REMOVED = (
    b"<p>This report was removed to save space, as report.keep asks. The chart is still here.</p>"
)
_PICTURE_TIME = timedelta(seconds=60)


def overview_links(monitor: Monitor) -> dict[str, str]:
    """Pages of the MLflow UI that show how things stand now, by label."""
    state, experiment = monitor.ledger.state, monitor.ledger.experiment_id
    if not state.overview or not state.valid:
        return {"Open in MLflow": runs_page(experiment)}
    found = {"Chart": run_page(experiment, state.overview, CHART)}
    if monitor.config.source.score and (latest := monitor.store.latest()) and latest.rescaled:
        found["Rescaled scores"] = run_page(experiment, state.overview, SCORE_CHART)
    if monitor.config.report.keep:
        found["Evidently report"] = run_page(experiment, state.overview, REPORT)
    return found


def addresses(monitor: Monitor, pages: Mapping[str, str]) -> dict[str, str]:
    return {label: address(monitor.config.mlflow, page) for label, page in pages.items()}


def summarise(monitor: Monitor) -> None:
    ledger = monitor.ledger
    latest = ledger.latest()
    for line in outdated(monitor.config, latest):
        log().warning(line)
    describe(
        ledger, lambda: overview_note(latest, ledger.state, now(), overview_links(monitor)), now()
    )


def log_charts(monitor: Monitor) -> None:
    from prevops._reports import score_chart

    ledger, state = monitor.ledger, monitor.ledger.state
    if not state.overview or not (latest := ledger.latest()):
        return
    log_file(ledger, state.overview, CHART, chart(monitor))
    if latest.histogram and latest.rescaled and not latest.rescaled.class_rates:
        shifts = rescalers(
            monitor.config, models_of(latest, monitor.find_model), latest.rescaled.rate
        )
        picture = score_chart(latest.batch, latest.histogram, shifts[latest.models[0].cell])
        log_file(ledger, state.overview, SCORE_CHART, picture)


def chart(monitor: Monitor, message: Message | None = None) -> bytes:
    """Of the rate that a message is about, or else of the one that leads the latest batch."""
    from prevops._reports import prevalence_chart

    config, state = monitor.config, monitor.store.state
    about = state.refs.get(message.lead.batch or "") if message else None
    end = state.place(about.batch, about.time) + CHARTED_BATCHES // 3 if about else len(state.valid)
    shown = state.valid[max(min(end, len(state.valid)) - CHARTED_BATCHES, 0) : end]
    invalid = [ref for ref in state.refs.values() if ref.status == "invalid"]
    records = monitor.store.read(sorted(shown + invalid[-10:], key=order_of)[-CHARTED_BATCHES:])
    latest = next((record.result for record in reversed(records) if record.result), None)
    key = (message and message.key) or (lead_row(latest).key if latest else None)
    title, subtitle = config.name, None
    if message:
        figures = [
            f"{name}: {value}" for name, value in message.facts.items() if "Mean" not in name
        ][:1]
        title, subtitle = (
            message.title,
            ". ".join([*figures, f"As it stood on {now():%Y-%m-%d at %H:%M} UTC."]),
        )
    return prevalence_chart(
        title,
        records,
        key=key,
        subtitle=subtitle,
        limits=config.drift.limits,
        alerted=state.alerted,
    )


def linked_message(monitor: Monitor, notifications: Sequence[Notification]) -> Message:
    """The message, with links to a run of its own. No fault in making that run holds it back."""
    config, ledger, state = monitor.config, monitor.ledger, monitor.ledger.state
    named = [state.refs[one.batch] for one in notifications if one.batch in state.refs]
    records = {record.batch: record for record in ledger.read(named)}
    lead = lead_of(notifications)
    ref = state.refs.get(lead.batch or "") if lead.kind in (*ALARMS, "recovery") else None
    earlier = earlier_records(ledger, ref.batch, ref.time) if ref else []
    message = compose(config, notifications, records, ledger.latest(), earlier)
    experiment, pages = ledger.experiment_id, {}
    if run_id := _message_run(monitor, message, records.get(lead.batch or "")):
        pages["Chart"] = run_page(experiment, run_id, CHART)
        if config.report.keep and lead.kind in _WITH_REPORT:
            pages["Evidently report"] = run_page(experiment, run_id, REPORT)
    return replace(message, links=addresses(monitor, pages | {"Status now": runs_page(experiment)}))


def _message_run(monitor: Monitor, message: Message, record: Record | None) -> str | None:
    ledger, lead = monitor.ledger, message.lead
    # A message about no batch, or a reminder, may come again with the same words on another day.
    day = None if record and lead.kind != "reminder" else f"{now():%Y-%m-%d}"
    key = digest([message.title, message.facts, message.causes, day])

    def find_or_create() -> str:
        if run := find_message_run(ledger, key):
            return run.info.run_id
        files = {CHART: chart(monitor, message)}
        files |= (
            {REPORT: _NOT_YET} if monitor.config.report.keep and lead.kind in _WITH_REPORT else {}
        )
        note = message_note(
            message.title, message.lines, now(), {"Status now": runs_page(ledger.experiment_id)}
        )
        start = milliseconds(record) + 1 if record else int(now().timestamp() * 1000)
        said = message.title.removeprefix(f"{monitor.config.name}: ")
        return create_message_run(
            ledger,
            key,
            f"{'ALERT' if lead.kind in ALARMS else 'Message'}: {said}",
            start,
            note,
            files,
        )

    if key not in monitor.message_runs:
        try:
            run_id = guarded(
                _PICTURE_TIME, "Drawing the message's chart", answering()(find_or_create)
            )
        except PrevopsError as error:
            log().warning("The message's chart failed. %s", error)
            run_id = None
        monitor.message_runs[key] = run_id
        if run_id and record and lead.kind in _WITH_REPORT:
            monitor.reports_due[run_id] = record
    return monitor.message_runs[key]


def log_reports(monitor: Monitor, batches: Mapping[str, BatchRef]) -> None:
    """One for each alert's run, and now and then the latest batch's for the overview."""
    config, ledger, state = monitor.config, monitor.ledger, monitor.ledger.state
    if not destinations(config):  # then nothing else has made the alerts' runs
        for alarm in [one for one in ledger.raised if one.kind in ALARMS][-MAX_PER_RUN:]:
            linked_message(monitor, [alarm])
    if not config.report.keep:
        return
    made, due = reports_by_age(ledger), dict(list(monitor.reports_due.items())[-MAX_PER_RUN:])
    if state.overview and (latest := ledger.latest()):
        last = made.get(state.overview)
        if due or not last or now() - last > REPORT_EVERY or monitor.is_backfill:
            due[state.overview] = latest
    pages: dict[str, str] = {}
    for run_id, record in due.items():
        if record.result and record.batch in batches:
            pages[record.batch] = pages.get(record.batch) or _report(monitor, record, batches)
            log_report(ledger, run_id, pages[record.batch], now())
    kept = (
        [run_id for run_id in reports_by_age(ledger) if run_id != state.overview] if pages else []
    )
    for run_id in kept[config.report.keep :]:
        remove_report(ledger, run_id, _REMOVED)


def _report(monitor: Monitor, record: Record, batches: Mapping[str, BatchRef]) -> str:
    from prevops._reports import evidently_report

    config, ref = monitor.config, monitor.store.state.refs[record.batch]
    validation = monitor.find_model(record.models[0].uri, None).validation
    config = config.model_copy(update={"source": with_classes(config.source, validation)})
    baseline = _baseline(monitor, batches, ref) if config.report.features else []
    return evidently_report(
        record,
        validation,
        _sample(config, [batches[record.batch]]),
        _sample(config, baseline) if baseline else None,
        [_SHOWN_AS.get(name, name) for name in config.report.features],
        raw_rows=config.report.raw_rows,
    )


def _baseline(
    monitor: Monitor, batches: Mapping[str, BatchRef], current: RecordRef
) -> list[BatchRef]:
    """The earliest batches, since the last accept, that did not drift and are still there."""
    state = monitor.ledger.state
    before = state.valid[: state.place(current.batch, current.time)]
    start = max((n for n, ref in enumerate(before) if ref.accepted), default=0)
    usable = [f for f in before[start:] if f.status != "drifted" and f.batch in batches]
    usable = usable[: max(monitor.config.drift.baseline_batches, BASELINE_BATCHES)]
    spread = usable[:: max(1, len(usable) // BASELINE_BATCHES - 1)][:BASELINE_BATCHES]
    return [batches[ref.batch] for ref in spread]


def _sample(config: Config, batches: Sequence[BatchRef]) -> "pd.DataFrame":
    import pandas as pd

    size = SAMPLE_ROWS // len(batches)
    samples = [read_rows(config.source, b, config.report.features, sample=size) for b in batches]
    frames = [
        rows.table.to_pandas()
        .rename(columns=_SHOWN_AS)
        .assign(score=np.atleast_2d(rows.scores.T).max(axis=0))
        for rows in samples
    ]
    return pd.concat(frames, ignore_index=True)
