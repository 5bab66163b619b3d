"""A model's validation results, read from MLflow without loading the model."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import mlflow
from mlflow import MlflowClient
from pydantic import ValidationError

from prevops._config.model import Model
from prevops._core.errors import ConfigError, InputError
from prevops._core.evidence import Evidence
from prevops._core.evidence_from import at_threshold
from prevops._core.validation import Validation, validation_of
from prevops._tracking.client import answering, connect
from prevops._tracking.log_validation import ARTIFACT, TAG, stored_evidence
from prevops._tracking.metric_evidence import Results, results_from_metrics
from prevops._tracking.model_uri import Located, locate, run_models


@dataclass(frozen=True, kw_only=True)
class ResolvedModel:
    uri: str  # pinned to one version
    label: str  # "card-fraud v3"
    name: str | None  # in the registry
    version: str | None
    page: str  # its path in the MLflow UI
    origin: str  # where the numbers came from
    positive_class: str  # its name, or else what is known of it
    evidence: Evidence
    notes: tuple[str, ...]  # doubts that the user must hear of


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
    return validation_of(resolved.evidence)


def resolve_model(client: MlflowClient, model: Model, version: str | None = None) -> ResolvedModel:
    """`version` is another version of the same registered model, as a batch names it."""
    with answering():
        found = locate(client, model.uri, version)
        stored = None if model.metrics else stored_evidence(client, found)
        if stored:
            results = _stored_results(stored, found, model)
        else:
            results = results_from_metrics(client, found, model)
        notes = results.notes + _doubt_of_owner(client, found, results)
    evidence = replace(results.evidence, pos_label=results.evidence.pos_label or model.pos_label)
    return ResolvedModel(
        uri=found.uri,
        label=found.label,
        name=found.name,
        version=found.version,
        page=found.page,
        origin=results.origin,
        positive_class=evidence.pos_label or results.positive_class,
        evidence=_with_base_rate(evidence, model.base_rate, found),
        notes=tuple(notes),
    )


def _stored_results(evidence: Evidence, found: Located, model: Model) -> Results:
    # `dataset`, `step` and `swap_classes` are about metrics. They stay in a config for the older
    # versions that need them, so they are no error here.
    positive = evidence.pos_label or "1 (or true)"
    if evidence.pos_label and model.pos_label not in (None, evidence.pos_label):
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
        if model.threshold != evidence.cutoff.threshold:
            origin += f", counted again at {model.threshold:g}"
        try:
            evidence = at_threshold(evidence, model.threshold)
        except InputError as error:
            raise ConfigError(f"model.threshold: {error}") from None
    tied = found.logged is not None and TAG in found.logged.tags
    return Results(evidence, origin, positive, notes, tied)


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


def _with_base_rate(evidence: Evidence, base_rate: float | str | None, found: Located) -> Evidence:
    if base_rate is None:
        return evidence
    if isinstance(base_rate, str):
        if not evidence.positives or not evidence.negatives:
            raise ConfigError(
                f"model.base_rate is 'validation', but {found.label} logged no class sizes. "
                "Set it to the share of positives in the training data."
            )
        base_rate = evidence.positives / (evidence.positives + evidence.negatives)
    segments = {s: _with_base_rate(own, base_rate, found) for s, own in evidence.segments.items()}
    return replace(evidence, base_rate=base_rate, base_rate_inferred=False, segments=segments)
