"""A batch's scores before and after rescaling."""

from collections.abc import Callable

import numpy as np

from prevops._base import Floats, Histogram, bin_scores
from prevops._reports.canvas import BLUE, MUTED, canvas, one_line, png

_BARS = 40


def score_chart(batch: str, histogram: Histogram, rescaler: Callable[[Floats], Floats]) -> bytes:
    """A PNG of the share of rows at each score, on a log scale so that the rare class shows."""
    before = bin_scores()[histogram.bins]
    after = rescaler(before)
    shares = histogram.shares
    axes = canvas(
        f"Scores of {one_line(batch, 50)}",
        f"Rescaling moves the mean of {histogram.rows:,} scores from {before @ shares:.3g} "
        f"to {after @ shares:.3g}.",
    )
    edges = np.linspace(0, 1, _BARS + 1)
    scored, rescaled = (_per_bar(scores, shares) for scores in (before, after))
    floor = min(scored[scored > 0].min(), rescaled[rescaled > 0].min(), 0.02) / 2
    axes.stairs(scored, edges, fill=True, color=MUTED, alpha=0.3, label="As scored")
    axes.stairs(rescaled, edges, color=BLUE, linewidth=2, label="Rescaled")

    percent = axes.yaxis.get_major_formatter()
    axes.set(yscale="log", xlim=(0, 1), ylim=(floor, 1.2))
    axes.yaxis.set_major_formatter(percent)
    axes.minorticks_off()
    axes.set_xlabel("Score", color=MUTED, size=9)
    axes.set_title("Share of rows (log scale)", loc="left", x=-0.055, color=MUTED, size=9)
    return png(axes)


def _per_bar(scores: Floats, shares: Floats) -> Floats:
    # A forest's round scores lie on the bars' edges, and their bins' centres on either side.
    bar = np.minimum((scores + 0.001) * _BARS, _BARS - 1).astype(int)
    return np.bincount(bar, shares, _BARS).astype(float)
