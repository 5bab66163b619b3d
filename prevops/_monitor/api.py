"""`prevops.run`, `prevops.history`, and an operator's decisions."""

import os
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING

from prevops._alerts import Entry, Notification, State, order_of
from prevops._base import ConfigError, PrevopsError
from prevops._config import Config, FaultyConfig, load_config
from prevops._drift import Comparison, compare_rows
from prevops._labels import Key
from prevops._models import answering, connect, sqlite_file
from prevops._monitor.backfill import BatchRange
from prevops._monitor.measure import results_of
from prevops._monitor.monitor import now
from prevops._monitor.outputs.notify import notify
from prevops._monitor.outputs.reports import summarise
from prevops._monitor.sequence import monitor_of, run_once, warn_on_failure
from prevops._monitor.table import frame_of
from prevops._reports import CHARTED, MonitorStatus, status_of
from prevops._sources import source_for
from prevops._store import Ledger, Record, address, existing_ledger, runs_page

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
    outcome = run_once(load_to_run(config))
    if outcome.error:
        raise outcome.error
    return frame_of(outcome.records, outcome.alerted)


def load_to_run(path: str | os.PathLike[str]) -> Config:
    try:
        return load_config(path)
    except ConfigError as error:
        announce(error)
        raise


def announce(error: ConfigError) -> None:
    """Tell the channels of a monitor that has run before that its config now stops it."""
    config = error.rest if isinstance(error, FaultyConfig) else None
    if not (config and (config.slack or config.notify)):
        return

    def tell() -> None:
        if ledger := started(config):
            notify(monitor_of(config, ledger), error, None)

    warn_on_failure(config, "Sending a message", tell)


def history(config: str | os.PathLike[str] = "prevops.yaml") -> "pd.DataFrame":
    """One row for each recorded batch and segment, oldest first. This writes nothing."""
    records, state = recorded(load_config(config))
    return frame_of(records, state.alerted)


def recorded(config: Config, last: int | None = None) -> tuple[list[Record], State]:
    if (ledger := started(config)) is None:
        return [], State()
    with answering():
        refs = sorted(ledger.state.refs.values(), key=order_of)
        return ledger.read(refs[-last:] if last else refs), ledger.state


def started(config: Config) -> Ledger | None:
    """The monitor's ledger, if it has ever run."""
    store = sqlite_file(config.mlflow.tracking_uri)
    if store and not store.exists():
        return None
    client = connect(config.mlflow.tracking_uri)
    with answering():
        return existing_ledger(client, config.name)


def current_status(config: Config) -> MonitorStatus:
    if (ledger := started(config)) is None:
        return status_of(config, [], State(), now(), None)
    state = ledger.state
    newest = sorted(
        [*state.valid[-CHARTED:], *islice(reversed(state.refs.values()), 1)], key=order_of
    )
    with answering():
        records = ledger.read(list(dict.fromkeys(newest)))
    return status_of(
        config, records, state, now(), address(config.mlflow, runs_page(ledger.experiment_id))
    )


def compare_periods(config: Config, before: BatchRange, after: BatchRange) -> dict[Key, Comparison]:
    ledger, periods = started(config), []
    for name, period in (("--before", before), ("--after", after)):
        wanted = [ref for ref in ledger.state.valid if period.holds(ref)] if ledger else []
        if not (ledger and wanted):
            raise ConfigError(
                f"{name}: no recorded batch lies in that range. See `prevops history`."
            )
        with answering():
            periods.append(results_of(ledger.read(wanted)))
    if {result.batch for result in periods[0]} & {result.batch for result in periods[1]}:
        raise ConfigError("--before and --after overlap. Give two periods that are apart.")
    old, new = ([row for result in period for row in result.rows] for period in periods)
    return compare_rows(old, new)


def accept(config: Config, note: str = "") -> Record | None:
    """Returns the latest batch, whose level it is."""
    closing = (Notification("accepted"),) if config.notify else ()  # it resolves a pager's incident
    ledger = _commit(
        config, Entry(at=now(), accept=True, notifications=closing, note=note[:_MAX_NOTE])
    )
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
    if (ledger := started(config)) is None:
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
