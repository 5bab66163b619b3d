"""Which batches are worth a message: each thing once when it starts, and once when it ends.

`Alerts` and `Notification` are stored in the ledger, field by field. A field added after a release
needs a default, and none may be renamed.
"""

from dataclasses import dataclass, replace
from typing import Literal

from prevops._base import batch_order, digest
from prevops._drift import DriftResult, DriftSettings, SegmentResult, clearly_back, crossed

CALM_BATCHES = 3  # stable batches in a row that end an alert, unless one is clearly back
MISFIT_BATCHES = 2  # failed fit checks in a row that start an alert, unless one fails by far
FITTING_BATCHES = 7  # passed fit checks in a row that end it
PASSING_AUDITS = 7  # audits in a row that end an alert on the error rates
MAX_NAMED = 200  # segments that one alert remembers; a ledger entry has limited room
MAX_DETAIL = 800  # characters of an error in a notification

Kind = Literal[
    "drift",
    "late-drift",
    "recovery",
    "reminder",
    "misfit",
    "fits-again",
    "rates",
    "labels",
    "invalid",
    "unreadable",
    "waiting",
    "copy",
    "reports",
    "silence",
    "failing",
    "still-failing",
    "working",
    "accepted",
    "mended",  # the end of a problem with the data, whose kind is the detail
]
Topic = Literal["drift", "fit", "labels", "data", "failure"]  # what a channel may ask for
TOPICS: dict[Topic, tuple[Kind, ...]] = {
    "drift": ("drift", "late-drift", "recovery", "reminder", "accepted"),
    "fit": ("misfit", "fits-again", "rates"),
    "labels": ("labels",),
    "data": ("invalid", "unreadable", "waiting", "silence", "mended"),
    "failure": ("failing", "still-failing", "working", "copy", "reports", "mended"),
}
ALARMS: tuple[Kind, ...] = ("drift", "late-drift", "misfit")  # a batch with one has "alerted"
_UP, _DOWN = "up", "down"


@dataclass(frozen=True)
class Notification:
    """Something that people should be told."""

    kind: Kind
    batch: str | None = None
    detail: str = ""
    over: bool = False  # by the time that it can be sent
    about: str = ""  # where an alert is open already, the rate that has joined it

    def is_about(self, row: SegmentResult) -> bool:
        return self.about == digest(row.subject)


@dataclass(frozen=True, kw_only=True)
class Alerts:
    """What people have been told, or are about to be."""

    drifting: tuple[str, ...] = ()  # "up" or "down" for the whole batch, and keys of segments
    opened: str | None = None  # the batch that opened the drift alert
    classes: tuple[str, ...] = ()  # those whose rise the open alert has told of
    calm: int = 0
    misfit: bool = False
    misfit_known: bool = False  # accepted, so it gets no reminders
    against: int = 0  # fit checks in a row that disagree with `misfit`
    last: str | None = None  # the latest batch that was counted
    rates: int = 0  # audits that must still pass before moved error rates are news again
    silent: bool = False
    failing: bool = False
    reports: bool = False  # MLflow refuses the charts or the report

    def without_drift(self) -> "Alerts":
        return replace(self, drifting=(), opened=None, classes=(), calm=0)


def after_batch(
    alerts: Alerts, result: DriftResult, settings: DriftSettings
) -> tuple[Alerts, tuple[Notification, ...]]:
    """Move on to the newest batch. A batch that is judged again does not lengthen any streak."""
    step = int(result.batch != alerts.last)
    joined = _joined(alerts, result)
    alerts, drift = _follow_drift(alerts, result, settings, step)
    drift = "drift" if joined else drift
    alerts, fit = _follow_fit(alerts, result.whole, drift, step)
    about = digest(joined.subject) if joined else ""
    notifications = [Notification(drift, result.batch, about=about)] if drift else []
    notifications += [Notification(fit, result.batch)] if fit else []
    return replace(alerts, last=result.batch), tuple(notifications)


def _risen(result: DriftResult) -> list[SegmentResult]:
    changed = (row for row in result.wholes if row.class_name)
    return [row for row in changed if row.change and row.change.rate > row.change.reference]


def _joined(alerts: Alerts, result: DriftResult) -> SegmentResult | None:
    """A segment that is new to the open alert, or a class whose rise began after it opened."""
    if not alerts.opened:
        return None
    for row in _risen(result):
        assert row.change
        is_later = batch_order(row.change.since, None) > batch_order(alerts.opened, None)
        if is_later and row.class_name not in alerts.classes:
            return row
    added = set(_widened(alerts.drifting, result)) - set(alerts.drifting)
    return next((row for row in result.rows if row.change and _key(row) in added), None)


def after_late_batch(alerts: Alerts, result: DriftResult, known: bool) -> tuple[Notification, ...]:
    """A batch behind the newest opens and closes nothing, but drift in it is still told once."""
    news = result.drifted and not known and not alerts.drifting
    return (Notification("late-drift", result.batch),) if news else ()


def after_audit(alerts: Alerts, batch: str, moved: bool) -> tuple[Alerts, tuple[Notification, ...]]:
    if not moved:
        return replace(alerts, rates=max(0, alerts.rates - 1)), ()
    news = () if alerts.rates else (Notification("rates", batch),)
    return replace(alerts, rates=PASSING_AUDITS), news


def _follow_drift(
    alerts: Alerts, result: DriftResult, settings: DriftSettings, step: int
) -> tuple[Alerts, Kind | None]:
    if result.drifted:
        drifting = _widened(alerts.drifting, result)
        opened = alerts.opened or result.batch
        kind: Kind | None = "drift" if drifting != alerts.drifting else None
        classes = tuple(dict.fromkeys([*alerts.classes, *(row.subject for row in _risen(result))]))
        return replace(alerts, drifting=drifting, opened=opened, classes=classes, calm=0), kind
    if not alerts.drifting:
        return alerts, None
    named = [row for row in result.rows if row.segment and _key(row) in alerts.drifting]
    watched = [*result.wholes, *named]
    if any(row.status == "inconclusive" for row in watched):
        return alerts, None
    rate = result.whole.best.prevalence
    if settings.limits and crossed(rate, rate, settings.limits) is not None:
        return alerts, None
    all_present = len(set(map(_key, named))) == len(set(alerts.drifting) - {_UP, _DOWN})
    back = all_present and all(clearly_back(row, settings) for row in watched)
    # A batch far out on the other side is no return to normal, though it is no drift yet either.
    is_usual = all(row.is_as_expected for row in watched)
    if (back or alerts.calm + step >= CALM_BATCHES) and (
        is_usual or alerts.calm >= 3 * CALM_BATCHES
    ):
        return alerts.without_drift(), "recovery"
    return replace(alerts, calm=alerts.calm + step), None


def _widened(drifting: tuple[str, ...], result: DriftResult) -> tuple[str, ...]:
    """Add what is news: the whole batch, a turn in its direction, or a segment on its own."""
    segments = [key for key in drifting if key not in (_UP, _DOWN)]
    if change := next((row.change for row in result.wholes if row.change), None):
        # Where one class rises others fall, and that is one shift.
        rose = change.rate > change.reference or result.whole.class_name
        return (_UP if rose else _DOWN, *segments)
    if len(segments) < len(drifting):
        return drifting
    keys = [_key(row) for row in result.rows if row.status == "drifted"]
    return tuple(dict.fromkeys([*segments, *keys]))[:MAX_NAMED]


def _key(row: SegmentResult) -> str:
    return digest([row.segment.column, row.segment.value] if row.segment else None)


def _follow_fit(
    alerts: Alerts, whole: SegmentResult, drift: Kind | None, step: int
) -> tuple[Alerts, Kind | None]:
    if whole.estimate.fits is None and whole.status == "inconclusive":
        return alerts, None
    fits = not whole.fit_worse
    turned = replace(alerts, misfit=not fits, misfit_known=False, against=0)
    if fits != alerts.misfit:
        return replace(alerts, against=0), None
    against = alerts.against + step
    if fits and (against >= FITTING_BATCHES or drift == "recovery"):
        return turned, "fits-again"
    if not fits and (against >= MISFIT_BATCHES or whole.large_misfit or drift == "drift"):
        return turned, "misfit"
    return replace(alerts, against=against), None
