"""Signs that a batch's columns do not mean what validation's did."""

from collections.abc import Sequence

from prevops._base import Histogram, InvalidBatch, bin_scores, is_hard
from prevops._estimation.fit import check_fit
from prevops._estimation.validation import Validation

_BIN_WIDTH = 0.001  # at its widest
_TOLERATED = 0.01  # of the flagged rows
_IMPOSSIBLE = 1e-6


def refuse_constant(place: str, histogram: Histogram, earlier: Sequence[Histogram]) -> None:
    """Refuse a batch of one repeated score, unless earlier batches were nearly as uniform."""
    varied = [other for other in earlier if len(other.bins) > 1 and not is_hard(other)]
    if len(histogram.bins) != 1 or not varied:
        return
    # Some streams rest at one score for hours, and a few rows may agree in any stream.
    modal_share = max(0.5, *(other.counts.max() / other.rows for other in varied))
    if modal_share**histogram.rows < _IMPOSSIBLE:
        score = bin_scores()[histogram.bins[0]]
        raise InvalidBatch(
            f"{place}: all {histogram.rows:,} scores are {score:.3g}, where those of "
            "earlier batches vary, so the scoring job seems to be broken. Score the batch again."
        )


def refuse_mirrored(place: str, histogram: Histogram, validation: Validation) -> None:
    if check_fit(histogram, validation).mirrored:
        raise InvalidBatch(
            f"{place}: the scores mirror validation's, so they look like the other class's "
            "probabilities. Point source.score at the positive class's column, or set "
            "source.scale to complement to use one minus this one, or to probability if it is "
            "right as it is."
        )


def other_cutoff(histogram: Histogram, validation: Validation) -> list[str]:
    """A warning, if a prediction column flags other rows than validation's threshold would."""
    scores, threshold = bin_scores()[histogram.bins], validation.cutoff.threshold
    least = histogram.counts[scores > threshold + _BIN_WIDTH].sum() * (1 - _TOLERATED)
    most = histogram.counts[scores >= threshold - _BIN_WIDTH].sum() * (1 + _TOLERATED)
    if least <= histogram.flagged <= most:
        return []
    return [
        f"The prediction column flags other rows than threshold {threshold:g} would. Recall and "
        "specificity must describe that column: set model.threshold to its cut-off."
    ]
