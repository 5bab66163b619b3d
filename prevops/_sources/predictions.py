"""Which predicted labels are positive, which are negative, and which are neither."""

from collections import Counter

import numpy as np

from prevops._base import MISSING_WORDS, Floats, InvalidBatch, ValueCounts, class_of
from prevops._config import SourceSettings
from prevops._sources.batch import Chunk
from prevops._sources.cells import FAILURE, labels, names
from prevops._sources.columns import column

_PAIRS = [("1", "0"), ("pass", "fail"), ("positive", "negative"), ("pos", "neg")]
_OPPOSITES = {word: other for pair in _PAIRS for word, other in (pair, pair[::-1])}
_STRAY_SHARE = 0.01  # rarer values are taken for slips, and not for a class


def read_predictions(source: SourceSettings, chunk: Chunk) -> Floats:
    """1 for the positive class, 0 for a negative one, and NaN for any other value."""
    assert source.prediction is not None
    codes, values = labels(column(chunk, source.prediction))
    return np.array([meaning(source, name) for name in names(values)])[codes]


def meaning(source: SourceSettings, name: str | None) -> float:
    """Until `with_negative` has seen the whole batch, whatever could be a class is negative."""
    word = class_of(name)
    if word == class_of(source.positive or "1"):
        return 1.0
    if source.negative is not None:
        return 0.0 if word in map(class_of, source.negative) else np.nan
    # Where the model looks for errors, "no_error" is a class and not a failed call.
    has_failed = FAILURE.search(word) and not FAILURE.search((source.positive or "").casefold())
    return np.nan if has_failed or (word in MISSING_WORDS and word != "none") else 0.0


def with_negative(source: SourceSettings, found: ValueCounts, origin: str) -> SourceSettings:
    """The source with its negative class settled, from the values of the whole batch."""
    unsettled = source.model_copy(update={"negative": None})
    others: Counter[str] = Counter()
    for name, rows in found.counts.items():
        if name and meaning(unsettled, name) == 0:
            others[class_of(name)] += rows
    none = others.pop("none", 0)  # a class only where there is no other
    opposite = [_OPPOSITES.get(class_of(source.positive or "1"), "")]
    negative = source.negative or tuple(word for word in opposite if word in others)
    is_inferred = not negative
    if is_inferred and source.positive:
        commonest = sorted(others, key=lambda word: (-others[word], word))
        negative = tuple(commonest[:1] or ["none"] * bool(none))
    settled = source.model_copy(update={"negative": negative})

    rest = sum(rows for word, rows in others.items() if np.isnan(meaning(settled, word)))
    has_positive = any(meaning(source, name) == 1 for name in found.counts)
    # Where no row is positive, the values left over may be the positive class under another name.
    is_misnamed = not has_positive and rest > (0 if is_inferred else 1)
    if is_misnamed and not set(opposite) & set(others):
        problem = f"none is {source.positive or '1'!r}. Set source.positive to the positive label"
    elif is_inferred and rest > max(1, _STRAY_SHARE * found.rows):
        problem = "it is unclear which are negative. List those in source.negative"
        problem += "" if source.positive else ", and set source.positive"
    else:
        return settled
    raise InvalidBatch(f"{origin}: {values_in(source, found)}, and {problem}.")


def values_in(source: SourceSettings, found: ValueCounts) -> str:
    """For a message. A value that few rows have may be another column's, in a shifted row."""
    common = sorted((-rows, name) for name, rows in found.counts.items() if name)[:10]
    least = min(2, _STRAY_SHARE * found.rows)
    shown = [repr(name[:40]) for rows, name in common if -rows >= least]
    shown += ["rarer values"] * (len(shown) < len(found.counts.keys() - {None}))
    return f"the column {source.prediction!r} holds {', '.join(shown) or 'nothing'}"
