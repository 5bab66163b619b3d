"""A monitor's YAML file, as checked and frozen settings."""

from prevops._config.base import Section, parse_duration
from prevops._config.load import FaultyConfig, load_config, load_configs
from prevops._config.model import Metrics, Model
from prevops._config.monitor import Config, Mlflow
from prevops._config.secrets import reveal, scrub, without_secrets
from prevops._config.sections import Channel, Drift, LabelSettings, Slack
from prevops._config.source import Dask, SourceSettings
