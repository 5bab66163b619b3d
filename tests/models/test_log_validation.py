import json
import runpy
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pytest

import prevops
from prevops._base import ConfigError, Cutoff, InputError, InvalidBatch, Segment, Unavailable
from prevops._config import Model
from prevops._models import connect, resolve_model
from prevops._models.stored import ARTIFACT, TAG
from tests.models.trained import (
    LABELS,
    SCORES,
    log_model,
    rates,
    resolve,
    run_with,
    store,
    unique,
)
from tests.servers import free_port

pytestmark = pytest.mark.usefixtures(store.__name__)
ROOT = Path(__file__).parents[2]


def logged(**options):
    with mlflow.start_run() as run:
        prevops.log_validation(LABELS, SCORES, **options)
    return f"runs:/{run.info.run_id}"


@pytest.mark.parametrize("first", ["validation", "model"])
def test_every_kind_of_uri_finds_it(store, first):
    name = unique()
    with mlflow.start_run() as run:
        model = first == "model" and log_model(registered_model_name=name)
        validation = prevops.log_validation(LABELS, SCORES)
        model = model or log_model(registered_model_name=name)
    store.set_registered_model_alias(name, "champion", 1)
    store.copy_model_version(f"models:/{name}/1", f"{name} staging")
    store.copy_model_version(f"models:/{name} staging/1", f"{name}-prod")
    run_id = run.info.run_id

    assert validation.recall == (SCORES[LABELS] > 0.5).mean()
    assert store.get_run(run_id).data.metrics["prevops/recall"] == validation.recall
    registered = [f"{name}@champion", f"{name}/1", f"{name}/latest", f"{name}-prod/1"]
    for uri in [*registered, model.model_id]:
        assert prevops.load_validation(f"models:/{uri}") == validation
    for uri in [run_id, f"{run_id}/model"]:
        assert prevops.load_validation(f"runs:/{uri}") == validation

    found = resolve(f"models:/{name}@champion")
    assert (found.uri, found.label) == (f"models:/{name}/1", f"{name} v1")
    assert found.page == f"#/models/{name}/versions/1"
    assert (found.validation.cutoff, found.validation.threshold_assumed) == (
        Cutoff(0.5, True),
        True,
    )


def test_a_batch_can_name_its_version(store):
    name = unique()
    store.create_registered_model(name)
    for recall in (0.8, 0.9):
        run = run_with({"recall": recall, "specificity": 0.95})
        store.create_model_version(name, "/old/mlruns/artifacts/model", run.removeprefix("runs:/"))
    uri = f"models:/{name}/2"
    assert [resolve(uri, v).validation.recall for v in ("1", "v1", "1.0", None)] == [0.8] * 3 + [
        0.9
    ]
    for version in ("3", "champion", "9" * 30):
        with pytest.raises(InvalidBatch, match="is not a version of"):
            resolve(uri, version)
    with pytest.raises(ConfigError, match="not a registered model"):
        resolve(run, "1")
    with pytest.raises(ConfigError, match=f"models:/{name}@champion"):
        resolve(f"models:/{name}/champion")
    with pytest.raises(ConfigError, match="was not found"):
        resolve(f"models:/{name}@champion")


@pytest.mark.parametrize(
    "uri", ["models:/none@a", "models:/none/1", "models:/m-0", "runs:/0", "fraud", "models:/fraud"]
)
def test_a_wrong_uri_is_the_configs_fault(uri):
    with pytest.raises(ConfigError, match=f"model.uri: '?{uri}"):
        prevops.load_validation(uri)


def test_another_threshold_is_counted_again():
    country = np.where(np.arange(len(SCORES)) < 1950, "NA", "007")
    uri = logged(threshold=0.5, segments={"country": country})
    found = resolve(uri, threshold=0.2, base_rate="validation")
    assert found.validation.recall == pytest.approx((SCORES[LABELS] >= 0.2).mean(), abs=0.003)
    assert found.validation.specificity == pytest.approx((SCORES[~LABELS] < 0.2).mean(), abs=0.002)
    assert "counted again at 0.2" in found.origin

    own, borrowed = found.validation.for_segment(Segment("country", "NA"))
    assert (own.cutoff.threshold, borrowed) == (0.2, False)
    assert own.base_rate == found.validation.base_rate == LABELS.mean()
    assert found.validation.for_segment(Segment("country", "007"))[1]


def test_predictions_cannot_move_to_another_threshold():
    with mlflow.start_run() as run:
        prevops.log_validation(LABELS, SCORES > 0.3, threshold=0.3)
    with pytest.raises(ConfigError, match=r"cannot be moved to 0\.6"):
        resolve(f"runs:/{run.info.run_id}", threshold=0.6)


def test_the_positive_class_is_recorded():
    with mlflow.start_run() as run:
        prevops.log_validation(np.where(LABELS, "fraud", "legit"), SCORES, pos_label="fraud")
    uri = f"runs:/{run.info.run_id}"
    assert resolve(uri).positive_class == "fraud"
    assert "is not applied" in resolve(uri, swap_classes=True).notes[0]
    with pytest.raises(ConfigError, match="validated with 'fraud'"):
        resolve(uri, pos_label="legit")


def test_models_of_one_run_are_never_confused():
    with mlflow.start_run():
        good, poor = log_model("good"), log_model("poor")
        prevops.log_validation(LABELS, SCORES)
        assert "several models (good, poor)" in resolve(poor.model_uri).notes[0]
        prevops.log_validation(LABELS, SCORES**3)
    with pytest.raises(ConfigError, match="model_id"):
        resolve(good.model_uri)

    with mlflow.start_run():
        of_good = prevops.log_validation(LABELS, SCORES, model_id=good.model_id)
        of_poor = prevops.log_validation(LABELS, SCORES**3, model_id=poor.model_id)
    assert prevops.load_validation(good.model_uri) == of_good
    assert prevops.load_validation(poor.model_uri) == of_poor != of_good


def test_it_needs_a_run():
    with pytest.raises(InputError, match="active MLflow run"):
        prevops.log_validation(LABELS, SCORES)
    assert mlflow.active_run() is None


def test_a_lost_artifact_is_never_replaced_by_metrics(store):
    with mlflow.start_run() as run:
        prevops.log_validation(LABELS, SCORES)
        mlflow.log_metrics({"recall": 0.6, "specificity": 0.7})
    uri, file = f"runs:/{run.info.run_id}", Path(run.info.artifact_uri, ARTIFACT)
    assert rates(uri, metrics={"recall": "recall", "specificity": "specificity"}) == (0.6, 0.7)

    file.write_text(json.dumps({"format": 99}))
    with pytest.raises(ConfigError, match="Upgrade prevops"):
        resolve(uri)
    file.write_text('{"format": 1, "rec')
    with pytest.raises(ConfigError, match="damaged"):
        resolve(uri)
    shutil.rmtree(file.parent)
    with pytest.raises(Unavailable, match="could not be fetched"):
        resolve(uri)


def test_only_the_given_client_is_used(mlflow_server, monkeypatch):
    server, name = connect(mlflow_server), unique()
    with monkeypatch.context() as training:
        training.setenv("MLFLOW_TRACKING_URI", mlflow_server)
        training.setenv("MLFLOW_EXPERIMENT_ID", server.create_experiment(name))
        with mlflow.start_run() as run:
            model = log_model(registered_model_name=name)
            prevops.log_validation(LABELS, SCORES, threshold=0.3)
            prevops.log_validation(LABELS, SCORES, threshold=0.4, model_id=model.model_id)
        with mlflow.start_run() as alone:
            prevops.log_validation(LABELS, SCORES, threshold=0.6)
    assert run.info.artifact_uri.startswith("mlflow-artifacts:")
    for uri, threshold in [(f"models:/{name}/1", 0.4), (f"runs:/{alone.info.run_id}", 0.6)]:
        assert resolve_model(server, Model(uri=uri)).validation.cutoff.threshold == threshold


def test_a_dead_server_is_not_a_missing_model(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(Unavailable):
        resolve_model(connect(f"http://127.0.0.1:{free_port()}"), Model(uri="models:/fraud/1"))


def test_loading_creates_no_store(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/typo.db")
    with pytest.raises(ConfigError, match="no MLflow store"):
        prevops.load_validation("models:/fraud/1")
    assert not list(tmp_path.iterdir())


def test_the_first_stored_format_still_opens():
    with mlflow.start_run() as run:
        mlflow.log_text((ROOT / "tests/formats/validation-1.json").read_text(), ARTIFACT)
        mlflow.set_tag("prevops.validation", "1:0123456789ab")
    validation = resolve(f"runs:/{run.info.run_id}").validation
    assert (ARTIFACT, TAG) == ("prevops/validation.json", "prevops.validation")
    assert (validation.recall, validation.specificity, validation.pos_label) == (0.8, 0.9, "fraud")
    assert validation.positive_scores.rows == validation.positives == 100
    assert validation.segments[Segment("country", "NA")].positives == 50


def test_the_training_script_registers_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    validation = runpy.run_path(str(ROOT / "flows/train.py"))["train"]()
    assert prevops.load_validation("models:/card-fraud@champion") == validation
    assert validation.base_rate == pytest.approx(0.5, abs=0.05)  # its classes were weighted equally
