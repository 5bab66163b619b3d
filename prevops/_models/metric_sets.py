"""What a metric's name says, and the sets of metrics that could be a model's validation results."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from mlflow import MlflowClient
from mlflow.entities import Metric

from prevops._config import Metrics
from prevops._models.model_uri import Located, run_models

_SPELLINGS = {
    "recall": r"recall(?:_score)?|sensitivity(?:_score)?|sens|tpr|true_?positive_?rate",
    "specificity": r"specificity(?:_score)?|spec|tnr|true_?negative_?rate",
    "fpr": r"fpr|false_?positive_?rate",
    "fnr": r"fnr|false_?negative_?rate",
    "tp": r"tp|true_?positives?",
    "fn": r"fn|false_?negatives?",
    "tn": r"tn|true_?negatives?",
    "fp": r"fp|false_?positives?",
    "positives": r"positives|(?:n|num)_pos(?:itives?)?",
    "negatives": r"negatives|(?:n|num)_neg(?:atives?)?",
    "threshold": r"(?:decision_|classification_|probability_|score_)?(?:threshold|cut_?off)",
}
_MEASURE = re.compile(
    # MLflow's evaluation joins its prefix to the counts with no separator.
    r"(?:(?<![^_])|(?=(?:true|false)_))(?:"
    + "|".join(f"(?P<{measure}>{spelling})" for measure, spelling in _SPELLINGS.items())
    + r")(?![^_])"
)
_HELD_OUT = {"val", "valid", "validation", "test", "eval", "evaluation", "holdout", "dev", "oof"}
_NEUTRAL = {"metric", "metrics", "binary", "final", "best", "optimal", "cv", "pct", "percent"}
_TRAINING = {"train", "training", "trainset", "trn"}
COUNTS = ("tp", "fn", "tn", "fp")


@dataclass(frozen=True)
class Name:
    """`val_tpr` measures recall, and is qualified by `val`."""

    measure: str
    qualifier: tuple[str, ...]

    @property
    def held_out(self) -> bool:
        return bool(_HELD_OUT.intersection(self.qualifier))

    @property
    def usual(self) -> bool:
        """False for `recall_macro`, `baseline_recall` and autolog's `recall_score_X_val`."""
        return _HELD_OUT.union(_NEUTRAL).issuperset(self.qualifier)


def read_name(key: str) -> Name | None:
    plain = "_".join(_words(key))
    match = _MEASURE.search(plain)
    if not match or not match.lastgroup:
        return None
    return Name(match.lastgroup, _words(f"{plain[: match.start()]}_{plain[match.end() :]}"))


def about_training(text: str) -> bool:
    """Whether a metric's or a data set's name says that the model was trained on those rows."""
    name = read_name(text)
    return bool(_TRAINING.intersection(name.qualifier if name else _words(text)))


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text).lower()))


@dataclass(frozen=True)
class Dataset:
    name: str
    digest: str

    def __str__(self) -> str:
        return f"data set {self.name!r} (digest {self.digest})"


@dataclass(frozen=True)
class MetricSet:
    """Metrics that were measured on the same rows. Each history is in the order of its steps."""

    histories: Mapping[str, list[Metric]]  # by key
    measures: Mapping[str, str]  # what each key measures
    dataset: Dataset | None
    qualifier: tuple[str, ...] = ()
    usual: bool = True
    held_out: bool = False
    evaluated: bool = False  # by mlflow.models.evaluate

    @property
    def has_counts(self) -> bool:
        return set(COUNTS) <= set(self.measures.values())

    @property
    def has_rates(self) -> bool:
        measured = set(self.measures.values())
        return bool(measured & {"recall", "fnr"} and measured & {"specificity", "fpr"})

    @property
    def complete(self) -> bool:
        return self.has_counts or self.has_rates

    def names(self, *measures: str) -> str:
        """The `metrics` setting that picks these measures, or by default this whole set."""
        keys = {measure: key for key, measure in reversed(list(self.measures.items()))}
        if not measures and self.has_counts:
            measures = COUNTS
        elif not measures:
            measures = self.rate_measures()
        return "{" + ", ".join(f"{measure}: {keys[measure]}" for measure in measures) + "}"

    def rate_measures(self) -> tuple[str, ...]:
        measured = set(self.measures.values())
        sizes = ("positives", "negatives") if {"positives", "negatives"} <= measured else ()
        return (
            "recall" if "recall" in measured else "fnr",
            "specificity" if "specificity" in measured else "fpr",
            *sizes,
        )


def find_sets(client: MlflowClient, found: Located, names: Metrics | None) -> list[MetricSet]:
    """Every set, complete or not, except those about training data."""
    named = {key: measure for measure, key in names or () if key}

    def wanted(key: str) -> bool:
        return key in named or key.endswith("example_count") or read_name(key) is not None

    per_dataset: dict[Dataset | None, dict[str, list[Metric]]] = defaultdict(dict)
    for metric in sorted(_readings(client, found, wanted), key=lambda m: (m.step, m.timestamp)):
        if not about_training(metric.key) and not about_training(metric.dataset_name or ""):
            name, digest = metric.dataset_name, metric.dataset_digest or ""
            dataset = Dataset(name, digest) if name else None
            per_dataset[dataset].setdefault(metric.key, []).append(metric)
    return [
        metric_set
        for dataset, histories in per_dataset.items()
        for metric_set in _sets(histories, dataset, named)
    ]


def _sets(
    histories: dict[str, list[Metric]], dataset: Dataset | None, named: dict[str, str]
) -> list[MetricSet]:
    # Only MLflow's evaluation logs example_count, and it does so under the same prefix.
    evaluations = [key.removesuffix("example_count") for key in histories if "example_count" in key]

    def evaluated(measures: dict[str, str]) -> bool:
        return any(f"{prefix}true_positives" in measures for prefix in evaluations)

    if named:
        if not named.keys() <= histories.keys():
            return []
        chosen = {key: histories[key] for key in named}
        return [MetricSet(chosen, named, dataset, evaluated=evaluated(named))]

    groups: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    names = {key: name for key in sorted(histories) if (name := read_name(key))}
    for key, name in names.items():
        groups[name.qualifier][key] = name.measure
    return [
        MetricSet(
            {key: histories[key] for key in measures},
            measures,
            dataset,
            qualifier,
            usual=evaluated(measures) or all(names[key].usual for key in measures),
            held_out=all(names[key].held_out for key in measures),
            evaluated=evaluated(measures),
        )
        for qualifier, measures in groups.items()
    ]


def _readings(client: MlflowClient, found: Located, wanted: Callable[[str], bool]) -> list[Metric]:
    """The model's metrics and its run's, less those of the run's other models.

    A run's history has every value but no data set or model. A logged model's metrics have both,
    but MLflow also gives a model, unnamed, whatever its run had logged at that step.
    """
    run, logged = found.run, found.logged
    models = run_models(client, run) if run else []
    if logged:
        own = logged.metrics or []
        others = [m for x in models if x.model_id != logged.model_id for m in x.metrics or []]
    else:
        own, others = [metric for model in models for metric in model.metrics or []], []
    if run and found.uri == f"runs:/{run.info.run_id}":
        own = [metric for metric in own if metric.run_id == run.info.run_id]
    history = [
        Metric(m.key, m.value, m.timestamp, m.step, run_id=run.info.run_id)
        for run in filter(None, [run])
        for key in filter(wanted, run.data.metrics)
        for m in client.get_metric_history(run.info.run_id, key)
    ]

    def identity(metric: Metric) -> tuple[str, int, float]:
        return metric.key, metric.step, metric.value

    own_step = found.model_steps.get(logged.model_id) if logged else None
    claimed = {identity(m) for m in own + others if m.dataset_name}
    claimed |= {identity(m) for m in others if m.step == own_step} - set(map(identity, own))
    return [
        metric
        for metric in own + history
        if wanted(metric.key) and (metric.dataset_name or identity(metric) not in claimed)
    ]
