"""A model version with its validation results."""

from collections.abc import Callable
from dataclasses import dataclass

from prevops._estimation import Validation


@dataclass(frozen=True, kw_only=True)
class ResolvedModel:
    uri: str  # pinned to one version
    validation: Validation
    label: str = ""  # "card-fraud v3"
    name: str | None = None  # in the registry
    version: str | None = None
    page: str = ""  # its path in the MLflow UI
    origin: str = ""  # where the numbers came from
    positive_class: str = ""  # its name, or else what is known of it
    notes: tuple[str, ...] = ()  # doubts that the user must hear of


FindModel = Callable[[str, str | None], ResolvedModel]  # from a URI, and any version in the rows
