"""Summaries in Markdown, for MLflow's runs and Prefect's artifacts."""

import re
from collections.abc import Iterable, Mapping, Sequence

from prevops._reports import words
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
    models = {model.label: model.page for model in record.models[:5]}
    return _paragraphs(
        f"**{text(_sentence(words.standing(record)))}** Scored by {_links(models)}.",
        _bullets(f"{name}: {value}" for name, value in words.facts(record).items()),
        _bullets(words.causes(record.result)),
        _bullets([*words.error_rates(record), *words.warnings(record)[:5]]),
    )


def timeline_note(latest: Record | None, remarks: Sequence[str], links: Mapping[str, str]) -> str:
    if latest is None:
        return _paragraphs("**No batch has been measured yet.**", _bullets(remarks))
    facts = "; ".join(f"{name.lower()} {value}" for name, value in words.facts(latest).items())
    return _paragraphs(
        f"**{text(_sentence(words.standing(latest)))}** {_links(links)}",
        text(" ".join([_sentence(facts), *remarks])),
    )


def run_summary(name: str, records: Sequence[Record], links: Mapping[str, str]) -> str:
    """What one run of a flow recorded."""
    if not records:
        return _paragraphs(f"# {text(name)}", "No new batch.", _links(links))
    shown = records[-MAX_TABLE_ROWS:]
    table = [
        "| Batch | Adjusted rate (95% interval) | Raw flagged share | Status |",
        "|---|---|---|---|",
        *(f"| {' | '.join(map(text, _cells(record)))} |" for record in shown),
    ]
    return _paragraphs(
        f"# {text(name)}",
        f"**{text(_sentence(words.standing(records[-1])))}** {_links(links)}",
        f"The last {len(shown)} of {len(records)} batches:" if len(shown) < len(records) else "",
        "\n".join(table),
    )


def _cells(record: Record) -> tuple[str, ...]:
    if record.result is None:
        return record.batch, record.problem or "", "", record.status
    best = record.result.whole.best
    return record.batch, words.interval(best), words.percent(best.apparent), record.status


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def _links(links: Mapping[str, str]) -> str:
    return " · ".join(f"[{text(label)}]({url})" for label, url in links.items())


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {text(line)}" for line in lines)


def _paragraphs(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs))
