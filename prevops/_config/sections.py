"""The config's smaller sections."""

import re
from datetime import timedelta
from typing import Annotated, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from prevops._alerts import Topic
from prevops._config.base import Columns, Duration, Location, Section, Text
from prevops._config.secrets import SecretName
from prevops._config.source import database_url, no_password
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
    """Where true labels come back: one file for each batch, or one source for all batches."""

    path: Annotated[Location, AfterValidator(no_password)] | None = None
    """A file or folder for all batches, or with {batch} in it a file for each."""
    delta: Annotated[Location, AfterValidator(no_password)] | None = None
    """A Delta table's folder, in place of path."""
    table: Text | None = None
    """A database table or view, in place of path."""
    url: Annotated[Text, AfterValidator(database_url)] | None = None
    """The database's SQLAlchemy URL, where it needs no password."""
    url_env: SecretName | None = None
    """The environment variable that holds the database's URL."""
    url_block: SecretName | None = None
    """The Prefect Secret block that holds the database's URL."""
    id: Text = "id"
    """The column that names a row, in the batch and in the labels."""
    label: Text = "label"
    """The column that holds 1/0, yes/no, true/false or a class, and is empty where unknown."""
    positives_only: bool = False
    """Only positives are listed. A row that is not listed is negative, once its batch is mature."""
    mature_after: Duration | None = None
    """How long after its batch a label may still arrive or change, such as 60d."""
    time: Text | None = None
    """The column that says when each label became known. With it, immature labels are used too."""
    probability: Text | None = None
    """The column that holds each labelled row's chance of being labelled."""
    show: Columns = ()
    """Columns of the batch that `prevops audit` copies into the sheet, to help with labelling."""

    @property
    def is_per_batch(self) -> bool:
        return "{batch}" in (self.path or "")

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        urls = sum(url is not None for url in (self.url, self.url_env, self.url_block))
        if sum(map(bool, (self.path, self.delta, self.table))) != 1 or urls != bool(self.table):
            raise ValueError("set path, or delta, or table and one of url, url_env and url_block")
        if re.search("[{}]", (self.path or "").replace("{batch}", "", 1)):
            raise ValueError(
                "path may hold {batch} once, as in labels/{batch}.xlsx, and no other {}"
            )
        if self.positives_only and self.probability:
            raise ValueError("positives_only lists every positive, so it takes no probability")
        return self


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


class Channel(Section):
    """A place that messages go to, named by an Apprise URL or a webhook's own."""

    url_env: SecretName | None = None
    """The environment variable that holds the URL."""
    url_block: SecretName | None = None
    """The Prefect Secret block that holds the URL."""
    on: Annotated[
        tuple[Topic, ...],
        BeforeValidator(lambda on: [on] if isinstance(on, str) else on, list[Topic] | Topic),
        Field(min_length=1),
    ] = get_args(Topic)
    """The kinds of alert that it gets. Unset, it gets them all."""

    @property
    def name(self) -> str:
        return self.url_env or self.url_block or ""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.url_env) == bool(self.url_block):
            raise ValueError("set one of url_env and url_block")
        return self
