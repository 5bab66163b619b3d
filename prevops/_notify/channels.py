"""The places that a monitor's messages go to, behind one interface."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from prevops._alerts import TOPICS, Notification, Topic
from prevops._base import digest, log
from prevops._config import Channel, Config, Slack, reveal
from prevops._notify.message import Message, trial_message
from prevops._notify.services import incidents, is_pager, send_to_service, service_at
from prevops._notify.slack import secret_of, send_to_slack

Compose = Callable[[Sequence[Notification]], Message]
_FOR_PAGERS = ("accepted", "mended")  # they only resolve an incident


@dataclass(frozen=True)
class Destination:
    """The slack section, or one entry of notify."""

    name: str  # never its URL
    topics: Collection[Topic]
    settings: Slack | Channel

    def resolved(self) -> Any:
        """Slack's settings or one of Apprise's services. Raises if the secret is unusable."""
        if isinstance(settings := self.settings, Channel):
            url = reveal("notify.url", env=settings.url_env, block=settings.url_block)
            if not re.match(r"https?://(hooks\.slack(-gov)?\.com/|[^/]+/services/T\w+/B\w+/)", url):
                return service_at(url, self.name)
            settings = Slack(webhook_env=settings.url_env, webhook_block=settings.url_block)
        secret_of(settings)
        return settings

    def send(
        self,
        monitor: str,
        notifications: Sequence[Notification],
        compose: Compose,
        thread: str | None = None,
    ) -> str | None:
        """Returns the thread that the message is in, where there is one."""
        target = self.resolved()
        if not isinstance(target, Slack) and is_pager(target):
            for incident, latest in incidents(notifications).items():
                key = f"prevops-{digest([monitor, incident])}"
                send_to_service(target, self.name, compose([latest]), key)
            return None
        if not (told := [one for one in notifications if one.kind not in _FOR_PAGERS]):
            return None
        message = compose(told)
        if isinstance(target, Slack):
            thread = send_to_slack(target, message, thread)
        else:
            send_to_service(target, self.name, message)
        log().info("Sent to %s: %s", self.name, message.title)
        return thread if isinstance(target, Slack) else None

    def send_trial(self, monitor: str) -> None:
        """A pager's incident is opened, and resolved at once."""
        message, target = trial_message(monitor), self.resolved()
        if isinstance(target, Slack):
            send_to_slack(target, message)
            return
        for lead in [Notification("failing")] * is_pager(target) + [message.lead]:
            send_to_service(target, self.name, replace(message, lead=lead), "prevops-test")


def destinations(config: Config) -> list[Destination]:
    slack = [Destination("Slack", tuple(TOPICS), config.slack)] if config.slack else []
    return slack + [Destination(channel.name, channel.on, channel) for channel in config.notify]
