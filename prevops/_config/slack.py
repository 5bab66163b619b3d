"""Where messages go, and when."""

from datetime import timedelta
from typing import Self

from pydantic import model_validator

from prevops._config.base import Duration, Section, Text
from prevops._config.secrets import SecretName


class Slack(Section):
    """An incoming webhook, or a bot token and a channel. Secrets are named, never written."""

    webhook_env: SecretName | None = None
    """The environment variable that holds the webhook's URL."""
    webhook_block: SecretName | None = None
    """The Prefect Secret block that holds the webhook's URL."""
    token_env: SecretName | None = None
    """The environment variable that holds a bot token. A bot adds the chart and uses threads."""
    token_block: SecretName | None = None
    """The Prefect Secret block that holds a bot token."""
    channel: Text | None = None
    """The channel that the bot posts to."""
    api_url: Text = "https://slack.com/api/"
    """Slack's Web API, for GovSlack or a proxy."""

    @property
    def has_bot(self) -> bool:
        return bool(self.token_env or self.token_block)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        ways = (self.webhook_env, self.webhook_block, self.token_env, self.token_block)
        if sum(way is not None for way in ways) != 1:
            raise ValueError("set one of webhook_env, webhook_block, token_env and token_block")
        if self.has_bot != (self.channel is not None):
            raise ValueError("a bot token needs a channel; a webhook has its own, and takes none")
        return self


class AlertSettings(Section):
    """When to speak up again."""

    remind_every: Duration = timedelta(days=3)
    """How often to repeat an alert that is still open."""
    silence_after: Duration | None = None
    """Report when no batch has arrived for this long. Learned from the batches' times if unset."""
