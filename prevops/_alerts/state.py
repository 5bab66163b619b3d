"""A monitor's ledger: its numbered entries, and the state that they add up to.

Entries are stored as JSON, field by field. A field added after a release needs a default.
"""

from bisect import bisect_left, insort
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from prevops._alerts.incidents import ALARMS, Alerts, Notification
from prevops._base import batch_order
from prevops._drift import Status

# Etags that no batch has, for one that could not be read, and for one whose reading timed out.
READ_AGAIN, READ_LAST = "unreadable", "timed out"
_ABOUT_DRIFT = ("drift", "late-drift", "recovery", "reminder")


@dataclass(frozen=True, kw_only=True)
class RecordRef:
    """Where a batch's record is, and enough about it to know whether to read the batch again."""

    batch: str
    time: datetime | None = None
    run: str
    status: Status
    etag: str
    labels: str | None = None  # the etag of its labels, if it has any
    labels_due: datetime | None = None  # when they are worth reading again, being immature
    accepted: bool = False
    model: str | None = None  # the version that it is measured with, unless its rows name one
    copy_due: bool = False  # its rescaled copy could not be written


@dataclass(frozen=True, kw_only=True)
class Lease:
    """The right to send what is owed, until it expires."""

    machine: str
    until: datetime


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """The notices of all entries before number `before` are settled."""

    before: int
    told_alert: bool = False  # Slack heard of an open alert, which restarts the reminder's clock
    thread: str | None = None


@dataclass(frozen=True, kw_only=True)
class Entry:
    at: datetime
    filed: RecordRef | None = None
    backfill: bool = False
    redraw: bool = False  # the timeline has points that are now wrong
    notifications: tuple[Notification, ...] = ()
    alerts: Alerts | None = None
    lease: Lease | None = None
    delivery: Delivery | None = None
    accept: bool = False
    mute_until: datetime | None = None
    note: str = ""  # why someone accepted or muted
    timeline: str | None = None  # the run that is the timeline from here on
    source: str | None = None  # where the batches are from here on
    label_version: str | None = None  # every batch is up to date with this version of the labels
    released: str | None = None  # an overdue batch that has become complete, or has gone


@dataclass(frozen=True)
class PendingNotification:
    entry: int
    notification: Notification
    muted: bool  # it arose while the monitor was muted
    opens: bool  # no drift alert was open before it


@dataclass
class State:
    entries: int = 0
    filed: dict[str, RecordRef] = field(default_factory=dict)
    changed_at: dict[str, int] = field(default_factory=dict)  # the entry of each batch's record
    runs: dict[int, str] = field(default_factory=dict)  # the run that an entry committed
    valid: list[RecordRef] = field(default_factory=list)  # in order of time
    watching: bool = False  # it has recorded a batch other than by a backfill
    started: datetime | None = None
    arrived: datetime | None = None  # when a batch was last seen for the first time
    alerts: Alerts = field(default_factory=Alerts)
    alerted: set[str] = field(default_factory=set)  # batches that started an alert
    pending: list[PendingNotification] = field(default_factory=list)
    lease: Lease | None = None
    told: datetime | None = None  # when Slack last heard of the open alert
    thread: str | None = None
    mute: Entry | None = None
    accept: Entry | None = None  # the latest
    accept_pending: bool = False  # no batch has been judged since
    timeline: str | None = None
    timeline_stale: bool = False
    source: str | None = None
    label_version: str | None = None
    failure_told: datetime | None = None
    overdue: set[str] = field(default_factory=set)  # waiting batches that have been announced

    def apply(self, entry: Entry) -> None:
        self.started = self.started or entry.at
        if entry.filed:
            self._file(entry.filed, entry.at)
            self.watching |= not entry.backfill
        for notification in entry.notifications:
            opens = not self.alerts.drifting
            self.pending.append(
                PendingNotification(self.entries, notification, self.muted(entry.at), opens)
            )
            if notification.batch and notification.kind in ALARMS:
                self.alerted.add(notification.batch)
            if notification.kind == "waiting":
                self.overdue.add(notification.batch or "")
            if notification.kind in ("failing", "still-failing"):
                self.failure_told = entry.at
        if entry.released:
            self.overdue.discard(entry.released)
        self.source = entry.source or self.source
        self.label_version = entry.label_version or self.label_version
        self.alerts = entry.alerts or self.alerts
        if entry.lease:
            self.lease = entry.lease
        if delivery := entry.delivery:
            self.pending = [pending for pending in self.pending if pending.entry >= delivery.before]
            self.lease = None
            self.thread = delivery.thread or self.thread
            self.told = entry.at if delivery.told_alert else self.told
        if entry.mute_until:
            self.mute = entry
        if entry.accept:
            self.accept, self.accept_pending = entry, True
            self.alerts = replace(self.alerts.without_drift(), misfit_known=self.alerts.misfit)
            self.pending = [
                pending for pending in self.pending if pending.notification.kind not in _ABOUT_DRIFT
            ]
        self.timeline_stale |= entry.redraw
        if entry.timeline:
            self.timeline, self.timeline_stale = entry.timeline, False
            self.runs[self.entries] = entry.timeline
        self.entries += 1

    def muted(self, now: datetime) -> bool:
        return bool(self.mute and self.mute.mute_until and now < self.mute.mute_until)

    def place(self, batch: str, time: datetime | None) -> int:
        """How many valid batches come before this one."""
        return bisect_left(self.valid, batch_order(batch, time), key=order_of)

    def is_newest(self, batch: str, time: datetime | None) -> bool:
        return not self.valid or batch_order(batch, time) >= order_of(self.valid[-1])

    def _file(self, filed: RecordRef, at: datetime) -> None:
        old = self.filed.get(filed.batch)
        if old is None:
            self.arrived = at
        elif old.status != "invalid":
            self.valid.remove(old)
        if filed.status != "invalid":
            if self.is_newest(filed.batch, filed.time):
                self.valid.append(filed)
            else:
                insort(self.valid, filed, key=order_of)
        if old is None or old.run != filed.run:
            self.changed_at[filed.batch] = self.entries
            self.runs[self.entries] = filed.run
        if filed.accepted and not (old and old.accepted):
            self.accept_pending = False
        self.filed[filed.batch] = filed


def order_of(filed: RecordRef) -> Any:
    return batch_order(filed.batch, filed.time)
