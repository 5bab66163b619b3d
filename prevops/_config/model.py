"""Which model scored the batches, and where its validation results are."""

from typing import Annotated, Literal

from pydantic import Field

from prevops._config.base import Section, Text


class Model(Section):
    """The model whose validation results correct the flagged share."""

    uri: Text
    """models:/name@alias, models:/name/3, models:/m-... or runs:/RUN_ID."""
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    """The score from which a row is flagged, where it was not logged."""
    base_rate: Annotated[float, Field(gt=0, lt=1)] | Literal["validation"] | None = None
    """The positive rate that the scores assume, which is usually that of the training data."""
