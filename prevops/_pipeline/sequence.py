"""The one sequence of steps, used by the flows, the CLI and `prevops.run` alike."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from prevops._batches.find import Batch, find_batches
from prevops._batches.labels import label_stamps
from prevops._batches.rewrite import check_output
from prevops._config.monitor import Config
from prevops._config.secrets import without_secrets
from prevops._core.alerts import ALARMS, Notice
from prevops._core.errors import InvalidBatch, PrevopsError
from prevops._core.record import Record
from prevops._pipeline.batch_range import BatchRange
from prevops._pipeline.intake import needs_work, take_in
from prevops._pipeline.measure import outdated
from prevops._pipeline.monitor import Monitor, addresses, now, open_monitor, pages
from prevops._pipeline.notify import notify, notify_without_mlflow
from prevops._pipeline.pictures import log_charts
from prevops._pipeline.reports import log_reports
from prevops._reports.markdown import timeline_note
from prevops._reports.remarks import remarks
from prevops._tracking.client import MlflowDown, answering, timed_out
from prevops._tracking.drafts import settle_all
from prevops._tracking.records import latest_record
from prevops._tracking.timeline import describe, update_timeline

log = logging.getLogger("prevops")
_BATCHES_PER_STEP = 30  # when catching up: a Prefect task costs as much as a small batch does

# Runs a named piece of work and returns its result. It may call the work again after a fault.
Step = Callable[[str, Callable[[], Any]], Any]


@dataclass
class Outcome:
    records: list[Record] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    error: PrevopsError | None = None  # callers show what was recorded, then raise this

    @property
    def alerted(self) -> set[str]:
        return {n.batch for n in self.notices if n.batch and n.kind in ALARMS}


def directly(name: str, work: Callable[[], Any]) -> Any:
    return work()


def run_once(config: Config, step: Step = directly, backfill: BatchRange | None = None) -> Outcome:
    """Record what is new and send what is owed. A backfill records its range and sends nothing."""
    errors: list[PrevopsError] = []

    def attempt(name: str, work: Callable[[], Any]) -> Any:
        if any(isinstance(error, MlflowDown) for error in errors):
            return None
        try:
            return step(name, partial(_guarded, work))
        except PrevopsError as error:
            errors.append(error)
            return None

    monitor: Monitor | None = attempt("open", partial(open_monitor, config))
    outcome = Outcome()
    if monitor:
        outcome = _work_through(monitor, attempt, errors, backfill)
    cut_off = next((e for e in errors if not monitor or isinstance(e, MlflowDown)), None)
    if cut_off and not backfill:
        _warn_on_failure("Telling Slack", partial(notify_without_mlflow, config, cut_off))
    for later in errors[1:]:
        log.error("%s", later)
    outcome.error = errors[0] if errors else invalid_batches(outcome.records)
    return outcome


def _work_through(
    monitor: Monitor, attempt: Step, errors: list[PrevopsError], backfill: BatchRange | None
) -> Outcome:
    batches, labels = attempt("find batches", partial(_find, monitor.config)) or ({}, {})
    due = [
        batch
        for batch in batches.values()
        if (
            backfill.holds(batch)
            if backfill
            else needs_work(monitor, batch, labels.get(batch.name))
        )
    ]
    if backfill and batches and not due:
        log.warning("No batch lies in that range.")
    size = 1 if len(due) <= _BATCHES_PER_STEP else _BATCHES_PER_STEP
    for group in (due[at : at + size] for at in range(0, len(due), size)):
        name = f"record {group[0].name}" + (f" to {group[-1].name}" if group[1:] else "")
        attempt(name, partial(_record, monitor, group, labels, backfill is not None))
        if errors:
            break  # later batches are judged from this one
    redrawn = attempt("update timeline", partial(_update_timeline, monitor))
    if not backfill:
        attempt("notify", partial(notify, monitor, errors[0] if errors else None))
    attempt("report", partial(_report, monitor, {} if backfill else batches, bool(redrawn)))
    records = list(monitor.recorded.values())
    links = addresses(monitor, records[-1].batch if records else None)
    return Outcome(records, monitor.raised, links)


def _find(config: Config) -> tuple[dict[str, Batch], dict[str, str]]:
    if config.rescaled.path:
        check_output(config.source, config.rescaled.path)
    listing = find_batches(config.source, now())
    for name, reason in listing.waiting[-5:]:
        log.info("Batch %s waits: %s", name, reason)
    if not listing.ready and not listing.waiting:
        log.warning("No batch matches %s.", config.source.path or config.source.table)
    labels = label_stamps(config.labels) if config.labels else {}
    return {batch.name: batch for batch in listing.ready}, labels


def _record(monitor: Monitor, group: list[Batch], labels: dict[str, str], backfill: bool) -> None:
    for batch in group:
        take_in(monitor, batch, labels.get(batch.name), backfill=backfill)


def _update_timeline(monitor: Monitor) -> bool:
    was_behind = update_timeline(monitor.ledger, now())
    settle_all(monitor.ledger)  # last, since a new timeline makes any draft of one a loser
    return was_behind


def _report(monitor: Monitor, batches: dict[str, Batch], redrawn: bool) -> None:
    parts = {"The summary": partial(summarise, monitor)}
    if redrawn or monitor.recorded:
        parts["The chart"] = partial(log_charts, monitor)
    if batches and monitor.recorded:
        parts["The Evidently report"] = partial(log_reports, monitor, batches)
    for what, work in parts.items():
        failure = _warn_on_failure(what, work)
        if failure and timed_out(failure):
            return


def summarise(monitor: Monitor) -> None:
    ledger, state = monitor.ledger, monitor.ledger.state
    latest = latest_record(ledger)
    for line in outdated(monitor.config, latest):
        log.warning(line)
    links = pages(monitor, latest.batch if latest else None)
    describe(ledger, timeline_note(latest, remarks(state, now()), links))


def _warn_on_failure(what: str, work: Callable[[], Any]) -> PrevopsError | None:
    try:
        _guarded(work)
    except PrevopsError as error:
        log.warning("%s failed. %s", what, error)
        return error
    return None


def _guarded(work: Callable[[], Any]) -> Any:
    """Only a PrevopsError gets out, so that no other library's error can carry a secret."""
    try:
        with answering():
            return work()
    except PrevopsError:
        raise
    except Exception as error:
        raise without_secrets(error) from None


def invalid_batches(records: list[Record]) -> InvalidBatch | None:
    problems = [record.problem for record in records if record.problem]
    if not problems:
        return None
    more = f" {len(problems) - 1} more batches are invalid." if len(problems) > 1 else ""
    return InvalidBatch(f"{problems[0]}{more}")
