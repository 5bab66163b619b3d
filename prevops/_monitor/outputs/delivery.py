"""Deliver notifications to each channel: take the lease, send one message, record the send."""

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from time import sleep

from filelock import FileLock

from prevops._alerts import Delivery, Entry, Lease, Notification, State, worth_sending
from prevops._base import PrevopsError, digest, log
from prevops._config import Config, scrub
from prevops._monitor.monitor import Monitor, memo, now
from prevops._monitor.outputs.reports import chart, linked_message
from prevops._notify import LONGEST_SEND, Destination, destinations, upload_chart

LEASE = timedelta(seconds=LONGEST_SEND + 30)


_OPENING = ("drift", "misfit")


_FOLLOWING = ("reminder", "recovery", "fits-again")


@contextmanager
def sole_sender(config: Config) -> Iterator[str]:
    """Yields this machine's id. While it is held, any lease with that id is a dead process's."""
    with FileLock(memo(config, "lock")):
        identity = memo(config, "machine")
        if not identity.exists() or not identity.read_text():
            identity.write_text(uuid.uuid4().hex[:12])
        yield identity.read_text()


def dispatch(monitor: Monitor) -> None:
    """A channel that fails holds up no other. Its error is raised once all have been tried."""
    ledger, channels = monitor.ledger, destinations(monitor.config)
    if not channels:
        ledger.append_if_due(_nobody_to_tell)
    errors = []
    for channel in channels:
        try:
            channel.resolved()  # a missing secret must show today, not on the day of an alert
            if _unsent(ledger.state, channel):
                with sole_sender(monitor.config) as machine:
                    _deliver(monitor, channel, machine)
        except PrevopsError as error:
            errors.append(error)
    for later in errors[1:]:
        log().error("%s", later)
    for first in errors:
        raise first


def _nobody_to_tell(state: State) -> Entry | None:
    return Entry(at=now(), delivery=Delivery(before=state.entries)) if state.pending else None


def _unsent(state: State, channel: Destination) -> bool:
    return bool(state.pending) and state.pending[-1].entry >= state.delivered.get(channel.name, 0)


def _deliver(monitor: Monitor, channel: Destination, machine: str) -> None:
    ledger, state = monitor.ledger, monitor.ledger.state
    while _unsent(state, channel) and not state.muted(now()):
        lease = state.lease
        if lease and lease.machine != machine and now() < lease.until:
            sleep(1)  # its holder will deliver, or the lease will expire
            ledger.refresh()
        elif delivery := _sent_but_not_recorded(monitor, channel):
            ledger.append(Entry(at=now(), delivery=delivery))
        else:
            # The picture is made first, so that the lease need only cover the sending.
            notifications, before = (
                worth_sending(state, channel.name, channel.topics),
                state.entries,
            )
            if notifications:
                linked_message(monitor, notifications)
            lease = Lease(machine=machine, until=now() + LEASE)
            if state.entries == before and ledger.append(Entry(at=now(), lease=lease)):
                _send(monitor, channel, notifications, lease, before)


def _send(
    monitor: Monitor,
    channel: Destination,
    notifications: Sequence[Notification],
    lease: Lease,
    before: int,
) -> None:
    config, ledger, state = monitor.config, monitor.ledger, monitor.ledger.state
    kinds, thread = {notification.kind for notification in notifications}, None
    try:
        if notifications:
            parent = state.thread if kinds.issubset(_FOLLOWING) else None
            thread = channel.send(
                config.name, notifications, partial(linked_message, monitor), parent
            )
    except PrevopsError as error:
        ledger.append(Entry(at=now(), lease=replace(lease, until=now())))
        raise type(error)(f"{error} The next run sends it.") from None
    opens = not kinds.isdisjoint(_OPENING) or ("reminder" in kinds and not state.thread)
    others = (
        state.delivered.get(c.name, 0) for c in destinations(config) if c.name != channel.name
    )
    delivery = Delivery(
        before=before,
        channel=channel.name,
        settled=min([before, *others]),
        told_alert=opens or "reminder" in kinds,
        thread=thread if opens else None,
    )
    draft = memo(config, "sent.draft")
    draft.write_text(json.dumps({"ledger": ledger.first_run, "delivery": asdict(delivery)}))
    draft.replace(_sent_memo(config, channel))
    ledger.append_if_due(lambda _: Entry(at=now(), delivery=delivery))
    if delivery.thread and config.slack:
        try:
            upload_chart(
                config.slack,
                delivery.thread,
                chart(monitor, linked_message(monitor, notifications)),
            )
        except Exception as error:  # the alert is out, and nothing may undo that
            log().warning("The chart was not added to the Slack thread: %s", scrub(error))


def _sent_memo(config: Config, channel: Destination) -> Path:
    return memo(config, f"sent-{digest(channel.name)}")


def _sent_but_not_recorded(monitor: Monitor, channel: Destination) -> Delivery | None:
    """A send of this machine's, after which MLflow went down or the process died."""
    file, ledger, state = _sent_memo(monitor.config, channel), monitor.ledger, monitor.ledger.state
    if not file.exists():
        return None
    sent = json.loads(file.read_text())
    delivery = Delivery(**sent["delivery"])
    had = max(state.pending[0].entry, state.delivered.get(channel.name, 0))
    return (
        delivery
        if sent["ledger"] == ledger.first_run and had < delivery.before <= state.entries
        else None
    )
