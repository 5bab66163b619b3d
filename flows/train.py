"""Train a classifier, log its validation results, and register it as card-fraud@champion.

    python flows/train.py

It writes to MLFLOW_TRACKING_URI, or else to mlflow.db in the current folder. Put your own data
and model in place of these: the call to `prevops.log_validation` is all that prevops needs.
"""

import mlflow
import sklearn
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import prevops

NAME, ALIAS = "card-fraud", "champion"


def train() -> prevops.Validation:
    features, labels = make_classification(20_000, n_informative=6, weights=[0.9], random_state=0)
    x_train, x_val, y_train, y_val = train_test_split(
        features, labels, stratify=labels, random_state=0
    )
    model = LogisticRegression(class_weight="balanced").fit(x_train, y_train)

    mlflow.set_experiment(f"{NAME}-training")
    with mlflow.start_run():
        validation = prevops.log_validation(y_val, model.predict_proba(x_val)[:, 1], threshold=0.5)
        logged = mlflow.sklearn.log_model(
            model,
            name="model",
            registered_model_name=NAME,
            pip_requirements=[f"scikit-learn=={sklearn.__version__}"],  # inferring them is slow
        )
    mlflow.MlflowClient().set_registered_model_alias(NAME, ALIAS, logged.registered_model_version)
    return validation


if __name__ == "__main__":
    print(f"models:/{NAME}@{ALIAS}: {train()}")
