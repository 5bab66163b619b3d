"""How a row's readings vary while nothing changes.

    reading = level + weekend + weekday or hour + wobble + model's validation error + sampling

Every term but the level is random. Sampling and validation error are known. The sizes of the
others are not, so they get a grid of candidates with a prior weight each.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prevops._base import Floats
from prevops._drift.series import Mask, Series, median

WOBBLES = (0.25, 0.55, 0.82, 1.08, 1.45, 2.1)  # candidates, as shares of the baseline's scatter
PERSISTENCE = {0.2: 0.45, 0.7: 0.55}  # correlation of neighbouring batches: prior weight
# Logit sd of the weekend's effect and of the weekday's or hour's: prior weight.
DAILY = {(0.0, 0.0): 0.5, (0.25, 0.04): 0.4, (0.3, 0.3): 0.1}
SUB_DAILY = {(0.0, 0.0): 0.2, (0.25, 0.1): 0.3, (0.25, 0.4): 0.5}
NO_SEASONS = {(0.0, 0.0): 1.0}
USUAL_WOBBLE = 0.3  # logit sd, above which the prior falls away
WILD = 3.5  # robust standard deviations


@dataclass(frozen=True, eq=False)
class Scale:
    """Evens out a rate's variance: linear where sampling dominates, logit where wobble does.

    Unlike the logit it takes readings below 0 and above 1. Its slope at `centre` is 1.
    """

    centre: Floats
    knee: Floats  # the rate at which sampling and wobble are equally large

    def residual(self, rate: Floats) -> Floats:
        return (self._bent(rate) - self._origin) / self._slope

    def rate(self, residual: float) -> float:
        """The inverse, for the last batch."""
        half = min(max(self._origin[-1] + residual * self._slope[-1], -60), 60) / 2
        return 0.5 + math.sinh(half) * math.hypot(self.knee[-1], 0.5 / math.cosh(half))

    def stretch(self, rate: Floats) -> Floats:
        """By how much the way from the centre to this rate is stretched."""
        return self._slope_at((rate + self.centre) / 2) / self._slope

    def _bent(self, rate: Floats) -> Floats:
        return np.arcsinh(rate / self.knee) - np.arcsinh((1 - rate) / self.knee)

    @cached_property
    def _origin(self) -> Floats:
        return self._bent(self.centre)

    @cached_property
    def _slope(self) -> Floats:
        return self._slope_at(self.centre)

    def _slope_at(self, rate: Floats) -> Floats:
        return 1 / np.hypot(rate, self.knee) + 1 / np.hypot(1 - rate, self.knee)


@dataclass(frozen=True, eq=False)
class Noise:
    """A series with the candidates for its covariance. The last batch is the one being judged."""

    series: Series
    scale: Scale
    residuals: Floats
    sampling: Floats  # each residual's sampling variance
    known: Floats  # the covariance that all candidates share
    shapes: Floats  # [term, batch, batch]
    sizes: Floats  # [candidate, term], as variances
    log_prior: Floats  # [candidate]

    @cached_property
    def wobble(self) -> Floats:
        """Each candidate's variance between batches."""
        return self.sizes[:, : len(PERSISTENCE)].sum(axis=1)

    def covariance(self, sizes: Floats) -> Floats:
        return self.known + np.einsum("t,tij->ij", sizes, self.shapes)


def noise_of(series: Series, baseline: Mask, former: Mask) -> Noise:
    """`former` marks batches from before an accept: they share the noise, but not the level."""
    learned = baseline | former
    wild = _wild(series, baseline) | _wild(series, former)
    centre = np.full(len(baseline), _level(series, baseline & ~wild))
    if former.any():
        centre[former] = _level(series, former & ~wild)
    sampling = series.sampling_variance(centre)
    errors = series.validation_errors(centre)

    # What one logit comes to as a rate. Near 0, validation's error hides how near the rate is.
    unsure = np.sqrt(4 * (errors**2).sum(axis=1).max() + np.min(sampling))
    logit = np.maximum(centre * (1 - centre), unsure)
    calm = learned & ~wild
    weights = 1 / (sampling[calm] + median(sampling))
    excess = ((series.values - centre) ** 2 - sampling) / logit**2
    spread = math.sqrt(max(np.average(excess[calm], weights=weights), 1e-6))

    scale = Scale(centre, np.hypot(np.sqrt(sampling) / min(spread, 1.0), unsure))
    # A wobble of so many logits is another rate at the former level than at today's.
    to_today = logit[-1] / logit
    residuals = scale.residual(series.values) * to_today
    sampling = sampling * to_today**2
    # Validation's error adds to the rate, so on this scale it is larger below the centre.
    # That goes by each model's median: by each reading, it would pass for the wobble.
    levels = series.model_medians(~former, centre, least=1)
    errors = errors * (scale.stretch(np.where(former, centre, levels)) * to_today)[:, None]
    known = np.diag(sampling + wild * residuals**2) + errors @ errors.T
    known += np.outer(former, former) * (10 * logit[-1]) ** 2

    noise = math.sqrt(np.sort(sampling)[len(sampling) // 4]) / logit[-1]
    sizes, log_prior = _candidates(math.hypot(noise, spread), int(calm.sum()), series)
    lags = series.lags
    wobbles = [np.exp(lags * math.log(r)) for r in PERSISTENCE]
    shapes = np.array([*wobbles, series.weekend, series.same_slot])
    return Noise(
        series, scale, residuals, sampling, known, shapes, sizes * logit[-1] ** 2, log_prior
    )


def _level(series: Series, batches: Mask) -> float:
    """A mean in which tiny batches count for little, and huge ones for no more than usual."""
    rows = series.rows[batches]
    return float(np.average(series.values[batches], weights=np.minimum(rows, 2 * median(rows))))


def _wild(series: Series, batches: Mask) -> Mask:
    """Batches far from the rest, unless others at a like time of the week side with them."""
    count = int(batches.sum())
    if count < 5:
        return np.zeros_like(batches)
    middle = np.full(len(batches), median(series.values[batches]))
    middle = series.model_medians(batches, middle, least=3)
    distance = series.values - middle
    sampling = series.sampling_variance(middle + np.maximum(distance, 0) / 2)
    spread = (1.48 * median(np.abs(distance[batches]))) ** 2 - median(sampling[batches])
    z = np.where(batches, distance / np.sqrt(sampling + max(spread, 0)), 0)
    far = np.abs(z) > WILD + 10 / count
    if not far.any():
        return far
    alike = (series.weekend + series.same_slot > 0.6) & ~np.eye(len(z), dtype=bool)
    return far & ~(alike & (np.sign(z)[:, None] * z > np.abs(z)[:, None] / 3 + 1)).any(axis=1)


def _candidates(scatter: float, batches: int, series: Series) -> tuple[Floats, Floats]:
    """Variances of the terms on the logit scale, and the log of each candidate's prior weight."""
    wobbles = scatter * np.array(WOBBLES) ** (1 + 3 / batches)  # wider, from few batches
    # Even on the log scale up to the usual. No wobble at all stands for all below the least.
    weights = np.gradient(np.log(wobbles)) / (1 + (wobbles / USUAL_WOBBLE) ** 2)
    terms = [([0.0] * len(PERSISTENCE), 1.0)]
    for term, prior in enumerate(PERSISTENCE.values()):
        for wobble, weight in zip(wobbles.tolist(), weights.tolist(), strict=True):
            terms.append(([wobble * (term == t) for t in range(len(PERSISTENCE))], weight * prior))
    seasons = SUB_DAILY if series.sub_daily else DAILY if series.has_seasons else NO_SEASONS
    grid = np.array(
        [
            [*wobble, *season, weight * prior]
            for (wobble, weight), (season, prior) in itertools.product(terms, seasons.items())
        ]
    )
    return grid[:, :-1] ** 2, np.log(grid[:, -1])
