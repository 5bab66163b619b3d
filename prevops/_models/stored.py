"""Validation results as prevops stores them: one artifact, announced by a tag.

Only the tag says whether there is an artifact. A listing cannot, since an artifact store that is
out of reach may look empty, and the model would then be judged by some other metrics.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import mlflow
from mlflow import MlflowClient
from numpy.typing import ArrayLike

from prevops._base import ConfigError, InputError, Outage
from prevops._config import scrub
from prevops._estimation import Validation, validation_from_scores
from prevops._models.client import answering
from prevops._models.model_uri import Located

ARTIFACT = "prevops/validation.json"
TAG = "prevops.validation"  # how many different results were logged, and the last one's digest
_METRICS = ("recall", "specificity", "positives", "negatives", "base_rate")


def log_validation(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    threshold: float | None = None,
    pos_label: str | int | bool | None = None,
    base_rate: float | None = None,
    segments: Any = None,
    model_id: str | None = None,
    batches: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Validation:
    """Log how a model did on held-out rows to the active MLflow run, before or after the model.

    No row is stored, only each class's histogram of scores.

    Args:
        y_true: 0 and 1, booleans, or any two labels with `pos_label`.
        y_score: The positive class's probability, row by row in the same order. For several
            classes, a DataFrame with a column for each, named for it.
        threshold: The least score that is flagged. By default, scores above 0.5 are, as in
            scikit-learn's `predict`.
        pos_label: The label of the positive class.
        base_rate: The positive rate that the scores assume. By default it is inferred from them.
        segments: A DataFrame, or a mapping of column names to values. A segment with 30 rows of
            each class gets error rates of its own.
        model_id: The logged model that gave the scores, where the run logs several models or
            is not the one that logged it.
        batches: Each row's date or batch, so that these first labelled batches correct the next.
        weights: Each row's amount or impressions, for a rate by those and not by rows.
        sample_weight: How many rows each stands for, if they are not a simple random sample.
    """
    validation = validation_from_scores(
        y_true,
        y_score,
        threshold=threshold,
        pos_label=pos_label,
        base_rate=base_rate,
        segments=segments,
        batches=batches,
        weights=weights,
        sample_weight=sample_weight,
    )
    run = mlflow.active_run()
    if run is None:
        raise InputError(
            "log_validation needs an active MLflow run, and a new one would not be the model's. "
            "Call it inside the `with mlflow.start_run():` that logs the model, or reopen that "
            "run with mlflow.start_run(run_id=...)."
        )
    metrics = {name: getattr(validation, name) for name in _METRICS}
    metrics["threshold"] = validation.cutoff.threshold
    with answering(), tempfile.TemporaryDirectory() as folder:
        client, run_id = MlflowClient(), run.info.run_id
        file = Path(folder, ARTIFACT)
        file.parent.mkdir()
        file.write_text(json.dumps(validation.to_dict(), separators=(",", ":")), encoding="utf-8")
        if model_id:
            tags = client.get_logged_model(model_id).tags
            client.log_model_artifacts(model_id, folder)
            client.set_logged_model_tags(model_id, {TAG: _next_tag(tags, validation)})
        else:
            client.log_artifacts(run_id, folder)
            client.set_tag(run_id, TAG, _next_tag(client.get_run(run_id).data.tags, validation))
        known = {f"prevops/{name}": value for name, value in metrics.items() if value is not None}
        mlflow.log_metrics(known, model_id=model_id)
    return validation


def _next_tag(tags: dict[str, str], validation: Validation) -> str:
    count, _, digest = tags.get(TAG, "0:").partition(":")
    return f"{int(count) + (digest != validation.digest)}:{validation.digest}"


def stored_validation(client: MlflowClient, found: Located) -> Validation | None:
    """What `log_validation` stored with the model, or else with its run."""
    if found.logged and TAG in found.logged.tags:
        return _read(client, found, found.logged.artifact_location)
    if not found.run or TAG not in found.run.data.tags:
        return None
    if len(found.model_steps) > 1 and not found.run.data.tags[TAG].startswith("1:"):
        raise ConfigError(
            f"The run of {found.label} logged {len(found.model_steps)} models and called "
            "log_validation more than once, so which results are this model's is unknown. "
            "Call it with model_id, from what log_model returns."
        )
    return _read(client, found, found.run.info.artifact_uri)


def _read(client: MlflowClient, found: Located, root: str) -> Validation:
    where = scrub(f"{root}/{ARTIFACT}")
    with tempfile.TemporaryDirectory() as folder:
        try:
            file = mlflow.artifacts.download_artifacts(
                f"{root}/{ARTIFACT}", dst_path=folder, tracking_uri=client.tracking_uri
            )
        except Exception as error:  # each artifact store has errors of its own
            raise Outage(
                f"The validation results of {found.label} could not be fetched from {where}. "
                f"Check that this machine can reach MLflow's artifacts. ({scrub(error)[:300]})"
            ) from None
        try:
            return Validation.from_dict(json.loads(Path(file).read_bytes()))
        except InputError as error:
            raise ConfigError(f"{where}: {error}") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ConfigError(f"{where} is damaged. Call log_validation again.") from None
