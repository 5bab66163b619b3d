"""Labels, predictions and class scores that are given in Python become checked arrays."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prevops._base.cell_names import binary_classes, class_of, name_of
from prevops._base.errors import InputError
from prevops._base.histogram import Floats
from prevops._base.inputs import as_categories, as_scores, require_length, shown_value

CLASS_SUM_ERROR = 0.05  # rounded class scores add up to 1 within this


def as_labels(values: Any, pos_label: Any = None, name: str = "y_true") -> NDArray[np.bool_]:
    """Which rows are positive. Every row needs a label, and both classes must occur."""
    names, codes = as_categories(values, name)
    if None in names:
        raise InputError(
            f"{name}[{np.argmax(codes == names.index(None))}] is missing. "
            "Leave out the rows that have no label."
        )
    classes = set(map(class_of, names))
    if len(classes) != 2:
        raise InputError(
            f"{name} must hold two classes, but holds {_listed(names)}. Pass rows of both, with "
            "one label for the positives and one for the negatives."
        )
    if pos_label is not None and class_of(pos_label) not in classes:
        raise _other_label(names, pos_label, name)
    return _meanings(names, name_of(pos_label), name)[codes] == 1


def as_sample_labels(
    values: Any, rows: int | None, pos_label: str | None, name: str = "labels"
) -> Floats:
    """1 for a positive row, 0 for a negative one, and NaN for a row that has no label."""
    names, codes = as_categories(values, name)
    require_length(codes, len(codes) if rows is None else rows, name)
    return _meanings(names, pos_label, name)[codes]


def _meanings(names: list[str | None], pos_label: str | None, name: str) -> Floats:
    classes = {class_of(label) for label in names if label is not None}
    meanings = binary_classes(classes, pos_label)
    if classes <= set(meanings):
        return np.array([meanings.get(class_of(label), np.nan) for label in names])
    if len(classes) > 2:
        raise InputError(
            f"{name} holds {_listed(names)}. Use one label for the positives, one for the "
            "negatives, and NaN for rows that are neither. For more classes, validate with a "
            "DataFrame of their scores, or with Validation.from_confusion_matrix."
        )
    if pos_label is not None:
        raise _other_label(names, pos_label, name)
    raise InputError(
        f"{name} holds {_listed(names)}. Use 0 and 1, or say which is the positive class with "
        "the validation's pos_label."
    )


def _other_label(names: list[str | None], pos_label: Any, name: str) -> InputError:
    return InputError(
        f"pos_label is {shown_value(pos_label)}, but {name} holds {_listed(names)}. "
        "Name the positive class as the labels do."
    )


def has_class_columns(values: Any) -> bool:
    return len(getattr(values, "columns", ())) > 1


def as_class_scores(
    frame: Any, classes: Sequence[str], name: str, *, allow_missing: bool = False
) -> Floats:
    """A row of probabilities for each row of a frame whose columns are named for the classes."""
    columns = {name_of(column): column for column in frame.columns}
    if set(columns) != set(classes) or len(frame.columns) != len(classes):
        raise InputError(
            f"{name} has the columns {_listed(list(columns))}, and the classes are "
            f"{_listed(list(classes))}. Pass one column of scores for each class, named for it."
        )
    scores = np.column_stack(
        [
            as_scores(frame[columns[one]], f"{name}[{one!r}]", allow_missing=allow_missing)
            for one in classes
        ]
    ).astype(np.float64)
    totals = scores.sum(axis=1)
    if (wrong := np.abs(totals - 1) > CLASS_SUM_ERROR).any():
        raise InputError(
            f"The scores in row {wrong.argmax()} of {name} add up to {totals[wrong.argmax()]:.3g}. "
            "Pass the probabilities of classes of which each row has exactly one."
        )
    return scores / totals[:, None]


def as_class_numbers(values: Any, classes: Sequence[str], name: str) -> Floats:
    """The position of each row's class, or NaN where the row names none."""
    names, codes = as_categories(values, name)
    numbers = class_numbers(names, classes)
    if unknown := [n for n, number in zip(names, numbers, strict=True) if n and np.isnan(number)]:
        raise InputError(
            f"{name} holds {_listed(list(unknown))}, and the classes are {_listed(list(classes))}. "
            "Name each row's class as validation does."
        )
    return numbers[codes]


def class_numbers(names: Iterable[str | None], classes: Sequence[str]) -> Floats:
    known = {class_of(name): number for number, name in enumerate(classes)}
    known |= {name: number for number, name in enumerate(classes)}
    return np.array(
        [known.get(name or "", known.get(class_of(name), np.nan)) for name in names], float
    )


def _listed(names: list[str | None]) -> str:
    labels = [shown_value(label) for label in names if label is not None]
    more = f" and {len(labels) - 5:,} more" if len(labels) > 5 else ""
    return ("only " if len(labels) == 1 else "") + (", ".join(labels[:5]) or "nothing") + more


def are_words(values: Any) -> bool:
    """Whether a column holds predicted labels such as yes and no, and not scores."""
    if (
        isinstance(values, str | bytes)
        or not isinstance(values, Iterable)
        or isinstance(values, Iterator)
    ):
        return False
    if getattr(values, "ndim", 1) != 1:
        return False
    first = islice(values.to_pylist() if hasattr(values, "to_pylist") else values, 100)
    texts = [value for value in first if isinstance(value, str)]
    return (
        bool(texts)
        and not hasattr(values, "columns")
        and not any(re.search(r"^\W*\d", t) for t in texts)
    )
