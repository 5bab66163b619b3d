"""The notifications that are due once a run has recorded its batches."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from filelock import FileLock

from prevops._alerts import (
    MAX_DETAIL,
    Entry,
    Notification,
    State,
    health,
    mended,
    reminder,
    silence,
)
from prevops._base import PrevopsError, digest
from prevops._config import Config, scrub
from prevops._monitor.monitor import Monitor, memo, now
from prevops._monitor.outputs.delivery import dispatch
from prevops._notify import Destination, compose, destinations


def notify(
    monitor: Monitor, failure: PrevopsError | None, overdue: Mapping[str, str] | None
) -> None:
    """`overdue` has the reason of each batch that waits in vain. None if the listing failed."""
    config, ledger = monitor.config, monitor.ledger
    ledger.append_if_due(lambda state: _health(state, config, failure))
    for file in _failure_memos(config):  # the ledger has taken over
        file.unlink(missing_ok=True)
    if overdue is not None:
        for batch in sorted({*overdue, *ledger.state.overdue}):
            ledger.append_if_due(partial(_waiting, batch, overdue.get(batch)))
    if failure is None:
        ledger.append_if_due(lambda state: _silence(state, config))
    if failure is None and destinations(config):
        ledger.append_if_due(lambda state: _reminder(state, config))
    if config.notify:
        ledger.append_if_due(_mended)
    dispatch(monitor)


def notify_of_reports(monitor: Monitor, refusal: PrevopsError | None) -> None:
    def due(state: State) -> Entry | None:
        notifications = (Notification("reports", detail=_detail(refusal)),) if refusal else ()
        alerts = replace(state.alerts, reports=bool(refusal))
        return (
            None
            if alerts == state.alerts
            else Entry(at=now(), notifications=notifications, alerts=alerts)
        )

    monitor.ledger.append_if_due(due)
    if refusal:
        dispatch(monitor)


def notify_without_ledger(
    config: Config, failure: PrevopsError, state: State, raised: list[Notification]
) -> None:
    """With no ledger to write in, only this machine can remember that it has said so."""
    errors = []
    channels: list[Destination | None] = [
        channel for channel in destinations(config) if "failure" in channel.topics
    ]
    for channel in channels or [None]:
        file = memo(config, f"{_failure_name(config)}-{digest(channel and channel.name)}")
        with FileLock(memo(config, "failing.lock")):
            told = _told_at(file)
            if state.alerts.failing and not state.pending:
                told = max(filter(None, (told, state.failure_told)), default=None)
            due = health(
                told is not None, told, _detail(failure), now(), config.alerts.remind_every
            )
            if not due or state.muted(now()):
                continue
            raised += [] if due in raised else [due]
            try:
                if channel:
                    channel.send(config.name, [due], partial(compose, config, records={}))
                file.write_text(now().isoformat())
            except PrevopsError as error:
                errors.append(error)
    for first in errors:
        raise first


def _failure_name(config: Config) -> str:
    # Two configs may share a name by mistake, and one's success is no all-clear for the other.
    return f"failing-{digest(config.source.place)}"


def _failure_memos(config: Config) -> list[Path]:
    return list(memo(config, "").glob(f"{_failure_name(config)}-*"))


def _told_at(file: Path) -> datetime | None:
    try:
        return datetime.fromisoformat(file.read_text())
    except (FileNotFoundError, ValueError):
        return None


def _detail(error: PrevopsError) -> str:
    return scrub(error)[:MAX_DETAIL]


def _health(state: State, config: Config, failure: PrevopsError | None) -> Entry | None:
    was_failing = state.alerts.failing or (not failure and bool(_failure_memos(config)))
    detail = _detail(failure) if failure else None
    notification = health(
        was_failing, state.failure_told, detail, now(), config.alerts.remind_every
    )
    if notification is None or (notification.kind == "still-failing" and not state.is_told):
        return None
    return Entry(
        at=now(), notifications=(notification,), alerts=replace(state.alerts, failing=bool(failure))
    )


def _waiting(batch: str, reason: str | None, state: State) -> Entry | None:
    if reason is None:
        return Entry(at=now(), released=batch) if batch in state.overdue else None
    notification = Notification("waiting", batch, scrub(reason)[:MAX_DETAIL])
    return None if batch in state.overdue else Entry(at=now(), notifications=(notification,))


def _silence(state: State, config: Config) -> Entry | None:
    notification = silence(state, now(), config.alerts.silence_after)
    silent = replace(state.alerts, silent=True)
    return Entry(at=now(), notifications=(notification,), alerts=silent) if notification else None


def _reminder(state: State, config: Config) -> Entry | None:
    notification = (
        None if state.muted(now()) else reminder(state, now(), config.alerts.remind_every)
    )
    return Entry(at=now(), notifications=(notification,)) if notification else None


def _mended(state: State) -> Entry | None:
    notifications = mended(state)
    return Entry(at=now(), notifications=notifications) if notifications else None
