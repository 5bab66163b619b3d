"""Labels that are still coming in. The positives reported so far are only a lower bound."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prevops._estimation import Estimate, clipped
from prevops._labels.result import Audit

QUANTILES = np.linspace(0, 1, 21)
_FEWEST_POSITIVES = 20  # of mature batches, to learn the reporting delay from
_LEAST_REPORTED = 0.1  # under this share, the count says too little

INCOMPLETE = (
    "The labels hold far fewer positives than the scores imply, so they may be incomplete, and no "
    "fall is announced. Set labels.mature_after, or label_delay in track, to the time after which "
    "they are final."
)


def looks_incomplete(audited: Estimate, estimate: Estimate) -> bool:
    return audited.high < estimate.low and audited.prevalence < estimate.prevalence / 2


def reporting_horizon(earlier: Sequence[Audit]) -> float:
    """The days after which a batch is taken as mature: half as long again as nearly all delays.

    While the oldest batch still gets reports, that is more than its age, so none is mature.
    """
    return 1.5 * max((audit.delays[-2] for audit in earlier if audit.delays), default=math.inf)


def reported_share(age: float, earlier: Sequence[Audit]) -> tuple[float, float] | None:
    """The share of positives that mature batches had reported at this age, with its variance."""
    mature = [audit for audit in earlier if audit.is_mature and audit.delays]
    counts = np.array([audit.positives for audit in mature], dtype=np.float64)
    if counts.sum() < _FEWEST_POSITIVES:
        return None
    shares = np.array([np.interp(age, audit.delays, QUANTILES, left=0) for audit in mature])
    share = float(counts @ shares / counts.sum())
    binomial = share * (1 - share)
    between = max(float(counts @ (shares - share) ** 2) - binomial * (len(mature) - 1), 0)
    # The last term is for reading the share off so few quantiles.
    variance = (binomial + between) / counts.sum() + (QUANTILES[1] / 4) ** 2
    return (share, variance) if share >= _LEAST_REPORTED else None


def nowcast(
    reported: Estimate, share: float, share_variance: float, design_effect: float
) -> Estimate:
    """The chain-ladder estimate: what has been reported, over the share that usually has been."""
    size = reported.rows / design_effect
    count = reported.prevalence * size
    rate = reported.prevalence / share
    reach = 1.96 * math.sqrt((1 - share) / (count + 1) + share_variance / share**2)
    return replace(
        reported,
        prevalence=clipped(rate),
        unclipped=rate,
        low=clipped(max(rate * math.exp(-reach), reported.prevalence)),
        high=clipped((rate + (1 - share) / share / size) * math.exp(reach)),
        warnings=(f"About {share:.0%} of this batch's positives have been reported so far.",),
    )
