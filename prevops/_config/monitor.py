"""The whole config of one monitor."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, model_validator

from prevops._config.base import Duration, Location, Section, Text
from prevops._config.model import Model
from prevops._config.secrets import SecretName
from prevops._config.source import Source


class Rescaled(Section):
    """A copy of each batch with a rescaled_score column."""

    path: Location
    """Where to write it; {batch} stands for the batch's name."""
    recalibrate: bool = False
    """Recalibrate on the validation scores before the shift."""
