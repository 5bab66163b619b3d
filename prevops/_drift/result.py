"""What the monitor concluded about one batch.

These types are stored as JSON in each batch's record, field by field. They hold only plain,
finite values. A field added after a release needs a default, and none may be renamed.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from prevops._base import Segment
from prevops._estimation import Estimate, Shift
from prevops._labels import Key

Status = Literal["learning", "stable", "drifted", "inconclusive", "invalid"]


@dataclass(frozen=True, kw_only=True)
class Expected:
    """The normal rate for a batch, and the range in which its estimate would be no surprise."""

    rate: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Change:
    """Why a row is `drifted`."""

    rule: Literal["baseline", "limits"]
    since: str  # the batch at which it most likely began
    rate: float  # the level since then
    reference: float  # the normal level, or the limit that was crossed


@dataclass(frozen=True, kw_only=True)
class Observation:
    """The unclipped prevalence used for drift tests, by the same statistic in every batch."""

    value: float
    noise: tuple[float, float]  # its variance were all rows negative, and were all positive
    # For each model: its key, and the standard errors that its validation's negatives and
    # positives bring. Batches of one model share that error.
    models: tuple[tuple[str, float, float], ...]
    tuned: float  # the rate that the scores' statistic is fixed at


@dataclass(frozen=True, kw_only=True)
class DetectorState:
    """Where the comparison with the baseline stands after this batch."""

    # Sets of batches, as hexadecimal bit masks over the result's `remembers`.
    baseline: str = "0"
    former: str = "0"  # the baseline before an accept, which still shows how the rate varies
    learned: bool = False  # the baseline has been full
    since: str | None = None  # the start of the drift episode, while there is one
    rising: bool = False
    faded: bool = False  # an episode ended here for want of evidence, with no clear return
    doubt: bool = False  # one did so here or just before


@dataclass(frozen=True, kw_only=True)
class SegmentResult:
    """One rate: that of the whole batch or of a segment, and of one class if there are several."""

    segment: Segment | None
    estimate: Estimate  # without the batch's own labels
    rogan_gladen: float | None  # None where only the scores can be told from chance
    status: Status
    expected: Expected | None = None
    change: Change | None = None
    audited: Estimate | None = None  # from the batch's labels alone
    large_misfit: bool = False  # the fit check failed so badly that one batch is proof enough
    observation: Observation | None = None  # a row without one takes no part in later tests
    memory: DetectorState = DetectorState()
    class_name: str | None = None
    shift: Shift | None = None
    combined: Estimate | None = None  # from the scores and the labels, where those can be trusted
    first: tuple[float, float, float] | None = None  # as first reported, if that has changed since
    incomplete: bool = False  # its labels may lack positives
    fit_worse: bool = False  # it fits validation clearly worse than the baseline did

    @property
    def is_as_expected(self) -> bool:
        return not self.expected or self.expected.low <= self.best.prevalence <= self.expected.high

    @property
    def key(self) -> Key:
        return self.segment, self.class_name

    @property
    def subject(self) -> str:
        """Such as "theft in country=DE". It is empty for the positives of the whole batch."""
        return " in ".join(str(part) for part in (self.class_name, self.segment) if part)

    @property
    def labels(self) -> Estimate | None:
        """What the labels alone show, if they can be trusted."""
        return self.audited if self.combined and not self.incomplete else None

    @property
    def warnings(self) -> tuple[str, ...]:
        of_labels = self.audited.warnings if self.audited else ()
        return tuple(dict.fromkeys((*self.best.warnings, *of_labels)))

    @property
    def first_reported(self) -> tuple[float, float, float]:
        return self.first or (self.best.prevalence, self.best.low, self.best.high)

    @property
    def best(self) -> Estimate:
        """The adjusted prevalence."""
        return self.combined or self.estimate


@dataclass(frozen=True, kw_only=True)
class Cause:
    """One segment's part in a change of the whole batch's rate, as differences of that rate."""

    segment: Segment
    class_name: str | None = None
    within: float  # because the segment's own rate moved
    mix: float  # because the segment's share of the rows moved
    rate: float
    normal_rate: float | None  # None for a segment that the baseline never saw
    row_share: float
    normal_row_share: float


@dataclass(frozen=True, kw_only=True)
class DriftResult:
    """One batch: the whole of it first, then its segments."""

    batch: str
    time: datetime | None  # UTC; None where batch names are not times
    rows: tuple[SegmentResult, ...]
    causes: tuple[Cause, ...] = ()  # where any row drifted: the likeliest cause first
    remembers: tuple[str, ...] = ()  # older batches that the next result needs
    number: int = 0  # how many batches came before, which stands in for a missing time
    accepted: bool = False  # the first batch after `prevops accept`

    @property
    def whole(self) -> SegmentResult:
        return self.rows[0]

    @property
    def wholes(self) -> list[SegmentResult]:
        """The whole batch's rate, or that of each class."""
        return [row for row in self.rows if row.segment is None]

    @property
    def drifted(self) -> bool:
        return any(row.status == "drifted" for row in self.rows)
