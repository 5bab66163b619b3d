"""Read a config file, and say what is wrong with it in the user's terms."""

import difflib
import os
import re
from pathlib import Path
from typing import Any, get_args

import charset_normalizer
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, ScalarEvent

from prevops._base import ConfigError
from prevops._config.monitor import Config
from prevops._config.secrets import scrub

MAX_BYTES = 100_000
MAX_VALUE = 2_000  # characters
MAX_DEPTH = 10
_SHOWN = 20  # problems
_PASTED_SPACE = re.compile(r"(?:^|(?<=[:,-]))[ \xa0]+", re.MULTILINE)  # web pages use no-break ones
_NULLS = ("", "null", "~")


def load_config(path: str | os.PathLike[str]) -> Config:
    """The checked config, with absolute paths and with its tracking URI settled."""
    file = Path(path).expanduser().absolute()
    document = _parse(file)
    try:
        config = Config.model_validate(document, context={"folder": file.parent})
    except ValidationError as error:
        problems = dict.fromkeys(_explain(problem) for problem in error.errors()[:_SHOWN])
        raise ConfigError(scrub("\n".join(f"{path}: {line}" for line in problems))) from None
    uri = (
        config.mlflow.tracking_uri
        or os.environ.get("MLFLOW_TRACKING_URI")
        or f"sqlite:///{file.parent / 'mlflow.db'}"
    )
    mlflow = config.mlflow.model_copy(update={"tracking_uri": uri})
    return config.model_copy(update={"mlflow": mlflow})


def _parse(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}. `prevops init` writes a config.") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{file}: a config may hold {MAX_BYTES:,} bytes, and this holds more.")
    text = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    yaml = _PASTED_SPACE.sub(_spaces, str(text))
    try:
        _check_size(file, yaml)
        # The base loader leaves every value as text, so a column named 007 or 1.10 keeps its name.
        document = YAML(typ="base", pure=True).load(yaml)
        return _without_nulls(document) if isinstance(document, dict) else _no_settings(file)
    except MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        problem = str(error.problem).split(" with value ")[0]
        raise ConfigError(
            f"{file}, line {error.problem_mark.line + 1}: {scrub(problem)}. Indent with spaces, "
            "and put quotes around a value that holds {, * or a colon."
        ) from None
    except (YAMLError, TypeError, ValueError, AssertionError):
        return _no_settings(file)


def _check_size(file: Path, yaml: str) -> None:
    """Measure the document as if its aliases were written out, without building it."""
    size = 0
    opened: list[tuple[str | None, int]] = []  # each collection's anchor, and the size before it
    anchored: dict[str | None, int] = {}
    for event in YAML(typ="base", pure=True).parse(yaml):
        length = len(event.value) if isinstance(event, ScalarEvent) else 0
        if isinstance(event, ScalarEvent):
            anchored[event.anchor] = length + 1
            size += length + 1
        elif isinstance(event, AliasEvent):
            size += anchored.get(event.anchor, 0)
        elif isinstance(event, CollectionStartEvent):
            anchored[event.anchor] = MAX_BYTES  # an alias inside its own anchor has no end
            opened.append((event.anchor, size))
            size += 1
        elif isinstance(event, CollectionEndEvent):
            anchor, before = opened.pop()
            anchored[anchor] = size - before
        for is_past, limit in (
            (size > MAX_BYTES, f"hold {MAX_BYTES:,} characters with its aliases written out"),
            (len(opened) > MAX_DEPTH, f"nest {MAX_DEPTH} levels"),
            (length > MAX_VALUE, f"hold values of {MAX_VALUE:,} characters"),
        ):
            if is_past:
                line = event.start_mark.line + 1
                raise ConfigError(f"{file}, line {line}: a config may {limit}, and no more.")


def _spaces(blank: re.Match[str]) -> str:
    return " " * len(blank[0])


def _no_settings(file: Path) -> dict[str, Any]:
    raise ConfigError(f"{file}: expected YAML with the keys name, model and source.")


def _without_nulls(mapping: dict[str, Any], depth: int = 3) -> dict[str, Any]:
    """A key with nothing after it means its default."""
    return {
        key: _without_nulls(value, depth - 1) if depth and isinstance(value, dict) else value
        for key, value in mapping.items()
        if value not in _NULLS
    }


def _explain(problem: ErrorDetails) -> str:
    section: type[BaseModel] | None = Config
    keys: list[str] = []
    known: list[str] = []
    for key in map(str, problem["loc"]):
        if section is None:
            break  # what follows names a list's item or a union's member
        keys.append(key)
        known = keys_of(section)
        section = section_of(section, key)
    place = ".".join(keys)
    if problem["type"] == "extra_forbidden":
        nearest = difflib.get_close_matches(keys[-1].lower(), known, n=1, cutoff=0.5)
        fix = f"Did you mean {nearest[0]}?" if nearest else f"The keys are {', '.join(known)}."
        return f"{place} is not a setting. {fix}"
    if problem["type"] == "missing":
        return f"{place} is missing."
    if problem["type"] == "model_type" and section:
        return f"{place} takes indented keys: {', '.join(keys_of(section))}."
    reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
    found = problem["input"]
    may_be_secret = place.endswith(("_env", "_block", "url", "uri"))
    if isinstance(found, str) and not may_be_secret:
        return f"{place} is {found[:80]!r}: {reason}."
    return f"{place}: {reason}." if place else f"{reason}."


def section_of(section: type[BaseModel], key: str) -> type[BaseModel] | None:
    field = section.model_fields.get(key)
    kinds = (field.annotation, *get_args(field.annotation)) if field else ()
    return next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None)


def keys_of(section: type[BaseModel]) -> list[str]:
    return [name for name in section.model_fields if name not in ("class_scores", "classes")]
