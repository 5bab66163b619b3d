"""All that validation told us about a model."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike

from prevops._base import Cutoff, Histogram, InputError, Segment
from prevops._estimation.conditionals import ClassConditionals
from prevops._estimation.multiclass import Multiclass

FORMAT = 2  # format 1 is still written for results that have nothing new in them
ASSUMED_CLASS_SIZE = 100  # rows of each class, where rates come without their sizes
_PLAIN_FIELDS = (
    "recall",
    "specificity",
    "positives",
    "negatives",
    "threshold_assumed",
    "base_rate",
    "base_rate_inferred",
    "pos_label",
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Validation:
    """How a model did on labelled rows that it was not trained on.

    Make one with `from_scores`, `from_counts` or `from_rates`, or load one with
    `prevops.load_validation`. A row is flagged when `score >= threshold`. `base_rate` is the share
    of positives that the scores assume: the training set's, after any resampling or weighting.
    Only rescaling needs it. A classifier that cannot be told from chance is refused.

    Examples:
        >>> Validation.from_counts(tp=80, fn=20, tn=855, fp=45).specificity
        0.95
    """

    recall: float
    specificity: float
    positives: int | None = None
    negatives: int | None = None
    cutoff: Cutoff = field(default_factory=Cutoff)
    threshold_assumed: bool = False
    base_rate: float | None = None  # the rate that the scores assume
    base_rate_inferred: bool = False
    pos_label: str | None = None
    positive_scores: Histogram | None = None
    negative_scores: Histogram | None = None
    segments: Mapping[Segment, Validation] = field(default_factory=dict)
    is_weighted: bool = False  # it describes a rate by amount, and not by rows
    multiclass: Multiclass | None = None  # then recall and specificity are means over the classes
    batches: tuple[tuple[Histogram, tuple[float, ...]], ...] = ()  # each with its true rates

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
        batches: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Validation:
        """From each row's label and score. This allows the efficient estimator and the fit check.

        Args:
            y_true: 0 and 1, booleans, or any two labels with `pos_label`.
            y_score: The positive class's probability, row by row. For several classes, a DataFrame
                with a column for each, named for it. Series whose indexes hold the same labels
                are aligned by them, here and below.
            threshold: The least score that is flagged.
            pos_label: The label of the positive class.
            base_rate: Inferred from the scores where it is not given.
            segments: A DataFrame, or a mapping of column names to values. A segment with 30 rows
                of each class gets error rates of its own in `prevops.track`.
            batches: Each row's date or batch. These first labelled batches show how far the
                estimate errs from batch to batch, and correct the next ones.
            weights: Each row's amount or impressions, for a rate by those and not by rows.
            sample_weight: How many rows each stands for, if they are not a simple random sample.
        """
        from prevops._estimation.validation_rows import validation_from_scores

        return validation_from_scores(
            y_true,
            y_score,
            threshold=threshold,
            pos_label=pos_label,
            base_rate=base_rate,
            segments=segments,
            batches=batches,
            weights=weights,
            sample_weight=sample_weight,
        )

    @classmethod
    def from_confusion_matrix(cls, matrix: ArrayLike, *, classes: Sequence[Any]) -> Validation:
        """For hard predictions of several classes.

        Args:
            matrix: The counts, with a row for each true class, as in scikit-learn.
            classes: The classes' names, in the matrix's order.
        """
        from prevops._estimation.validation_rows import validation_from_confusion_matrix

        return validation_from_confusion_matrix(matrix, classes)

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
        from prevops._estimation.validation_from import validation_from_counts

        return validation_from_counts(
            tp=tp, fn=fn, tn=tn, fp=fp, threshold=threshold, base_rate=base_rate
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
        from prevops._estimation.validation_from import validation_from_rates

        return validation_from_rates(
            recall=recall,
            specificity=specificity,
            positives=positives,
            negatives=negatives,
            threshold=threshold,
            base_rate=base_rate,
        )

    @property
    def threshold(self) -> float:
        """The score at which rows are flagged."""
        return self.cutoff.threshold

    def __repr__(self) -> str:
        if self.multiclass:
            return f"Validation(classes={list(self.multiclass.names)})"
        base_rate = "None" if self.base_rate is None else f"{self.base_rate:.4g}"
        return (
            f"Validation(recall={self.recall:.4g}, specificity={self.specificity:.4g}, "
            f"threshold={self.threshold:g}, base_rate={base_rate})"
        )

    @cached_property
    def classes(self) -> ClassConditionals | None:
        """The classes' scores, where validation has them."""
        if self.positive_scores is None or self.negative_scores is None:
            return None
        return ClassConditionals.of(self.positive_scores, self.negative_scores)

    @property
    def class_names(self) -> tuple[str | None, ...]:
        """The name of each estimated rate. A binary model has one rate, with no name."""
        return self.multiclass.names if self.multiclass else (None,)

    @property
    def positive_share(self) -> float | None:
        """Validation's own prevalence, if it is known."""
        if self.positive_scores and self.negative_scores:
            return self.positive_scores.total / (
                self.positive_scores.total + self.negative_scores.total
            )
        if self.positives and self.negatives:
            return self.positives / (self.positives + self.negatives)
        return None

    @property
    def class_sizes(self) -> tuple[int, int]:
        """How many positives and negatives the rates were measured on, or are assumed to be."""
        return self.positives or ASSUMED_CLASS_SIZE, self.negatives or ASSUMED_CLASS_SIZE

    @property
    def flags_inform(self) -> bool:
        """Whether flags, better or worse than chance, can be told from it at the 5% level."""
        class_gap = abs(self.recall + self.specificity - 1)
        positives, negatives = self.positives, self.negatives
        if positives is None or negatives is None:
            return class_gap > 0.015  # an assumed size widens the interval, but refuses nothing
        flagged = self.recall * positives + (1 - self.specificity) * negatives
        share = flagged / (positives + negatives)
        error = math.sqrt(share * (1 - share) * (1 / positives + 1 / negatives))
        return class_gap > 1.96 * error

    @property
    def informs(self) -> bool:
        """Scores can tell the classes apart even where none of them reaches the threshold."""
        if self.multiclass:
            count = len(self.multiclass.names)
            return len(self.multiclass.indistinct) < count * (count - 1) / 2
        return self.flags_inform or bool(self.classes and abs(self.classes.separation) > 2.58)

    @cached_property
    def digest(self) -> str:
        """A short hash of all that an estimate depends on."""
        scores = [h and h.to_dict() for h in (self.positive_scores, self.negative_scores)]
        segments = sorted(
            json.dumps([s.column, s.value, e.digest]) for s, e in self.segments.items()
        )
        rates = [self.recall, self.specificity, self.positives, self.negatives]
        content = [rates, self.cutoff.threshold, self.cutoff.strict, scores, segments]
        content += [extras] if (extras := self._extras()) else []
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]

    def __hash__(self) -> int:
        return hash(self.digest)

    def for_segment(self, segment: Segment | None) -> tuple[Validation, bool]:
        """What to estimate this segment with, and whether that is borrowed from the whole."""
        if segment is not None and segment in self.segments:
            return self.segments[segment], False
        return self, segment is not None

    def _extras(self) -> dict[str, Any]:
        extras = {
            "is_weighted": self.is_weighted,
            "has_weights": bool(self.classes and self.classes.is_weighted),
            "multiclass": self.multiclass and self.multiclass.to_dict(),
            "batches": [[histogram.to_dict(), list(rates)] for histogram, rates in self.batches],
        }
        return {name: value for name, value in extras.items() if value}

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT if self._extras() else 1,
            **self._extras(),
            **{name: getattr(self, name) for name in _PLAIN_FIELDS},
            "threshold": self.cutoff.threshold,
            "strict": self.cutoff.strict,
            "positive_scores": self.positive_scores and self.positive_scores.to_dict(),
            "negative_scores": self.negative_scores and self.negative_scores.to_dict(),
            "segments": [
                {"column": segment.column, "value": segment.value, "evidence": own.to_dict()}
                for segment, own in self.segments.items()
            ],
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Validation:
        if stored.get("format") not in (1, FORMAT):
            raise InputError(
                f"The stored validation results have format {stored.get('format')!r}, and this "
                f"prevops reads up to format {FORMAT}. Upgrade prevops, or log them again."
            )
        positive, negative = stored["positive_scores"], stored["negative_scores"]
        multiclass: Any = stored.get("multiclass") and Multiclass.from_dict(stored["multiclass"])
        return cls(
            **{name: stored[name] for name in _PLAIN_FIELDS},
            cutoff=Cutoff(
                stored["threshold"], stored["strict"], multiclass and multiclass.partition
            ),
            is_weighted=stored.get("is_weighted", False),
            multiclass=multiclass,
            batches=tuple((Histogram.from_dict(h), tuple(r)) for h, r in stored.get("batches", ())),
            positive_scores=positive and Histogram.from_dict(positive),
            negative_scores=negative and Histogram.from_dict(negative),
            segments={
                Segment(entry["column"], entry["value"]): cls.from_dict(entry["evidence"])
                for entry in stored["segments"]
            },
        )


def chance_error(validation: Validation) -> InputError:
    sizes = ""
    if validation.positives and validation.negatives:
        sizes = f" on {validation.positives:,} positives and {validation.negatives:,} negatives"
    return InputError(
        f"At threshold {validation.cutoff.threshold:g} the classifier cannot be told from chance: "
        f"recall is {validation.recall:.4g} and specificity {validation.specificity:.4g}{sizes}, "
        "so its flags say nothing about prevalence. Check the labels and the threshold, or "
        "validate on more rows."
    )


def as_validation(validation: Validation) -> Validation:
    if not isinstance(validation, Validation):
        raise InputError(
            f"validation is a {type(validation).__name__}. Pass a prevops.Validation, from its "
            "from_scores, from_counts or from_rates, or from prevops.load_validation."
        )
    return validation
