"""What counts as drift."""

from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from prevops._config.base import Section
from prevops._core.drift_settings import DriftSettings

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
