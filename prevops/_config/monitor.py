"""The whole config of one monitor."""

from datetime import timedelta
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationInfo, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from prevops._config.base import Columns, Duration, Location, Section, Text, anchor_sqlite
from prevops._config.model import Model
from prevops._config.secrets import scrub
from prevops._config.sections import AlertSettings, Channel, Drift, LabelSettings, Slack
from prevops._config.source import Dask, SourceSettings


class Mlflow(Section):
    """The MLflow that holds the model and the monitor's records."""

    tracking_uri: Text | None = None
    """If unset, MLFLOW_TRACKING_URI, and failing that mlflow.db beside this file."""
    ui_url: Annotated[str, Field(pattern=r"^https?://[^\s<>|]+$")] | None = None
    """Where people open the MLflow UI, for links, if that is not the tracking URI."""

    @field_validator("tracking_uri", "ui_url")
    @classmethod
    def _checked(cls, uri: str | None, info: ValidationInfo) -> str | None:
        if uri and scrub(uri) != uri:
            raise ValueError("this holds a password; put the URI in MLFLOW_TRACKING_URI instead")
        return uri and anchor_sqlite(uri, info)


class Rescaled(Section):
    """Rescaled scores."""

    path: Location | None = None
    """Where a copy of each batch goes, with a rescaled_score column. {batch} is its name."""
    recalibrate: bool = False
    """Recalibrate on the validation scores before the shift."""

    @field_validator("path")
    @classmethod
    def _one_file_a_batch(cls, path: str | None) -> str | None:
        if path and "{batch}" not in path:
            raise ValueError("put {batch} in it, or each batch would overwrite the one before")
        return path


class Report(Section):
    """The Evidently report, made for each alert, and once a day for the latest batch."""

    features: Columns = ()
    """Columns of the batch to test for drift against a baseline batch."""
    raw_rows: bool = False
    """Let the report hold values of single rows."""
    keep: Annotated[int, Field(ge=0)] = 20
    """How many reports to keep, at about 4 MB each. 0 makes none."""


class Config(Section):
    """One prevops monitor. Relative paths start at this file."""

    extends: Text | None = None
    """A file of shared settings, which those in this file override."""
    file: SkipJsonSchema[str] = "prevops.yaml"  # where it was loaded from, and no key of a config
    name: Annotated[str, Field(min_length=1, max_length=200)]
    """The monitor's name, which is also that of its MLflow experiment."""
    model: Model
    source: SourceSettings
    mlflow: Mlflow = Mlflow()
    drift: Drift = Drift()
    rescaled: Rescaled = Rescaled()
    segments: Columns = ()
    """Columns whose values are each tracked on their own."""
    labels: LabelSettings | None = None
    slack: Slack | None = None
    notify: tuple[Channel, ...] = ()
    """More places to send messages to, such as Teams, e-mail, PagerDuty or a webhook."""
    alerts: AlertSettings = AlertSettings()
    report: Report = Report()
    dask: Dask | None = None
    schedule: Text = "0 * * * *"
    """When `prevops serve` looks for batches, as a cron expression."""
    timezone: Text = "UTC"
    """The time zone of the schedule, such as Europe/Berlin."""
    timeout: Annotated[Duration, Field(gt=timedelta())] = timedelta(minutes=30)
    """How long one step of a run, such as reading a batch, may take before it is given up."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("no time zone has this name; write one like Europe/Berlin") from None
        return name

    @model_validator(mode="after")
    def _distinct_segments(self) -> Self:
        if len(set(self.segments)) < len(self.segments):
            raise ValueError("segments names a column twice")
        if len({channel.name for channel in self.notify}) < len(self.notify):
            raise ValueError("notify names a URL twice. List all its kinds of alert under one `on`")
        return self
