"""What one scored batch suggests for the config. `prevops check` names whatever else is needed."""

import re
from collections.abc import Sequence

import pyarrow as pa

from prevops._cli.init.text import Proposal
from prevops._sources import is_like_a_name, numbers, plain

_SCORE_WORDS = re.compile(
    r"score|prob|pred|risk|logit|margin|confidence|hat|propensity|^p ?[01]?\b|^[01]$"
)
_NEGATIVE_WORDS = re.compile(r"(?<![a-z])(p?0|no|not|false|neg|negative)(?![a-z])")
_DATE_FOLDERS = re.compile(
    r"/((?:\w+=)?)20\d\d/((?:\w+=)?)[01]?\d/((?:\w+=)?)[0-3]?\d(?:/((?:\w+=)?)[0-2]?\d)?(?=[/.]|$)"
)
_DATE = re.compile(
    r"(?<!\d)(?:\d\d?[-_.]\d\d?[-_.]20\d\d|20\d\d[-_]?W\d\d?|1\d{9}(?:\d{3})?"
    r"|20\d\d[-_.]?\d\d?(?:[-_.]?\d\d?(?:[T_ -]?\d\d(?:(?:[:_.-]|%3A)?\d\d){0,2})?)?)(?!\d)"
)


def propose_path(sample: str) -> Proposal:
    """The pattern of all batches, from the absolute path or URL of one."""
    if folders := _DATE_FOLDERS.search(sample):
        fields = zip(folders.groups(), ("year", "month", "day", "hour"), strict=True)
        dated = "".join(f"/{key}{{{field}}}" for key, field in fields if key is not None)
        return Proposal(
            {"path": sample[: folders.start()] + dated + _inside(sample[folders.end() :])}
        )
    steps = sample.split("/")
    for place in range(len(steps), max(len(steps) - 3, 0), -1):
        if date := _DATE.search(_stem(steps[place - 1])):
            start = "/".join(steps[:place])
            path = start.replace(date[0], "{batch}") + _inside(sample[len(start) :])
            return Proposal({"path": path})
    doubt = (
        "The sample's path has no date, so every file beside it is taken as a batch. In "
        "source.path, {batch} must stand for what differs from batch to batch. If one file holds "
        "every batch, name that file, and set source.batch to its date column."
    )
    suffix = steps[-1].removeprefix(_stem(steps[-1]))
    return Proposal({"path": "/".join([*steps[:-1], f"{{batch}}{suffix}"])}, [doubt])


def propose_columns(rows: pa.Table, positive: str | None) -> Proposal:
    """`positive` is the positive class's name, where validation recorded it."""

    def merit(name: str) -> tuple[bool, ...]:
        values, words = numbers(rows[name].combine_chunks()), plain(name)
        return (
            bool(_SCORE_WORDS.search(words)) and words != "rescaled score",
            bool(((values > 0) & (values < 1)).any()),
            not _NEGATIVE_WORDS.search(words),
            plain(positive or "") in words,
        )

    merits = {name: merit(name) for name in rows.column_names if rows.column_names.count(name) == 1}
    best = max(merits.values(), default=(False,))
    name, *others = [name for name, own in merits.items() if own == best] or [""]
    if all(best[:3]) and not others:
        return Proposal({"score": name})
    doubt = (
        "source.score is a guess. It must hold the probability of the class that you monitor; "
        "for predicted labels, set source.prediction instead. The columns are "
        f"{', '.join(map(repr, filter(is_like_a_name, rows.column_names[:12])))}."
    )
    return Proposal({"score": name if any(best[:2]) else "YOUR_SCORE_COLUMN"}, [doubt])


def _stem(name: str) -> str:
    return re.sub(r"(\.[A-Za-z]\w{0,7})*$", "", name)


def _inside(rest: str) -> str:
    """A batch's folder is read whole, unless its file has a name that will come again."""
    return "" if rest.startswith("/") and re.search(r"[\d=]", _stem(rest)) else rest


def propose_classes(rows: pa.Table, classes: Sequence[str]) -> Proposal:
    found = {
        name: [c for c in rows.column_names if plain(c).endswith(plain(name))] for name in classes
    }
    scores = {
        name: min(columns, key=len, default="YOUR_SCORE_COLUMN") for name, columns in found.items()
    }
    doubt = (
        "source.score must name each class's column. For predicted labels, set source.prediction."
    )
    return Proposal({"score": scores}, [] if all(found.values()) else [doubt])
