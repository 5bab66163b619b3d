"""Write a batch's record as an MLflow run, and read records back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from mlflow.entities import Param, ViewType

from prevops._alerts import Entry, RecordRef
from prevops._base import log
from prevops._store.drafts import REPLACED, settle, start_draft
from prevops._store.formats import PARAM_BYTES, TAG_BYTES, cut, record_from, record_tags
from prevops._store.metrics import batch_metrics, milliseconds
from prevops._store.record import Record
from prevops._store.runs import NOTE, ROLE, is_active, points, set_tags, unless_deleted

if TYPE_CHECKING:
    from prevops._store.ledger import Ledger


_PER_SEARCH = 200


def commit_record(
    ledger: Ledger, record: Record, note: str, entry_for: Callable[[str], Entry]
) -> bool:
    """Write the run, then the entry that points at it. False if another process came first."""
    old = ledger.state.refs.get(record.batch)
    tags = {
        ROLE: "batch",
        "prevops.batch": record.batch,
        "prevops.status": "drifted" if record.result and record.result.drifted else record.status,
        NOTE: cut(note, TAG_BYTES),
    }
    draft = start_draft(ledger, record.batch, milliseconds(record), tags, old.run if old else None)
    run_id = draft.info.run_id
    params = [Param(name, cut(text, PARAM_BYTES)) for name, text in _readable(record).items()]
    metrics = points(batch_metrics(record), record, step=0)
    with unless_deleted(ledger.client, run_id):  # then its entry is taken, and the append fails
        ledger.client.log_batch(run_id, metrics, params, synchronous=True)
        set_tags(ledger.client, run_id, record_tags(record))
    committed = ledger.append(entry_for(run_id))
    ledger.records[run_id] = record
    settle(ledger, draft)
    return committed


def _readable(record: Record) -> dict[str, str]:
    if not record.result:
        return {"batch": record.batch}
    model = record.models[0]
    return {
        "batch": record.batch,
        "method": record.result.whole.best.method,
        "model": model.uri,
        "recall": f"{model.recall:.6g}",
        "specificity": f"{model.specificity:.6g}",
        "threshold": f"{model.threshold:g}",
        "threshold_assumed": str(model.threshold_assumed).lower(),
        "base_rate": "unknown" if model.base_rate is None else f"{model.base_rate:.6g}",
    }


def read_records(ledger: Ledger, wanted: Sequence[RecordRef]) -> list[Record]:
    """Those that still exist. A monitor that has lost some says so, and works on."""
    unread = [ref for ref in wanted if ref.run not in ledger.records]
    for at in range(0, len(unread), _PER_SEARCH):
        _fetch(ledger, unread[at : at + _PER_SEARCH])
    return [record for ref in wanted if (record := ledger.records[ref.run])]


def _fetch(ledger: Ledger, wanted: Sequence[RecordRef]) -> None:
    search = "attributes.run_id IN ({})".format(", ".join(f"'{ref.run}'" for ref in wanted))
    found = ledger.client.search_runs([ledger.experiment_id], search, ViewType.ALL)
    runs = {run.info.run_id: run for run in found}
    for ref in wanted:
        run = runs.get(ref.run)
        ledger.records[ref.run] = record_from(run.data.params | run.data.tags) if run else None
        if run is None:
            log().warning(
                "The MLflow run of batch %s was deleted for good, so the batch is left out. "
                "`prevops backfill` records it again.",
                ref.batch,
            )
        elif not is_active(run) and REPLACED not in run.data.tags:
            log().warning(
                "The MLflow run of batch %s was deleted. It still counts until `mlflow gc` "
                "removes it. Bring it back with `mlflow runs restore --run-id %s`.",
                ref.batch,
                ref.run,
            )
