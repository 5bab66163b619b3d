"""Runs in QuaPy's own environment: `quapy_runner.py DRAWS.npz ESTIMATES.npz`."""

import sys
import warnings
from typing import Any

import numpy as np
from quapy.method.aggregative import ACC, EMQ, PACC, DyS, KDEyML
from sklearn.base import BaseEstimator, ClassifierMixin


class GivenScores(ClassifierMixin, BaseEstimator):
    """A classifier whose one feature is its score, so that QuaPy sees what prevops sees."""

    def fit(self, scores: Any = None, labels: Any = None) -> "GivenScores":
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, scores: Any) -> Any:
        scores = np.clip(scores, 1e-6, 1 - 1e-6)  # BCTS answers NaN to a score of exactly 0 or 1
        return np.hstack([1 - scores, scores])

    def predict(self, scores: Any) -> Any:
        return (scores[:, 0] >= 0.5).astype(int)


def quantifiers(scores: Any, labels: Any, training_rate: float) -> dict[str, Any]:
    given = {"classifier": GivenScores().fit(), "fit_classifier": False}
    on_validation = {**given, "val_split": (scores, labels)}
    methods = {
        "ACC": ACC(**on_validation),
        "PACC": PACC(**on_validation),
        "DyS": DyS(**on_validation),
        "KDEyML": KDEyML(**on_validation),
        "EMQ with BCTS": EMQ.EMQ_BCTS(**on_validation, on_calib_error="backup"),
        "EMQ": EMQ(**given),
    }
    for method in methods.values():
        method.fit(scores, labels)
    # Had QuaPy trained the model, EMQ would know this. It would otherwise take validation's rate.
    methods["EMQ"].train_prevalence = np.array([1 - training_rate, training_rate])
    return methods


def main(draws_path: str, estimates_path: str) -> None:
    warnings.simplefilter("ignore")
    draws = dict(np.load(draws_path))
    estimates: dict[str, list[list[float]]] = {}
    for scores, labels, batches in zip(
        draws["scores"], draws["labels"], draws["batches"], strict=True
    ):
        methods = quantifiers(scores[:, None], labels.astype(int), float(draws["training_rate"]))
        for name, method in methods.items():
            rates = [method.predict(batch[:, None])[1] for batch in batches]
            estimates.setdefault(name, []).append(rates)
    np.savez(estimates_path, allow_pickle=False, **estimates)


if __name__ == "__main__":
    main(*sys.argv[1:])
