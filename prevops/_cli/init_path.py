"""From one batch's path to the pattern of them all."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

import pyarrow as pa

from prevops._batches.cells import text_of
from prevops._batches.columns import plain
from prevops._batches.find import find_batches
from prevops._cli.init_text import Proposal
from prevops._config.source import Source
from prevops._core.batch_names import batch_time
from prevops._core.errors import InputError, PrevopsError

_NEAR = 3  # steps from the end of a path in which a batch's name is looked for
_DATE_FOLDERS = re.compile(
    r"/((?:\w+=)?)20\d\d/((?:\w+=)?)[01]?\d/((?:\w+=)?)[0-3]?\d(?:/((?:\w+=)?)[0-2]?\d)?(?=[/.]|$)"
)
_PERIOD_FOLDERS = re.compile(r"/(?:\w+=)?20\d\d(?:[-/](?:\w+=)?[01]?\d)?(?=/[^/]*\{batch\})")
_DAY_OR_MONTH_FIRST = r"(?<!\d)\d\d?([-_.])\d\d?[-_.]20\d\d"
_DATE = re.compile(
    rf"(?<!\d)(?:{_DAY_OR_MONTH_FIRST}|20\d\d[-_]?W\d\d?|1\d{{9}}(?:\d{{3}})?"
    r"|20\d\d[-_.]?\d\d?(?:[-_.]?\d\d?(?:[T_ -]?\d\d(?:(?:[:_.-]|%3A)?\d\d){0,2})?)?)(?!\d)"
)
_SUFFIXES = re.compile(r"(\.[A-Za-z]\w{0,7})*$")
_PART = re.compile(r"part[-_.]?\d|\d{6,}_\d", re.IGNORECASE)
_TIME_COLUMN = re.compile(r"(.+ )?(batch|date|day|dt|ds|time|timestamp|datetime|at)")


def propose_path(sample: str, rows: pa.Table) -> Proposal:
    """`sample` is an absolute path or a URL, and `rows` are its first rows."""
    patterns = [*dict.fromkeys(_patterns(sample))]
    proposals = [_with_date_format(pattern, sample) for pattern in patterns]
    for proposal in proposals:
        if proposal.doubts or _count(proposal.keys) > 1:
            return proposal
    if proposals:
        return proposals[0]
    if column := _time_column(rows):
        doubt = f"The file's name has no date, so each day of {column!r} is taken as a batch."
        return Proposal({"path": sample, "batch": column}, [doubt])
    folder, _, file = sample.rpartition("/")
    doubt = (
        "The sample's path has no date or number, so every file like it is taken as a batch. "
        "In source.path, {batch} must stand for what differs from batch to batch."
    )
    return Proposal({"path": f"{folder}/{{batch}}{file[len(_stem(file)) :]}"}, [doubt])


def _patterns(sample: str) -> Iterator[str]:
    """The likeliest first: a date, then a number."""
    if folders := _DATE_FOLDERS.search(sample):
        fields = zip(folders.groups(), ("year", "month", "day", "hour"), strict=True)
        dated = "".join(f"/{key}{{{field}}}" for key, field in fields if key is not None)
        yield sample[: folders.start()] + dated + _inside(sample[folders.end() :])

    steps = sample.split("/")
    near = range(len(steps) - 1, max(len(steps) - 1 - _NEAR, 0), -1)
    for place in near:
        if name := _date_in(steps[place]):
            yield _named(steps, place, name)
    in_parts = bool(_PART.match(steps[-1]))
    place = len(steps) - 1 - in_parts
    if numbers := list(re.finditer(r"(?<![vV\d])\d+", _stem(steps[place]))):
        start, end = numbers[-1].span()
        step = f"{steps[place][:start]}{{batch}}{steps[place][end:]}"
        yield "/".join([*steps[:place], step])
    elif in_parts:
        yield "/".join([*steps[:place], re.sub(r"[^=]+$", "{batch}", steps[place])])


def _named(steps: list[str], place: int, name: str) -> str:
    start = "/".join(steps[: place + 1]).replace(name, "{batch}")
    # Folders by year or month around the batches will change too.
    start = _PERIOD_FOLDERS.sub(lambda folders: "/*" * folders[0].count("/"), start)
    return start + _inside("".join(f"/{step}" for step in steps[place + 1 :]))


def _inside(rest: str) -> str:
    """A batch's folder is read whole, unless its file has a name that will come again."""
    return "" if rest.startswith("/") and re.search(r"[\d=]", _stem(rest)) else rest


def _stem(name: str) -> str:
    return _SUFFIXES.sub("", name)


def _date_in(step: str) -> str | None:
    stem = _stem(step).rpartition("=")[2]
    found = [match[0] for match in _DATE.finditer(stem)]
    return next(filter(_is_time, [*found, stem]), None)


def _is_time(text: str) -> bool:
    try:
        return batch_time(text) is not None
    except InputError:  # a date, but one that needs a date_format
        return True


def _with_date_format(pattern: str, sample: str) -> Proposal:
    keys = {"path": pattern}
    date = re.search(_DAY_OR_MONTH_FIRST, sample)
    if not date or date[0] in pattern:
        return Proposal(keys)
    # One name such as 13-03-2026 settles which number is the day.
    orders = [date[1].join(order) for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))]
    readable = [order for order in orders if _count(keys | {"date_format": order})]
    if len(readable) == 1:
        return Proposal(keys | {"date_format": readable[0]})
    doubt = (
        f"{date[0]} does not show which number is the day. Set source.date_format to "
        f'"{orders[0]}" or "{orders[1]}".'
    )
    return Proposal(keys, [doubt])


def _count(keys: dict[str, str]) -> int:
    with suppress(PrevopsError):
        listing = find_batches(Source.model_validate(keys | {"score": "score"}), datetime.now(UTC))
        return len(listing.ready) + len(listing.waiting)
    return 0


def _time_column(rows: pa.Table) -> str | None:
    for name, cells in zip(rows.column_names, rows.columns, strict=True):
        first = text_of(cells.slice(0, 20)).drop_null().to_pylist()
        if _TIME_COLUMN.fullmatch(plain(name)) and first and all(map(_is_time, first)):
            return name
    return None
