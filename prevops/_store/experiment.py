"""Find a monitor's experiment and its ledger run, and create them safely on the first run."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric, Run
from mlflow.exceptions import MlflowException

from prevops._base import PrevopsError, timed_out
from prevops._models import artifact_folder
from prevops._store.metrics import milliseconds
from prevops._store.record import Record

ROLE = "prevops.role"
NOTE = "mlflow.note.content"
_LEDGER = "prevops.ledger"
_LEDGER_NOTE = "The monitor's memory: each param commits a batch or a message. Do not delete it."
_PER_CALL = 1000  # MLflow's limit


def find_ledger(client: MlflowClient, name: str) -> tuple[str, str] | None:
    """The ids of the experiment and of its ledger run, if the monitor has ever run."""
    experiment = _usable(client.get_experiment_by_name(name))
    if experiment and _LEDGER in experiment.tags:
        return experiment.experiment_id, experiment.tags[_LEDGER]
    return None


def create_ledger(client: MlflowClient, name: str) -> tuple[str, str]:
    """Racers all get the same ledger, and a racer may be killed at any line.

    Only an experiment's name can be claimed atomically before a run exists. So each racer makes
    a run, and tries to create a ballot: an experiment with a fixed name that points at that run.
    The ballot is deleted at once, which hides it and keeps its name taken.
    """
    experiment_id = _created(client, name, {}, artifact_folder(client, name)).experiment_id
    tags = {ROLE: "ledger", NOTE: _LEDGER_NOTE}
    mine = client.create_run(experiment_id, start_time=1, tags=tags, run_name="ledger")
    born = client.get_experiment(experiment_id).creation_time  # ids are reused after `mlflow gc`
    ballot = _created(client, f"prevops-ballot-{experiment_id}-{born}", {"run": mine.info.run_id})
    winner = ballot.tags["run"]
    with contextlib.suppress(MlflowException):  # a racer deleted it first
        client.delete_experiment(ballot.experiment_id)
    repeat_on_collision(lambda: client.set_experiment_tag(experiment_id, _LEDGER, winner))
    return experiment_id, winner


def _created(
    client: MlflowClient, name: str, tags: dict[str, str], artifacts: str | None = None
) -> Experiment:
    try:
        return client.get_experiment(client.create_experiment(name, artifacts, tags))
    except MlflowException as error:
        if not timed_out(error) and (existing := client.get_experiment_by_name(name)):
            return existing
        raise


def _usable(experiment: Experiment | None) -> Experiment | None:
    if experiment and experiment.lifecycle_stage != "active":
        raise PrevopsError(
            f"The MLflow experiment {experiment.name!r} was deleted. Bring it back with `mlflow "
            f"experiments restore -x {experiment.experiment_id}`, or give the monitor a new name."
        )
    return experiment


def get_run(client: MlflowClient, run_id: str) -> Run | None:
    """The run, deleted or not. None once it has been removed for good."""
    try:
        return client.get_run(run_id)
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise


def is_active(run: Run | None) -> bool:
    return run is not None and run.info.lifecycle_stage == "active"


@contextlib.contextmanager
def unless_deleted(client: MlflowClient, run_id: str) -> Iterator[None]:
    """Write to a run that an overlapping monitor may have replaced meanwhile."""
    try:
        yield
    except MlflowException as error:
        if timed_out(error) or is_active(get_run(client, run_id)):
            raise


def repeat_on_collision(write: Callable[[], object]) -> None:
    """Racers that insert the same tag or metric collide in the database. The next try updates."""
    for _ in range(3):
        try:
            write()
            return
        except MlflowException as error:
            if error.error_code != "BAD_REQUEST":  # MLflow's code for a violated constraint
                raise
    write()


def log_points(client: MlflowClient, run_id: str, metrics: Iterable[Metric]) -> None:
    remaining = iter(metrics)
    while chunk := list(islice(remaining, _PER_CALL)):
        repeat_on_collision(lambda: client.log_batch(run_id, chunk, synchronous=True))


def points(metrics: dict[str, float], record: Record, step: int) -> list[Metric]:
    return [Metric(name, value, milliseconds(record), step) for name, value in metrics.items()]
