"""A real MLflow store as the current one, and the ways in which training scripts fill it."""

import uuid

import mlflow
import numpy as np
import pytest
from mlflow import MlflowClient

from prevops._config import Model
from prevops._models import connect, resolve_model

_random = np.random.default_rng(0)
LABELS = _random.random(2000) < 0.2
SCORES = 1 / (1 + np.exp(-_random.normal(np.where(LABELS, 2, -2), 2)))


@pytest.fixture
def store(tmp_path_factory, monkeypatch):
    """One SQLite store for each test process, since making one takes a second."""
    uri = f"sqlite:///{tmp_path_factory.getbasetemp()}/models/mlflow.db"
    client = connect(uri, create=True)
    folder = tmp_path_factory.mktemp("artifacts")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", client.create_experiment(unique(), str(folder)))
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", None)
    monkeypatch.setattr("mlflow.tracking.fluent._active_experiment_id", None)
    yield client
    mlflow.end_run()
    mlflow.clear_active_model()


def unique():
    return f"fraud-{uuid.uuid4().hex[:8]}"


class Unloadable(mlflow.pyfunc.PythonModel):
    def load_context(self, context):
        raise AssertionError("prevops must never load a model")

    def predict(self, context, model_input: list[float], params=None):
        return model_input


def log_model(name="model", **options):
    options |= {"pip_requirements": [], "signature": False}
    return mlflow.pyfunc.log_model(name=name, python_model=Unloadable(), **options)


def run_with(metrics, params=None):
    with mlflow.start_run() as run:
        mlflow.log_metrics(metrics)
        mlflow.log_params(params or {})
    return f"runs:/{run.info.run_id}"


def resolve(uri, version=None, **keys):
    return resolve_model(MlflowClient(), Model(uri=uri, **keys), version)


def rates(uri, **keys):
    validation = resolve(uri, **keys).validation
    return pytest.approx((validation.recall, validation.specificity))
