"""What the monitor concluded about one batch.

These types are stored as JSON in each batch's record, field by field. They hold only plain,
finite values. A field added after a release needs a default, and none may be renamed.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from prevops._base import Segment
from prevops._estimation import Estimate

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
    """The rate as drift sees it: unclipped, and measured the same way in every batch."""

    value: float
    noise: tuple[float, float]  # its variance were all rows negative, and were all positive
    # For each model: its key, and the standard errors that its validation's negatives and
    # positives bring. Batches of one model share that error.
    models: tuple[tuple[str, float, float], ...]
    tuned: float  # the rate that the scores' transform is frozen at


@dataclass(frozen=True, kw_only=True)
class DetectorState:
    """Where the comparison with the baseline stands after this batch."""

    # Sets of batches, as hexadecimal bit masks over the judgement's `remembers`.
    baseline: str = "0"
    former: str = "0"  # the baseline before an accept, which still shows how the rate wobbles
    learned: bool = False  # the baseline has been full
    since: str | None = None  # the start of the drifted stretch, while there is one
    rising: bool = False
    faded: bool = False  # a stretch ended here for want of evidence, with no clear return
    doubt: bool = False  # one did so here or just before


@dataclass(frozen=True, kw_only=True)
class SegmentResult:
    """The whole batch, or one segment of it."""

    segment: Segment | None
    estimate: Estimate  # from the scores alone
    rogan_gladen: float | None  # None where only the scores can be told from chance
    status: Status
    expected: Expected | None = None
    change: Change | None = None
    audited: Estimate | None = None
    gross_misfit: bool = False  # the fit check failed so badly that one batch is proof enough
    observation: Observation | None = None  # a row without one takes no part in later judgements
    memory: DetectorState = DetectorState()

    @property
    def best(self) -> Estimate:
        """The estimate to report: the audited one where the fit check has failed."""
        return self.audited if self.audited and self.estimate.fits is False else self.estimate


@dataclass(frozen=True, kw_only=True)
class Cause:
    """One segment's part in a change of the whole batch's rate, as differences of that rate."""

    segment: Segment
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
    remembers: tuple[str, ...] = ()  # older batches that the next judgement needs
    number: int = 0  # how many batches came before, which stands in for a missing time
    accepted: bool = False  # the first batch after `prevops accept`

    @property
    def whole(self) -> SegmentResult:
        return self.rows[0]

    @property
    def drifted(self) -> bool:
        return any(row.status == "drifted" for row in self.rows)
