"""Which of a sample's columns holds the scores, and on what scale."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from prevops._batches.cells import NO, YES, labels, names, numbers
from prevops._batches.columns import plain
from prevops._cli.init_text import Proposal
from prevops._core.histogram import Floats

_SCORE_WORDS = re.compile(
    r"\b(scores?|probs?|probas?|probability|probabilities|p|p ?[01]|pred|predict|predicted"
    r"|predictions?|risk|logits?|margin|confidence|y ?hat|propensity)\b|^[01]$"
)
_PREDICTION_WORDS = re.compile(r"\b(pred|predict|predicted|prediction|y ?hat|flag|flagged)\b")
_NEGATIVE_WORDS = re.compile(r"\b(p?0|no|not|false|neg|negative)\b")
_LISTED = 8
_MOST = 0.95  # of a column's cells; a few bad ones, or a total, are the scan's to report


@dataclass(frozen=True)
class _Column:
    name: str
    words: str
    values: Floats  # its numbers; none where it holds anything else
    classes: list[str]  # its two labels or one; none where it has more
    nested: bool

    @property
    def is_probability(self) -> bool:
        within = self.values[(self.values >= 0) & (self.values <= 1)]
        return bool((within % 1).any()) and within.size >= _MOST * self.values.size

    @property
    def is_named_as_score(self) -> bool:
        return bool(_SCORE_WORDS.search(self.words))


def propose_columns(rows: pa.Table, positive: str | None) -> Proposal:
    """`positive` is the positive class's name, where validation recorded it."""
    header = rows.column_names
    if len(header) == 1 and re.fullmatch(r"[\d.,]+(e-?\d+)?", header[0].strip(), re.IGNORECASE):
        return Proposal({"columns": ["score"], "score": "score"})  # a file with no header
    columns = [_read(name, cells) for name, cells in zip(header, rows.columns, strict=True)]
    columns = [column for column in columns if column.name and column.words != "rescaled score"]
    named = [column for column in columns if column.is_named_as_score]
    predicted = next((c for c in columns if c.classes and _PREDICTION_WORDS.search(c.words)), None)

    if found := [column for column in named if column.is_probability]:
        return _probability(found, positive, predicted)
    if nested := next((column for column in named if column.nested), None):
        doubt = f"{nested.name!r} has a score for each class. Check that source.positive is yours."
        return Proposal({"score": nested.name, "positive": positive or "1"}, [doubt])
    if other := next((c for c in named if c.values.size and not c.classes), None):
        return _other_scale(other)
    if predicted:
        return _prediction(predicted, positive)
    if found := [column for column in columns if column.is_probability]:
        return _probability(found, positive, None)
    listed = ", ".join(map(repr, header[:_LISTED])) + (" and more" if header[_LISTED:] else "")
    doubt = f"No column looks like scores. Set source.score to one of {listed}."
    return Proposal({"score": "YOUR_SCORE_COLUMN"}, [doubt])


def _read(name: str, column: pa.ChunkedArray) -> _Column:
    cells = column.combine_chunks()
    words = " ".join(re.findall(r"[^\W_]+", plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))
    if pa.types.is_nested(cells.type):
        return _Column(name, words, np.empty(0), [], nested=True)
    values = numbers(cells)
    mostly_numbers = (~np.isinf(values)).mean() >= _MOST
    classes = sorted(filter(None, set(names(labels(cells)[1][:10]))))
    values = values[np.isfinite(values) & mostly_numbers]
    are_labels = len(classes) <= 2 and not (values % 1).any()
    return _Column(name, words, values, classes if are_labels else [], nested=False)


def _probability(found: list[_Column], positive: str | None, predicted: _Column | None) -> Proposal:
    def rank(column: _Column) -> tuple[bool, bool]:
        is_positives = bool(positive) and f" {plain(positive or '')} " in f" {column.words} "
        return not _NEGATIVE_WORDS.search(column.words), is_positives

    # Of two classes' columns, the rarer class is the likelier to be monitored.
    best = max(found, key=lambda column: (*rank(column), -column.values.mean()))
    proposal = Proposal({"score": best.name})
    if rivals := [c.name for c in found if c is not best and rank(c) == rank(best)]:
        proposal.doubts.append(
            f"source.score is a guess: {', '.join(map(repr, rivals[:_LISTED]))} could also be the "
            "probability of the class that you monitor."
        )
    elif not best.is_named_as_score:
        proposal.doubts.append(f"source.score is a guess: only {best.name!r} lies within 0 to 1.")

    if predicted and len(predicted.classes) == 2 and best.values.min() >= 0.5:
        return proposal | Proposal({"scale": "confidence"}) | _prediction(predicted, positive)
    if not rank(best)[0] and not rank(best)[1]:
        doubt = f"By its name {best.name!r} is the other class's, so one minus it is used."
        return proposal | Proposal({"scale": "complement"}, [doubt])
    return proposal


def _other_scale(column: _Column) -> Proposal:
    low, high = column.values.min(), column.values.max()
    span = f"{column.name!r} runs from {low:.4g} to {high:.4g}"
    if low >= 0 and high > 100:
        return Proposal({"score": column.name}, [f"{span}, and prevops needs probabilities."])
    scale = "logit" if low < 0 or "logit" in column.words else "percent"
    return Proposal({"score": column.name, "scale": scale}, [f"{span}: check source.scale."])


def _prediction(column: _Column, positive: str | None) -> Proposal:
    keys = {"prediction": column.name}
    if all(label.casefold() in YES + NO for label in column.classes):
        return Proposal(keys)
    if positive:
        return Proposal(keys | {"positive": positive})
    doubt = (
        f"source.positive is a guess. Set it to whichever of {' and '.join(column.classes)} you "
        "monitor."
    )
    return Proposal(keys | {"positive": column.classes[0]}, [doubt])
