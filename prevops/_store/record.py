"""All that is kept about one batch.

A record is stored as JSON, field by field. A field added after a release needs a default, and
none may be renamed.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from prevops._base import Fingerprint, Histogram
from prevops._drift import DriftResult, Status
from prevops._labels import Audit, RatesCheck


@dataclass(frozen=True, kw_only=True)
class ModelUsed:
    """A model version that scored rows of the batch, and the validation results taken for it."""

    uri: str  # pinned to one version
    label: str  # "card-fraud v3"
    page: str  # its path in the MLflow UI
    digest: str  # of its validation results
    recall: float
    specificity: float
    threshold: float
    threshold_assumed: bool
    base_rate: float | None
    rows: int
    cell: str | None = None  # what the batch's model version column says


@dataclass(frozen=True, kw_only=True)
class RescaledScores:
    """A summary of the scores after rescaling."""

    rate: float  # what they were rescaled to
    mean: float | None = None
    median: float | None = None
    p95: float | None = None
    class_rates: tuple[float, ...] = ()  # with several classes, whose scores are not summarised


@dataclass(frozen=True, kw_only=True)
class Record:
    """One batch. An invalid one has a `problem` and little else."""

    batch: str
    time: datetime | None  # UTC; None where batch names are not times
    recorded: datetime
    problem: str | None = None
    result: DriftResult | None = None
    models: tuple[ModelUsed, ...] = ()  # the one with most rows first
    histogram: Histogram | None = None
    fingerprint: Fingerprint | None = None
    source: dict[str, Any] = field(default_factory=dict)  # the keys that say how it was read
    segments: tuple[str, ...] = ()
    settings: str = ""  # a digest of the config
    rescaled: RescaledScores | None = None
    not_rescaled: str | None = None  # what rescaling lacked
    audit: Audit | None = None
    rates: RatesCheck | None = None  # from this audit and those before it
    accepted: bool = False  # the first batch after `prevops accept`
    warnings: tuple[str, ...] = ()  # beside those of the estimate

    @property
    def status(self) -> Status:
        return self.result.whole.status if self.result else "invalid"

    @property
    def label_problems(self) -> tuple[str, ...]:
        return (self.audit.problem,) if self.audit and self.audit.problem else ()

    @property
    def model_uri(self) -> str | None:
        """The version for rows that name none, or else the one with most rows."""
        return min(self.models, key=lambda m: m.cell is not None).uri if self.models else None

    @property
    def model(self) -> str:
        return " and ".join(model.label for model in self.models)
