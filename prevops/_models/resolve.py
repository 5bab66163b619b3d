"""A model's validation results, read from MLflow without loading the model."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Literal

import mlflow
from mlflow import MlflowClient
from pydantic import ValidationError

from prevops._base import ConfigError, InputError
from prevops._config import Model
from prevops._estimation import Validation, at_threshold
from prevops._models.client import answering, connect
from prevops._models.metric_validation import Results, results_from_metrics
from prevops._models.model import FindModel, ResolvedModel
from prevops._models.model_uri import Located, locate, run_models
from prevops._models.stored import ARTIFACT, TAG, stored_validation


def load_validation(
    uri: str,
    *,
    threshold: float | None = None,
    base_rate: float | Literal["validation"] | None = None,
    metrics: Mapping[str, str] | None = None,
    dataset: str | None = None,
    step: int | Literal["last"] | None = None,
    swap_classes: bool | None = None,
    pos_label: str | None = None,
) -> Validation:
    """Read a model's validation results from MLflow's current tracking URI.

    They are what `log_validation` stored, or else logged confusion counts, or recall and
    specificity. The options are the keys of a config's `model` section. Doubts, such as which
    class is positive, are given as warnings.

    Args:
        uri: `models:/name@alias`, `models:/name/3`, `models:/m-...` or `runs:/RUN_ID`.
        threshold: The least score that is flagged. Logged metrics must have been measured at it.
        base_rate: The positive rate that the scores assume, or "validation" for validation's own.
        metrics: The metrics' names, such as `{"recall": "hit_rate", "fpr": "false_alarms"}`.
        dataset: The name or digest of a data set, where the model was evaluated on several.
        step: Which value to read of metrics that were logged more than once, or "last".
        swap_classes: Whether the metrics treat the class that you monitor as the negative one.
        pos_label: The name of the class that you monitor.
    """
    try:
        model = Model.model_validate(locals())
    except ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"{fault['loc'][0]} is {fault['input']!r}: {reason}.") from None
    connect(mlflow.get_tracking_uri())  # fails quickly, and creates no empty store
    resolved = resolve_model(MlflowClient(), model)
    for note in resolved.notes:
        warnings.warn(note, stacklevel=2)
    return resolved.validation


def resolve_model(client: MlflowClient, model: Model, version: str | None = None) -> ResolvedModel:
    """`version` is another version of the same registered model, as a batch names it."""
    with answering():
        found = locate(client, model.uri, version)
        stored = None if model.metrics else stored_validation(client, found)
        if stored:
            results = _stored_results(stored, found, model)
        else:
            results = results_from_metrics(client, found, model)
        notes = results.notes + _doubt_of_owner(client, found, results)
    validation = replace(
        results.validation, pos_label=results.validation.pos_label or model.pos_label
    )
    return ResolvedModel(
        uri=found.uri,
        label=found.label,
        name=found.name,
        version=found.version,
        page=found.page,
        origin=results.origin,
        positive_class=validation.pos_label or results.positive_class,
        validation=_with_base_rate(validation, model.base_rate, found),
        notes=tuple(notes),
    )


def _stored_results(validation: Validation, found: Located, model: Model) -> Results:
    # `dataset`, `step` and `swap_classes` are about metrics. They stay in a config for the older
    # versions that need them, so they are no error here.
    positive = validation.pos_label or "1 (or true)"
    if validation.pos_label and model.pos_label not in (None, validation.pos_label):
        raise ConfigError(
            f"model.pos_label is {model.pos_label!r}, but {found.label} was validated with "
            f"{positive!r} as the positive class. Remove the setting, or call log_validation "
            "again with that class's scores and pos_label."
        )
    notes = []
    if model.swap_classes:
        notes.append(
            f"model.swap_classes is not applied to {found.label}: log_validation recorded that "
            f"its positive class is {positive}."
        )
    origin = f"the scores that log_validation stored in {ARTIFACT}"
    if model.threshold is not None:
        if model.threshold != validation.cutoff.threshold:
            origin += f", counted again at {model.threshold:g}"
        try:
            validation = at_threshold(validation, model.threshold)
        except InputError as error:
            raise ConfigError(f"model.threshold: {error}") from None
    tied = found.logged is not None and TAG in found.logged.tags
    return Results(validation, origin, positive, notes, tied)


def _doubt_of_owner(client: MlflowClient, found: Located, results: Results) -> list[str]:
    """Autolog and `log_model` often log one model twice, so several models are no error."""
    if results.tied or not found.logged or not found.run or len(found.model_steps) < 2:
        return []
    step = found.model_steps.get(found.logged.model_id)
    names = {
        model.name
        for model in run_models(client, found.run)
        if found.model_steps.get(model.model_id) == step
    }
    if len(names) < 2:
        return []
    return [
        f"The run of {found.label} logged several models ({', '.join(sorted(names))}), and does "
        "not say which one its validation results are of. Call log_validation with model_id."
    ]


def _with_base_rate(
    validation: Validation, base_rate: float | str | None, found: Located
) -> Validation:
    if base_rate is None:
        return validation
    if isinstance(base_rate, str):
        if not validation.positives or not validation.negatives:
            raise ConfigError(
                f"model.base_rate is 'validation', but {found.label} logged no class sizes. "
                "Set it to the share of positives in the training data."
            )
        base_rate = validation.positives / (validation.positives + validation.negatives)
    segments = {s: _with_base_rate(own, base_rate, found) for s, own in validation.segments.items()}
    return replace(validation, base_rate=base_rate, base_rate_inferred=False, segments=segments)


def model_finder(client: MlflowClient, model: Model) -> FindModel:
    """Looks each model up once, so an alias that moves during a run changes nothing in it."""

    @cache
    def find(uri: str, version: str | None) -> ResolvedModel:
        return resolve_model(client, model.model_copy(update={"uri": uri}), version)

    return find
