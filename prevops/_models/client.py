"""Reach MLflow, and turn its faults into prevops's errors within seconds."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient, environment_variables
from mlflow.exceptions import MlflowException
from requests import RequestException
from sqlalchemy.exc import SQLAlchemyError

from prevops._base import ConfigError, MlflowDown, MlflowRefused, digest
from prevops._config import scrub

_SQLITE = "sqlite:///"
_SERVER_DATABASES = ("postgresql", "mysql")
_PASSING = ("INTERNAL_ERROR", "TEMPORARILY_UNAVAILABLE", "REQUEST_LIMIT_EXCEEDED", "BAD_REQUEST")
# MLflow's own defaults block one call for four minutes. The user's settings win over these.
_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_TIMEOUT": 8,
    "MLFLOW_HTTP_RESPECT_RETRY_AFTER_HEADER": False,
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": 1,
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": 1,
    "MLFLOW_DATABRICKS_ENDPOINT_HTTP_RETRY_TIMEOUT": 60,
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": True,
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": False,
}
_is_ours: ContextVar[bool] = ContextVar("is_ours", default=False)


def _setting(name: str, usual: Callable[[], Any]) -> Any:
    return _SETTINGS[name] if _is_ours.get() and name not in os.environ else usual()


# MLflow takes these from nowhere but the environment, which other monitors and the user's own
# calls share. So its settings are made to answer differently within `answering` alone.
for _name in _SETTINGS:
    if _variable := getattr(environment_variables, _name, None):
        _variable.get = partial(_setting, _name, _variable.get)


@contextmanager
def answering() -> Iterator[None]:
    """Surrounds every use of MLflow."""
    token = _is_ours.set(True)
    try:
        yield
    except (MlflowException, RequestException, SQLAlchemyError) as error:
        said = scrub(error).split("\n[SQL:")[0].strip()[:500]
        if isinstance(error, MlflowException) and error.error_code not in _PASSING:
            raise MlflowRefused(f"MLflow refused a request: {said}") from None
        raise MlflowDown(
            f"MLflow is not answering, or takes no writes. Check it, and the tracking URI. ({said})"
        ) from None
    finally:
        _is_ours.reset(token)


def connect(uri: str | None, *, create: bool = False) -> MlflowClient:
    """A client for tracking and the registry. A SQLite store is made only where `create` is set."""
    if uri and uri.startswith("azureml"):
        raise ConfigError(
            "Azure ML's MLflow cannot hold a monitor: it allows a run only 200 params and "
            "50 metric "
            "names, and has no logged models. Use an MLflow server of your own, or Databricks."
        )
    file = sqlite_file(uri)
    if file and not file.exists():
        if not create:
            raise ConfigError(
                f"There is no MLflow store at {file}. Set mlflow.tracking_uri or "
                "MLFLOW_TRACKING_URI to the MLflow that holds the model."
            )
        _create_store(file)
    with answering():
        if uri and uri.startswith(_SERVER_DATABASES):
            _try_database(uri)
        return MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or _registry_of(uri))


def _try_database(uri: str) -> None:
    """MLflow would try to connect for 100 seconds."""
    try:
        engine = sqlalchemy.create_engine(uri, connect_args={"connect_timeout": 8})
    except ImportError as error:
        raise ConfigError(
            f"MLflow's database needs the driver {error.name}. Install it; "
            "`pip install 'prevops[sql]'` has the one for postgresql+psycopg:// URIs."
        ) from None
    engine.connect().close()
    engine.dispose()


def sqlite_file(uri: str | None) -> Path | None:
    if not uri or not uri.startswith(_SQLITE):
        return None
    return Path(uri.removeprefix(_SQLITE).partition("?")[0]).absolute()


def artifact_folder(client: MlflowClient, experiment: str) -> str | None:
    """Beside a SQLite store. MLflow would use the working folder, which a worker throws away."""
    file = sqlite_file(client.tracking_uri)
    return (file.parent / "mlruns" / digest(experiment)).as_uri() if file else None


def _registry_of(uri: str | None) -> str | None:
    return None if uri and uri.startswith("databricks") else uri  # there, MLflow knows better


def _create_store(file: Path) -> None:
    """A store whose creation was raced or killed is unusable, so build it aside and rename it."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    file.parent.mkdir(parents=True, exist_ok=True)
    logging.getLogger("mlflow.store.db.utils").setLevel(logging.WARNING)
    with FileLock(f"{file}.lock"):
        if file.exists():
            return
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".prevops-") as aside:
            draft = Path(aside, file.name)
            SqlAlchemyStore(f"{_SQLITE}{draft}", str(file.parent / "mlruns")).engine.dispose()
            draft.rename(file)
