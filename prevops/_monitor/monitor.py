"""What the steps of one run share."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, cast

from prevops._base import PrevopsError
from prevops._config import Config
from prevops._join import LabelSource, label_source
from prevops._models import FindModel
from prevops._monitor.measure import Scanned, scan
from prevops._monitor.outputs.rescaled import Copies
from prevops._sources import BatchRef, Source, machine_folder, source_for
from prevops._store import Record, Store

if TYPE_CHECKING:
    from prevops._store import Ledger


@dataclass
class Monitor:
    config: Config
    source: Source
    store: Store
    find_model: FindModel
    labels: LabelSource | None = None
    location: str = ""  # of the source
    chosen_model: str | None = None  # a backfill's, for every batch
    copies: Copies = field(default_factory=Copies)
    written: dict[str, Record] = field(default_factory=dict)  # by run
    unread: dict[str, PrevopsError] = field(default_factory=dict)  # by batch
    problems: list[PrevopsError] = field(default_factory=list)  # they fail the run and stop nothing
    is_backfill: bool = False
    message_runs: dict[str, str | None] = field(default_factory=dict)  # by what they are about
    reports_due: dict[str, Record] = field(default_factory=dict)  # by a message's run
    _last_scan: tuple[object, Scanned] | None = None

    @property
    def ledger(self) -> Ledger:
        """The store, for the steps that only a monitor in MLflow takes."""
        return cast("Ledger", self.store)

    @property
    def recorded(self) -> dict[str, Record]:
        """What this run committed, by batch."""
        # Only the store knows: a commit can succeed although its answer was lost.
        runs = set(self.store.state.runs.values())
        return {record.batch: record for run, record in self.written.items() if run in runs}

    def scan(self, config: Config, batch: BatchRef) -> Scanned:
        """A batch that was read to see whether it has changed is not read again."""
        key = batch, config.source, config.segments, config.model.uri
        if self._last_scan is None or self._last_scan[0] != key:
            self._last_scan = key, scan(config, batch, self.find_model)
        return self._last_scan[1]


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def memo(config: Config, name: str) -> Path:
    return machine_folder(config.mlflow.tracking_uri, config.name) / name


def monitor_on(config: Config, store: Store, find_model: FindModel) -> Monitor:
    """With the source and the labels that the config names."""

    def cache() -> Path:
        (folder := memo(config, "ids")).mkdir(exist_ok=True)
        return folder

    labels = label_source(config.labels, cache) if config.labels else None
    return Monitor(config, source_for(config.source), store, find_model, labels)
