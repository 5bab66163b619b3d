"""The runs that people open: the monitor's overview, and one for each message.

Neither is ever replaced or deleted, so a link to one keeps working.
"""

import tempfile
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path

from mlflow.entities import Run

from prevops._alerts import Entry
from prevops._store.drafts import settle, start_draft
from prevops._store.formats import TAG_BYTES, cut
from prevops._store.ledger import Ledger
from prevops._store.runs import (
    NOTE,
    ROLE,
    delete_run,
    get_run,
    is_active,
    repeat_on_collision,
    set_tags,
    unless_deleted,
)
from prevops._store.timeline import ALWAYS_FIRST

CHART, SCORE_CHART, REPORT = "prevalence.png", "scores.png", "report.html"
_HAS_REPORT, _MESSAGE = "prevops.report", "prevops.message"


def describe(ledger: Ledger, note: Callable[[], str], now: datetime) -> None:
    """Put the note on the experiment and on its overview run, which is made if it is not there."""
    client, state = ledger.client, ledger.state
    is_new = not (state.overview and is_active(get_run(client, state.overview)))
    before = state.overview
    while is_new and state.overview == before:
        draft = start_draft(ledger, f"{ledger.name} overview", ALWAYS_FIRST, {ROLE: "overview"})
        ledger.append(Entry(at=now, overview=draft.info.run_id))
        settle(ledger, draft)
    text = cut(note(), TAG_BYTES)
    if state.overview and (is_new or ledger.experiment.tags.get(NOTE) != text):
        set_tags(client, state.overview, {NOTE: text})
        repeat_on_collision(lambda: client.set_experiment_tag(ledger.experiment_id, NOTE, text))


def find_message_run(ledger: Ledger, key: str) -> Run | None:
    """`key` is a digest of what the message is about."""
    search = f"tags.`{_MESSAGE}` = '{key}'"
    return next(
        iter(ledger.client.search_runs([ledger.experiment_id], search, max_results=1)), None
    )


def create_message_run(
    ledger: Ledger, key: str, title: str, start: int, note: str, files: Mapping[str, bytes]
) -> str:
    """It can be found only once its files are there."""
    tags = {ROLE: "message", NOTE: cut(note, TAG_BYTES)}
    run_id = ledger.client.create_run(
        ledger.experiment_id, start, tags, cut(title, 240)
    ).info.run_id
    try:
        for name, content in files.items():
            log_file(ledger, run_id, name, content)
    except Exception:
        delete_run(ledger.client, run_id)
        raise
    set_tags(ledger.client, run_id, {_MESSAGE: key})
    ledger.client.set_terminated(run_id, end_time=start)
    return run_id


def log_file(ledger: Ledger, run_id: str, name: str, content: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder, unless_deleted(ledger.client, run_id):
        Path(folder, name).write_bytes(content)
        ledger.client.log_artifact(run_id, str(Path(folder, name)))


def log_report(ledger: Ledger, run_id: str, page: str, now: datetime) -> None:
    # Marked first, so that a kill cannot leave a report that is never removed.
    with unless_deleted(ledger.client, run_id):
        set_tags(ledger.client, run_id, {_HAS_REPORT: now.isoformat()})
    log_file(ledger, run_id, REPORT, page.encode())


def reports_by_age(ledger: Ledger) -> dict[str, datetime]:
    """The runs that hold a report, newest first, with the time of its making."""
    runs = ledger.client.search_runs([ledger.experiment_id], f"tags.`{_HAS_REPORT}` LIKE '2%'")
    times = {run.info.run_id: datetime.fromisoformat(run.data.tags[_HAS_REPORT]) for run in runs}
    return dict(sorted(times.items(), key=lambda pair: pair[1], reverse=True))


def remove_report(ledger: Ledger, run_id: str, instead: bytes) -> None:
    """A short page takes its place: its link still opens, and not every store can delete files."""
    log_file(ledger, run_id, REPORT, instead)
    with unless_deleted(ledger.client, run_id):
        set_tags(ledger.client, run_id, {_HAS_REPORT: "removed"})
