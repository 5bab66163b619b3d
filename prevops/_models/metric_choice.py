"""Which of a model's metrics are its validation results. Doubt is an error that lists them."""

from difflib import get_close_matches

from mlflow.entities import Metric

from prevops._base import ConfigError
from prevops._config import Model
from prevops._models.metric_sets import MetricSet, about_training, read_name
from prevops._models.model_uri import Located

_LISTED = 12


def choose_set(sets: list[MetricSet], found: Located, model: Model) -> MetricSet:
    complete = [each for each in sets if each.complete]
    if model.dataset and complete:
        matching = [
            each
            for each in complete
            if each.dataset and model.dataset in (each.dataset.name, each.dataset.digest)
        ]
        if not matching:
            problem = f"model.dataset: {found.label} has no results on {model.dataset!r}."
            raise ConfigError(f"{problem} {_choices(complete)}")
        complete = matching
    if not complete:
        raise ConfigError(_nothing_found(found, model))

    usual = [each for each in complete if each.usual]
    if not usual:
        raise ConfigError(
            f"{found.label} has no validation results under the usual names. {_choices(complete)}"
        )
    if len({_content(each) for each in usual}) > 1:
        raise ConfigError(
            f"{found.label} has {len(usual)} sets of results that differ. {_choices(usual)}"
        )

    chosen = usual[0]
    if _has_steps(chosen) and not chosen.held_out and any(each.held_out for each in sets):
        held_out = _some([key for each in sets if each.held_out for key in each.histories])
        raise ConfigError(
            f"{found.label} logged {held_out} on validation data, which is not enough, and "
            f"{_some(list(chosen.histories))} per epoch, probably on training data. "
            f"Log validation recall and specificity. If these are they: {_choices([chosen])}"
        )
    return chosen


def choose_values(chosen: MetricSet, found: Located, model: Model) -> tuple[list[Metric], str]:
    """One value of each metric, and what to say about the step that they are from."""
    step = model.step if model.step is not None else _checkpoint(chosen, found)
    values = [_value(history, step, found) for history in chosen.histories.values()]
    steps = {m.step for m in values if chosen.measures[m.key] != "threshold"}
    if step is None and len(steps) > 1:
        ends = ", ".join(f"{metric.key} at step {metric.step}" for metric in values)
        raise ConfigError(
            f"The metrics of {found.label} end at different steps: {ends}. "
            "Set model.step to the step to read, or to last for the last value of each."
        )
    if step is None and _has_steps(chosen):
        return values, (
            f"The metrics were logged at several steps, and those of the last, {max(steps)}, are "
            "used. Set model.step to the step of the saved model, or to last if this is it."
        )
    return values, ""


def _has_steps(chosen: MetricSet) -> bool:
    return any(history[0].step < history[-1].step for history in chosen.histories.values())


def _checkpoint(chosen: MetricSet, found: Located) -> int | None:
    """The step at which the model was saved, where MLflow was told."""
    steps = found.model_steps
    if not _has_steps(chosen) or not found.logged or not any(steps.values()):
        return None
    if step := steps.get(found.logged.model_id):
        return step
    raise ConfigError(
        f"{found.label} is one of a run's checkpoints, and its step is 0, which is also what "
        "MLflow records when it is not told. Set model.step to the step whose metrics describe it."
    )


def _value(history: list[Metric], step: int | str | None, found: Located) -> Metric:
    first, last = history[0], history[-1]
    if step == "last":
        return last
    once = first.step == last.step  # class sizes, say, beside rates per epoch
    there = [m for m in history if m.step == (last.step if once or step is None else step)]
    if not there:
        raise ConfigError(
            f"{last.key} of {found.label} has no value at step {step}. "
            f"Set model.step to one of its steps, {first.step} to {last.step}, or to last."
        )
    values = list(dict.fromkeys(f"{metric.value:.7g}" for metric in there))
    if len(values) > 1:
        raise ConfigError(
            f"{last.key} of {found.label} has several values at step {there[0].step}: "
            f"{_some(values)}. They may be of several epochs, data sets or models. Point model.uri "
            "at one model, or set model.step to last if the last value is the right one."
        )
    return there[-1]


def _content(each: MetricSet) -> frozenset[tuple[str, float]]:
    return frozenset(
        (each.measures[key], metric.value)
        for key, history in each.histories.items()
        for metric in history
    )


def _choices(sets: list[MetricSet]) -> str:
    lines = []
    for each in sets[:_LISTED]:
        values = ", ".join(f"{key} = {past[-1].value:g}" for key, past in each.histories.items())
        setting = f"metrics: {each.names()}"
        if each.dataset:
            namesakes = [s for s in sets if s.dataset and s.dataset.name == each.dataset.name]
            unique = len({s.dataset for s in namesakes}) == 1
            dataset = f"dataset: {each.dataset.name if unique else each.dataset.digest!r}"
            alone = sum(other.dataset == each.dataset for other in sets) == 1
            setting = dataset if alone and each.usual else f"{dataset} and {setting}"
        lines.append(f"  {setting}\n      for {values}")
    return "\n".join(["Under `model`, set one of:", *lines])


def _nothing_found(found: Located, model: Model) -> str:
    keys = sorted(
        {
            *(found.run.data.metrics if found.run else ()),
            *(metric.key for metric in (found.logged and found.logged.metrics) or ()),
        }
    )
    there = f"Its metrics: {_some(sorted(keys, key=lambda key: not read_name(key))) or 'none'}."
    for measure, key in model.metrics or ():
        if key and about_training(key):
            return (
                f"model.metrics.{measure}: {key!r} was measured on training data, which flatters "
                "the model. Name a metric of held-out data."
            )
        if key and key not in keys:
            close = "".join(f" Did you mean {k!r}?" for k in get_close_matches(key, keys, 1))
            return f"model.metrics.{measure}: {found.label} has no metric {key!r}.{close} {there}"

    lines = [f"{found.label} has no validation results that prevops can use. {there}"]
    if any(map(about_training, keys)):
        lines.append("Metrics of training data are never used: they flatter the model.")
    if any("precision" in key.lower() for key in keys):
        lines.append("Precision moves with prevalence, so it cannot stand in for specificity.")
    if len(found.model_steps) > 1:
        lines.append("Its run logged several models, and one's results are not used for another.")
    lines.append(
        "It takes recall and specificity, or the four confusion counts, on one held-out data set. "
        "Call prevops.log_validation(y_true, y_score) in the model's run, "
        "or name the metrics in model.metrics."
    )
    return " ".join(lines)


def _some(items: list[str]) -> str:
    more = f" and {len(items) - _LISTED} more" if len(items) > _LISTED else ""
    return ", ".join(items[:_LISTED]) + more
