"""The public face of a model's validation results."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from prevops._core.errors import InputError
from prevops._core.evidence import Evidence
from prevops._core.evidence_from import (
    evidence_from_counts,
    evidence_from_rates,
    evidence_from_scores,
)


class Validation:
    """How a model did on labelled rows that it was not trained on.

    Make one with `from_scores`, `from_counts` or `from_rates`, or load one with
    `prevops.load_validation`. A row is flagged when `score >= threshold`. `base_rate` is the share
    of positives that the scores assume: the training set's, after any resampling or weighting.
    Only rescaling needs it. A classifier that cannot be told from chance is refused.

    Example:
        >>> Validation.from_counts(tp=80, fn=20, tn=855, fp=45).specificity
        0.95
    """

    __slots__ = ("_evidence",)
    _evidence: Evidence

    def __init__(self, *_args: object, **_options: object) -> None:
        raise InputError("Make a Validation with its from_scores, from_counts or from_rates.")

    @classmethod
    def from_scores(
        cls,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        threshold: float = 0.5,
        pos_label: str | int | bool | None = None,
        base_rate: float | None = None,
        segments: Any = None,
    ) -> Validation:
        """From each row's label and score. This allows the efficient estimator and the fit check.

        Args:
            y_true: 0 and 1, booleans, or any two labels with `pos_label`.
            y_score: The positive class's probability, row by row. Series whose indexes hold the
                same labels are aligned by them, here and in `segments`.
            threshold: The least score that is flagged.
            pos_label: The label of the positive class.
            base_rate: Inferred from the scores where it is not given.
            segments: A DataFrame, or a mapping of column names to values. A segment with 30 rows
                of each class gets error rates of its own in `prevops.track`.
        """
        evidence = evidence_from_scores(
            y_true,
            y_score,
            threshold=threshold,
            pos_label=pos_label,
            base_rate=base_rate,
            segments=segments,
        )
        return validation_of(evidence)

    @classmethod
    def from_counts(
        cls,
        *,
        tp: int,
        fn: int,
        tn: int,
        fp: int,
        threshold: float = 0.5,
        base_rate: float | None = None,
    ) -> Validation:
        """From the confusion matrix at `threshold`."""
        return validation_of(
            evidence_from_counts(
                tp=tp, fn=fn, tn=tn, fp=fp, threshold=threshold, base_rate=base_rate
            )
        )

    @classmethod
    def from_rates(
        cls,
        *,
        recall: float,
        specificity: float,
        positives: int | None = None,
        negatives: int | None = None,
        threshold: float = 0.5,
        base_rate: float | None = None,
    ) -> Validation:
        """From the rates at `threshold`. A class size that is not given is assumed to be 100."""
        evidence = evidence_from_rates(
            recall=recall,
            specificity=specificity,
            positives=positives,
            negatives=negatives,
            threshold=threshold,
            base_rate=base_rate,
        )
        return validation_of(evidence)

    @property
    def recall(self) -> float:
        """The share of positives that were flagged."""
        return self._evidence.recall

    @property
    def specificity(self) -> float:
        """The share of negatives that were not flagged."""
        return self._evidence.specificity

    @property
    def threshold(self) -> float:
        """The score at which rows are flagged."""
        return self._evidence.cutoff.threshold

    @property
    def base_rate(self) -> float | None:
        """The share of positives that the scores assume, or None where it is unknown."""
        return self._evidence.base_rate

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Validation) and self._evidence == other._evidence

    def __hash__(self) -> int:
        return hash(self._evidence)

    def __repr__(self) -> str:
        base_rate = "None" if self.base_rate is None else f"{self.base_rate:.4g}"
        return (
            f"Validation(recall={self.recall:.4g}, specificity={self.specificity:.4g}, "
            f"threshold={self.threshold:g}, base_rate={base_rate})"
        )


def validation_of(evidence: Evidence) -> Validation:
    validation = object.__new__(Validation)
    validation._evidence = evidence
    return validation


def evidence_of(validation: Validation) -> Evidence:
    if not isinstance(validation, Validation):
        raise InputError(
            f"validation is a {type(validation).__name__}. Pass a prevops.Validation, from its "
            "from_scores, from_counts or from_rates, or from prevops.load_validation."
        )
    return validation._evidence
