"""The run whose metrics MLflow draws as lines: a view of the records, one step a batch.

MLflow cannot change or remove a point. While batches only come in order, their points are added,
and racers that add the same point do no harm. After a late or changed batch, a new run is drawn.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime

from mlflow.entities import Metric, Run

from prevops._alerts import Entry, RecordRef
from prevops._base import log
from prevops._store.drafts import REPLACED, settle, start_draft
from prevops._store.experiment import (
    NOTE,
    ROLE,
    get_run,
    is_active,
    log_points,
    points,
    repeat_on_collision,
    unless_deleted,
)
from prevops._store.ledger import Ledger
from prevops._store.metrics import timeline_metrics
from prevops._store.records import read_records

_DRAWN = "prevops.drawn"  # how many of the ledger's entries the points cover
_ALWAYS_FIRST = 4_102_444_800_000  # the year 2100: MLflow lists the latest start first


def update_timeline(ledger: Ledger, now: datetime) -> bool:
    """Bring the timeline up to the ledger, and say whether it was behind."""
    state, client = ledger.state, ledger.client
    run = _current(ledger, now)
    run_id = run.info.run_id
    drawn = int(run.data.tags.get(_DRAWN, 0))
    missing = [(n, f) for n, f in enumerate(state.valid) if state.changed_at[f.batch] >= drawn]
    if missing:
        with unless_deleted(client, run_id):
            log_points(client, run_id, _points(ledger, missing))
            repeat_on_collision(lambda: client.set_tag(run_id, _DRAWN, state.entries))
    return bool(missing)


def describe(ledger: Ledger, summary: str) -> None:
    """Put the summary where the UI shows it first: on the timeline run."""
    client, run_id = ledger.client, ledger.state.timeline
    run = get_run(client, run_id) if run_id else None
    if run and run.data.tags.get(NOTE) != summary:
        with unless_deleted(client, run.info.run_id):
            repeat_on_collision(lambda: client.set_tag(run.info.run_id, NOTE, summary))


def _current(ledger: Ledger, now: datetime) -> Run:
    state = ledger.state
    while True:
        if state.timeline and not state.timeline_stale:
            run = get_run(ledger.client, state.timeline)
            if run and is_active(run):
                return run
            if not run or REPLACED not in run.data.tags:
                log().warning("The timeline run was deleted. Drawing it again from the records.")
        draft = start_draft(ledger, "timeline", _ALWAYS_FIRST, {ROLE: "timeline"}, state.timeline)
        ledger.append(Entry(at=now, timeline=draft.info.run_id))
        settle(ledger, draft)


def _points(ledger: Ledger, steps: Sequence[tuple[int, RecordRef]]) -> Iterator[Metric]:
    step_of = {filed.batch: step for step, filed in steps}
    for record in read_records(ledger, [filed for _, filed in steps]):
        yield from points(timeline_metrics(record), record, step_of[record.batch])
