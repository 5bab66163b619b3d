"""Find a monitor's experiment and its first ledger run, and create them safely on the first run."""

import random
import time

from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.exceptions import MlflowException

from prevops._base import PrevopsError, timed_out
from prevops._models import artifact_folder
from prevops._store.runs import NOTE, ROLE, is_active, repeat_on_collision

FIRST_LEDGER, LATEST_LEDGER = "prevops.ledger", "prevops.ledger.latest"
LEDGER_NOTE = "The monitor's memory: each param commits a batch or a message. Do not delete it."
_CANDIDATE, _ELECTED = "prevops.candidate", "elected"


def _usable(experiment: Experiment | None) -> Experiment | None:
    if experiment and experiment.lifecycle_stage != "active":
        raise PrevopsError(
            f"The MLflow experiment {experiment.name!r} was deleted. Bring it back with `mlflow "
            f"experiments restore -x {experiment.experiment_id}`, or give the monitor a new name."
        )
    return experiment


def experiment_name(client: MlflowClient, monitor: str) -> str:
    """Databricks takes only paths in its workspace."""
    on_databricks = str(client.tracking_uri).startswith("databricks")
    return (
        f"/Shared/prevops-{monitor.replace('/', '-')}"
        if on_databricks and monitor[0] != "/"
        else monitor
    )


def find_experiment(client: MlflowClient, monitor: str) -> Experiment | None:
    return _usable(client.get_experiment_by_name(experiment_name(client, monitor)))


def create_ledger(client: MlflowClient, monitor: str) -> Experiment:
    """Racers all get the same ledger, and a racer may be killed at any line."""
    name = experiment_name(client, monitor)
    try:
        experiment_id = client.create_experiment(name, artifact_folder(client, name))
    except MlflowException as error:
        if timed_out(error) or not (existing := find_experiment(client, monitor)):
            raise
        experiment_id = existing.experiment_id
    while not (winner := _elect(client, experiment_id)):
        time.sleep(random.random() / 2)
    repeat_on_collision(lambda: client.set_experiment_tag(experiment_id, FIRST_LEDGER, winner))
    return client.get_experiment(experiment_id)


def _elect(client: MlflowClient, experiment_id: str) -> str | None:
    """A racer makes a run, marks every other as not elected, and then marks its own as elected.

    A mark is a param, so the first one stands. Of any two racers one sees the other's run, so at
    most one run is ever elected. None if this racer's was marked first: it tries again.
    """
    tags = {ROLE: "ledger", NOTE: LEDGER_NOTE, _CANDIDATE: "true"}
    mine = client.create_run(experiment_id, start_time=1, tags=tags, run_name="ledger").info.run_id
    candidates = client.search_runs([experiment_id], f"tags.`{_CANDIDATE}` = 'true'")
    others = [run.info.run_id for run in candidates if run.info.run_id != mine]
    for run_id, mark in (*((other, "false") for other in others), (mine, "true")):
        try:
            client.log_param(run_id, _ELECTED, mark, synchronous=True)
        except MlflowException as error:
            run = None if timed_out(error) else client.get_run(run_id)
            if run is None or (is_active(run) and _ELECTED not in run.data.params):
                raise
            mark = run.data.params.get(_ELECTED, "false")
        if mark == "true":
            return run_id
    return None
