"""What a histogram's bins say about flags, once the rows are gone."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from prevops._core.histogram import BINS, Histogram, bin_of, bin_scores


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
