"""Validation results from the metrics of a model that was logged without prevops."""

import math
from dataclasses import dataclass, replace

from mlflow import MlflowClient
from mlflow.entities import Run

from prevops._base import ConfigError, Cutoff, InputError
from prevops._config import Model
from prevops._estimation import Validation, validation_from_counts, validation_from_rates
from prevops._models.metric_choice import choose_set, choose_values
from prevops._models.metric_sets import COUNTS, MetricSet, find_sets
from prevops._models.metric_threshold import settle_threshold
from prevops._models.model_uri import Located

_COMPLEMENTS = {"fnr": "recall", "fpr": "specificity"}
_CLEAR_MAJORITY = 1.5
_RATES = ("recall", "specificity", *_COMPLEMENTS)


@dataclass(frozen=True)
class Results:
    validation: Validation
    origin: str
    positive_class: str
    notes: list[str]
    tied: bool  # to this model, not only to its run


def results_from_metrics(client: MlflowClient, found: Located, model: Model) -> Results:
    sets = find_sets(client, found, model.metrics)
    chosen = choose_set(sets, found, model)
    metrics, step_note = choose_values(chosen, found, model)
    run_id = metrics[0].run_id
    run = client.get_run(run_id) if run_id else found.run
    threshold, threshold_note = settle_threshold(chosen, found, run, model)

    values = {m.key: m.value for m in metrics if chosen.measures[m.key] != "threshold"}
    origin = ", ".join(values) + (f" on {chosen.dataset}" if chosen.dataset else "")
    origin = f"metrics {origin}" + (", logged by MLflow's evaluation" if chosen.evaluated else "")
    try:
        validation = _validation(chosen, values, threshold)
    except InputError as error:
        raise ConfigError(f"{found.label}, {origin}: {error}") from None

    notes = [step_note, threshold_note]
    text_labels = chosen.evaluated and _has_text_columns(run, chosen)
    if text_labels and model.swap_classes is None:
        notes.append(_doubt_of_class(validation, found))
    if model.swap_classes:
        validation = _swapped(validation)
    positive_class, tied = _positive_class(chosen, model), chosen.dataset is not None
    return Results(validation, origin, positive_class, list(filter(None, notes)), tied)


def _doubt_of_class(validation: Validation, found: Located) -> str:
    """People monitor the rarer class, so counts of the common one are likely the wrong ones."""
    positives, negatives = validation.positives or 0, validation.negatives or 0
    doubt = (
        "MLflow's evaluation takes the label that sorts last as positive (legit, not fraud), "
        f"and does not record which that was. It had {positives:,} rows and the other "
        f"{negatives:,}. Set model.swap_classes to true to monitor the class of {negatives:,} "
        f"rows, or to false for that of {positives:,}."
    )
    if positives > _CLEAR_MAJORITY * negatives:
        raise ConfigError(f"{found.label}: {doubt}")
    return doubt


def _validation(chosen: MetricSet, values: dict[str, float], threshold: float | None) -> Validation:
    for key, value in values.items():
        if not math.isfinite(value):
            raise InputError(f"{key} is {value}. Log a number, or name others in model.metrics.")
    logged = {key: value for key, value in values.items() if chosen.measures[key] in _RATES}
    rates = {}  # by key: which rate it gives, and its value as a share
    for key, share in _as_shares(logged).items():
        measure = chosen.measures[key]
        flipped = measure in _COMPLEMENTS
        rates[key] = _COMPLEMENTS.get(measure, measure), 1 - share if flipped else share

    sizes = {chosen.measures[key]: value for key, value in values.items() if key not in rates}
    if chosen.has_counts:
        counts = {name: _whole(sizes[name], name) for name in COUNTS}
        validation = validation_from_counts(**counts, threshold=threshold)
    else:
        # Of two spellings of one rate, the one with more digits is the less rounded.
        best = dict(sorted(rates.values(), key=lambda rate: len(f"{rate[1]:.6g}")))
        sized = "positives" in sizes and "negatives" in sizes
        validation = validation_from_rates(
            recall=best["recall"],
            specificity=best["specificity"],
            positives=_whole(sizes["positives"], "positives") if sized else None,
            negatives=_whole(sizes["negatives"], "negatives") if sized else None,
            threshold=threshold,
        )

    for key, (rate, share) in rates.items():
        exact = getattr(validation, rate)
        if not any(abs(round(exact, digits) - share) < 2e-6 for digits in range(2, 7)):
            others = "the counts" if chosen.has_counts else "the other metrics"
            raise InputError(
                f"{key} = {logged[key]:g} disagrees with {others}, which give a {rate} of "
                f"{exact:.4g}. It may be weighted, or of another class or threshold. Name the "
                f"right ones under `model`, for example metrics: {chosen.names()}"
            )
    return validation


def _as_shares(rates: dict[str, float]) -> dict[str, float]:
    if all(0 <= value <= 1 for value in rates.values()):
        return rates
    if all(value == 0 or 1 < value <= 100 for value in rates.values()):
        return {key: value / 100 for key, value in rates.items()}
    listed = ", ".join(f"{key} = {value:g}" for key, value in rates.items())
    raise InputError(
        f"{listed} are neither all shares (0 to 1) nor all plainly percentages (above 1, up to "
        "100). Log them as shares."
    )


def _whole(count: float, name: str) -> int:
    if not count.is_integer():
        raise InputError(
            f"{name} is {count:g}, which is no count of rows. Log unweighted counts, or name "
            "recall and specificity in model.metrics."
        )
    return int(count)


def _swapped(validation: Validation) -> Validation:
    return replace(
        validation,
        recall=validation.specificity,
        specificity=validation.recall,
        positives=validation.negatives,
        negatives=validation.positives,
        # `predict` gives a tie to the label that sorts first, which is now the positive one.
        cutoff=Cutoff(validation.cutoff.threshold),
    )


def _has_text_columns(run: Run | None, chosen: MetricSet) -> bool:
    """The schema does not say which column held the labels, but may show that none held text."""
    inputs = run.inputs.dataset_inputs if run and run.inputs else []
    digest = chosen.dataset and chosen.dataset.digest
    schemas = [i.dataset.schema for i in inputs if digest in (None, i.dataset.digest)]
    kinds = ('"string"', '"str\\"', '"object\\"', '"any"')  # a tensor's schema is JSON in JSON
    return not schemas or any(not s or any(kind in s for kind in kinds) for s in schemas)


def _positive_class(chosen: MetricSet, model: Model) -> str:
    if chosen.evaluated:
        which = "first" if model.swap_classes else "last"
        return f"the label that sorts {which}, unless the evaluation was given a pos_label"
    return f"the class that the metrics treat as {'negative' if model.swap_classes else 'positive'}"
