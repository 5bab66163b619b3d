"""The config's smaller sections."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import BeforeValidator, field_validator, model_validator

from prevops._config.base import Columns, Duration, Location, Section, Text
from prevops._config.secrets import SecretName
from prevops._drift import DriftSettings

_OPEN = ("null", "Null", "NULL", "~", "")  # the loader passes YAML's scalars as text

Limit = Annotated[float | None, BeforeValidator(lambda end: None if end in _OPEN else end)]


class Drift(Section):
    """When to alert. With nothing set, what is normal is learned from the first batches."""

    baseline_batches: int = DriftSettings.baseline_batches
    """How many batches to learn the normal rate from. 0 alerts on the limits alone."""
    min_change: float = DriftSettings.min_change
    """The smallest move that alerts, relative to the normal rate: 0.2 is from 5% to 6%."""
    limits: tuple[Limit, Limit] | None = None
    """Also alert when the whole interval lies outside these rates. One end may be null."""

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        self.settings()
        return self

    def settings(self) -> DriftSettings:
        return DriftSettings(**self.model_dump())


class LabelSettings(Section):
    """True labels for a random sample of a batch's rows, or for all of them."""

    path: Location
    """One file for each batch; {batch} stands for its name. In .xlsx, ids survive a spreadsheet."""
    id: Text = "id"
    """The column that names a row, in the batch and in the labels."""
    label: Text = "label"
    """The column that holds 1/0, yes/no or true/false, and is empty where there is no label."""
    show: Columns = ()
    """Columns of the batch that `prevops audit` copies into the sheet, to help with labelling."""

    @field_validator("path")
    @classmethod
    def _names_the_batch(cls, path: str) -> str:
        if path.count("{batch}") != 1:
            raise ValueError("put {batch} in it once, as in labels/{batch}.xlsx")
        return path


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
