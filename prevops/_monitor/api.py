"""`prevops.run`, `prevops.history`, and an operator's decisions."""

import os
from datetime import datetime
from typing import TYPE_CHECKING

from prevops._alerts import Entry, State, order_of
from prevops._base import PrevopsError
from prevops._config import Config, load_config
from prevops._models import answering, connect, sqlite_file
from prevops._monitor.monitor import now
from prevops._monitor.reports import summarise
from prevops._monitor.sequence import monitor_of, run_once
from prevops._monitor.table import frame_of
from prevops._sources import source_for
from prevops._store import Ledger, Record, existing_ledger

if TYPE_CHECKING:
    import pandas as pd
_MAX_NOTE = 300


def run(config: str | os.PathLike[str] = "prevops.yaml") -> "pd.DataFrame":
    """Record the batches that are new, and send the notifications that are due.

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
        return ledger.read(filed[-last:] if last else filed), ledger.state


def accept(config: Config, note: str = "") -> Record | None:
    """Returns the latest batch, whose level it is."""
    ledger = _commit(config, Entry(at=now(), accept=True, note=note[:_MAX_NOTE]))
    with answering():
        return ledger.latest()


def accept_source(config: Config, note: str = "") -> str:
    """Let the config's source continue the records, whatever it holds. Returns where it is."""
    place = source_for(config.source).location(config.source)
    _commit(config, Entry(at=now(), source=place, note=note[:_MAX_NOTE]))
    return place


def mute(config: Config, until: datetime, note: str = "") -> None:
    _commit(config, Entry(at=now(), mute_until=until, note=note[:_MAX_NOTE]))


def _commit(config: Config, entry: Entry) -> Ledger:
    with answering():
        ledger = existing_ledger(connect(config.mlflow.tracking_uri), config.name)
    if ledger is None:
        raise PrevopsError(
            f"The monitor {config.name!r} has never run. Start it with `prevops run`."
        )
    if entry.accept and not ledger.state.valid:
        raise PrevopsError("No batch has been measured yet, so there is no level to accept.")
    with answering():
        while not ledger.append(entry):
            continue
        summarise(monitor_of(config, ledger))
    return ledger
