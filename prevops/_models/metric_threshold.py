"""The threshold at which logged metrics were measured. They hold at no other."""

import math
from contextlib import suppress

from mlflow.entities import Run

from prevops._base import ConfigError
from prevops._config import Model
from prevops._models.metric_sets import MetricSet, read_name
from prevops._models.model_uri import Located


def settle_threshold(
    chosen: MetricSet, found: Located, run: Run | None, model: Model
) -> tuple[float | None, str]:
    """The threshold, or None where nothing states it, and a note if it is in any doubt."""
    logged = _logged_thresholds(chosen, found, run)
    listed = ", ".join(f"{key} = {value:g}" for key, value in logged.items())
    values = set(logged.values())
    if model.threshold is None:
        if values <= {0.5}:
            return (0.5 if values and not chosen.evaluated else None), ""
        # MLflow's evaluation calls `predict`, which may know nothing of a logged threshold.
        if len(values) > 1 or chosen.evaluated or model.swap_classes:
            raise ConfigError(
                f"{found.label} logged {listed}, but not the threshold at which its metrics flag "
                "the class that you monitor. Set model.threshold to that; it is 0.5 if they come "
                "from scikit-learn's predict."
            )
        return values.pop(), ""

    wanted = model.threshold
    if model.swap_classes:
        values |= {1 - value for value in values}
    if any(math.isclose(wanted, value, rel_tol=1e-3) for value in values) and not chosen.evaluated:
        return wanted, ""
    if chosen.evaluated:
        if wanted == 0.5 and values <= {0.5}:
            return wanted, ""
        doubt = "MLflow's evaluation measured them on the model's own predictions"
        plain_predict = run is not None and _scored_by_sklearn(chosen, run)
        contradicted = plain_predict and wanted not in {0.5, *values}
        doubt += ", and scikit-learn predicts at 0.5" if contradicted else ""
    elif logged:
        doubt, contradicted = f"it logged {listed}", True
    else:
        return wanted, ""

    problem = f"model.threshold is {wanted:g}, but the metrics of {found.label} may not hold there"
    if contradicted and not model.metrics:
        raise ConfigError(
            f"{problem}: {doubt}. Remove the setting, or log the scores with "
            f"prevops.log_validation, which serves any threshold. If they were measured at "
            f"{wanted:g} after all, say so by naming them: metrics: {chosen.names()}"
        )
    return wanted, f"{problem}: {doubt}. Estimates are right only if they were measured there."


def _scored_by_sklearn(chosen: MetricSet, run: Run) -> bool:
    """The evaluation logs `score` only for a scikit-learn model."""
    tp = next(key for key, measure in chosen.measures.items() if measure == "tp")
    return tp.replace("true_positives", "score") in run.data.metrics


def _logged_thresholds(chosen: MetricSet, found: Located, run: Run | None) -> dict[str, float]:
    logged: dict[str, str | float] = {}
    for each in filter(None, [found.run, run]):
        logged |= each.data.params | each.data.metrics
    if found.logged:
        logged |= found.logged.params or {}
    logged |= {key: history[-1].value for key, history in chosen.histories.items()}

    own, general = {}, {}
    for key, value in logged.items():
        name = read_name(key)
        with suppress(ValueError):  # a feature selector's threshold may be "median"
            if name and name.measure == "threshold" and 0 < float(value) < 1:
                if name.qualifier and name.qualifier == chosen.qualifier:
                    own[key] = float(value)
                elif name.usual:
                    general[key] = float(value)
    return own or general
