"""`prevops.run` and `prevops.history`."""

import os
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

from prevops._config.load import load_config
from prevops._config.monitor import Config
from prevops._core.record import Record
from prevops._core.state import State, order_of
from prevops._core.table import COLUMNS, as_frame, invalid_row, judgement_rows
from prevops._pipeline.sequence import run_once
from prevops._reports.words import warnings
from prevops._tracking.client import answering, connect, sqlite_file
from prevops._tracking.ledger import existing_ledger
from prevops._tracking.records import read_records

if TYPE_CHECKING:
    import pandas as pd


def run(config: str | os.PathLike[str] = "prevops.yaml") -> "pd.DataFrame":
    """Record the batches that are new, and send Slack what it is owed.

    Args:
        config: The path of the monitor's YAML file.

    Returns:
        One row for each batch and segment that this call recorded.

    Raises:
        PrevopsError: A batch was invalid, or a step failed. What could be recorded has been.
    """
    outcome = run_once(load_config(config))
    if outcome.error:
        raise outcome.error
    return frame_of(outcome.records, outcome.alerted)


def history(config: str | os.PathLike[str] = "prevops.yaml") -> "pd.DataFrame":
    """One row for each recorded batch and segment, oldest first. This writes nothing."""
    records, state = recorded(load_config(config))
    return frame_of(records, state.alerted)


def recorded(config: Config, last: int | None = None) -> tuple[list[Record], State]:
    store = sqlite_file(config.mlflow.tracking_uri)
    if store and not store.exists():
        return [], State()
    client = connect(config.mlflow.tracking_uri)
    with answering():
        ledger = existing_ledger(client, config.name)
        if ledger is None:
            return [], State()
        filed = sorted(ledger.state.filed.values(), key=order_of)
        return read_records(ledger, filed[-last:] if last else filed), ledger.state


def rows_of(records: Iterable[Record], alerted: Collection[str]) -> list[dict[str, Any]]:
    return [row | {"alerted": r.batch in alerted} for r in records for row in _rows(r)]


def _rows(record: Record) -> list[dict[str, Any]]:
    if record.judgement is None:
        return [invalid_row(record.batch, record.time, record.problem or "") | {"model": None}]
    whole, *segments = (row | {"model": record.model} for row in judgement_rows(record.judgement))
    return [whole | {"warnings": list(warnings(record))}, *segments]


def frame_of(records: Iterable[Record], alerted: Collection[str]) -> "pd.DataFrame":
    frame = as_frame(rows_of(records, alerted)).reindex(columns=[*COLUMNS, "model", "alerted"])
    return frame.astype({"model": object, "alerted": bool})
