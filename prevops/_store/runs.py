"""Write to MLflow runs that other processes may write to, replace or delete meanwhile."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice

from mlflow import MlflowClient
from mlflow.entities import Metric, Run, RunTag
from mlflow.exceptions import MlflowException

from prevops._base import timed_out
from prevops._store.formats import TAG_BYTES, cut
from prevops._store.metrics import milliseconds
from prevops._store.record import Record

ROLE = "prevops.role"
NOTE = "mlflow.note.content"
_PER_CALL = 1000  # MLflow's limit
_TAGS_PER_CALL = 100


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


def set_tags(client: MlflowClient, run_id: str, tags: Mapping[str, str]) -> None:
    remaining = (RunTag(name, cut(text, TAG_BYTES)) for name, text in tags.items())
    while chunk := list(islice(remaining, _TAGS_PER_CALL)):
        repeat_on_collision(lambda: client.log_batch(run_id, tags=chunk, synchronous=True))


def delete_run(client: MlflowClient, run_id: str) -> None:
    with unless_deleted(client, run_id):
        client.delete_run(run_id)
