"""Records in the terminal: a table for people, JSON for programs."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from prevops._drift import SegmentResult
from prevops._reports import MAX_CAUSES, interval, lead_row, percent, warnings
from prevops._store import Record

STYLES = {"drifted": "bold red", "invalid": "bold magenta", "stable": "green"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NUMBER = re.compile(r"-?\d[\d.,e-]*")
_MAX_WARNINGS = 8


def console() -> Console:
    screen = Console(markup=False, highlight=False, emoji=False)
    if not screen.is_terminal:
        screen.width = 200  # a pipe has no edge to wrap at
    return screen


def shown(text: str, style: str = "") -> Text:
    """Users' text, with nothing in it that a terminal would obey."""
    return Text(_CONTROL.sub("?", text), style)


def say(lines: Iterable[str]) -> None:
    screen = console()
    for line in lines:
        screen.print(shown(line), soft_wrap=True)


def print_json(rows: Any) -> None:
    print(json.dumps(rows, indent=2, allow_nan=False))


def new_table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for header in headers:
        table.add_column(header, overflow="fold")
    return table


def print_records(records: Sequence[Record], alerted: Collection[str] = ()) -> None:
    """One line a batch, with its drifted segments under it, then each distinct warning."""
    table = new_table(
        "batch", "rows", "flagged share", "adjusted prevalence (95% interval)", "status", ""
    )
    model = None
    for record in records:
        if record.result is None:
            table.add_row(shown(record.batch), "", "", "", shown("invalid", STYLES["invalid"]))
            continue
        alert = {lead_row(record.result).key: ["ALERT"]} if record.batch in alerted else {}
        notes = [record.model] if record.model != model else []
        notes += ["new normal"] if record.accepted else []
        model = record.model
        for row in record.result.wholes:
            table.add_row(
                shown(f"{record.batch} {row.subject}".strip()),
                *_cells(row, alert.get(row.key, []) + notes),
            )
            notes = []
        drifted = [row for row in record.result.rows if row.segment and row.change]
        for row in sorted(drifted, key=lambda row: row.key not in alert)[:MAX_CAUSES]:
            table.add_row(shown(f"  {row.subject}"), *_cells(row, alert.get(row.key, [])))
    console().print(table)
    say(_warnings(records))


def _cells(row: SegmentResult, notes: list[str]) -> list[Text]:
    estimate = row.best
    notes = notes + (["worse fit"] if row.fit_worse else [])
    notes += [f"labels alone {interval(row.audited)}"] if row.audited else []
    notes += [f"first reported {percent(row.first[0])}"] if row.first else []
    return [
        Text(f"{estimate.rows:,}", justify="right"),
        Text(percent(estimate.apparent), justify="right"),
        Text(interval(estimate)),
        Text(row.status, STYLES.get(row.status, "dim")),
        shown(", ".join(notes)),
    ]


def _warnings(records: Sequence[Record]) -> list[str]:
    alike: dict[str, list[tuple[str, str]]] = {}  # those that differ only in their numbers
    for record in records:
        for warning in (record.problem,) if record.problem else warnings(record):
            alike.setdefault(_NUMBER.sub("", warning), []).append((record.batch, warning))
    lines = [
        f"{batch}{f' (and {len(earlier)} like it)' if earlier else ''}: {warning}"
        for *earlier, (batch, warning) in alike.values()
    ]
    hidden = len(lines) - _MAX_WARNINGS
    more = [f"{hidden} earlier warnings are shown by --json."] if hidden > 0 else []
    return ["", *more, *lines[-_MAX_WARNINGS:]] if lines else []
