"""What a batch's audit labels showed.

These types are stored as JSON in each batch's record, field by field. They hold only plain,
finite values. A field added after a release needs a default, and none may be renamed.
"""

from dataclasses import dataclass

from prevops._estimation import Estimate


@dataclass(frozen=True, kw_only=True)
class Stratum:
    """A band of scores, wholly flagged or wholly not, whose labelled rows are a random sample."""

    flagged: bool
    rows: int
    labelled: int
    positives: int  # among the labelled rows


@dataclass(frozen=True, kw_only=True)
class Audit:
    """One batch's labels. With no estimate and no problem, the sheet is still to be filled in."""

    estimate: Estimate | None = None
    labelled: int = 0
    complete: bool = False  # every row has a label, so the estimate is the true rate
    problem: str | None = None  # why the labels cannot be used
    strata: tuple[Stratum, ...] = ()  # what `rates_moved` pools
    delays: tuple[float, ...] = ()  # quantiles of the days until a positive was reported
    positives: int = 0  # how many rows those are of
    is_mature: bool = True


@dataclass(frozen=True, kw_only=True)
class RatesCheck:
    """Recall and specificity as recent audits measured them, with 95% intervals.

    A rate is None where the labels hold no row of its class.
    """

    moved: bool | None  # whether either has left its validation value; None with too few labels
    labels: int
    recall: float | None = None
    recall_low: float | None = None
    recall_high: float | None = None
    specificity: float | None = None
    specificity_low: float | None = None
    specificity_high: float | None = None
