"""From a model URI to the records that MLflow holds of that model."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from prevops._base import ConfigError, InvalidBatch, PrevopsError
from prevops._config import scrub

_REGISTERED = re.compile(r"models:/([^/]+)([@/])([^/@]+)/?")
_LOGGED = re.compile(r"models:/(m-\w+)/?")
_RUN = re.compile(r"runs:/([\w-]+)/?(.*?)/?")
_MODEL_FOLDER = re.compile(r".*/models/(m-[0-9a-f]{32})/artifacts/?")
_MAX_COPIES = 20


@dataclass(frozen=True, kw_only=True)
class Located:
    """One model. It has a run, a logged model or both."""

    uri: str
    label: str
    page: str
    run: Run | None
    logged: LoggedModel | None = None
    name: str | None = None
    version: str | None = None

    @property
    def model_steps(self) -> dict[str, int]:
        """The step at which the run logged each of its models."""
        outputs = self.run.outputs.model_outputs if self.run and self.run.outputs else []
        return {output.model_id: output.step for output in outputs}


def locate(client: MlflowClient, uri: str, version: str | None = None) -> Located:
    """Find the model at `uri`, or the given version of the same registered model."""
    registered = _REGISTERED.fullmatch(uri)
    if version is not None and not registered:
        raise ConfigError(
            f"model.uri: {scrub(uri)!r} is not a registered model, so source.model_version cannot "
            "name its versions. Write models:/NAME@ALIAS."
        )
    with _existing(client, ConfigError, f"model.uri: {scrub(uri)} was not found", "Check it"):
        if registered and version is not None:
            return _of_version(client, _batch_version(client, registered[1], version))
        if registered:
            return _of_version(client, _registered_version(client, *registered.groups()))
        if match := _LOGGED.fullmatch(uri):
            return _of_logged_model(client, match[1])
        if match := _RUN.fullmatch(uri):
            return _of_run(client, *match.groups())
    raise ConfigError(
        f"model.uri: {scrub(uri)!r} is not an MLflow model. Write models:/NAME@ALIAS, "
        "models:/NAME/VERSION, models:/MODEL_ID or runs:/RUN_ID."
    )


@contextmanager
def _existing(
    client: MlflowClient, kind: type[PrevopsError], what: str, fix: str
) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        # A missing alias is reported as an invalid parameter.
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
        reason = scrub(error.message).removeprefix(f"{error.error_code}: ").rstrip(".")
        where = f"the tracking URI, {scrub(client.tracking_uri)}, is right"
        raise kind(f"{what} ({reason}). {fix}, and that {where}.") from None


def _batch_version(client: MlflowClient, name: str, version: str) -> ModelVersion:
    client.get_registered_model(name)  # a wrong name is the config's fault, not the batch's
    what = f"source.model_version: {version[:60]!r} is not a version of {name}"
    number = re.fullmatch(r"[vV]?0*([0-9]{1,9})(?:\.0)?", version.strip())
    if not number:
        raise InvalidBatch(f"{what}. The column must hold version numbers, such as 3.")
    with _existing(client, InvalidBatch, what, "Check that it is registered"):
        return client.get_model_version(name, number[1])


def _registered_version(client: MlflowClient, name: str, mark: str, which: str) -> ModelVersion:
    if mark == "@" and which.lower() != "latest":
        return client.get_model_version_by_alias(name, which)
    if which.isdecimal():
        return client.get_model_version(name, which)
    newest_per_stage = client.get_registered_model(name).latest_versions or []
    versions = [v for v in newest_per_stage if which.lower() in ("latest", v.current_stage.lower())]
    if not versions:
        raise ConfigError(
            f"model.uri: {name} has no version or stage {which!r}. "
            f"For an alias, write models:/{name}@{which}."
        )
    return max(versions, key=lambda version: int(version.version))


def _of_version(client: MlflowClient, version: ModelVersion) -> Located:
    name, number = version.name, str(version.version)
    # `model_id` comes back empty, so the source is the only way to the logged model.
    for _ in range(_MAX_COPIES):
        if not (copied := _REGISTERED.fullmatch(source := version.source or "")):
            break
        version = _registered_version(client, *copied.groups())

    if match := _LOGGED.fullmatch(source) or _MODEL_FOLDER.fullmatch(source):
        found = _of_logged_model(client, match[1], version.run_id)
    elif match := _RUN.fullmatch(source):
        found = _of_run(client, *match.groups())
    elif version.run_id:
        found = _of_run(client, version.run_id, "")
    else:
        raise ConfigError(
            f"model.uri: {name} v{number} was registered from files, with no run, so it has no "
            "metrics. Point model.uri at the run that validated it: runs:/RUN_ID."
        )
    return replace(
        found,
        uri=f"models:/{name}/{number}",
        label=f"{name} v{number}",
        page=f"#/models/{quote(name, safe='')}/versions/{number}",
        name=name,
        version=number,
    )


def _of_logged_model(client: MlflowClient, model_id: str, run_id: str | None = None) -> Located:
    logged = client.get_logged_model(model_id)
    run_id = logged.source_run_id or run_id
    return Located(
        uri=f"models:/{model_id}",
        label=f"{logged.name} ({model_id[:10]})",
        page=f"#/experiments/{logged.experiment_id}/models/{model_id}",
        run=client.get_run(run_id) if run_id else None,
        logged=logged,
    )


def _of_run(client: MlflowClient, run_id: str, model_name: str) -> Located:
    run = client.get_run(run_id)
    found = Located(
        uri=f"runs:/{run_id}/{model_name}".rstrip("/"),
        label=f"run {run.info.run_name} ({run_id[:8]})",
        page=f"#/experiments/{run.info.experiment_id}/runs/{run_id}",
        run=run,
    )
    steps = found.model_steps
    if not model_name and len(steps) > 1:
        return found
    models = [model for model in run_models(client, run) if model.model_id in steps]
    named = [model for model in models if model_name in ("", model.name)]
    if models and not named:
        raise ConfigError(
            f"model.uri: run {run_id} has no model named {model_name!r}. It has "
            f"{', '.join(sorted({model.name for model in models}))}."
        )
    # Of models with one name, MLflow loads the one at the last step.
    named.sort(key=lambda model: (steps[model.model_id], model.creation_timestamp))
    return replace(found, logged=named[-1] if named else None)


def run_models(client: MlflowClient, run: Run) -> list[LoggedModel]:
    """The models that a run logged or evaluated, except those deleted since."""
    links: list[Any] = [
        *(run.outputs.model_outputs if run.outputs else []),
        *(run.inputs.model_inputs if run.inputs else []),
    ]
    models = []
    for model_id in dict.fromkeys(link.model_id for link in links):
        try:
            models.append(client.get_logged_model(model_id))
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
    return models
