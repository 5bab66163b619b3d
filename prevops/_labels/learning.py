"""What labelled batches teach about the error of the estimate without labels.

That error is a Gaussian process with these terms, so that one model serves full labels and audits:

    error = validation's error + sampling error + a level + AR(1) noise + slopes on the estimates

The first two are known. The size of the others is not, so the prediction averages over a few
candidates, each weighted by its marginal likelihood. The first candidate has none of them: it is
the estimate without labels, and it wins wherever label shift holds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from prevops._base import Floats
from prevops._estimation import (
    BLENDED,
    LABELLED_BATCHES,
    MISFIT,
    Estimate,
    Shift,
    Validation,
    added_variance,
    blend,
    clipped,
    misfit_variance,
    under_label_shift,
)

# The unexplained error's standard deviation, as a share of sqrt(p (1 - p)).
_SCALES = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8])
_AUTOCORRELATIONS = (0.2, 0.95)
_SLOPE_SDS = (0.0, 0.5)
_PRIOR_OF_NONE = 0.9
_AUDIT_WIDTH = 4.6  # in standard errors: an audit's interval is wider than the normal one's 3.92
_ALIKE = (2.5, 5)  # standard deviations within which a batch surely is, and beyond which it is not
_WHITE_NOISE = 0.1  # as a share of the AR(1) term's variance


@dataclass(frozen=True)
class Labelled:
    """A batch's estimate without labels, and what its labels showed."""

    number: int  # its place among the batches
    shift: Shift
    rate: float = 0.0
    size: float = math.inf  # of a simple random sample that would show as much

    @classmethod
    def of(cls, number: int, shift: Shift, audited: Estimate) -> "Labelled":
        middle, error = (
            (audited.low + audited.high) / 2,
            (audited.high - audited.low) / _AUDIT_WIDTH,
        )
        size = middle * (1 - middle) / error**2 if error > 1e-9 else math.inf
        return cls(number, shift, audited.unclipped, size)


def corrected(
    estimate: Estimate,
    shift: Shift,
    number: int,
    labelled: Sequence[Labelled],
    confidence: float = 0.95,
) -> Estimate:
    """The estimate given the labelled batches of the same model, which may include this one."""
    from scipy.special import ndtr

    own = [past for past in labelled if past.shift.model == shift.model][-LABELLED_BATCHES:]
    if not own:
        return estimate
    weights, means, errors = _predictions([*own, Labelled(number, shift)])
    grid = np.sort((means + errors * np.linspace(-4, 4, 17)[:, None])[:, weights > 1e-4].ravel())
    below = ndtr((grid[:, None] - means) / errors) @ weights
    tail = (1 - confidence) / 2
    low, rate, high = shift.blended + np.interp(
        _probit([tail, 0.5, 1 - tail]), _probit(below), grid
    )
    kept = tuple(w for w in estimate.warnings if w not in (BLENDED, MISFIT) and "clipped" not in w)
    return replace(
        estimate,
        prevalence=clipped(rate),
        unclipped=clipped(rate),
        low=clipped(min(low, 1 - (high - low) / 4)),
        high=clipped(max(high, (high - low) / 4)),
        method="corrected",
        warnings=kept,
    )


@lru_cache(maxsize=8)
def validation_batches(validation: Validation) -> list[list[Labelled]]:
    """For each rate, validation's own batches, numbered as if the first live one came next."""
    found: list[list[Labelled]] = [[] for _ in validation.class_names]
    for number, (histogram, truths) in enumerate(validation.batches, -len(validation.batches)):
        rates = under_label_shift(histogram, validation)
        earlier = [[past.shift for past in own] for own in found]
        variances = [misfit_variance(r.shift, own) for r, own in zip(rates, earlier, strict=True)]
        for own, rate, truth in zip(found, blend(rates, variances, earlier), truths, strict=True):
            own.append(Labelled(number, rate.shift, truth))
    return found


def _probit(shares: Any) -> Floats:
    from scipy.special import ndtri

    return ndtri(np.clip(shares, 1e-9, 1 - 1e-9))


def _predictions(batches: Sequence[Labelled]) -> tuple[Floats, Floats, Floats]:
    """For each candidate: its posterior weight, and the last batch's expected error with its SD."""
    from scipy.linalg import solve_triangular

    covariances, log_priors = _covariances(batches)
    residuals = np.array([past.rate - past.shift.blended for past in batches[:-1]])
    factors = np.linalg.cholesky(covariances)
    whitened = np.array(
        [solve_triangular(f[:-1, :-1], residuals, lower=True, check_finite=False) for f in factors]
    )
    scales = np.diagonal(factors, axis1=1, axis2=2)
    logs = log_priors - (whitened**2).sum(axis=1) / 2 - np.log(scales[:, :-1]).sum(axis=1)
    weights = np.exp(logs - logs.max())
    return weights / weights.sum(), (factors[:, -1, :-1] * whitened).sum(axis=1), scales[:, -1]


def _covariances(batches: Sequence[Labelled]) -> tuple[Floats, Floats]:
    shifts = [batch.shift for batch in batches]
    adjusted, calibrated, blended, weight, rows, sampling = np.array(
        [
            (s.adjusted, s.calibrated, s.blended, s.weight, s.size, s.sampling_variance)
            for s in shifts
        ]
    ).T
    numbers, found, sizes = np.array([(b.number, b.rate, b.size) for b in batches]).T
    lags = np.abs(numbers[:, None] - numbers)
    # After a late batch, two may have one number. The last is there twice if it has an audit.
    same = np.array([[one is other for other in shifts] for one in shifts])
    shared = np.array([s.validation_errors for s in shifts]) * np.c_[1 - adjusted, adjusted]
    shared *= weight[:, None]
    own = weight**2 * sampling + (1 - weight) ** 2 * calibrated * (1 - calibrated) / rows
    # An audit's variance is taken at the usual rate: at its own, low counts would weigh too much.
    usual = (np.clip(found[:-1].mean(), 0, 1) + blended.mean()) / 2
    level = (blended + usual) / 2
    audit = np.maximum(level * (1 - level), 1 / sizes) / sizes
    known = shared @ shared.T + same * np.sqrt(np.outer(own, own)) + np.diag(audit + 1e-10)
    misfit = np.sqrt([added_variance(shift) for shift in shifts])
    covariances = [known + np.outer(misfit, misfit) * (1 + same) / 2]
    unit = np.sqrt(blended * (1 - blended) + usual * (1 - usual) / 10 + 1 / rows)
    slopes = np.c_[adjusted - calibrated, blended - calibrated, calibrated - calibrated.mean()]
    slopes -= slopes[:-1].mean(axis=0)
    slopes[-1] *= _share_extrapolated(adjusted, sampling + adjusted * (1 - adjusted) / rows)
    shapes = [1 + rho**lags + _WHITE_NOISE * same for rho in _AUTOCORRELATIONS]
    constant = 2 + _WHITE_NOISE**2 * same  # as where the label's definition has changed
    for shape, slope in product([*shapes, constant], _SLOPE_SDS):
        noise = np.outer(unit, unit) * shape
        explained = known + slope**2 * slopes @ slopes.T
        covariances += [explained + scale**2 * noise for scale in _SCALES]
    priors = np.resize(1 / _SCALES, len(covariances) - 1)
    priors = np.append(_PRIOR_OF_NONE, (1 - _PRIOR_OF_NONE) * priors / priors.sum())
    return np.array(covariances), np.log(priors)


def _share_extrapolated(adjusted: Floats, sampling: Floats) -> float:
    """How far the slopes apply to the last batch.

    Where the labelled batches differ only by sampling error, the slopes are regression to the mean,
    which holds for another such batch and not for one whose rate has moved. For that one, only the
    reliability counts: the share of the labelled batches' variance that is clearly real.
    """
    noise, spread = sampling[:-1].mean(), adjusted[:-1].var()
    reliability = max(1 - 2 * noise / spread, 0) if spread else 0
    distance = abs(adjusted[-1] - adjusted[:-1].mean()) / math.sqrt(max(spread, noise, 1e-12))
    is_alike = float(np.interp(distance, _ALIKE, (1, 0)))
    return is_alike + (1 - is_alike) * reliability
