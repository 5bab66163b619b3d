"""The one place where a monitor commits: numbered params of one MLflow run.

A param can be written only once, and that is atomic in every MLflow store. A process that writes
the next number therefore knows that it has seen every earlier entry, and that nobody else has
acted on the same state. There is no lock, so a killed process holds nobody up.
"""

import json
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from prevops._alerts import Entry, RecordRef
from prevops._base import PrevopsError, timed_out
from prevops._store.experiment import create_ledger, find_ledger, get_run, is_active
from prevops._store.formats import entry_from, entry_text
from prevops._store.record import Record
from prevops._store.records import commit_record, read_records
from prevops._store.store import Store


@dataclass(kw_only=True)
class Ledger(Store):
    client: MlflowClient
    experiment_id: str
    run_id: str
    describe: Callable[[Record], str] = repr  # the note on a batch's run
    records: dict[str, Record | None] = field(default_factory=dict)  # those read so far, by run
    writer: str = field(default_factory=lambda: uuid.uuid4().hex[:8])

    def refresh(self) -> dict[str, str]:
        """Take in what others have written."""
        run = get_run(self.client, self.run_id)
        if run is None or not is_active(run):
            restore = f"Bring it back with `mlflow runs restore --run-id {self.run_id}`. "
            raise PrevopsError(
                f"The monitor's ledger, MLflow run {self.run_id}, was deleted. "
                f"{restore if run else ''}To start afresh, give the monitor a new name."
            )
        params: dict[str, str] = run.data.params
        while text := params.get(_key(self.state.entries)):
            self.state.apply(entry := entry_from(text))
            if json.loads(text)["writer"] == self.writer:  # a commit whose answer was lost
                self.raised += entry.notifications
        return params

    def append(self, entry: Entry) -> bool:
        key, text = _key(self.state.entries), entry_text(entry, self.writer)
        try:
            self.client.log_param(self.run_id, key, text, synchronous=True)
        except MlflowException as error:
            if timed_out(error) or (found := self.refresh().get(key)) is None:
                raise
            return found == text
        self.state.apply(entry)
        self.raised += entry.notifications
        return True

    def commit(self, record: Record, entry_for: Callable[[str], Entry]) -> bool:
        return commit_record(self, record, self.describe(record), entry_for)

    def read(self, wanted: Sequence[RecordRef]) -> list[Record]:
        return read_records(self, wanted)


def existing_ledger(client: MlflowClient, name: str) -> Ledger | None:
    """The monitor's ledger, or None before its first run. This writes nothing."""
    ids = find_ledger(client, name)
    return _loaded(client, *ids) if ids else None


def open_ledger(client: MlflowClient, name: str) -> Ledger:
    return existing_ledger(client, name) or _loaded(client, *create_ledger(client, name))


def _loaded(client: MlflowClient, experiment_id: str, run_id: str) -> Ledger:
    ledger = Ledger(client=client, experiment_id=experiment_id, run_id=run_id)
    ledger.refresh()
    return ledger


def _key(number: int) -> str:
    return f"{number:08}"
