"""An estimate of prevalence."""

from dataclasses import dataclass
from typing import Literal

Method = Literal["rogan-gladen", "efficient", "audited"]


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """The share of a batch's rows that are truly positive.

    Attributes:
        prevalence: The estimate, within [0, 1].
        low: The lower end of its confidence interval.
        high: The upper end.
        unclipped: The estimate before it was kept within [0, 1].
        apparent: The share of rows that were flagged.
        rows: How many rows the batch has.
        method: `rogan-gladen`, `efficient` or `audited`.
        fits: Whether the batch looks like a mix of validation's two classes. False means that the
            model or its inputs changed. None means that it could not be tested.
        warnings: What to know before trusting the number.
    """

    prevalence: float
    low: float
    high: float
    unclipped: float
    apparent: float
    rows: int
    method: Method
    fits: bool | None
    warnings: tuple[str, ...]


def clipped(rate: float) -> float:
    return min(max(float(rate), 0.0), 1.0) + 0.0  # the sum turns -0.0 into 0.0
