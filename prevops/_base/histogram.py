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
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prevops._base.partition import Partition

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
    """Which scores count as flagged, and how rows are binned."""

    threshold: float = 0.5
    strict: bool = False  # scikit-learn's `predict` leaves a score of exactly 0.5 unflagged
    partition: Partition | None = None  # with several classes

    def flags(self, scores: Floats) -> NDArray[np.bool_]:
        # Compared at the scores' own precision, so that a float32 0.7 reaches a threshold of 0.7.
        threshold = scores.dtype.type(self.threshold)
        return scores > threshold if self.strict else scores >= threshold

    def histogram(
        self, scores: NDArray[Any], counts: Integers | None = None, weights: Floats | None = None
    ) -> Histogram:
        if self.partition:
            cells = self.partition.cells(scores)
            return Histogram.of_bins(cells, np.zeros(len(cells), bool), counts, weights)
        return Histogram.of(scores, self.flags(scores), counts, weights)


@dataclass(frozen=True, eq=False)
class Histogram:
    """Rows per occupied bin, in rising order of bin. Histograms add."""

    bins: Integers
    counts: Integers
    flagged: int
    # Where rows have weights: their sum and that of their squares, per bin and over flagged rows.
    weights: Floats | None = None  # [2, bin]
    flagged_weights: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def of(
        cls,
        scores: Floats,
        flags: NDArray[np.bool_],
        counts: Integers | None = None,
        weights: Floats | None = None,
    ) -> Histogram:
        """Bin the scores. `counts` says how many rows each stands for, each with its weight."""
        return cls.of_bins(bin_of(scores), flags, counts, weights)

    @classmethod
    def of_bins(
        cls,
        bins: Integers,
        flags: NDArray[np.bool_],
        counts: Integers | None = None,
        weights: Floats | None = None,
    ) -> Histogram:
        flagged = np.count_nonzero(flags) if counts is None else counts[flags].sum()
        plain = cls.from_dense(np.bincount(bins, counts, BINS), int(flagged))
        if weights is None:
            return plain
        powers = np.array([weights, weights**2]) * (1 if counts is None else counts)
        sums: Any = np.array([np.bincount(bins, power, BINS)[plain.bins] for power in powers])
        total, squares = (powers @ flags).tolist()
        return replace(plain, weights=sums, flagged_weights=(total, squares))

    @classmethod
    def from_dense(cls, counts: NDArray[Any], flagged: int) -> Histogram:
        bins = np.flatnonzero(counts)
        return cls(bins, counts[bins].astype(np.int64), flagged)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Histogram:
        bins = np.cumsum(stored["gaps"], dtype=np.int64)
        plain = cls(bins, np.array(stored["counts"], dtype=np.int64), stored["flagged"])
        if "weights" not in stored:
            return plain
        total, squares = stored["flagged_weights"]
        return replace(plain, weights=np.array(stored["weights"]), flagged_weights=(total, squares))

    def to_dict(self) -> dict[str, Any]:
        """The stored form. Gaps between bins compress far better than the bins do."""
        gaps = np.diff(self.bins, prepend=0)
        stored = {"gaps": gaps.tolist(), "counts": self.counts.tolist(), "flagged": self.flagged}
        if self.weights is None:
            return stored
        return stored | {
            "weights": self.weights.tolist(),
            "flagged_weights": [*self.flagged_weights],
        }

    @cached_property
    def rows(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def total(self) -> float:
        """The sum of the weights, or else the number of rows."""
        return float(self.rows if self.weights is None else self.weights[0].sum())

    @cached_property
    def shares(self) -> Floats:
        return (self.counts if self.weights is None else self.weights[0]) / self.total

    @property
    def flagged_share(self) -> float:
        return min(
            (self.flagged if self.weights is None else self.flagged_weights[0]) / self.total, 1
        )

    @cached_property
    def size(self) -> float:
        """The effective sample size: Kish's, or less where large weights are on flagged rows."""
        if self.weights is None:
            return self.rows
        squares, share = float(self.weights[1].sum()), self.flagged_share
        if 0 < share < 1:
            flagged = self.flagged_weights[1]
            squares = max(
                squares, flagged * (1 - share) / share + (squares - flagged) * share / (1 - share)
            )
        return round(self.total**2 / squares, 6)

    def dense(self) -> NDArray[np.int64]:
        counts = np.zeros(BINS, dtype=np.int64)
        counts[self.bins] = self.counts
        return counts

    def dense_shares(self) -> Floats:
        return np.bincount(self.bins, self.shares, BINS).astype(np.float64)

    def mean(self, per_bin: Floats) -> float:
        """The mean over rows of a quantity that is given for each of the `BINS` bins."""
        return float(per_bin[self.bins] @ self.shares)

    def __add__(self, other: Histogram) -> Histogram:
        plain = Histogram.from_dense(self.dense() + other.dense(), self.flagged + other.flagged)
        if self.weights is None and other.weights is None:
            return plain
        sums = np.zeros((2, BINS))
        for part in (self, other):
            sums[:, part.bins] += part.counts if part.weights is None else part.weights
        total, squares = np.add(self.flagged_weights, other.flagged_weights).tolist()
        return replace(plain, weights=sums[:, plain.bins], flagged_weights=(total, squares))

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
    flagged = (histogram.bins >= own).astype(np.float64)
    if 0 < own < BINS - 1 and counts[own]:
        before, centre, after = bin_scores()[own - 1 : own + 2]
        below = np.clip((2 * threshold - before - centre) / (after - before), 0, 1)
        spread = min(1, (counts[own - 1] + counts[own + 1]) / 2 / counts[own])
        pile_is_below = round_bin == own and round_score < threshold
        flagged[histogram.bins == own] -= below * spread + pile_is_below * (1 - spread)
    total, squares = (0, 0) if histogram.weights is None else (histogram.weights @ flagged).tolist()
    rows = round(float(histogram.counts @ flagged))
    return replace(histogram, flagged=rows, flagged_weights=(total, squares))
