"""One run of a monitor in MLflow: record, update the timeline, notify, report."""

from collections.abc import Callable
from functools import partial
from typing import Any

from prevops._alerts import State
from prevops._base import (
    MlflowDown,
    MlflowRefused,
    PrevopsError,
    TimedOut,
    Unexpected,
    log,
    timed_out,
)
from prevops._config import Config
from prevops._models import answering, connect, model_finder
from prevops._monitor.backfill import BatchRange
from prevops._monitor.guard import guarded
from prevops._monitor.loop import Outcome, Step, Steps, directly, outcome_of, record_batches
from prevops._monitor.monitor import Monitor, monitor_on, now
from prevops._monitor.outputs.notify import notify, notify_of_reports, notify_without_ledger
from prevops._monitor.outputs.reports import (
    addresses,
    log_charts,
    log_reports,
    overview_links,
    summarise,
)
from prevops._reports import batch_note
from prevops._sources import BatchRef, Listing
from prevops._store import Ledger, MemoryStore, open_ledger, runs_page, settle_all, update_timeline

# Runs a named piece of work and returns its result. It may call the work again after a fault.


def run_once(config: Config, step: Step = directly, backfill: BatchRange | None = None) -> Outcome:
    """Record what is new and send what is due. A backfill records its range and sends nothing."""
    attempt = _steps(config, step)
    monitor: Monitor | None = attempt("open", partial(open_monitor, config), PrevopsError)
    if monitor:
        _work_through(monitor, attempt, backfill)
    outcome = outcome_of(monitor, attempt)
    if monitor:
        outcome.links = addresses(
            monitor,
            overview_links(monitor)
            if outcome.records and not attempt.errors
            else {"Open in MLflow": runs_page(monitor.ledger.experiment_id)},
        )
    if attempt.cut_off and not backfill:
        state = monitor.store.state if monitor else State()
        tell = partial(notify_without_ledger, config, attempt.cut_off, state, outcome.notifications)
        warn_on_failure(config, "Sending a message", tell)
    return outcome


def dry_run(config: Config) -> Outcome:
    """Go through every batch as a new monitor would, and write and send nothing."""
    config = config.model_copy(
        update={"rescaled": config.rescaled.model_copy(update={"path": None})}
    )
    find_model = model_finder(connect(config.mlflow.tracking_uri), config.model)
    monitor = monitor_on(config, MemoryStore(), find_model)
    attempt = _steps(config, directly)
    record_batches(monitor, attempt)
    return outcome_of(monitor, attempt)


def open_monitor(config: Config) -> Monitor:
    """Creates the store, the experiment and the ledger where they do not exist yet."""
    client = connect(config.mlflow.tracking_uri, create=True)
    with answering():
        return monitor_of(config, open_ledger(client, config.name))


def monitor_of(config: Config, ledger: Ledger) -> Monitor:
    ledger.describe = batch_note
    find_model = model_finder(ledger.client, config.model)
    return monitor_on(config, ledger, find_model)


def _steps(config: Config, step: Step) -> Steps:
    return Steps(config, step, answering)


def _work_through(monitor: Monitor, attempt: Steps, backfill: BatchRange | None) -> None:
    found = record_batches(monitor, attempt, backfill)
    if found and found.ready:
        _log_gone(monitor.store.state, found)
    redrawn = attempt("update timeline", partial(_update_timeline, monitor), MlflowDown | TimedOut)
    if not backfill:
        overdue = dict(found.problems) if found else None
        tell = partial(notify, monitor, next(iter(attempt.errors), None), overdue)
        attempt("notify", tell, MlflowDown | MlflowRefused | TimedOut | Unexpected)
    batches = {batch.name: batch for batch in found.ready} if found else {}
    attempt("report", partial(_report, monitor, batches, bool(redrawn)))


def _log_gone(state: State, found: Listing) -> None:
    """Batches before the first that is listed have merely expired."""
    listed = {batch.name for batch in found.ready} | dict(found.waiting).keys()
    since = state.valid[state.place(found.ready[0].name, found.ready[0].time) :]
    for name in [ref.batch for ref in since if ref.batch not in listed][-5:]:
        log().info("Batch %s is no longer in the source. Its record is kept.", name)


def _update_timeline(monitor: Monitor) -> bool:
    was_behind = update_timeline(monitor.ledger, now())
    settle_all(monitor.ledger)  # last, since a new timeline makes any draft of one a loser
    return was_behind


def _report(monitor: Monitor, batches: dict[str, BatchRef], redrawn: bool) -> None:
    """Nothing here can fail a run: its records and its messages are out already."""
    config, overview = monitor.config, monitor.store.state.overview
    failures = [warn_on_failure(config, "The summary", partial(summarise, monitor))]
    if not (
        redrawn
        or monitor.recorded
        or monitor.reports_due
        or overview != monitor.store.state.overview
    ):
        return
    parts = {
        "The chart": partial(log_charts, monitor),
        "The Evidently report": partial(log_reports, monitor, batches),
    }
    for what, work in parts.items():
        if timed_out(failures[-1]):
            return
        failures.append(warn_on_failure(config, what, work))
    refusal = next((one for one in failures if isinstance(one, MlflowDown | MlflowRefused)), None)
    if monitor.recorded and not monitor.is_backfill:
        warn_on_failure(config, "Sending a message", partial(notify_of_reports, monitor, refusal))


def warn_on_failure(config: Config, what: str, work: Callable[[], Any]) -> PrevopsError | None:
    try:
        guarded(config.timeout, what, answering()(work))
    except PrevopsError as error:
        log().warning("%s failed. %s", what, error)
        return error
    return None
