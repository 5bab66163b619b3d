"""Simulated card payments, a model trained on a downsample of them, and its daily batches."""

from datetime import date, timedelta
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import sklearn
from sklearn.linear_model import LogisticRegression

from prevops._models import artifact_folder, connect, log_validation

NAME = "card-fraud"
FIRST_DAY, DAYS, ROWS = date(2026, 3, 1), 45, 20_000
CHANGE_DAY, ATTACKED = 35, "BR"
LABELLED_DAYS = 20  # the first so many days are old enough for their labels to be in
_COUNTRIES = {"US": 0.4, "DE": 0.25, "BR": 0.2, "JP": 0.15}  # shares of the rows
_NORMAL_RATE, _ATTACK_RATE = 0.03, 0.12
_FEATURES = ["log_amount", "velocity", "distance"]


def _payments(seed: int, rows: int, attack: bool = False) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    country = random.choice(list(_COUNTRIES), rows, p=list(_COUNTRIES.values()))
    rate = np.where(attack & (country == ATTACKED), _ATTACK_RATE, _NORMAL_RATE)
    fraud = random.random(rows) < rate
    features = random.normal(size=(rows, 3)) + np.outer(fraud, [1.2, 1.6, 1.4])
    payments = pd.DataFrame(features, columns=_FEATURES)
    amount = np.exp(3.5 + payments["log_amount"]).round(2)
    return payments.assign(amount=amount, country=country, fraud=fraud)


def train() -> LogisticRegression:
    """Fraud is rare, so, as teams do, train on as many honest payments as frauds."""
    payments = _payments(1000, 100_000)
    balanced = payments.groupby("fraud").head(int(payments["fraud"].sum()))
    return LogisticRegression().fit(balanced[_FEATURES], balanced["fraud"])


def register_model(folder: Path, model: LogisticRegression) -> None:
    uri = f"sqlite:///{folder / 'mlflow.db'}"
    client = connect(uri, create=True)
    mlflow.set_tracking_uri(uri)
    experiment = client.create_experiment("training", artifact_folder(client, "training"))
    held_out = _payments(1001, 150_000)
    with mlflow.start_run(experiment_id=experiment):
        scores = model.predict_proba(held_out[_FEATURES])[:, 1]
        log_validation(held_out["fraud"], scores, threshold=0.5)
        requirements = [f"scikit-learn=={sklearn.__version__}"]  # inferring them is slow
        logged = mlflow.sklearn.log_model(model, name="model", pip_requirements=requirements)
    client.create_registered_model(NAME)
    version = client.create_model_version(NAME, logged.model_uri, logged.run_id)
    client.set_registered_model_alias(NAME, "champion", version.version)


def write_batches(folder: Path, model: LogisticRegression) -> dict[str, float]:
    """Returns each batch's true rate, which the monitor sees only where labels arrive."""
    (folder / "scored").mkdir()
    truth, labels = {}, []
    for day in range(DAYS):
        batch = str(FIRST_DAY + timedelta(days=day))
        payments = _payments(day, ROWS, attack=day >= CHANGE_DAY)
        payments["id"] = day * ROWS + np.arange(ROWS)
        payments["fraud_score"] = model.predict_proba(payments[_FEATURES])[:, 1]
        scored = payments[["id", "country", "amount", "fraud_score"]]
        scored.to_parquet(folder / "scored" / f"{batch}.parquet", index=False)
        if day < LABELLED_DAYS:
            labels.append(payments[["id"]].assign(label=payments["fraud"].astype(int)))
        truth[batch] = float(payments["fraud"].mean())
    pd.concat(labels).to_parquet(folder / "labels.parquet.later", index=False)
    return truth
