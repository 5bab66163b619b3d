"""Deliver a message to Teams, e-mail, PagerDuty, a JSON webhook or another Apprise service."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from prevops._alerts import Notification
from prevops._base import ConfigError, Unavailable
from prevops._notify.message import Message, shortened
from prevops._reports import LOOK_ALIKES

_ENDS = {"recovery": "drift", "accepted": "drift", "fits-again": "misfit", "working": "failing"}
_GOES_ON = {"reminder": "drift", "still-failing": "failing"}
_TEAMS_LENGTH = 12_000  # Apprise would cut at 1,000 characters, and Teams takes 28 KB
_is_sending: ContextVar[bool] = ContextVar("is_sending", default=False)
# Apprise logs parts of URLs, which are secrets. Others' use of it is left alone.
logging.getLogger("apprise").addFilter(lambda _: not _is_sending.get())


def service_at(url: str, name: str) -> Any:
    """A plain address that no service claims is taken for a JSON webhook."""
    from apprise import Apprise, AppriseAsset

    asset = AppriseAsset(app_id="prevops", image_url_mask="", image_url_logo="")
    with _quietly():
        for form in (url, _as_json_webhook(url)):
            if found := Apprise.instantiate(form, asset=asset):
                return found
    raise ConfigError(
        f"notify: {name} does not hold a URL that Apprise knows, such as pagerduty://KEY@API_KEY, "
        "mailtos://USER:PASSWORD@HOST?to=ADDRESS or a webhook's address."
    )


def _as_json_webhook(url: str) -> str:
    """Apprise takes a query for its own options, but for the keys that start with a hyphen."""
    address, mark, query = re.sub("^http", "json", url).partition("?")
    pairs = parse_qsl(query, keep_blank_values=True)
    return address + mark + urlencode([(f"-{key}", value) for key, value in pairs], quote_via=quote)


def is_pager(service: Any) -> bool:
    return service.secure_protocol == "pagerduty"


def incidents(notifications: Sequence[Notification]) -> dict[str, Notification]:
    """The latest notification of each incident, for a service that opens and resolves them."""
    latest = {}
    for one in notifications:
        kind = (_ENDS | _GOES_ON).get(one.kind, one.kind)
        kind = one.detail if kind == "mended" else kind
        latest[kind if kind in _ENDS.values() else f"{kind} {one.batch}"] = one
    return latest


def send_to_service(service: Any, name: str, message: Message, incident: str = "") -> None:
    """`incident` is a key that is the same for an alert and for its end."""
    is_end = message.lead.kind in (*_ENDS, "mended") or message.lead.over
    title, lines, form = message.title, message.lines, "text"
    links = [f"{label}: {url}" for label, url in message.links.items()]
    if is_pager(service):
        service.dedup, service.action = incident, "resolve" if is_end else "trigger"
        service.click = next(iter(message.links.values()), None)
        service.details |= {"message": "\n".join([*lines, *links])}
        title, lines, links = "", [shortened(title, service.body_maxlen)], []
    elif "markdown" in str(service.notify_format).lower() and not isinstance(
        service.notify_format, tuple
    ):
        title, lines, form = _inert(title), [f"{_inert(line)}\n" for line in lines], "markdown"
        links = [" | ".join(f"[{label}]({url})" for label, url in message.links.items())]
        if "workflow" in service.secure_protocol:
            service.body_maxlen = _TEAMS_LENGTH
    from apprise import Apprise

    with _quietly():
        kind = "success" if is_end else "warning"
        sent = Apprise(service).notify("\n".join([*lines, *links]) or title, title, kind, form)
    if not sent:
        raise Unavailable(f"{service.service_name} at {name} did not take the message.")


def _inert(text: str) -> str:
    """Services differ in how Markdown is escaped, so its signs become ones that look alike."""
    return re.sub(r"(?<!\w)_|_(?!\w)", "\uff3f", text.translate(LOOK_ALIKES)).replace("~", "\u223c")


@contextmanager
def _quietly() -> Iterator[None]:
    token = _is_sending.set(True)
    try:
        yield
    finally:
        _is_sending.reset(token)
