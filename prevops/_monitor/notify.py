"""Which notifications are due, and their delivery: take the lease, send, record the send."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from time import sleep

from filelock import FileLock

from prevops._alerts import (
    MAX_DETAIL,
    Delivery,
    Entry,
    Lease,
    Notification,
    State,
    health,
    reminder,
    silence,
    worth_sending,
)
from prevops._base import PrevopsError, digest, log
from prevops._config import Config, Slack, scrub
from prevops._monitor.monitor import Monitor, memo, now
from prevops._monitor.reports import addresses, chart
from prevops._notify import LONGEST_SEND, compose, lead_of, secret_of, send, upload_chart

LEASE = timedelta(seconds=LONGEST_SEND + 30)
_OPENING = ("drift", "misfit")
_FOLLOWING = ("reminder", "recovery", "fits-again")


def notify(
    monitor: Monitor, failure: PrevopsError | None, overdue: Mapping[str, str] | None
) -> None:
    """`overdue` has the reason of each batch that waits in vain. None if the listing failed."""
    config, ledger = monitor.config, monitor.ledger
    ledger.append_if_due(lambda state: _health(state, config, failure))
    _failure_memo(config).unlink(missing_ok=True)  # the ledger has taken over
    if overdue is not None:
        for batch in sorted({*overdue, *ledger.state.overdue}):
            ledger.append_if_due(partial(_waiting, batch, overdue.get(batch)))
    if failure is None:
        ledger.append_if_due(lambda state: _silence(state, config))
    if failure is None and config.slack:
        ledger.append_if_due(lambda state: _reminder(state, config))
    _dispatch(monitor)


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
        _dispatch(monitor)


def notify_without_ledger(
    config: Config, failure: PrevopsError, state: State, raised: list[Notification]
) -> None:
    """With no ledger to write in, only this machine can remember that it has said so."""
    file = _failure_memo(config)
    with FileLock(f"{file}.lock"):
        told = _told_by_machine(config)
        if state.alerts.failing and not state.pending:
            told = max(filter(None, (told, state.failure_told)), default=None)
        notification = health(
            told is not None, told, _detail(failure), now(), config.alerts.remind_every
        )
        if notification and not state.muted(now()):
            raised.append(notification)
            if config.slack:
                send(config.slack, compose(config.name, [notification], {}))
            file.write_text(now().isoformat())


def _failure_memo(config: Config) -> Path:
    # Two configs may share a name by mistake, and one's success is no all-clear for the other.
    return memo(config, f"failing-{digest(config.source.path or config.source.table)}")


def _told_by_machine(config: Config) -> datetime | None:
    try:
        return datetime.fromisoformat(_failure_memo(config).read_text())
    except (FileNotFoundError, ValueError):
        return None


def _detail(error: PrevopsError) -> str:
    return scrub(error)[:MAX_DETAIL]


def _health(state: State, config: Config, failure: PrevopsError | None) -> Entry | None:
    was_failing = state.alerts.failing or (not failure and bool(_told_by_machine(config)))
    detail = _detail(failure) if failure else None
    notification = health(
        was_failing, state.failure_told, detail, now(), config.alerts.remind_every
    )
    if notification is None or (notification.kind == "still-failing" and state.pending):
        return None
    return Entry(
        at=now(), notifications=(notification,), alerts=replace(state.alerts, failing=bool(failure))
    )


def _waiting(batch: str, reason: str | None, state: State) -> Entry | None:
    if reason is None:
        return Entry(at=now(), released=batch) if batch in state.overdue else None
    notification = Notification("waiting", batch, scrub(reason)[:MAX_DETAIL])
    return None if batch in state.overdue else Entry(at=now(), notifications=(notification,))


def _dispatch(monitor: Monitor) -> None:
    config = monitor.config
    if config.slack is None:
        monitor.ledger.append_if_due(_nobody_to_tell)
        return
    secret_of(config.slack)  # a missing secret must show today, not on the day of an alert
    if monitor.ledger.state.pending:
        with sole_sender(config) as machine:
            _deliver(monitor, config.slack, machine)


def _silence(state: State, config: Config) -> Entry | None:
    notification = silence(state, now(), config.alerts.silence_after)
    silent = replace(state.alerts, silent=True)
    return Entry(at=now(), notifications=(notification,), alerts=silent) if notification else None


def _reminder(state: State, config: Config) -> Entry | None:
    notification = (
        None if state.muted(now()) else reminder(state, now(), config.alerts.remind_every)
    )
    return Entry(at=now(), notifications=(notification,)) if notification else None


def _nobody_to_tell(state: State) -> Entry | None:
    return Entry(at=now(), delivery=Delivery(before=state.entries)) if state.pending else None


def _deliver(monitor: Monitor, slack: Slack, machine: str) -> None:
    ledger, state = monitor.ledger, monitor.ledger.state
    while state.pending and not state.muted(now()):
        lease = state.lease
        if lease and lease.machine != machine and now() < lease.until:
            sleep(1)  # its holder will deliver, or the claim will expire
            ledger.refresh()
        elif delivery := _sent_but_not_recorded(monitor):
            ledger.append(Entry(at=now(), delivery=delivery))
        elif ledger.append(Entry(at=now(), lease=Lease(machine=machine, until=now() + LEASE))):
            _send_claimed(monitor, slack, machine)


def _send_claimed(monitor: Monitor, slack: Slack, machine: str) -> None:
    ledger, state = monitor.ledger, monitor.ledger.state
    notifications = worth_sending(state)
    delivery = Delivery(before=state.entries)
    if notifications:
        try:
            delivery = _send(monitor, slack, notifications)
        except PrevopsError as error:
            ledger.append(Entry(at=now(), lease=Lease(machine=machine, until=now())))
            raise type(error)(f"{error} The next run sends it.") from None
        sent = {"ledger": ledger.run_id, "delivery": asdict(delivery)}
        draft = memo(monitor.config, "sent.draft")
        draft.write_text(json.dumps(sent))
        draft.replace(memo(monitor.config, "sent"))
    ledger.append_if_due(lambda _: Entry(at=now(), delivery=delivery))
    if delivery.thread:
        _add_chart(monitor, slack, delivery.thread)


def _send(monitor: Monitor, slack: Slack, notifications: Sequence[Notification]) -> Delivery:
    ledger, state = monitor.ledger, monitor.ledger.state
    lead = lead_of(notifications)
    named = [
        state.filed[notification.batch or ""]
        for notification in notifications
        if notification.batch in state.filed
    ]
    records = {record.batch: record for record in ledger.read(named)}
    latest = ledger.latest()
    links = addresses(monitor, lead.batch)
    message = compose(
        monitor.config.name, notifications, records, latest, links, misfit=state.alerts.misfit
    )
    kinds = {notification.kind for notification in notifications}
    follows = kinds.issubset(_FOLLOWING)
    thread = send(slack, message, state.thread if follows else None)
    log().info("Sent to Slack: %s", message.blocks[0]["text"]["text"])
    opens = not kinds.isdisjoint(_OPENING) or ("reminder" in kinds and not state.thread)
    told_alert = opens or "reminder" in kinds
    return Delivery(before=state.entries, told_alert=told_alert, thread=thread if opens else None)


def _sent_but_not_recorded(monitor: Monitor) -> Delivery | None:
    """A send of this machine's, after which MLflow went down or the process died."""
    file, ledger = memo(monitor.config, "sent"), monitor.ledger
    if not ledger.state.lease or not file.exists():
        return None
    sent = json.loads(file.read_text())
    delivery = Delivery(**sent["delivery"])
    unsettled = ledger.state.pending[0].entry < delivery.before <= ledger.state.entries
    return delivery if sent["ledger"] == ledger.run_id and unsettled else None


def _add_chart(monitor: Monitor, slack: Slack, thread: str) -> None:
    try:
        upload_chart(slack, thread, chart(monitor))
    except Exception as error:  # the alert is out, and nothing may undo that
        log().warning("The chart was not added to the Slack thread: %s", scrub(error))


@contextmanager
def sole_sender(config: Config) -> Iterator[str]:
    """Yields this machine's id. While it is held, any claim with that id is a dead process's."""
    with FileLock(memo(config, "lock")):
        identity = memo(config, "machine")
        if not identity.exists() or not identity.read_text():
            identity.write_text(uuid.uuid4().hex[:12])
        yield identity.read_text()
