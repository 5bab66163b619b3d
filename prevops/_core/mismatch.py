"""Signs that a batch's columns do not mean what validation's did."""

from prevops._core.errors import InvalidBatch
from prevops._core.evidence import Evidence
from prevops._core.fit import check_fit
from prevops._core.histogram import Histogram, bin_scores

_BIN_WIDTH = 0.001  # at its widest
_TOLERATED = 0.01  # of the flagged rows


def refuse_mirrored(place: str, histogram: Histogram, evidence: Evidence) -> None:
    if check_fit(histogram, evidence).mirrored:
        raise InvalidBatch(
            f"{place}: the scores mirror validation's, so they look like the other class's "
            "probabilities. Point source.score at the positive class's column, or set "
            "source.scale to complement to use one minus this one, or to probability if it is "
            "right as it is."
        )


def other_cutoff(histogram: Histogram, evidence: Evidence) -> list[str]:
    """A warning, if a prediction column flags other rows than validation's threshold would."""
    scores, threshold = bin_scores()[histogram.bins], evidence.cutoff.threshold
    least = histogram.counts[scores > threshold + _BIN_WIDTH].sum() * (1 - _TOLERATED)
    most = histogram.counts[scores >= threshold - _BIN_WIDTH].sum() * (1 + _TOLERATED)
    if least <= histogram.flagged <= most:
        return []
    return [
        f"The prediction column flags other rows than threshold {threshold:g} would. Recall and "
        "specificity must describe that column: set model.threshold to its cut-off."
    ]
