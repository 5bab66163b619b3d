"""Deliver a message to Slack, or raise. No error holds the webhook's URL or the token."""

import html
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.client import HTTPException
from time import sleep
from typing import Any

from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError, SlackClientError

from prevops._base import ConfigError, PrevopsError, Unavailable
from prevops._config import Slack, reveal, scrub
from prevops._notify.message import Message, shortened

_HEADER, _SECTION, _FIELD = 150, 3000, 2000  # Slack's limits, in characters
ATTEMPTS = 3
TIMEOUT = 10
LONGEST_PAUSE = 30
LONGEST_SEND = ATTEMPTS * TIMEOUT + (ATTEMPTS - 1) * LONGEST_PAUSE  # seconds
_PASSING = (
    "ratelimited",
    "internal_error",
    "service_unavailable",
    "request_timeout",
    "fatal_error",
)
_SILENT = logging.Logger("slack", logging.CRITICAL)  # slack_sdk logs requests, with their secrets


@dataclass(frozen=True)
class _Answer:
    status: int  # 0 where none came
    error: str = ""
    headers: Mapping[str, Any] = field(default_factory=dict)
    thread: str | None = None

    @property
    def may_pass(self) -> bool:
        return self.status in (0, 408, 429) or self.status >= 500 or self.error in _PASSING

    def pause(self, attempt: int) -> float:
        asked = str({k.lower(): v for k, v in self.headers.items()}.get("retry-after", ""))
        return int(asked) if asked.isdecimal() else 2**attempt


def secret_of(slack: Slack) -> str:
    if slack.has_bot:
        return reveal("slack.token", env=slack.token_env, block=slack.token_block)
    url = reveal("slack.webhook", env=slack.webhook_env, block=slack.webhook_block)
    if not url.startswith(("https://", "http://")) or len(url.split()) > 1:
        name = slack.webhook_env or slack.webhook_block
        raise ConfigError(f"slack: {name} does not hold a URL. Set it to the webhook's URL alone.")
    return url


def send_to_slack(slack: Slack, message: Message, thread: str | None = None) -> str | None:
    """Post the message. A bot posts it under `thread` if given, and returns the thread it is in."""
    secret = secret_of(slack)
    for attempt in range(ATTEMPTS):
        answer = _post(slack, secret, message, thread)
        if not answer.error:
            return answer.thread
        if not answer.may_pass or attempt == ATTEMPTS - 1 or answer.pause(attempt) > LONGEST_PAUSE:
            break
        sleep(answer.pause(attempt))
    said = scrub(f"HTTP {answer.status}, {answer.error}" if answer.status else answer.error)[:200]
    if answer.may_pass:
        raise Unavailable(f"Slack did not take the message ({said}).")
    what = "token, and that the bot is in the channel" if slack.has_bot else "webhook"
    raise PrevopsError(f"Slack refused the message ({said}). Check the {what}.")


def payload(message: Message) -> dict[str, Any]:
    """Users' text goes only into plain_text objects, where Slack parses nothing, or is escaped."""

    def plain(text: str, limit: int) -> dict[str, Any]:
        return {"type": "plain_text", "text": shortened(text, limit), "emoji": False}

    def section(*lines: str) -> list[dict[str, Any]]:
        return (
            [{"type": "section", "text": plain("\n".join(lines), _SECTION)}] if any(lines) else []
        )

    blocks: list[dict[str, Any]] = [{"type": "header", "text": plain(message.title, _HEADER)}]
    blocks += section(message.title if len(message.title) > _HEADER else "")
    if fields := [plain(f"{name}\n{value}", _FIELD) for name, value in message.facts.items()]:
        blocks.append({"type": "section", "fields": fields})
    if message.doubts:
        blocks.append({"type": "context", "elements": [plain(" ".join(message.doubts), _FIELD)]})
    blocks += section(*message.causes) + section(message.advice) + section(*message.others)
    if text := "  |  ".join(f"<{url}|{label}>" for label, url in message.links.items()):
        blocks.append(
            {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}
        )
    title = html.escape(shortened(message.title, _SECTION), quote=False)
    return {"text": title, "blocks": blocks, "mrkdwn": False, "unfurl_links": False}


def upload_chart(slack: Slack, thread: str, png: bytes) -> None:
    channel, _, ts = thread.partition("/")
    _bot(slack, secret_of(slack)).files_upload_v2(
        channel=channel, thread_ts=ts, content=png, filename="prevalence.png", title="Prevalence"
    )


def _post(slack: Slack, secret: str, message: Message, thread: str | None) -> _Answer:
    body = payload(message)
    try:
        if slack.has_bot:
            return _post_as_bot(
                slack, secret, body, thread, broadcast=message.lead.kind == "recovery"
            )
        reply = WebhookClient(secret, TIMEOUT, logger=_SILENT, retry_handlers=[]).send_dict(body)
    except (OSError, HTTPException, SlackClientError, ValueError) as error:
        reason = getattr(error, "reason", error)
        return _Answer(0, getattr(reason, "strerror", None) or type(reason).__name__)
    text = (reply.body or "").strip()
    if (reply.status_code, text) == (200, "ok"):
        return _Answer(200)
    # Slack gives a code. Anything else is a proxy's page, or that of a mistyped address.
    reason = text if re.fullmatch(r"[a-z]+(_[a-z]+)+", text) else "not an answer of Slack's"
    return _Answer(reply.status_code, reason, reply.headers)


def _post_as_bot(
    slack: Slack, token: str, body: dict[str, Any], thread: str | None, broadcast: bool
) -> _Answer:
    parent = thread.partition("/")[2] if thread else None
    under: dict[str, Any] = {"thread_ts": parent, "reply_broadcast": broadcast} if parent else {}
    try:
        reply = _bot(slack, token).chat_postMessage(channel=str(slack.channel), **body, **under)
    except SlackApiError as error:
        failed = error.response
        return _Answer(failed.status_code, str(failed.get("error"))[:80], failed.headers)
    if not (reply.get("channel") and reply.get("ts")):
        return _Answer(200, "not an answer of Slack's")
    return _Answer(200, thread=f"{reply['channel']}/{parent or reply['ts']}")


def _bot(slack: Slack, token: str) -> WebClient:
    return WebClient(token, slack.api_url, TIMEOUT, logger=_SILENT, retry_handlers=[])
