"""The summary that stands in for a batch's rows: binned scores and an exact flagged count.

Bins are even steps of the odds within each doubling of the odds, so they are close to even on
the logit scale (0.002 to 0.004 wide). That is how a float stores a number, so a bin is read off
the bits of the odds: it needs no logarithm, and it is the same on every machine. Scores are
rounded to the nearest bin, which keeps round scores such as a forest's 0.2 off the edges, where
float32 and float64 would part. Exactly 0 and exactly 1 have a bin each.

The bins are part of the stored formats and must never change.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

STEP_BITS = 8
STEPS = 2**STEP_BITS  # bins in each doubling of the odds
DOUBLINGS = 24  # odds beyond 2**-24 and 2**24 fall into the outermost bins
MIDDLE = DOUBLINGS * STEPS + 1  # the bin of score 0.5
BINS = 2 * MIDDLE + 1

_DROPPED_BITS = 52 - STEP_BITS
_BITS_OF_ONE = 1023 << 52
_OFFSET = (MIDDLE << _DROPPED_BITS) + (1 << (_DROPPED_BITS - 1)) - _BITS_OF_ONE


def bin_of(scores: Floats, within: tuple[float, float] = (0.0, 1.0)) -> NDArray[np.int64]:
    """The bin of each score. Scores must lie in [0, 1]; knowing narrower bounds saves work."""
    least, greatest = within
    odds = np.subtract(1.0, scores, dtype=np.float64)
    with np.errstate(divide="ignore"):
        np.divide(scores, odds, out=odds)
    if min(least, 1 - greatest) < 2.0**-DOUBLINGS:
        np.clip(odds, 2.0**-DOUBLINGS, 2.0**DOUBLINGS, out=odds)
    bits = odds.view(np.uint64)
    bits += np.uint64(_OFFSET % 2**64)
    bits >>= np.uint64(_DROPPED_BITS)
    bins = bits.view(np.int64)
    if least == 0:
        bins -= scores == 0
    if greatest == 1:
        bins += scores == 1
    return bins


@cache
def bin_scores() -> Floats:
    """The score at the centre of each bin."""
    steps = np.arange(1, BINS - 1, dtype=np.int64) - MIDDLE
    odds = ((steps << _DROPPED_BITS) + _BITS_OF_ONE).view(np.float64)
    scores = np.concatenate([[0.0], odds / (1 + odds), [1.0]])
    scores.flags.writeable = False
    return scores


@dataclass(frozen=True)
class Cutoff:
    """Which scores count as flagged."""

    threshold: float = 0.5
    strict: bool = False  # scikit-learn's `predict` leaves a score of exactly 0.5 unflagged

    def flags(self, scores: Floats) -> NDArray[np.bool_]:
        # Compared at the scores' own precision, so that a float32 0.7 reaches a threshold of 0.7.
        threshold = scores.dtype.type(self.threshold)
        return scores > threshold if self.strict else scores >= threshold


@dataclass(frozen=True, eq=False)
class Histogram:
    """Rows per occupied bin, in rising order of bin. Histograms add."""

    bins: Integers
    counts: Integers
    flagged: int

    @classmethod
    def of(
        cls, scores: Floats, flags: NDArray[np.bool_], counts: Integers | None = None
    ) -> Histogram:
        """Bin the scores. `counts` says how many rows each score stands for."""
        flagged = np.count_nonzero(flags) if counts is None else counts[flags].sum()
        return cls.from_dense(np.bincount(bin_of(scores), counts, BINS), int(flagged))

    @classmethod
    def from_dense(cls, counts: NDArray[Any], flagged: int) -> Histogram:
        bins = np.flatnonzero(counts)
        return cls(bins, counts[bins].astype(np.int64), flagged)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Histogram:
        bins = np.cumsum(stored["gaps"], dtype=np.int64)
        return cls(bins, np.array(stored["counts"], dtype=np.int64), stored["flagged"])

    def to_dict(self) -> dict[str, Any]:
        """The stored form. Gaps between bins compress far better than the bins do."""
        gaps = np.diff(self.bins, prepend=0)
        return {"gaps": gaps.tolist(), "counts": self.counts.tolist(), "flagged": self.flagged}

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    def dense(self) -> NDArray[np.int64]:
        counts = np.zeros(BINS, dtype=np.int64)
        counts[self.bins] = self.counts
        return counts

    def mean(self, per_bin: Floats) -> float:
        """The mean over rows of a quantity that is given for each of the `BINS` bins."""
        return float(per_bin[self.bins] @ self.counts) / self.rows

    def __add__(self, other: Histogram) -> Histogram:
        return Histogram.from_dense(self.dense() + other.dense(), self.flagged + other.flagged)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Histogram) and self.to_dict() == other.to_dict()


def is_hard(histogram: Histogram) -> bool:
    """Whether every score is exactly 0 or 1, as predictions are."""
    return len(histogram.bins) <= 2 and set(histogram.bins.tolist()) <= {0, BINS - 1}


def recount(histogram: Histogram, threshold: float) -> Histogram:
    """The histogram with the rows at or above the threshold flagged.

    Only the threshold's own bin is in doubt. As many of its rows as its neighbours hold are taken
    to be spread evenly across it, and the rest to be a pile of one round score, as from a forest.
    """
    counts, round_score = histogram.dense(), round(threshold, 2)
    own, round_bin = bin_of(np.array([threshold, round_score]))
    flagged = counts[own:].sum()
    if 0 < own < BINS - 1:
        before, centre, after = bin_scores()[own - 1 : own + 2]
        below = np.clip((2 * threshold - before - centre) / (after - before), 0, 1)
        spread = min(counts[own], (counts[own - 1] + counts[own + 1]) / 2)
        pile_is_below = round_bin == own and round_score < threshold
        flagged -= below * spread + pile_is_below * (counts[own] - spread)
    return replace(histogram, flagged=round(float(flagged)))
