"""What a message says, whichever channel carries it.

It says what happened, how sure that is, the likeliest cause, and what to do next, in that order.
"""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from prevops._alerts import ALARMS, Kind, Notification
from prevops._config import Config
from prevops._drift import DriftResult, SegmentResult
from prevops._labels import Key
from prevops._reports import causes, error_rates, facts, headline, lead_row, percent, warnings
from prevops._store import Record

MAX_LISTED = 10

_URGENCY: tuple[tuple[Kind, ...], ...] = (
    ("failing", "still-failing"),
    ("drift", "recovery", "reminder"),
    ("misfit",),
    ("late-drift",),
    ("rates",),
    ("invalid", "unreadable", "waiting"),
    ("silence",),
    ("labels", "copy", "reports"),
    ("fits-again", "working", "accepted", "mended"),
)
_ABOUT_A_RATE = ("drift", "late-drift", "recovery", "reminder", "misfit", "fits-again", "rates")
_WORSE_FIT = (
    "The scores fit validation worse than before, so the model or its inputs have probably "
    "changed, and the estimate is less sure."
)
_SAME_FIT = (
    "The scores fit validation as well as before, which points to a real change in the rate."
)
_LABELS_DIFFER = (
    "The labels show a rate that the scores did not, so later batches that have no labels yet may "
    "be off too."
)
_AUDIT = (
    "Check the model and its inputs first. `prevops audit {config}` draws rows to label, which "
    "settle the true rate."
)
_PAST_A_LIMIT = (
    "Look into the cause. If this level is acceptable, change drift.limits in {config}. To pause "
    "messages, run `prevops mute {config} --for 3d`."
)
_RECENT_MODELS = 7  # batches within which a new model version is named as a possible cause
_ADVICE: dict[Kind, str] = {
    "drift": "Look into the cause. If this level is the new normal, run `prevops accept {config}`.",
    "late-drift": "Look into that batch. No alert is open, so there will be no reminder.",
    "recovery": "There is nothing to do.",
    "reminder": (
        "If this level is the new normal, run `prevops accept {config}`. To pause messages, "
        "run `prevops mute {config} --for 3d`."
    ),
    "misfit": (
        "`prevops audit {config}` draws rows to label, which settle the true rate. Drift alerts "
        "go on."
    ),
    "fits-again": "There is nothing to do.",
    "rates": "Labels correct the estimates from now on. Consider training the model again.",
    "invalid": "Mend the batch, and the next run reads it again. Later batches are not held up.",
    "labels": "Mend the labels, and the next run reads them again. The batch keeps its estimate.",
    "silence": (
        "Check the job that writes the batches. `prevops check {config}` lists those it can see."
    ),
    "unreadable": "Later batches are not held up. Each run tries this one again.",
    "waiting": "Other batches are not held up. Check the job that writes this one.",
    "copy": "Batches are still measured and alerted on. Each run tries the missing copies again.",
    "reports": "Batches are still measured and alerted on. Check MLflow's artifact store.",
    "failing": (
        "Prevalence is not being watched. Run `prevops check {config}` to find the cause. You "
        "will be told when it works again."
    ),
    "still-failing": (
        "Prevalence is not being watched. Run `prevops check {config}` to find the cause."
    ),
    "working": "There is nothing to do.",
}


@dataclass(frozen=True, kw_only=True)
class Message:
    """All of it is plain text, but for the addresses of the links."""

    title: str
    lead: Notification
    key: Key | None = None  # the rate that it is about
    facts: Mapping[str, str] = field(default_factory=dict)
    doubts: Sequence[str] = ()
    causes: Sequence[str] = ()
    advice: str = ""
    others: Sequence[str] = ()
    links: Mapping[str, str] = field(default_factory=dict)  # by label

    @property
    def lines(self) -> list[str]:
        facts = [f"{name}: {value}" for name, value in self.facts.items()]
        return list(filter(None, [*facts, *self.doubts, *self.causes, self.advice, *self.others]))


def lead_of(notifications: Sequence[Notification]) -> Notification:
    """The latest notification of the most urgent kind that still holds."""
    holding = [one for one in notifications if not one.over] or notifications
    return next(one for kinds in _URGENCY for one in reversed(holding) if one.kind in kinds)


def compose(
    config: Config,
    notifications: Sequence[Notification],
    records: Mapping[str, Record],
    latest: Record | None = None,
    earlier: Sequence[Record] = (),
) -> Message:
    """Notifications come oldest first, and records by batch. `earlier` precede the lead's batch."""
    lead = lead_of(notifications)
    record = records.get(lead.batch or "")
    result = record.result if record and lead.kind in _ABOUT_A_RATE else None
    alerted = _last_drifted(earlier) if lead.kind == "recovery" else None
    row = _row_of(lead, result, alerted) if result else None
    said, advice = headline(lead, record, row), "" if lead.over else _advice(lead, record, row)
    if alerted and row and row.key != alerted.key:
        said = f"alert closed, since {alerted.subject} has no rows in {lead.batch}"
        advice = "It was still drifted when it was last seen. Check why its rows have stopped."
    if config.report.keep and lead.kind == "misfit":
        advice = f"The Evidently report shows what moved. {advice}"
    message = Message(
        title=" ".join(f"{config.name}: {said}".split()),
        lead=lead,
        causes=[lead.detail] if lead.kind != "silence" else [],
        advice=advice.replace("`", '"').format(config=shlex.quote(config.file)),
        others=_others([one for one in notifications if one != lead], records),
    )
    if not (record and result and row):
        return message
    return replace(
        message,
        key=row.key,
        facts=facts(record, row),
        doubts=_doubts(config, lead, record, row, latest),
        causes=_causes(lead, record, row, earlier),
    )


def _row_of(
    lead: Notification, result: DriftResult, alerted: SegmentResult | None
) -> SegmentResult:
    named = (r for r in result.rows if (r.key == alerted.key if alerted else lead.is_about(r)))
    return next(named, None) or lead_row(result)


def _last_drifted(earlier: Sequence[Record]) -> SegmentResult | None:
    results = (record.result for record in reversed(earlier))
    return next((lead_row(result) for result in results if result and result.drifted), None)


def _advice(lead: Notification, record: Record | None, row: SegmentResult | None) -> str:
    if lead.kind in ("drift", "reminder") and record and record.result and row and row.change:
        if record.result.whole.fit_worse and not row.labels:
            return _AUDIT
        if row.change.rule == "limits":
            return _PAST_A_LIMIT
    return _ADVICE.get(lead.kind, "")


def _doubts(
    config: Config, lead: Notification, record: Record, row: SegmentResult, latest: Record | None
) -> list[str]:
    doubts = [
        w for w in dict.fromkeys((*row.warnings, *warnings(record))) if w != record.not_rescaled
    ]
    if lead.kind == "recovery" and not row.segment:
        doubts += [
            f"Its interval still reaches the limit of {percent(limit)}."
            for limit in config.drift.limits or ()
            if limit is not None and row.best.low < limit < row.best.high
        ]
    newer = latest.result.rows if latest and latest.result and latest.batch != record.batch else ()
    for now in (other for other in newer if other.key == row.key):
        assert latest
        doubts.append(
            f"Latest batch: {latest.batch} is at {percent(now.best.prevalence)}, {now.status}."
        )
    return doubts


def _causes(
    lead: Notification, record: Record, row: SegmentResult, earlier: Sequence[Record]
) -> list[str]:
    assert record.result
    found = error_rates(record) if lead.kind == "rates" else causes(record.result, row)
    _, first_low, first_high = row.first_reported
    if row.change and row.labels and not first_low <= row.best.prevalence <= first_high:
        found.append(_LABELS_DIFFER)
    if lead.kind in ALARMS:
        recent = [one for one in (*earlier[-_RECENT_MODELS:], record) if one.result]
        found += [
            f"{new.model} replaced {old.model} in {new.batch}, which may be the cause."
            for old, new in pairwise(recent)
            if old.model != new.model
        ][-1:]
    if record.result.whole.fit_worse:
        found.append(_WORSE_FIT)
    elif row.change and row.estimate.fits and not found:
        found.append(_SAME_FIT)
    if lead.kind == "recovery" and len(record.result.rows) > 1:
        found.append("No other segment or class is drifted.")
    return found


def trial_message(name: str) -> Message:
    title = f"{name}: this is a test message from prevops check"
    return Message(title=title, lead=Notification("working"), advice="Alerts will arrive here.")


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _others(notifications: Sequence[Notification], records: Mapping[str, Record]) -> list[str]:
    if not notifications:
        return []
    # The latest of each kind is always listed, so a flood of one kind hides no other.
    latest_of_kind = {one.kind: one for one in notifications}.values()
    listed = set(list(dict.fromkeys([*latest_of_kind, *reversed(notifications)]))[:MAX_LISTED])
    lines = [shortened(_line(one, records), 280) for one in notifications if one in listed]
    left_out = len(notifications) - len(lines)
    more = [f'and {left_out} more; "prevops history" shows every batch'] if left_out else []
    return ["Also since the last message:", *lines, *more]


def _line(notification: Notification, records: Mapping[str, Record]) -> str:
    record = records.get(notification.batch or "")
    rows = record.result.rows if record and record.result else ()
    said = headline(notification, record, next(filter(notification.is_about, rows), None))
    has_detail = notification.detail and notification.kind != "silence"
    return f"• {said}: {notification.detail}" if has_detail else f"• {said}"
