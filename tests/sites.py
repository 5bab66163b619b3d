"""A folder with a config and scored batches, beside a real MLflow that holds a model."""

import json
import os
import time
import uuid
from datetime import date, timedelta

import mlflow
import numpy as np
import pandas as pd
from mlflow import MlflowClient

import prevops
from prevops._models import artifact_folder

NORMAL, HIGH = 0.05, 0.25
LIMITS = {"limits": [0.01, 0.12], "baseline_batches": 0}


def scored(rate, rows=2000, seed=0, separation=3.0):
    """Scores that are calibrated for a base rate of one half, and their true labels."""
    random = np.random.default_rng(seed)
    labels = np.arange(rows) < round(rate * rows)
    logits = separation * (random.normal(size=rows) + separation * (labels - 0.5))
    return pd.DataFrame({"id": np.arange(rows), "score": 1 / (1 + np.exp(-logits)), "y": labels})


def register(uri, name, *, metrics=None, held_out=None, separation=3.0):
    """A new version of the model, which becomes the champion."""
    client = MlflowClient(uri, uri)
    experiment = f"training-{uuid.uuid4().hex}"
    experiment_id = client.create_experiment(experiment, artifact_folder(client, experiment))
    mlflow.set_tracking_uri(uri)
    try:
        with mlflow.start_run(experiment_id=experiment_id) as run:
            if metrics:
                mlflow.log_metrics(metrics)
            else:
                if held_out is None:
                    held_out = scored(0.3, 20_000, seed=99, separation=separation)
                prevops.log_validation(held_out["y"], held_out["score"], threshold=0.5)
    finally:
        mlflow.set_tracking_uri(None)
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    version = client.create_model_version(name, f"{run.info.artifact_uri}/model", run.info.run_id)
    client.set_registered_model_alias(name, "champion", version.version)


def day(number):
    return str(date(2026, 3, 1) + timedelta(days=number))


def settled(path):
    """Backdate the file, since a fresh one that is unusually small would wait."""
    os.utime(path, ns=(time.time_ns() - 86_400 * 10**9,) * 2)
    return path


class Site:
    def __init__(self, folder, uri, **settings):
        self.folder, self.uri = folder, uri
        self.config = folder / "prevops.yaml"
        self.settings = {
            "name": f"monitor-{uuid.uuid4().hex[:8]}",
            "model": {"uri": "models:/fraud@champion"},
            "source": {"path": "scored/{batch}.parquet", "score": "score"},
            "mlflow": {"tracking_uri": uri},
            "drift": LIMITS,
            "slack": {"webhook_env": "SLACK_WEBHOOK_URL"},
            "report": {"keep": 0},
        }
        self.configure(**settings)
        (folder / "scored").mkdir()

    def configure(self, **settings):
        self.settings |= settings
        self.config.write_text(json.dumps(self.settings))

    def path(self, number):
        return self.folder / "scored" / f"{day(number)}.parquet"

    def write(self, number, frame=NORMAL, **options):
        if not isinstance(frame, pd.DataFrame):
            frame = scored(frame, **{"seed": number} | options)
        frame.to_parquet(draft := self.folder / "draft", index=False)
        settled(draft).replace(self.path(number))
        return frame

    def spoil(self, number, content=b"PAR1"):
        self.path(number).write_bytes(content)
        settled(self.path(number))

    def arrive(self, *rates, **options):
        """Write the next batches."""
        start = len(list(self.folder.glob("scored/*")))
        for number, rate in enumerate(rates, start):
            self.write(number, rate, **options)

    def step(self, *rates, **options):
        self.arrive(*rates, **options)
        return self.run()

    def run(self):
        return prevops.run(self.config)

    def history(self):
        return prevops.history(self.config)

    @property
    def client(self):
        return MlflowClient(self.uri, self.uri)

    @property
    def experiment(self):
        return self.client.get_experiment_by_name(self.settings["name"])

    def runs(self, role):
        runs = self.client.search_runs([self.experiment.experiment_id])
        return [run for run in runs if run.data.tags.get("prevops.role") == role]

    def line(self, metric="adjusted_prevalence"):
        (timeline,) = self.runs("timeline")
        points = self.client.get_metric_history(timeline.info.run_id, metric)
        return sorted(points, key=lambda point: point.step)

    def assert_whole(self):
        """One run for each batch, one ledger, and one timeline with one point for each batch."""
        history = self.history()
        whole = history[history["segment"].isna()]
        runs = self.runs("batch")
        assert sorted(run.info.run_name for run in runs) == sorted(set(whole["batch"]))
        assert len(whole) == len(runs)
        assert len([run for run in self.runs("ledger") if run.info.run_name == "ledger"]) == 1
        assert {run.info.status for run in runs + self.runs("timeline")} == {"FINISHED"}
        value = {run.info.run_name: run.data.metrics.get("adjusted_prevalence") for run in runs}
        valid = whole[whole["status"] != "invalid"]
        expected = [(step, value[batch]) for step, batch in enumerate(valid["batch"])]
        assert [(point.step, point.value) for point in self.line()] == expected
        return whole
