"""An estimate of prevalence."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

from prevops._base import name_of

Method = Literal["rogan-gladen", "efficient", "blended", "corrected", "audited"]
MISFIT = (
    "The batch does not fit validation at any prevalence: the model or its inputs have changed, "
    "so an estimate that assumes label shift may be biased."
)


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
        method: `rogan-gladen` or `efficient` where label shift is trusted, `blended` where it is
            trusted in part, `corrected` where earlier labels have corrected the estimate, and
            `audited` where the batch's own labels are used.
        fits: Whether the batch looks like a mix of validation's two classes. False means that the
            model or its inputs changed. None means that it could not be tested.
        warnings: What to know before trusting the number.
        precision: The share of flagged rows that are expected to be positive, if any are flagged.
        missed: How many positives are expected among the other rows. With weights, their weight.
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
    precision: float | None = None
    missed: float | None = None


def clipped(rate: float) -> float:
    return min(max(float(rate), 0.0), 1.0) + 0.0  # the sum turns -0.0 into 0.0


@dataclass(frozen=True, kw_only=True)
class Shift:
    """What a batch's rate would be under label shift and under covariate shift.

    It is stored in each record, field by field, since later estimates learn from it.
    """

    model: str  # a digest of the validation results
    adjusted: float  # the rate under label shift
    calibrated: float  # the mean calibrated score, which is the rate under covariate shift
    size: float  # the effective number of rows
    sampling_variance: float  # of `adjusted` around the batch's own rate
    validation_errors: tuple[float, float]  # the standard errors from its negatives and positives
    chi_square: float = 0.0  # the lack of fit, per degree of freedom
    degrees_of_freedom: int = 0
    misfit_variance: float = 0.0  # what the lack of fit adds to the variance of `adjusted`
    weight: float = 1.0  # of `adjusted`, against `calibrated`

    @property
    def blended(self) -> float:
        return self.calibrated + self.weight * (self.adjusted - self.calibrated)

    @property
    def validation_variance(self) -> float:
        negatives, positives = self.validation_errors
        return ((1 - self.adjusted) * negatives) ** 2 + (self.adjusted * positives) ** 2

    @property
    def variance(self) -> float:
        binomial = self.adjusted * (1 - self.adjusted) / self.size
        return self.sampling_variance + binomial + self.validation_variance


@dataclass(frozen=True)
class Estimated:
    """One rate of one batch, with what later steps need of its making."""

    estimate: Estimate
    shift: Shift
    large_misfit: bool = False  # the fit check failed so badly that one batch is proof enough
    mirrored: bool = False  # the scores are almost surely the other class's


class ByClass(dict[str, Any]):
    """A result for each class, by its name. The class 3 is found as 3 and as "3"."""

    def __missing__(self, key: Any) -> Any:
        if (name := name_of(key) or "") not in self:
            raise KeyError(key)
        return self[name]


def normal_quantile(confidence: float) -> float:
    return -NormalDist().inv_cdf((1 - confidence) / 2)
