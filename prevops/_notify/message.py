"""What a message says, whichever channel carries it.

It says what happened, how sure that is, the likeliest cause, and what to do next, in that order.
"""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from prevops._alerts import Kind, Notification
from prevops._config import Config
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
_ADVICE: dict[Kind, str] = {
    "drift": "Look into the cause. If this level is the new normal, run `prevops accept {config}`.",
    "late-drift": "Look into that batch. No alert is open, so there will be no reminder.",
    "recovery": "There is nothing to do.",
    "reminder": (
        "If this level is the new normal, run `prevops accept {config}`. To pause messages, "
        "run `prevops mute {config} --for 3d`."
    ),
    "misfit": (
        "The Evidently report shows what moved. `prevops audit {config}` draws rows to label, "
        "which settle the true rate. Drift alerts go on."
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
    recovered: Key | None = None,
) -> Message:
    """Notifications come oldest first, and records by batch. `recovered` last led a drift alert."""
    lead = lead_of(notifications)
    record = records.get(lead.batch or "")
    result = record.result if record and lead.kind in _ABOUT_A_RATE else None
    row = lead_row(result) if result else None
    if result and lead.kind == "recovery":
        row = next((other for other in result.rows if other.key == recovered), row)
    advice = "" if lead.over else _ADVICE.get(lead.kind, "")
    message = Message(
        title=" ".join(f"{config.name}: {headline(lead, record, row)}".split()),
        lead=lead,
        causes=[lead.detail] if lead.kind != "silence" else [],
        advice=advice.replace("`", '"').format(config=shlex.quote(config.file)),
        others=_others([one for one in notifications if one != lead], records),
    )
    if not (record and result and row):
        return message
    doubts = [
        w for w in dict.fromkeys((*row.warnings, *warnings(record))) if w != record.not_rescaled
    ]
    newer = latest.result.rows if latest and latest.result and latest.batch != record.batch else ()
    for now in (other for other in newer if other.key == row.key):
        assert latest
        doubts.append(
            f"Latest batch: {latest.batch} is at {percent(now.best.prevalence)}, {now.status}."
        )
    found = error_rates(record) if lead.kind == "rates" else causes(result)
    if result.whole.fit_worse:
        found.append(_WORSE_FIT)
    elif row.change and row.estimate.fits and not found:
        found.append(_SAME_FIT)
    return replace(message, key=row.key, facts=facts(record, row), doubts=doubts, causes=found)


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
    said = headline(notification, records.get(notification.batch or ""))
    has_detail = notification.detail and notification.kind != "silence"
    return f"• {said}: {notification.detail}" if has_detail else f"• {said}"
