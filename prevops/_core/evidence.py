"""All that validation told us about a model."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from prevops._core.classes import Classes
from prevops._core.errors import InputError
from prevops._core.histogram import Cutoff, Histogram
from prevops._core.scan import Segment

FORMAT = 1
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


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """A model's error rates, with as much as is known of how they were measured."""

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
    segments: Mapping[Segment, Evidence] = field(default_factory=dict)

    @cached_property
    def classes(self) -> Classes | None:
        """The classes' scores, where validation has them."""
        if self.positive_scores is None or self.negative_scores is None:
            return None
        return Classes.of(self.positive_scores, self.negative_scores)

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
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]

    def __hash__(self) -> int:
        return hash(self.digest)

    def for_segment(self, segment: Segment | None) -> tuple[Evidence, bool]:
        """What to estimate this segment with, and whether that is borrowed from the whole."""
        if segment is not None and segment in self.segments:
            return self.segments[segment], False
        return self, segment is not None

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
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
    def from_dict(cls, stored: Mapping[str, Any]) -> Evidence:
        if stored.get("format") != FORMAT:
            raise InputError(
                f"The stored validation results have format {stored.get('format')!r}, and this "
                f"prevops reads format {FORMAT}. Upgrade prevops, or log them again."
            )
        positive, negative = stored["positive_scores"], stored["negative_scores"]
        return cls(
            **{name: stored[name] for name in _PLAIN_FIELDS},
            cutoff=Cutoff(stored["threshold"], stored["strict"]),
            positive_scores=positive and Histogram.from_dict(positive),
            negative_scores=negative and Histogram.from_dict(negative),
            segments={
                Segment(entry["column"], entry["value"]): cls.from_dict(entry["evidence"])
                for entry in stored["segments"]
            },
        )


def chance_error(evidence: Evidence) -> InputError:
    sizes = ""
    if evidence.positives and evidence.negatives:
        sizes = f" on {evidence.positives:,} positives and {evidence.negatives:,} negatives"
    return InputError(
        f"At threshold {evidence.cutoff.threshold:g} the classifier cannot be told from chance: "
        f"recall is {evidence.recall:.4g} and specificity {evidence.specificity:.4g}{sizes}, so "
        "its flags say nothing about prevalence. Check the labels and the threshold, or validate "
        "on more rows."
    )
