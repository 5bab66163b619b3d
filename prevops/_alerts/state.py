"""A monitor's ledger: its numbered entries, and the state that they add up to.

Entries are stored as JSON, field by field. A field added after a release needs a default.
"""

from bisect import bisect_left, insort
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from typing import Any

from prevops._alerts.incidents import ALARMS, Alerts, Notification
from prevops._base import batch_order
from prevops._drift import Status

# Etags that no batch has, for one that could not be read, and for one whose reading timed out.
READ_AGAIN, READ_LAST = "unreadable", "timed out"
PART_BATCHES = 100  # in one run of the timeline
MAX_PENDING = 500
MAX_PROBLEMS = 20  # whose ends are watched for; a ledger entry has limited room
_MENDABLE = ("invalid", "unreadable", "waiting", "silence", "copy")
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
    """The right to send notifications, until it expires."""

    machine: str
    until: datetime


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """A channel has had the notifications of all entries before number `before`."""

    before: int
    channel: str | None = None  # None stands for every channel
    settled: int = 0  # every channel has had those before this number
    told_alert: bool = False  # people heard of an open alert, which restarts the reminder's clock
    thread: str | None = None


@dataclass(frozen=True, kw_only=True)
class Entry:
    at: datetime
    ref: RecordRef | None = None
    backfill: bool = False
    redraw: bool = False  # the batch's timeline has points that are now wrong
    notifications: tuple[Notification, ...] = ()
    alerts: Alerts | None = None
    lease: Lease | None = None
    delivery: Delivery | None = None
    accept: bool = False
    mute_until: datetime | None = None
    note: str = ""  # why someone accepted or muted
    timeline: str | None = None  # the run that is a part of the timeline from here on
    part: int | None = None  # which part. Format 1 had one timeline, and no such number.
    drawn: int | None = None  # the timeline shows all entries before this number
    overview: str | None = None  # the run that holds the summary and the charts
    ledger: str | None = None  # the run that holds the entries after this one
    source: str | None = None  # where the batches are from here on
    label_version: str | None = None  # every batch is up to date with this version of the labels
    released: str | None = None  # an overdue batch that has become complete, or has gone


@dataclass(frozen=True)
class PendingNotification:
    """A notification that some channel has not had yet."""

    entry: int
    notification: Notification
    muted: bool  # it arose while the monitor was muted
    opens: bool  # no drift alert was open before it


@dataclass
class State:
    entries: int = 0
    refs: dict[str, RecordRef] = field(default_factory=dict)
    undrawn: dict[str, int] = field(default_factory=dict)  # batches, with their records' entries
    runs: dict[int, str] = field(default_factory=dict)  # the run that an entry committed
    valid: list[RecordRef] = field(default_factory=list)  # in order of time
    watching: bool = False  # it has recorded a batch other than by a backfill
    started: datetime | None = None
    arrived: datetime | None = None  # when a batch was last seen for the first time
    alerts: Alerts = field(default_factory=Alerts)
    alerted: set[str] = field(default_factory=set)  # batches that started an alert
    pending: list[PendingNotification] = field(default_factory=list)
    delivered: dict[str, int] = field(default_factory=dict)  # by channel, as `Delivery.before`
    lease: Lease | None = None
    told: datetime | None = None  # when people last heard of the open alert
    thread: str | None = None
    mute: Entry | None = None
    accept: Entry | None = None  # the latest
    accept_pending: bool = False  # no batch has been judged since
    timelines: dict[int, str] = field(default_factory=dict)  # by part; format 1's is -1
    stale: set[str] = field(default_factory=set)  # batches whose part must be drawn again
    overview: str | None = None
    failure: str = ""  # the latest
    source: str | None = None
    label_version: str | None = None
    failure_told: datetime | None = None
    overdue: set[str] = field(default_factory=set)  # waiting batches that have been announced
    problems: list[Notification] = field(default_factory=list)  # whose end has not been told

    def apply(self, entry: Entry) -> None:
        self.started = self.started or entry.at
        if entry.ref:
            self._add(entry.ref, entry.at)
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
                self.failure_told, self.failure = entry.at, notification.detail
            if notification.kind == "reminder":
                self.told = entry.at
            self._follow_problem(notification)
        if entry.released:
            self.overdue.discard(entry.released)
        self.source = entry.source or self.source
        self.label_version = entry.label_version or self.label_version
        self.alerts = entry.alerts or self.alerts
        if entry.lease:
            self.lease = entry.lease
        if delivery := entry.delivery:
            settled = delivery.settled if delivery.channel else delivery.before
            self.delivered |= {delivery.channel: delivery.before} if delivery.channel else {}
            # Only a channel that has long been dead can be so far behind.
            self.pending = [one for one in self.pending if one.entry >= settled][-MAX_PENDING:]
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
        self._draw(entry)
        self.entries += 1

    def _follow_problem(self, told: Notification) -> None:
        kind = told.detail if told.kind == "mended" else told.kind
        if kind in _MENDABLE:
            others = [one for one in self.problems if (one.kind, one.batch) != (kind, told.batch)]
            self.problems = (others + [told] * (told.kind == kind))[-MAX_PROBLEMS:]

    def _draw(self, entry: Entry) -> None:
        if entry.redraw and entry.ref:
            self.stale.add(entry.ref.batch)
        if entry.timeline:
            self.timelines[-1 if entry.part is None else entry.part] = entry.timeline
            members = [] if entry.part is None else self.part(entry.part)
            self.stale -= set(members)
            self.undrawn |= dict.fromkeys(members, self.entries)
        if entry.part == 0:
            self.timelines.pop(-1, None)
        if entry.drawn is not None:
            self.undrawn = {batch: n for batch, n in self.undrawn.items() if n >= entry.drawn}
        self.overview = entry.overview or self.overview
        if run := entry.timeline or entry.overview or entry.ledger:
            self.runs[self.entries] = run

    def part(self, number: int) -> list[str]:
        """The batches of one part of the timeline. They are dealt out as they came."""
        return list(islice(self.refs, number * PART_BATCHES, (number + 1) * PART_BATCHES))

    @property
    def is_told(self) -> bool:
        """Whether some channel has had every notification."""
        return not self.pending or max(self.delivered.values(), default=0) > self.pending[-1].entry

    def muted(self, now: datetime) -> bool:
        return bool(self.mute and self.mute.mute_until and now < self.mute.mute_until)

    def place(self, batch: str, time: datetime | None) -> int:
        """How many valid batches come before this one."""
        return bisect_left(self.valid, batch_order(batch, time), key=order_of)

    def is_newest(self, batch: str, time: datetime | None) -> bool:
        return not self.valid or batch_order(batch, time) >= order_of(self.valid[-1])

    def _add(self, ref: RecordRef, at: datetime) -> None:
        old = self.refs.get(ref.batch)
        if old is None:
            self.arrived = at
        elif old.status != "invalid":
            self.valid.remove(old)
        if ref.status != "invalid":
            if self.is_newest(ref.batch, ref.time):
                self.valid.append(ref)
            else:
                insort(self.valid, ref, key=order_of)
        if old is None or old.run != ref.run:
            self.undrawn[ref.batch] = self.entries
            self.runs[self.entries] = ref.run
        if ref.accepted and not (old and old.accepted):
            self.accept_pending = False
        self.refs[ref.batch] = ref


def order_of(ref: RecordRef) -> Any:
    return batch_order(ref.batch, ref.time)
