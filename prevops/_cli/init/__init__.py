"""`prevops init`: a config from a model and one of the batches that it scored."""

import os
import shlex
from argparse import Namespace
from pathlib import Path

import pyarrow as pa

from prevops._base import ConfigError, InvalidBatch
from prevops._cli.init.sample import propose_classes, propose_columns, propose_path
from prevops._cli.init.text import Proposal, config_text
from prevops._cli.output import say
from prevops._config import Model, scrub
from prevops._models import ResolvedModel, answering, connect, locate, resolve_model, sqlite_file
from prevops._reports import percent
from prevops._sources import Projection, is_remote, loads, normal_path, single_file

_LOOKED_AT = 20_000  # rows


def init_command(args: Namespace) -> int:
    output = Path(args.output).expanduser().absolute()
    if os.path.lexists(output):
        raise _exists(output)
    if scrub(args.sample) != args.sample:
        raise ConfigError("The sample's URL holds a password. Give it in environment variables.")
    sample = normal_path(args.sample)
    rows = _first_rows(sample)

    uri = args.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db"
    client = connect(uri)
    with answering():
        found = locate(client, args.model)
    try:
        resolved = resolve_model(client, Model(uri=args.model))
        model, positive = _model(resolved), resolved.validation.pos_label
        classes = tuple(filter(None, resolved.validation.class_names))
    except ConfigError as error:  # the cure is a setting, so it needs a config to go in
        model, positive, classes = Proposal({}, [str(error)]), None, ()

    source = propose_path(sample) | (
        propose_classes(rows, classes) if classes else propose_columns(rows, positive)
    )
    source.keys["path"] = _from_folder(source.keys["path"], output.parent)
    sections = {
        "model": Proposal({"uri": args.model}) | model,
        "source": source,
        "mlflow": _mlflow(uri, args, output.parent),
    }
    name = args.name or f"{found.name or 'model'}-prevalence"  # not the training experiment's
    _write(output, config_text(name, sections))

    doubts = [f"- {doubt}" for section in sections.values() for doubt in section.doubts]
    say([f"Wrote {args.output}:", *(f"  {key}: {value}" for key, value in source.keys.items())])
    say(["", "Still to settle, marked TODO in the file:", *doubts] if doubts else [])
    say(["", f"Next: prevops check {shlex.quote(args.output)}"])
    return 0


def _first_rows(sample: str) -> pa.Table:
    source, batch = single_file(sample, score="score")
    for load in loads(source, batch, Projection(everything=True)):
        if len(table := load().table):
            return table.slice(0, _LOOKED_AT)
    raise InvalidBatch(f"{sample}: there are no rows. Give a batch that the model has scored.")


def _model(resolved: ResolvedModel) -> Proposal:
    validation = resolved.validation
    if validation.multiclass:
        return Proposal({}, list(resolved.notes))
    remarks = [
        f"{resolved.label} has recall {percent(validation.recall)} and specificity "
        f"{percent(validation.specificity)}. Its positive class is {resolved.positive_class}."
    ]
    doubts = list(resolved.notes)
    if validation.threshold_assumed and not validation.classes:
        doubts.append(
            "No threshold was logged, so scores above 0.5 count as flagged. If the metrics were "
            "measured at another, set model.threshold."
        )
    if validation.is_weighted:
        doubts.append("Validation was weighted, so set source.weight to the column of weights.")
    if validation.base_rate is None:
        doubts.append(
            "Rescaling needs model.base_rate, the share of positives in the training data after "
            "any resampling or weighting. Prevalence is monitored without it."
        )
    return Proposal({}, doubts, remarks)


def _mlflow(uri: str, args: Namespace, folder: Path) -> Proposal:
    if scrub(uri) != uri and args.tracking_uri:
        return Proposal(
            {}, ["The tracking URI holds a password: export it as MLFLOW_TRACKING_URI."]
        )
    if not args.tracking_uri and os.environ.get("MLFLOW_TRACKING_URI"):
        return Proposal({}, remarks=["MLflow is found by MLFLOW_TRACKING_URI."])
    if file := sqlite_file(uri):
        uri = f"sqlite:///{_from_folder(str(file), folder)}"
    return Proposal({"tracking_uri": uri})


def _from_folder(path: str, folder: Path) -> str:
    """Relative to the config where both lie in the project, so that it can be moved whole."""
    place = Path(path)
    in_project = place.is_relative_to(Path.cwd()) and folder.resolve().is_relative_to(Path.cwd())
    if is_remote(path) or not (in_project or place.is_relative_to(folder)):
        return path
    return Path(os.path.relpath(path, folder.resolve() if in_project else folder)).as_posix()


def _write(output: Path, text: str) -> None:
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        if os.path.lexists(output):
            raise _exists(output) from None
        raise ConfigError(f"{output}: {error.strerror}. Choose another --output.") from None


def _exists(output: Path) -> ConfigError:
    return ConfigError(f"{output} exists, and init overwrites nothing. Choose another --output.")
