"""Runs in QuaPy's own environment: `quapy_runner.py JOBS.json ESTIMATES.npz`."""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from quapy.method.aggregative import ACC, EMQ, PACC, DyS, KDEyML
from sklearn.base import BaseEstimator, ClassifierMixin


class GivenScores(ClassifierMixin, BaseEstimator):
    """A classifier whose features are its scores, so that QuaPy sees what prevops sees."""

    def fit(self, scores: Any = None, labels: Any = None) -> "GivenScores":
        self.classes_ = np.arange(scores.shape[1])
        return self

    def predict_proba(self, scores: Any) -> Any:
        scores = np.clip(scores, 1e-6, 1 - 1e-6)  # BCTS answers NaN to a score of exactly 0 or 1
        return scores / scores.sum(axis=1, keepdims=True)

    def predict(self, scores: Any) -> Any:
        return (
            scores.shape[1] - 1 - scores[:, ::-1].argmax(axis=1)
        )  # a tie goes to the positive class


def quantifiers(scores: Any, labels: Any, training_rates: list[float]) -> dict[str, Any]:
    given = {"classifier": GivenScores().fit(scores), "fit_classifier": False}
    on_validation = {**given, "val_split": (scores, labels)}
    methods = {
        "ACC": ACC(**on_validation),
        "PACC": PACC(**on_validation),
        "KDEyML": KDEyML(**on_validation),
        "EMQ with BCTS": EMQ.EMQ_BCTS(**on_validation, on_calib_error="backup"),
        "EMQ": EMQ(**given),
    }
    if scores.shape[1] == 2:
        methods["DyS"] = DyS(**on_validation)
    for method in methods.values():
        method.fit(scores, labels)
    # Had QuaPy trained the model, EMQ would know this. It would otherwise take validation's rate.
    methods["EMQ"].train_prevalence = np.array(training_rates)
    return methods


def main(jobs_path: str, estimates_path: str) -> None:
    warnings.simplefilter("ignore")
    estimates: dict[str, list[Any]] = {}
    for job in json.loads(Path(jobs_path).read_text()):
        methods = quantifiers(
            np.array(job["scores"]), np.array(job["labels"]), job["training_rates"]
        )
        batches = [np.array(batch) for batch in job["batches"]]
        for name, method in methods.items():
            estimates.setdefault(name, []).append([method.predict(batch) for batch in batches])
    np.savez(estimates_path, allow_pickle=False, **estimates)


if __name__ == "__main__":
    main(*sys.argv[1:])
