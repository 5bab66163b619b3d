"""One numbered line of a monitor's ledger. Whoever writes the next number has committed.

Entries are stored as JSON, field by field. A field added after a release needs a default, and
none may be renamed.
"""

from dataclasses import dataclass
from datetime import datetime

from prevops._core.alerts import Alerts, Notice
from prevops._core.judgement import Status

# Stamps that no batch has, for one that could not be read, and for one whose reading timed out.
READ_AGAIN, READ_LAST = "unreadable", "timed out"


@dataclass(frozen=True, kw_only=True)
class Filed:
    """Where a batch's record is, and enough about it to know whether to read the batch again."""

    batch: str
    time: datetime | None = None
    run: str
    status: Status
    stamp: str
    labels: str | None = None  # the stamp of its audit labels
    accepted: bool = False
    model: str | None = None  # the version that it is measured with, unless its rows name one
    copy_due: bool = False  # its rescaled copy could not be written


@dataclass(frozen=True, kw_only=True)
class Claim:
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
    filed: Filed | None = None
    backfill: bool = False
    redraw: bool = False  # the timeline has points that are now wrong
    notices: tuple[Notice, ...] = ()
    alerts: Alerts | None = None
    claim: Claim | None = None
    delivery: Delivery | None = None
    accept: bool = False
    mute_until: datetime | None = None
    note: str = ""  # why someone accepted or muted
    timeline: str | None = None  # the run that is the timeline from here on
    source: str | None = None  # where the batches are from here on
    released: str | None = None  # an overdue batch that has become complete, or has gone
