"""Runs are written first and committed after, so a lost race or a kill leaves a draft behind.

A draft is a run that is still RUNNING, tagged with the number of the ledger entry that would
commit it. Once that entry exists, anyone can tell whether to finish the draft or to delete it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from mlflow.entities import Run

from prevops._store.links import run_page
from prevops._store.runs import NOTE, ROLE, delete_run, get_run, set_tags, unless_deleted

if TYPE_CHECKING:
    from prevops._store.ledger import Ledger


REPLACED = "prevops.replaced_by"
OWNER = "prevops.owner"  # the run whose commit is this one's too
_ENTRY = "prevops.entry"
_REPLACES = "prevops.replaces"


def start_draft(
    ledger: Ledger, name: str, start: int, tags: dict[str, str], replaces: str | None = None
) -> Run:
    tags = tags | {_ENTRY: str(ledger.state.entries)} | ({_REPLACES: replaces} if replaces else {})
    return ledger.client.create_run(ledger.experiment_id, start, tags, name)


def settle(ledger: Ledger, draft: Run) -> None:
    """Finish a draft that was committed, and delete one that never can be."""
    run_id, tags = draft.info.run_id, draft.data.tags
    if _ENTRY not in tags:  # a candidate for the first ledger run, or a message's
        committed = run_id == ledger.first_run or tags[ROLE] == "message"
    elif (entry := int(tags[_ENTRY])) >= ledger.state.entries:
        return  # its writer may still be at work
    else:
        committed = _is_committed(ledger, tags.get(OWNER, run_id), entry)
    if not committed:
        delete_run(ledger.client, run_id)
        return
    if old := tags.get(_REPLACES):
        _retire(ledger, old, run_id)
    with unless_deleted(ledger.client, run_id):
        ledger.client.set_terminated(run_id, end_time=draft.info.start_time)


def _is_committed(ledger: Ledger, run_id: str, entry: int) -> bool:
    state = ledger.state
    if state.runs.get(entry) == run_id or run_id in (state.overview, *state.timelines.values()):
        return True
    # The checkpoint does not say what older entries committed.
    run = get_run(ledger.client, run_id)
    is_ledger = run is not None and run.data.tags.get(ROLE) == "ledger"
    return (is_ledger and bool(run and run.data.params)) or any(
        f.run == run_id for f in state.refs.values()
    )


def settle_all(ledger: Ledger) -> None:
    running = "attributes.status = 'RUNNING'"
    for run in ledger.client.search_runs([ledger.experiment_id], running):
        if ROLE in run.data.tags:
            settle(ledger, run)


def _retire(ledger: Ledger, old: str, new: str) -> None:
    """Deleted runs stay readable, so an old link still opens and leads to the new run."""
    note = f"[A newer run]({run_page(ledger.experiment_id, new)}) has replaced this one."
    run = get_run(ledger.client, old)
    if run and run.info.status == "RUNNING" and _REPLACES in run.data.tags:
        _retire(ledger, run.data.tags[_REPLACES], new)  # its writer was killed before doing so
    with unless_deleted(ledger.client, old):
        name = f"{run.info.run_name if run else ''} (replaced, and no longer updated)"
        set_tags(ledger.client, old, {REPLACED: new, NOTE: note, "mlflow.runName": name})
    delete_run(ledger.client, old)
