"""Everything that Slack is owed, as one Block Kit message.

Users' text goes only into plain_text objects, where Slack parses nothing, and into the escaped
fallback text.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from prevops._alerts import Kind, Notification
from prevops._reports import words
from prevops._store import Record

MAX_LISTED = 10
_HEADER, _SECTION, _FIELD = 150, 3000, 2000  # Slack's limits, in characters
_URGENCY: tuple[tuple[Kind, ...], ...] = (
    ("failing", "still-failing"),
    ("drift", "recovery", "reminder", "misfit"),
    ("late-drift",),
    ("rates",),
    ("invalid", "unreadable", "waiting"),
    ("silence",),
    ("labels", "copy", "reports"),
    ("fits-again", "working"),
)
_MISFIT = (
    "The model or its inputs have changed, so validation's error rates no longer hold. The "
    "Evidently report shows what moved, and `prevops audit` measures the true rate."
)
_CAUTION = "Recent batches did not fit validation, so these rates may be wrong."
_ADVICE: dict[Kind, str] = {
    "drift": "If this level is the new normal, run `prevops accept`.",
    "reminder": "`prevops accept` takes this level as normal, and `prevops mute` pauses messages.",
    "misfit": _MISFIT,
    "rates": "Estimates without audit labels are biased until the model is validated again.",
    "invalid": "Later batches are not held up. This one is read again once it is mended.",
    "silence": "Check the job that writes the batches. `prevops check` lists those it can see.",
    "unreadable": "Later batches are not held up. Each run tries this one again.",
    "waiting": "Other batches are not held up. Check the job that writes this one.",
    "copy": "Batches are still measured and alerted on. Each run tries the missing copies again.",
    "reports": "Batches are still measured and alerted on.",
    "failing": "The true rate is not being watched. You will be told when it is again.",
    "still-failing": "The true rate is not being watched. `prevops check` helps to find the cause.",
}


@dataclass(frozen=True)
class Message:
    text: str
    blocks: list[dict[str, Any]]
    lead: Kind


def lead_of(notifications: Sequence[Notification]) -> Notification:
    """The latest notice of the most urgent kind that still holds."""
    holding = [
        notification for notification in notifications if not notification.over
    ] or notifications
    return next(n for kinds in _URGENCY for n in reversed(holding) if n.kind in kinds)


def compose(
    name: str,
    notifications: Sequence[Notification],
    records: Mapping[str, Record],
    latest: Record | None = None,
    links: Mapping[str, str] | None = None,
    *,
    misfit: bool = False,
) -> Message:
    """`notices` come oldest first, `records` by batch, and `links` by their label.

    `misfit` says that an alert on the fit is open.
    """
    lead = lead_of(notifications)
    record = records.get(lead.batch or "")
    title = " ".join(f"{name}: {words.headline(lead, record)}".split())
    fits_header = _cut(title, _HEADER) == title
    blocks: list[dict[str, Any]] = [{"type": "header", "text": _plain(title, _HEADER)}]
    blocks += _section([] if fits_header else [title])
    advice = None if lead.over else _ADVICE.get(lead.kind)
    if lead.detail and lead.kind != "silence":
        blocks += _section([lead.detail])
    elif record and record.result and lead.kind != "silence":
        fields = [_plain(f"{k}\n{v}", _FIELD) for k, v in words.facts(record).items()]
        blocks.append({"type": "section", "fields": fields})
        doubtful = words.is_doubtful(record.result.whole)
        blocks += _section([_CAUTION] if misfit and not doubtful and lead.kind == "drift" else [])
        blocks += _section(words.causes(record.result))
        blocks += _section(words.error_rates(record) if lead.kind == "rates" else [])
        advice = _MISFIT if doubtful and lead.kind == "drift" else advice
        if latest and latest.batch != record.batch:
            blocks += _section([f"Latest batch: {words.standing(latest)}."])
        blocks += _context([w for w in words.warnings(record) if w != record.not_rescaled])
    blocks += _section(_others([n for n in notifications if n != lead], records))
    blocks += _context([advice.replace("`", '"')] if advice else [])
    if links:
        text = "  |  ".join(f"<{url}|{label}>" for label, url in links.items())
        blocks.append(
            {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}
        )
    return Message(escape(_cut(title, _SECTION), quote=False), blocks, lead.kind)


def _others(notifications: Sequence[Notification], records: Mapping[str, Record]) -> list[str]:
    if not notifications:
        return []
    # The latest of each kind is always listed, so a flood of one kind hides no other.
    latest_of_kind = {notification.kind: notification for notification in notifications}.values()
    listed = set(list(dict.fromkeys([*latest_of_kind, *reversed(notifications)]))[:MAX_LISTED])
    lines = [
        _cut(_line(notification, records), 280)
        for notification in notifications
        if notification in listed
    ]
    left_out = len(notifications) - len(lines)
    more = [f'and {left_out} more; "prevops history" shows every batch'] if left_out else []
    return ["Also since the last message:", *lines, *more]


def _line(notification: Notification, records: Mapping[str, Record]) -> str:
    said = words.headline(notification, records.get(notification.batch or ""))
    return (
        f"• {said}: {notification.detail}"
        if notification.detail and notification.kind != "silence"
        else f"• {said}"
    )


def _section(lines: Sequence[str]) -> list[dict[str, Any]]:
    return [{"type": "section", "text": _plain("\n".join(lines), _SECTION)}] if any(lines) else []


def _context(lines: Sequence[str]) -> list[dict[str, Any]]:
    return [{"type": "context", "elements": [_plain(" ".join(lines), _FIELD)]}] if lines else []


def _plain(text: str, limit: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": _cut(text, limit), "emoji": False}


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
