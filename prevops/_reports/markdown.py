"""Summaries in Markdown, for MLflow's runs and Prefect's artifacts."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from prevops._alerts import State
from prevops._reports.words import (
    METHODS,
    causes,
    error_rates,
    facts,
    interval,
    lead_row,
    percent,
    remarks,
    standing,
    warnings,
)
from prevops._store import Record

MAX_TABLE_ROWS = 30
_MAX_TEXT = 400  # MLflow cuts a note at 8,000 characters
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#$@!^]|:(?=[^\s\d])|(?<=www)\.")


def text(plain: str) -> str:
    """Character references show the same in every Markdown, and are markup in none."""
    line = " ".join(plain.split())
    return _MARKUP.sub(lambda match: f"&#{ord(match[0])};", line[:_MAX_TEXT])


def batch_note(record: Record) -> str:
    if record.result is None:
        return f"**Invalid.** {text(record.problem or '')}"
    model, best = record.models[0], record.result.whole.best
    terms = [f"The method is called {best.method}. {METHODS[best.method]}"]
    if best.fits is not None:
        verdict = "fits = 1: the scores look" if best.fits else "fits = 0: the scores do not look"
        terms.append(f"{verdict} like a mix of validation's classes.")
    if model.base_rate:
        terms.append(
            f"base_rate: the model's scores assume that {percent(model.base_rate)} of rows "
            "are positive."
        )
    return _paragraphs(
        f"**{text(_sentence(standing(record)))}** {text(' '.join(causes(record.result)[:2]))}",
        _bullets(f"{name}: {value}" for name, value in facts(record).items()),
        f"Scored by {_links({model.label: model.page for model in record.models[:5]})}.",
        _bullets([*error_rates(record), *warnings(record)[:5], *terms]),
    )


def overview_note(
    latest: Record | None, state: State, now: datetime, links: Mapping[str, str]
) -> str:
    """MLflow shows only a note's first lines at once, so a failure and a cause come first."""
    said = remarks(state, now)
    failure = [said.pop(0)] if state.alerts.failing else []
    if latest is None or latest.result is None:
        return _paragraphs(
            text(" ".join([*failure, "No batch has been measured yet."])), _bullets(said)
        )
    # Not in bold, since the list of experiments shows the Markdown as it is.
    lead = " ".join(map(text, (*failure, _sentence(standing(latest)))))
    return _paragraphs(
        f"{lead} {text(' '.join(causes(latest.result)[:2]))} {_links(links)}",
        _bullets([*said, *(f"{name}: {value}" for name, value in facts(latest).items())]),
    )


def message_note(title: str, lines: Sequence[str], sent: datetime, links: Mapping[str, str]) -> str:
    when = f"This is how things stood on {sent:%Y-%m-%d at %H:%M} UTC."
    return _paragraphs(f"**{text(title)}.** {when} {_links(links)}", _bullets(lines))


def run_summary(name: str, records: Sequence[Record], links: Mapping[str, str]) -> str:
    """What one run of a flow recorded."""
    if not records:
        return _paragraphs(f"# {text(name)}", "No new batch.", _links(links))
    shown = records[-MAX_TABLE_ROWS:]
    table = [
        "| Batch | Adjusted prevalence (95% interval) | Flagged share | Status |",
        "|---|---|---|---|",
        *(f"| {' | '.join(map(text, _cells(record)))} |" for record in shown),
    ]
    return _paragraphs(
        f"# {text(name)}",
        f"**{text(_sentence(standing(records[-1])))}** {_links(links)}",
        f"The last {len(shown)} of {len(records)} batches:" if len(shown) < len(records) else "",
        "\n".join(table),
    )


def _cells(record: Record) -> tuple[str, ...]:
    if record.result is None:
        return record.batch, record.problem or "", "", record.status
    best = lead_row(record.result).best
    return record.batch, interval(best), percent(best.apparent), record.status


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def _links(links: Mapping[str, str]) -> str:
    return " · ".join(f"[{text(label)}]({url})" for label, url in links.items())


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {text(line)}" for line in lines)


def _paragraphs(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs))
