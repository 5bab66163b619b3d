"""The one place where a monitor commits: numbered params of an MLflow run.

A param can be written only once, and that is atomic in every MLflow store. A process that writes
the next number therefore knows that it has seen every earlier entry, and that nobody else has
acted on the same state. There is no lock, so a killed process holds nobody up.

A full run's last entry names the run that goes on, which has a checkpoint of the state. So no run
grows without bound, and a reader starts from the latest checkpoint.
"""

import json
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import islice

from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.exceptions import MlflowException

from prevops._alerts import Entry, RecordRef
from prevops._base import PrevopsError, timed_out
from prevops._store.drafts import OWNER, settle, start_draft
from prevops._store.election import (
    FIRST_LEDGER,
    LATEST_LEDGER,
    LEDGER_NOTE,
    create_ledger,
    find_experiment,
)
from prevops._store.formats import HIDDEN, checkpoint_tags, entry_from, entry_text, state_from
from prevops._store.record import Record
from prevops._store.records import commit_record, read_records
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
from prevops._store.store import Store

ENTRIES_PER_RUN = 250
_TAGS_PER_CHECKPOINT_RUN = 400
_CHECKPOINT = f"{HIDDEN}checkpoint_runs"
_PARENT = "mlflow.parentRunId"  # so that MLflow's list shows them all as one


@dataclass(kw_only=True)
class Ledger(Store):
    client: MlflowClient
    name: str  # the monitor's
    experiment: Experiment
    run_id: str  # of the run that takes the next entry
    start: int = 0  # the number of that run's first entry
    describe: Callable[[Record], str] = repr  # the note on a batch's run
    records: dict[str, Record | None] = field(default_factory=dict)  # those read so far, by run
    writer: str = field(default_factory=lambda: uuid.uuid4().hex[:8])

    @property
    def experiment_id(self) -> str:
        return self.experiment.experiment_id

    @property
    def first_run(self) -> str:
        return self.experiment.tags[FIRST_LEDGER]

    def refresh(self) -> dict[str, str]:
        """Take in what others have written. Returns the params of the run that it began in."""
        run = get_run(self.client, run_id := self.run_id)
        if run is None or not is_active(run):
            restore = f"Bring it back with `mlflow runs restore --run-id {run_id}`. "
            raise PrevopsError(
                f"The monitor's ledger, MLflow run {run_id}, was deleted. "
                f"{restore if run else ''}To start afresh, give the monitor a new name."
            )
        params: dict[str, str] = run.data.params
        while text := params.get(_key(self.state.entries)):
            # An entry of this writer's is a commit whose answer was lost.
            self._apply(entry_from(text, run.data.tags), json.loads(text)["writer"] == self.writer)
        if self.run_id != run_id:
            self.refresh()
        return params

    def append(self, entry: Entry) -> bool:
        committed = self._write(entry)
        if committed and self.state.entries - self.start >= ENTRIES_PER_RUN:
            self._continue_in_new_run()
        return committed

    def commit(self, record: Record, entry_for: Callable[[str], Entry]) -> bool:
        return commit_record(self, record, self.describe(record), entry_for)

    def read(self, wanted: Sequence[RecordRef]) -> list[Record]:
        return read_records(self, wanted)

    def _apply(self, entry: Entry, is_own: bool) -> None:
        self.state.apply(entry)
        self.raised += entry.notifications if is_own else ()
        if entry.ledger:
            self.run_id, self.start = entry.ledger, self.state.entries

    def _write(self, entry: Entry) -> bool:
        key, (text, tags) = _key(self.state.entries), entry_text(entry, self.writer)
        try:
            set_tags(self.client, self.run_id, tags)
            self.client.log_param(self.run_id, key, text, synchronous=True)
        except MlflowException as error:
            if timed_out(error) or (found := self.refresh().get(key)) is None:
                raise
            return found == text
        self._apply(entry, is_own=True)
        return True

    def _continue_in_new_run(self) -> None:
        """Nothing counts until the entry is written, so a kill leaves only drafts."""
        tags = {NOTE: LEDGER_NOTE, _PARENT: self.first_run}
        former = get_run(self.client, self.run_id)
        draft = start_draft(
            self, f"ledger from entry {self.state.entries + 1}", 1, tags | {ROLE: "ledger"}
        )
        run_id, checkpoint = draft.info.run_id, iter(checkpoint_tags(self.state).items())
        holders = []
        with unless_deleted(self.client, run_id):
            while some := dict(islice(checkpoint, _TAGS_PER_CHECKPOINT_RUN)):
                holders.append(
                    start_draft(self, "checkpoint", 1, tags | {ROLE: "checkpoint", OWNER: run_id})
                )
                with unless_deleted(self.client, holders[-1].info.run_id):
                    set_tags(self.client, holders[-1].info.run_id, some)
            set_tags(
                self.client, run_id, {_CHECKPOINT: " ".join(run.info.run_id for run in holders)}
            )
        if self._write(Entry(at=datetime.now(UTC), ledger=run_id)):
            point = partial(
                self.client.set_experiment_tag, self.experiment_id, LATEST_LEDGER, run_id
            )
            repeat_on_collision(point)
            for old in former.data.tags.get(_CHECKPOINT, "").split() if former else ():
                delete_run(self.client, old)
        for run in (draft, *holders):
            settle(self, run)


def existing_ledger(client: MlflowClient, name: str) -> Ledger | None:
    """The monitor's ledger, or None before its first run. This writes nothing."""
    experiment = find_experiment(client, name)
    return (
        _loaded(client, name, experiment)
        if experiment and FIRST_LEDGER in experiment.tags
        else None
    )


def open_ledger(client: MlflowClient, name: str) -> Ledger:
    return existing_ledger(client, name) or _loaded(client, name, create_ledger(client, name))


def _loaded(client: MlflowClient, name: str, experiment: Experiment) -> Ledger:
    """From the latest checkpoint. Should that be gone, all the entries say the same."""
    ledger = Ledger(
        client=client, name=name, experiment=experiment, run_id=experiment.tags[FIRST_LEDGER]
    )
    if (latest := experiment.tags.get(LATEST_LEDGER)) and (run := get_run(client, latest)):
        holders = [get_run(client, run_id) for run_id in run.data.tags[_CHECKPOINT].split()]
        if all(holders):
            state = state_from(
                {k: v for holder in holders if holder for k, v in holder.data.tags.items()}
            )
            ledger.state = state
            ledger._apply(Entry(at=datetime.now(UTC), ledger=latest), is_own=False)
    ledger.refresh()
    return ledger


def _key(number: int) -> str:
    return f"{number:08}"
