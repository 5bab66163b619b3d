"""The one sequence of steps, used by the flows, the CLI and `prevops.run` alike."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from prevops._batches.find import Batch, Listing, find_batches
from prevops._batches.labels import label_stamps
from prevops._batches.rewrite import check_output
from prevops._config.monitor import Config
from prevops._core.alerts import ALARMS, Notice
from prevops._core.entry import READ_LAST
from prevops._core.errors import (
    InvalidBatch,
    PrevopsError,
    TimedOut,
    Unavailable,
    Unexpected,
    timed_out,
)
from prevops._core.record import Record
from prevops._core.state import State
from prevops._pipeline.batch_range import BatchRange
from prevops._pipeline.guard import guarded
from prevops._pipeline.intake import needs_work, take_in
from prevops._pipeline.measure import outdated
from prevops._pipeline.monitor import Monitor, addresses, now, open_monitor, pages
from prevops._pipeline.notify import notify, notify_of_reports, notify_without_ledger
from prevops._pipeline.origin import OtherSource, claim_source, location
from prevops._pipeline.pictures import log_charts
from prevops._pipeline.reports import log_reports
from prevops._reports.markdown import timeline_note
from prevops._reports.remarks import remarks
from prevops._tracking.client import MlflowDown, MlflowRefused, answering
from prevops._tracking.drafts import settle_all
from prevops._tracking.records import latest_record
from prevops._tracking.timeline import describe, update_timeline

log = logging.getLogger("prevops")
_LOGGED_ERRORS = 10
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


@dataclass
class _Steps:
    """Runs the steps of one run, and keeps what went wrong."""

    config: Config
    step: Step
    errors: list[PrevopsError] = field(default_factory=list)
    cut_off: PrevopsError | None = None  # why the ledger is of no further use

    def __call__(
        self, name: str, work: Callable[[], Any], fatal: Any = MlflowDown | OtherSource
    ) -> Any:
        if self.cut_off:
            return None
        try:
            return self.step(name, partial(_guarded, self.config, f'The step "{name}"', work))
        except PrevopsError as error:
            self.errors.append(error)
            if isinstance(error, fatal):
                self.cut_off = error
            return None


def run_once(config: Config, step: Step = directly, backfill: BatchRange | None = None) -> Outcome:
    """Record what is new and send what is owed. A backfill records its range and sends nothing."""
    attempt = _Steps(config, step)
    monitor: Monitor | None = attempt("open", partial(open_monitor, config), PrevopsError)
    outcome, problems = Outcome(), []
    if monitor:
        outcome = _work_through(monitor, attempt, backfill)
        problems = [*monitor.unread.values(), *monitor.problems, *monitor.copies.failed.values()]
    if attempt.cut_off and not backfill:
        state = monitor.ledger.state if monitor else State()
        tell = partial(notify_without_ledger, config, attempt.cut_off, state, outcome.notices)
        _warn_on_failure(config, "Telling Slack", tell)
    errors = [*attempt.errors, *problems]
    for later in errors[1:_LOGGED_ERRORS]:
        log.error("%s", later)
    outcome.error = errors[0] if errors else invalid_batches(outcome.records)
    return outcome


def _work_through(monitor: Monitor, attempt: _Steps, backfill: BatchRange | None) -> Outcome:
    config = monitor.config
    monitor.chosen_model = backfill.model if backfill else None
    found: Listing = attempt("find batches", partial(_find, monitor)) or Listing(())
    batches = {batch.name: batch for batch in found.ready}
    labels = {}
    if config.labels and batches:
        labels = attempt("find labels", partial(label_stamps, config.labels)) or {}
    due = _due(monitor, batches, labels, backfill)
    size = 1 if len(due) <= _BATCHES_PER_STEP else _BATCHES_PER_STEP
    failed_before = len(attempt.errors)
    for group in (due[at : at + size] for at in range(0, len(due), size)):
        name = f"record {group[0].name}" + (f" to {group[-1].name}" if group[1:] else "")
        attempt(name, partial(_record, monitor, group, batches, labels, backfill is not None))
        if attempt.errors[failed_before:]:
            break  # later batches are judged from this one
    if len(due) > 1 and all(b.name in monitor.unread for b in (*due, found.ready[-1])):
        attempt.errors.append(
            Unavailable(f"No batch could be read. {monitor.unread[due[-1].name]}")
        )
    redrawn = attempt("update timeline", partial(_update_timeline, monitor), MlflowDown | TimedOut)
    if not backfill:
        tell = partial(notify, monitor, next(iter(attempt.errors), None), {})
        attempt("notify", tell, MlflowDown | MlflowRefused | TimedOut | Unexpected)
    attempt("report", partial(_report, monitor, None if backfill else batches, bool(redrawn)))
    records = list(monitor.recorded.values())
    links = addresses(monitor, records[-1].batch if records else None)
    return Outcome(records, monitor.ledger.raised, links)


def listing(config: Config) -> Listing:
    return find_batches(config.source, now())


def _find(monitor: Monitor) -> Listing:
    config, state = monitor.config, monitor.ledger.state
    if config.rescaled.path:
        check_output(config.source, config.rescaled.path)
    found = listing(config)
    for name, reason in found.waiting[-5:]:
        log.info("Batch %s waits: %s", name, reason)
    if not found.ready and not found.waiting:
        log.warning("No batch matches %s.", config.source.path or config.source.table)
    monitor.location = location(config.source)
    moved = state.source not in (None, monitor.location)
    if moved and state.valid and state.valid[-1].batch in dict(found.waiting):
        return replace(found, ready=())  # the copy cannot be compared until it is complete
    if found.ready:
        claim_source(monitor, {batch.name: batch for batch in found.ready})
    return found


def _due(
    monitor: Monitor, batches: dict[str, Batch], labels: dict[str, str], backfill: BatchRange | None
) -> list[Batch]:
    if backfill:
        due = [batch for batch in batches.values() if backfill.holds(batch)]
        if batches and not due:
            log.warning("No batch lies in that range.")
        return due
    hung = {f.batch for f in monitor.ledger.state.filed.values() if f.stamp == READ_LAST}
    due = [b for b in batches.values() if needs_work(monitor, b, labels.get(b.name))]
    return sorted(due, key=lambda batch: batch.name in hung)


def _record(
    monitor: Monitor,
    group: list[Batch],
    batches: dict[str, Batch],
    labels: dict[str, str],
    backfill: bool,
) -> None:
    for batch in group:
        hung = [
            error for error in (*monitor.unread.values(), *monitor.problems) if timed_out(error)
        ]
        if len(hung) > 1:  # the next run starts with the batches that are left
            raise TimedOut(f"Reading timed out twice, so the run stopped. {hung[-1]}")
        take_in(monitor, batch, batches, labels.get(batch.name), backfill=backfill)


def _update_timeline(monitor: Monitor) -> bool:
    was_behind = update_timeline(monitor.ledger, now())
    settle_all(monitor.ledger)  # last, since a new timeline makes any draft of one a loser
    return was_behind


def _report(monitor: Monitor, batches: dict[str, Batch] | None, redrawn: bool) -> None:
    """`batches` is None in a backfill, which makes no Evidently report and sends nothing."""
    parts = {"The summary": partial(summarise, monitor)}
    if redrawn or monitor.recorded:
        parts["The chart"] = partial(log_charts, monitor)
    if batches and monitor.recorded:
        parts["The Evidently report"] = partial(log_reports, monitor, batches)
    refusal = None
    for what, work in parts.items():
        failure = _warn_on_failure(monitor.config, what, work)
        if timed_out(failure):
            return
        if isinstance(failure, MlflowDown | MlflowRefused):
            refusal = failure
    if batches and monitor.recorded:
        _warn_on_failure(
            monitor.config, "Telling Slack", partial(notify_of_reports, monitor, refusal)
        )


def summarise(monitor: Monitor) -> None:
    ledger, state = monitor.ledger, monitor.ledger.state
    latest = latest_record(ledger)
    for line in outdated(monitor.config, latest):
        log.warning(line)
    links = pages(monitor, latest.batch if latest else None)
    describe(ledger, timeline_note(latest, remarks(state, now()), links))


def _warn_on_failure(config: Config, what: str, work: Callable[[], Any]) -> PrevopsError | None:
    try:
        _guarded(config, what, work)
    except PrevopsError as error:
        log.warning("%s failed. %s", what, error)
        return error
    return None


def _guarded(config: Config, what: str, work: Callable[[], Any]) -> Any:
    return guarded(config.timeout, what, answering()(work))


def invalid_batches(records: list[Record]) -> InvalidBatch | None:
    problems = [record.problem for record in records if record.problem]
    if not problems:
        return None
    more = f" {len(problems) - 1} more batches are invalid." if len(problems) > 1 else ""
    return InvalidBatch(f"{problems[0]}{more}")
