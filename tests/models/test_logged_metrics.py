"""Models that were logged without prevops."""

import re

import mlflow
import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score

import prevops
from prevops._base import ConfigError, Cutoff, InputError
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

pytestmark = pytest.mark.usefixtures(store.__name__)
RATES = {"recall": 0.8, "specificity": 0.95}
COUNTS = {"tp": 80, "fn": 20, "tn": 855, "fp": 45}
NAMED = {"recall": "recall", "specificity": "specificity"}


def measured(threshold):
    return (SCORES[LABELS] > threshold).mean(), (SCORES[~LABELS] <= threshold).mean()


def evaluate(threshold, name=None, prefix="", **options):
    frame = pd.DataFrame({"x": SCORES, "y": LABELS * 1, "flag": (threshold < SCORES) * 1})
    data = mlflow.data.from_pandas(frame, targets="y", predictions="flag", name=name)
    config = {"metric_prefix": prefix}
    mlflow.models.evaluate(data=data, model_type="classifier", evaluator_config=config, **options)


def offered(uri, **keys):
    """The settings that the error offers, read as a user would paste them."""
    with pytest.raises(ConfigError) as error:
        resolve(uri, **keys)
    lines = re.findall(r"^  (\S.*)$", str(error.value), re.MULTILINE)
    return [YAML(typ="safe").load(line.replace(" and ", "\n")) for line in lines]


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    """They take nine tenths of an evaluation's time."""
    evaluator = "mlflow.models.evaluation.default_evaluator.BuiltInEvaluator"
    monkeypatch.setattr(f"{evaluator}._log_image_artifact", lambda *_: None)


@pytest.mark.parametrize(
    "metrics",
    [
        RATES,
        {"Sensitivity": 0.8, "Specificity": 0.95},
        {"val_tpr": 0.8, "val_fpr": 0.05},
        {"test/false_negative_rate": 0.2, "test/TrueNegativeRate": 0.95},
        {"recall_val": 0.8, "specificity_val": 0.95},
        {"recall": 80, "specificity": 95},
        {"recall": 0.8, "sensitivity": 0.8, "specificity": 0.95, "fpr": 0.05},
        {"train_recall": 1, "train_specificity": 1, "val_recall": 0.8, "val_specificity": 0.95},
        {**RATES, "recall_macro": 0.9, "specificity_macro": 0.9, "precision_at_recall": 0.1},
        {**RATES, "val_recall": 0.8, "val_specificity": 0.95},
        {**COUNTS, **RATES},
        {"valTruePositives": 80, "valFalseNegatives": 20, "val_tn": 855, "val_fp": 45},
    ],
)
def test_usual_names(metrics):
    found = resolve(run_with(metrics))
    assert (found.validation.recall, found.validation.specificity) == pytest.approx((0.8, 0.95))
    assert found.validation.base_rate is None
    assert found.validation.threshold_assumed
    assert not found.notes


@pytest.mark.parametrize(
    ("metrics", "said"),
    [
        ({}, "Its metrics: none"),
        ({"recall": 0.8, "precision": 0.6}, "cannot stand in for specificity"),
        ({"training_recall": 0.8, "training_specificity": 0.9}, "training data are never used"),
        ({"val_recall": 0.8, "test_specificity": 0.9}, "on one held-out data set"),
        ({"recall": 80, "specificity": 0.95}, "neither all shares"),
        ({"recall": 80, "fpr": 0.8}, "neither all shares"),
        ({"recall": float("nan"), "specificity": 0.95}, "recall is nan"),
        ({"recall": 0.5, "specificity": 0.5}, "cannot be told from chance"),
        ({**RATES, "fpr": 0.2}, "disagrees with the other metrics"),
        ({**COUNTS, "recall": 0.935}, "recall = 0.935 disagrees with the counts"),
        ({**COUNTS, "fp": 1, "specificity": 0.995}, "disagrees with the counts"),
        ({"tp": 0.08, "fn": 0.02, "tn": 0.85, "fp": 0.05}, "no count of rows"),
    ],
)
def test_what_cannot_be_used_is_named(metrics, said):
    with pytest.raises(ConfigError, match=said):
        resolve(run_with(metrics))


def test_rounded_rates_agree_with_their_counts():
    assert rates(run_with({**COUNTS, "fn": 21, "recall": 0.79})) == (80 / 101, 0.95)


def test_candidates_are_listed_and_never_guessed():
    uri = run_with({"val_recall": 0.7, "val_fpr": 0.1, **{f"test_{k}": COUNTS[k] for k in COUNTS}})
    assert [rates(uri, **keys) for keys in offered(uri)] == [(0.8, 0.95), (0.7, 0.9)]
    uri = run_with({"baseline_recall": 0.8, "baseline_specificity": 0.95})
    assert [rates(uri, **keys) for keys in offered(uri)] == [(0.8, 0.95)]


def test_names_from_the_config():
    uri = run_with({"hits": 0.8, "noise": 0.05, "a": 100, "b": 900, "training_hits": 1})
    names = {"recall": "hits", "fpr": "noise"}
    sized = resolve(
        uri, metrics=names | {"positives": "a", "negatives": "b"}, base_rate="validation"
    )
    assert (sized.validation.specificity, sized.validation.base_rate) == (0.95, 0.1)
    with pytest.raises(ConfigError, match="logged no class sizes"):
        resolve(uri, metrics=names, base_rate="validation")
    with pytest.raises(ConfigError, match="Did you mean 'noise'"):
        resolve(uri, metrics=names | {"fpr": "nois"})
    with pytest.raises(ConfigError, match="measured on training data"):
        resolve(uri, metrics=names | {"recall": "training_hits"})
    with pytest.raises(InputError, match="name either tp"):
        prevops.load_validation(uri, metrics={"recall": "hits"})


def test_metrics_hold_only_at_their_threshold():
    unstated, stated = run_with(RATES), run_with(RATES, {"decision_threshold": 0.3})
    assert resolve(unstated, threshold=0.3).validation.cutoff == Cutoff(0.3)
    assert resolve(stated).validation.cutoff == Cutoff(0.3)
    assert not resolve(stated, threshold=0.3).notes
    with pytest.raises(ConfigError, match=r"it logged decision_threshold = 0\.3"):
        resolve(stated, threshold=0.5)
    with pytest.warns(UserWarning, match="may not hold there"):
        assert prevops.load_validation(stated, threshold=0.5, metrics=NAMED).threshold == 0.5
    with pytest.raises(ConfigError, match=r"Set model\.threshold"):
        resolve(run_with({**RATES, "best_threshold": 0.4}, {"threshold": 0.3}))
    others = {"threshold": "median", "variancethreshold__threshold": 0.1}
    assert resolve(run_with(RATES, others)).validation.threshold_assumed


def test_evaluation_on_text_labels():
    features, labels = pd.DataFrame({"x": SCORES}), np.where(LABELS, "fraud", "legit")
    classifier, name = LogisticRegression().fit(features, labels), unique()
    with mlflow.start_run():
        options = {"pip_requirements": [], "serialization_format": "cloudpickle"}
        model = mlflow.sklearn.log_model(
            classifier, name="m", registered_model_name=name, **options
        )
    with mlflow.start_run():
        data = features.assign(y=labels)
        config = {"log_model_explainability": False}
        mlflow.models.evaluate(
            model.model_uri, data, targets="y", model_type="classifier", evaluator_config=config
        )
    uri, predicted = f"models:/{name}/1", classifier.predict(features)
    fraud, legit = (recall_score(labels, predicted, pos_label=c) for c in ("fraud", "legit"))

    with pytest.raises(ConfigError, match=f"sorts last.* It had {(~LABELS).sum():,} rows"):
        prevops.load_validation(uri)
    assert prevops.load_validation(uri, swap_classes=False).recall == legit
    assert not resolve(uri, swap_classes=False).notes
    swapped = resolve(uri, swap_classes=True)
    assert (swapped.validation.recall, swapped.validation.specificity) == (fraud, legit)
    assert (swapped.validation.positives, swapped.notes) == (LABELS.sum(), ())
    assert swapped.validation.cutoff == Cutoff(0.5)  # a tie goes to the label that sorts first
    assert "sorts first" in swapped.positive_class
    with pytest.raises(ConfigError, match=r"scikit-learn predicts at 0\.5"):
        resolve(uri, threshold=0.3)


def test_evaluations_on_several_data_sets():
    with mlflow.start_run() as run:
        model = log_model()
        evaluate(0.2, "train", model_id=model.model_id)
        evaluate(0.4, model_id=model.model_id)
        assert rates(model.model_uri) == measured(0.4)
        assert not resolve(model.model_uri).notes
        assert "own predictions" in resolve(model.model_uri, threshold=0.4).notes[0]
        evaluate(0.6, model_id=model.model_id)  # of the same name, "dataset"
        evaluate(0.8, "march", model_id=model.model_id)
    for uri in (model.model_uri, f"runs:/{run.info.run_id}"):
        assert [rates(uri, **keys) for keys in offered(uri)] == [*map(measured, (0.4, 0.6, 0.8))]
    assert len(offered(model.model_uri, dataset="april")) == 3


def test_evaluations_with_prefixes_and_no_model():
    with mlflow.start_run() as run:
        uri = f"runs:/{run.info.run_id}"
        evaluate(0.2, prefix="training_")
        evaluate(0.4, prefix="march")
        assert rates(uri) == measured(0.4)
        evaluate(0.6, prefix="val_")
        assert [rates(uri, **keys) for keys in offered(uri)] == [measured(0.4), measured(0.6)]


def test_one_models_results_are_not_lent_to_the_next():
    with mlflow.start_run() as run:
        first = log_model("first")
        evaluate(0.4, model_id=first.model_id)
        second = log_model("second")  # MLflow hands it the run's metrics
        with pytest.raises(ConfigError, match="not used for another"):
            resolve(second.model_uri)
        evaluate(0.6, model_id=second.model_id)
    assert rates(f"runs:/{run.info.run_id}/first") == measured(0.4)
    assert rates(second.model_uri) == measured(0.6)


def test_autolog_gives_nothing_that_can_be_trusted():
    x_val = SCORES[:, None]
    mlflow.sklearn.autolog(log_models=False, log_datasets=False, silent=True)
    try:
        with mlflow.start_run() as run:
            from sklearn import metrics

            predicted = LogisticRegression().fit(x_val, LABELS).predict(x_val)
            metrics.recall_score(LABELS, predicted)
            metrics.recall_score(LABELS, predicted, pos_label=0)
            mlflow.log_metric("specificity", 0.9)
    finally:
        mlflow.sklearn.autolog(disable=True)
    with pytest.raises(ConfigError, match=r"recall_score-2_x_val.*training_recall_score"):
        resolve(f"runs:/{run.info.run_id}")


def log_epoch(epoch, prefix="val_", **options):
    values = {f"{prefix}recall": 0.6 + epoch / 10, f"{prefix}specificity": 0.9}
    mlflow.log_metrics(values, **{"step": epoch, **options})


def test_epochs():
    with mlflow.start_run():
        for epoch in range(3):
            log_epoch(epoch)
        uri = log_model().model_uri  # MLflow hands it the first epoch's metrics
    assert [rates(uri), rates(uri, step="last")] == [(0.8, 0.9)] * 2
    assert "the last, 2," in resolve(uri).notes[0]
    assert rates(uri, step=1) == (0.7, 0.9)
    with pytest.raises(ConfigError, match="its steps, 0 to 2"):
        resolve(uri, step=7)


def test_checkpoints_take_their_own_step():
    with mlflow.start_run():
        models = []
        for epoch in range(3):
            log_epoch(epoch)
            models.append(log_model(step=epoch).model_uri)
    assert rates(models[1]) == (0.7, 0.9)
    assert rates(models[0], step=0) == (0.6, 0.9)
    with pytest.raises(ConfigError, match=r"Set model\.step"):
        resolve(models[0])


def test_values_that_do_not_belong_together():
    with mlflow.start_run() as run:
        uri = f"runs:/{run.info.run_id}"
        log_epoch(0, step=0, timestamp=1)
        log_epoch(1, step=0, timestamp=2)
        with pytest.raises(ConfigError, match=r"several values at step 0: 0\.6, 0\.7"):
            resolve(uri)
        assert rates(uri, step="last") == (0.7, 0.9)

    with mlflow.start_run() as run:
        uri = f"runs:/{run.info.run_id}"
        mlflow.log_metrics(RATES)
        mlflow.log_metric("recall", 0.9, step=5)
        with pytest.raises(ConfigError, match="end at different steps"):
            resolve(uri)


def test_keras_logs_training_metrics_with_no_prefix():
    with mlflow.start_run() as run:
        for epoch in range(2):
            log_epoch(epoch, prefix="")
            mlflow.log_metric("val_recall", 0.5, step=epoch)
    with pytest.raises(ConfigError, match="probably on training data"):
        resolve(f"runs:/{run.info.run_id}")
