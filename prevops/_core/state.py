"""Where a monitor stands: what its ledger's entries add up to."""

from bisect import bisect_left, insort
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from prevops._core.alerts import ALARMS, Alerts, Notice
from prevops._core.batch_names import batch_order
from prevops._core.entry import Claim, Entry, Filed

_ABOUT_DRIFT = ("drift", "late-drift", "recovery", "reminder")


@dataclass(frozen=True)
class Owed:
    entry: int
    notice: Notice
    muted: bool  # it arose while the monitor was muted
    opens: bool  # no drift alert was open before it


@dataclass
class State:
    entries: int = 0
    filed: dict[str, Filed] = field(default_factory=dict)
    changed_at: dict[str, int] = field(default_factory=dict)  # the entry of each batch's record
    runs: dict[int, str] = field(default_factory=dict)  # the run that an entry committed
    valid: list[Filed] = field(default_factory=list)  # in order of time
    watching: bool = False  # it has recorded a batch other than by a backfill
    started: datetime | None = None
    arrived: datetime | None = None  # when a batch was last seen for the first time
    alerts: Alerts = field(default_factory=Alerts)
    alerted: set[str] = field(default_factory=set)  # batches that started an alert
    owed: list[Owed] = field(default_factory=list)
    claim: Claim | None = None
    told: datetime | None = None  # when Slack last heard of the open alert
    thread: str | None = None
    mute: Entry | None = None
    accept: Entry | None = None  # the latest
    accept_pending: bool = False  # no batch has been judged since
    timeline: str | None = None
    timeline_stale: bool = False
    source: str | None = None
    failure_told: datetime | None = None
    overdue: set[str] = field(default_factory=set)  # waiting batches that have been announced

    def apply(self, entry: Entry) -> None:
        self.started = self.started or entry.at
        if entry.filed:
            self._file(entry.filed, entry.at)
            self.watching |= not entry.backfill
        for notice in entry.notices:
            opens = not self.alerts.drifting
            self.owed.append(Owed(self.entries, notice, self.muted(entry.at), opens))
            if notice.batch and notice.kind in ALARMS:
                self.alerted.add(notice.batch)
            if notice.kind == "waiting":
                self.overdue.add(notice.batch or "")
            if notice.kind in ("failing", "still-failing"):
                self.failure_told = entry.at
        if entry.released:
            self.overdue.discard(entry.released)
        self.source = entry.source or self.source
        self.alerts = entry.alerts or self.alerts
        if entry.claim:
            self.claim = entry.claim
        if delivery := entry.delivery:
            self.owed = [owed for owed in self.owed if owed.entry >= delivery.before]
            self.claim = None
            self.thread = delivery.thread or self.thread
            self.told = entry.at if delivery.told_alert else self.told
        if entry.mute_until:
            self.mute = entry
        if entry.accept:
            self.accept, self.accept_pending = entry, True
            self.alerts = replace(self.alerts.without_drift(), misfit_known=self.alerts.misfit)
            self.owed = [owed for owed in self.owed if owed.notice.kind not in _ABOUT_DRIFT]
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

    def _file(self, filed: Filed, at: datetime) -> None:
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


def order_of(filed: Filed) -> Any:
    return batch_order(filed.batch, filed.time)
