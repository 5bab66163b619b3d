"""The one loop over batches, which runs, backfills, dry runs and `track` all go through."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from prevops._alerts import ALARMS, READ_LAST, Entry, Notification
from prevops._base import (
    InvalidBatch,
    MlflowDown,
    PrevopsError,
    TimedOut,
    Unavailable,
    log,
    timed_out,
)
from prevops._config import Config
from prevops._export import check_output
from prevops._monitor.backfill import BatchRange
from prevops._monitor.guard import guarded
from prevops._monitor.intake import needs_work, take_in
from prevops._monitor.labels import label_etags
from prevops._monitor.monitor import Monitor, now
from prevops._monitor.provenance import OtherSource, claim_source
from prevops._sources import BatchRef, Listing, find_batches
from prevops._store import Record

Step = Callable[[str, Callable[[], Any]], Any]
_BATCHES_PER_STEP = 30  # when catching up: a Prefect task costs as much as a small batch does
_LOGGED_ERRORS = 10


@dataclass
class Outcome:
    records: list[Record] = field(default_factory=list)
    notifications: list[Notification] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    error: PrevopsError | None = None  # callers show what was recorded, then raise this

    @property
    def alerted(self) -> set[str]:
        return {n.batch for n in self.notifications if n.batch and n.kind in ALARMS}


@dataclass
class Steps:
    """Runs the steps of one run, and keeps what went wrong."""

    config: Config
    step: Step
    within: Callable[[], Any] = nullcontext  # turns a store's errors into prevops's
    errors: list[PrevopsError] = field(default_factory=list)
    cut_off: PrevopsError | None = None  # why the store is of no further use

    def __call__(
        self, name: str, work: Callable[[], Any], fatal: Any = MlflowDown | OtherSource
    ) -> Any:
        if self.cut_off:
            return None

        def enclosed() -> Any:
            with self.within():
                return work()

        try:
            what = f'The step "{name}"'
            return self.step(name, partial(guarded, self.config.timeout, what, enclosed))
        except PrevopsError as error:
            self.errors.append(error)
            if isinstance(error, fatal):
                self.cut_off = error
            return None


def record_batches(
    monitor: Monitor, attempt: Steps, backfill: BatchRange | None = None
) -> Listing | None:
    """Record each batch that is new or has changed. Returns the listing, if there was one."""
    monitor.chosen_model, monitor.is_backfill = backfill.model if backfill else None, bool(backfill)
    found: Listing | None = attempt("find batches", partial(_find, monitor))
    if found is None:
        return None
    batches = {batch.name: batch for batch in found.ready}
    labels = version = None
    if monitor.labels and batches:
        find = partial(label_etags, monitor, found.ready)
        labels, version = attempt("find labels", find) or (None, None)
    due = _due(monitor, batches, labels, backfill)
    size = 1 if len(due) <= _BATCHES_PER_STEP else _BATCHES_PER_STEP
    failed_before = len(attempt.errors)
    for group in (due[at : at + size] for at in range(0, len(due), size)):
        name = f"record {group[0].name}" + (f" to {group[-1].name}" if group[1:] else "")
        attempt(name, partial(_record, monitor, group, batches, labels, backfill is not None))
        if attempt.errors[failed_before:]:
            break  # later batches are judged from this one
    if len(due) > 1 and all(b.name in monitor.unread for b in (*due, found.ready[-1])):
        cause = monitor.unread[due[-1].name]
        attempt.errors.append(Unavailable(f"No batch could be read. {cause}"))
    is_held = any(name in monitor.store.state.refs for name, _ in found.waiting)
    if version and not (backfill or attempt.errors or monitor.unread or is_held):
        entry = Entry(at=now(), label_version=version)
        attempt("record labels", partial(monitor.store.append, entry))
    return found


def outcome_of(monitor: Monitor | None, attempt: Steps) -> Outcome:
    outcome, errors = Outcome(), list(attempt.errors)
    if monitor:
        outcome = Outcome(list(monitor.recorded.values()), monitor.store.raised)
        errors += [*monitor.unread.values(), *monitor.problems, *monitor.copies.failed.values()]
    for later in errors[1:_LOGGED_ERRORS]:
        log().error("%s", later)
    outcome.error = errors[0] if errors else invalid_batches(outcome.records)
    return outcome


def _find(monitor: Monitor) -> Listing:
    config, state = monitor.config, monitor.store.state
    if config.rescaled.path:
        check_output(config.source, config.rescaled.path)
    recorded = {name: ref.etag for name, ref in state.refs.items()}
    found = find_batches(
        config.source, now(), segments=config.segments, recorded=recorded, source=monitor.source
    )
    monitor.location = monitor.source.location(config.source)
    for name, reason in found.waiting[-5:]:
        log().info("Batch %s waits: %s", name, reason)
    if not found.ready and not found.waiting:
        log().warning("No batch matches %s.", monitor.location)
    moved = state.source not in (None, monitor.location)
    if moved and state.valid and state.valid[-1].batch in dict(found.waiting):
        return replace(found, ready=())  # the copy cannot be compared until it is complete
    if found.ready:
        claim_source(monitor, {batch.name: batch for batch in found.ready})
    return found


def directly(name: str, work: Callable[[], Any]) -> Any:
    return work()


def _due(
    monitor: Monitor,
    batches: dict[str, BatchRef],
    labels: Mapping[str, str] | None,
    backfill: BatchRange | None,
) -> list[BatchRef]:
    if backfill:
        due = [batch for batch in batches.values() if backfill.holds(batch)]
        if batches and not due:
            log().warning("No batch lies in that range.")
        return due
    hung = {f.batch for f in monitor.store.state.refs.values() if f.etag == READ_LAST}
    due = [b for b in batches.values() if needs_work(monitor, b, labels)]
    return sorted(due, key=lambda batch: batch.name in hung)


def _record(
    monitor: Monitor,
    group: list[BatchRef],
    batches: dict[str, BatchRef],
    labels: Mapping[str, str] | None,
    backfill: bool,
) -> None:
    for batch in group:
        hung = [
            error for error in (*monitor.unread.values(), *monitor.problems) if timed_out(error)
        ]
        if len(hung) > 1:  # the next run starts with the batches that are left
            raise TimedOut(f"Reading timed out twice, so the run stopped. {hung[-1]}")
        take_in(monitor, batch, batches, labels, backfill=backfill)


def invalid_batches(records: list[Record]) -> InvalidBatch | None:
    problems = [record.problem for record in records if record.problem]
    if not problems:
        return None
    more = f" {len(problems) - 1} more batches are invalid." if len(problems) > 1 else ""
    return InvalidBatch(f"{problems[0]}{more}")
