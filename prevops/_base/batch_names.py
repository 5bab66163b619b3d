"""The time that a batch's name stands for, and the order of batches."""

import re
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from statistics import median_low
from typing import Literal

from prevops._base.errors import InputError

Period = Literal["hour", "day", "week", "month"]
Span = tuple[datetime, datetime]
Order = tuple[bool, float, tuple[str | int, ...], str]

_MONTHS = ("january", "february", "march", "april", "may", "june", "july", "august",
           "september", "october", "november", "december")  # fmt: skip
_MONTH_NUMBERS = {name[:n]: i for i, name in enumerate(_MONTHS, 1) for n in (3, 4, None)}

_YEAR = r"(?P<year>(?:19|20|21)\d\d)"
_MONTH_NAME = rf"(?<![a-z])(?P<month>{'|'.join(_MONTH_NUMBERS)})(?![a-z])"
_CLOCK = (
    r"(?:(?:,? |[t_/-]|(?<=\d{8}))(?P<hour>[01]\d|2[0-3]|\d(?=:))"
    r"(?:(?P<colon>[:_.-]?)(?P<minute>[0-5]\d)(?:(?P=colon)(?P<second>[0-5]\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]m\b)?(?P<zone>\+[01]\d(?::?\d\d)?|-[01]\d:?[034][05]|-[01]\d$)?)?)?"
)
_FORMS = [
    re.compile(rf"(?<!\d){form}(?!\d)")
    for form in (
        rf"{_YEAR}(?P<gap>[-_/.])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?){_CLOCK}",
        rf"{_YEAR}(?P<month>[01]\d)(?P<day>[0-3]\d){_CLOCK}",
        rf"(?P<one>\d\d?)(?P<gap>[-_/.])(?P<other>\d\d?)(?P=gap){_YEAR}{_CLOCK}",
        rf"{_YEAR}[-_ ]{_MONTH_NAME}[-_ ](?P<day>\d\d?){_CLOCK}",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-_ ]?{_MONTH_NAME}[-_ ,.]*{_YEAR}{_CLOCK}",
        rf"{_MONTH_NAME}[-_ .]*(?P<day>\d\d?)(?:st|nd|rd|th)?[-_ ,]+{_YEAR}{_CLOCK}",
        rf"{_MONTH_NAME}[-_ ]?{_YEAR}",
        rf"{_YEAR}[-_ ]?{_MONTH_NAME}",
        rf"{_YEAR}[-_]?w(?P<week>\d\d?)",
        rf"{_YEAR}(?:[-_/]|(?=\d\d))(?P<month>\d\d?)(?![-_/.]\d)",
        r"^(?P<epoch>1\d{9})(?:\d{3})?$",
    )
]
_SHORT_YEAR = re.compile(
    rf"\d\d?([-/])\d\d?\1\d\d(?: .*)?|(\d\d\.){{2}}\d\d|\d\d?-{_MONTH_NAME}-\d\d"
)
_YEAR_LAST = re.compile(r"(?<!\d)[0-3]\d[0-3]\d20\d\d(?!\d)")
_IDENTIFIER = re.compile(  # a serial number, a UUID or a hash
    r"(?:run|job|build|seq|(?<![a-z])id)[-_ #]?\d{6}(?!\d)"
    r"|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{32,}"
)
_LONG_NUMBER = re.compile(r"(?<!\d)\d{5,20}(?!\d)")
_EPOCH = re.compile(r"1\d{9}(\d{3})?")
_FULL_DATE = re.compile(r"\d{4}([-_/.])\d\d?\1\d\d?(?![\da-f])")
_DAY_OR_MONTH_FIRST = re.compile(r"(?<![\d._/-])\d\d?([-_/.])\d\d?\1\d\d|^\d{4}20\d\d$")


def batch_time(name: str, date_format: str | None = None) -> datetime | None:
    """The UTC time in a batch's name, if there is one. An ambiguous date is refused."""
    span = batch_span(name, date_format)
    return span[0] if span else None


def batch_span(name: str, date_format: str | None = None) -> Span | None:
    """When the hour, day, week or month that a name stands for starts and ends."""
    if date_format:
        return _formatted(name, date_format)
    text = _IDENTIFIER.sub("#", name.strip().lower())
    for form in _FORMS:
        if (match := form.search(text)) and (span := _span(name, match.groupdict())):
            return span
    if _SHORT_YEAR.fullmatch(text) or _YEAR_LAST.search(text):
        raise _ambiguous(name, "%d/%m/%y")
    return None


def batch_spans(
    names: Collection[str], date_format: str | None = None, earlier: Iterable[str] = ()
) -> tuple[dict[str, Span | None], dict[str, str]]:
    """The span of each name in one series, and the cause for each whose date cannot be read.

    `earlier` names belong to the series too. Raises if the series needs another `date_format`.
    """
    spans: dict[str, Span | None] = {}
    unreadable: dict[str, str] = {}
    if not date_format and are_counters({*names, *earlier}):
        return dict.fromkeys(names), {}
    for name in names:
        try:
            spans[name] = batch_span(name, date_format)
        except InputError as error:
            unreadable[name] = str(error).rstrip(".")
    if unreadable and needs_date_format(spans, len(unreadable), date_format):
        raise InputError(f"{next(iter(unreadable.values()))}.")
    return spans, unreadable


def needs_date_format(readable: Collection[str], unreadable: int, date_format: str | None) -> bool:
    """Whether unreadable dates are the series' own style, and not slips."""
    alike = 0 if date_format else sum(bool(_DAY_OR_MONTH_FIRST.search(one)) for one in readable)
    return 2 * (unreadable + alike) >= unreadable + len(readable)


def are_counters(names: Collection[str]) -> bool:
    """Whether the names are counters or ids, of which some look like dates by chance."""
    dated = {name for name in names if _looks_dated(name)}
    if not dated or any(_FULL_DATE.search(name) for name in dated):
        return False
    if 2 * len(dated) < len(names):
        return True
    is_date = {
        int(number[0]): name in dated for name in names if (number := _LONG_NUMBER.search(name))
    }
    numbers = sorted(is_date)
    gaps = [after - before for before, after in pairwise(numbers)]
    if not gaps:
        return False
    step = median_low(gaps)
    if epoch := _EPOCH.fullmatch(str(numbers[0])):
        return step < (60_000 if epoch[1] else 60)  # batches do not come seconds apart
    if all(_YEAR_LAST.search(name) for name in dated) and step < 10_000:
        return True  # read as dates, they would differ only in the year
    # A counter runs on through 200013 at its usual pace, where a mistyped date stands apart.
    return any(
        not is_date[number] and max(gaps[max(place - 1, 0) : place + 1]) <= 5 * step
        for place, number in enumerate(numbers)
    )


def _looks_dated(name: str) -> bool:
    try:
        return batch_span(name) is not None
    except InputError:
        return True


def batch_order(name: str, time: datetime | None) -> Order:
    """Batches sort by time. Those without one follow, with run-9 before run-10."""
    pieces = re.split(r"(\d{1,100})", name)
    natural = tuple(int(piece) if i % 2 else piece for i, piece in enumerate(pieces))
    return time is None, time.timestamp() if time else 0.0, natural, name


def period_of(time: datetime, period: Period) -> tuple[str, Span]:
    """The name and the span of the period in which a UTC time lies."""
    start = time.replace(minute=0, second=0, microsecond=0)
    if period == "hour":
        return f"{start:%Y-%m-%dT%H}", (start, start + timedelta(hours=1))
    start = start.replace(hour=0)
    if period == "day":
        return f"{start:%Y-%m-%d}", (start, start + timedelta(days=1))
    if period == "week":
        start -= timedelta(days=start.weekday())
        return f"{start:%G-W%V}", (start, start + timedelta(weeks=1))
    start = start.replace(day=1)
    return f"{start:%Y-%m}", (start, (start + timedelta(days=31)).replace(day=1))


def _span(name: str, found: dict[str, str | None]) -> Span | None:
    fields = {key: value for key, value in found.items() if value}
    if "epoch" in fields:
        time = datetime.fromtimestamp(int(fields["epoch"]), UTC)
        return time, time
    if "one" in fields:
        month, day = sorted((int(fields["one"]), int(fields["other"])))
        if 0 < month < day <= 12:
            raise _ambiguous(name, fields["gap"].join(("%d", "%m", "%Y")))
        fields |= {"month": str(month), "day": str(day)}
    try:
        if "week" in fields:
            monday = datetime.fromisocalendar(int(fields["year"]), int(fields["week"]), 1)
            return period_of(monday.replace(tzinfo=UTC), "week")[1]
        month = _MONTH_NUMBERS.get(fields["month"]) or int(fields["month"])
        time = datetime(int(fields["year"]), month, int(fields.get("day", 1)), tzinfo=UTC)
    except ValueError:
        return None
    if "day" not in fields:
        return period_of(time, "month")[1]
    if "hour" not in fields:
        return time, time + timedelta(days=1)
    hour = int(fields["hour"])
    if "half" in fields:
        hour = hour % 12 + 12 * (fields["half"] == "pm")
    minute, second = int(fields.get("minute", 0)), int(fields.get("second", 0))
    time += timedelta(hours=hour, minutes=minute, seconds=second)
    if zone := fields.get("zone", "").replace(":", ""):
        time -= timedelta(hours=int(zone[:3]), minutes=int(zone[0] + (zone[3:] or "0")))
    return time, time if "minute" in fields else time + timedelta(hours=1)


def _formatted(name: str, date_format: str) -> Span:
    try:
        time = datetime.strptime(name.strip(), date_format)  # noqa: DTZ007
    except (ValueError, re.error):
        raise InputError(
            f"{name!r} does not fit source.date_format, which is {date_format!r}. "
            "The format must describe the whole name."
        ) from None
    time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    if "%M" in date_format:
        return time, time
    periods: dict[str, Period] = {"%[HI]": "hour", "%[UVW]": "week", "%[dj]": "day", "": "month"}
    period = next(period for codes, period in periods.items() if re.search(codes, date_format))
    start, end = period_of(time, period)[1]
    return time, time + (end - start)


def _ambiguous(name: str, example: str) -> InputError:
    return InputError(
        f"The date in {name!r} is ambiguous: it does not show which number is the day. "
        f'Set source.date_format, such as "{example}" where the day comes first.'
    )
