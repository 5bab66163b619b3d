"""The runs whose metrics MLflow draws as lines: a view of the records, one step a batch.

MLflow cannot change or remove a point. While batches only come in order, their points are added,
and racers that add the same point do no harm. After a late or changed batch, the run that holds it
is drawn anew. Each run holds a hundred batches, so that costs the same after years.
"""

from datetime import datetime

from prevops._alerts import PART_BATCHES, Entry, order_of
from prevops._base import log
from prevops._store.drafts import REPLACED, settle, start_draft
from prevops._store.ledger import Ledger
from prevops._store.metrics import timeline_metrics
from prevops._store.runs import ROLE, get_run, is_active, log_points, points, unless_deleted

ALWAYS_FIRST = 4_102_444_800_000  # the year 2100: MLflow lists the latest start first


def update_timeline(ledger: Ledger, now: datetime) -> bool:
    """Bring the timeline up to the ledger, and say whether it was behind."""
    state, was_behind = ledger.state, False
    last = (len(state.refs) - 1) // PART_BATCHES
    if last in state.timelines and not is_active(
        run := get_run(ledger.client, state.timelines[last])
    ):
        ledger.refresh()
        if not run or REPLACED not in run.data.tags:
            log().warning("The timeline run was deleted. Drawing it again from the records.")
            _start_part(ledger, last, now)
    while state.undrawn or state.stale:
        was_behind, wanted = True, state.undrawn.keys() | state.stale
        parts = {n // PART_BATCHES for n, batch in enumerate(state.refs) if batch in wanted}
        due = [
            p for p in sorted(parts) if p not in state.timelines or state.stale & {*state.part(p)}
        ]
        for part in due:
            _start_part(ledger, part, now)
        if not due:
            drawn = state.entries
            for part in parts:
                _draw(ledger, part)
            ledger.append_if_due(lambda _: Entry(at=now, drawn=drawn))  # noqa: B023
    return was_behind


def _start_part(ledger: Ledger, part: int, now: datetime) -> None:
    state = ledger.state
    old = state.timelines.get(part) or (state.timelines.get(-1) if part == 0 else None)
    name = f"{ledger.name} timeline from {state.part(part)[0]}"
    draft = start_draft(ledger, name, ALWAYS_FIRST - 10**9 + part, {ROLE: "timeline"}, old)
    ledger.append(Entry(at=now, timeline=draft.info.run_id, part=part))
    settle(ledger, draft)


def _draw(ledger: Ledger, part: int) -> None:
    state = ledger.state
    members = sorted((state.refs[batch] for batch in state.part(part)), key=order_of)
    valid = [ref for ref in members if ref.status != "invalid"]
    steps = {ref.batch: step for step, ref in enumerate(valid, part * PART_BATCHES)}
    records = ledger.read([ref for ref in valid if ref.batch in state.undrawn])
    metrics = (point for r in records for point in points(timeline_metrics(r), r, steps[r.batch]))
    with unless_deleted(ledger.client, state.timelines[part]):
        log_points(ledger.client, state.timelines[part], metrics)
