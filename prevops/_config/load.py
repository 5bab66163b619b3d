"""Read a config file, and say what is wrong with it in the user's terms."""

import difflib
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any, get_args

import charset_normalizer
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, ScalarEvent

from prevops._base import ConfigError
from prevops._config.base import anchored, anchored_sqlite
from prevops._config.monitor import Config
from prevops._config.secrets import scrub

MAX_BYTES = 100_000
MAX_VALUE = 2_000  # characters
MAX_DEPTH = 10
MAX_EXTENDS = 5
_ANCHORS = {
    "path": anchored,
    "delta": anchored,
    "url": anchored_sqlite,
    "tracking_uri": anchored_sqlite,
}
_SHOWN = 20  # problems
_PASTED_SPACE = re.compile(r"(?:^|(?<=[:,-]))[ \xa0]+", re.MULTILINE)  # web pages use no-break ones
_NULLS = ("", "null", "~")
_TO_TELL = ("name", "file", "mlflow", "slack", "notify")


class FaultyConfig(ConfigError):
    """`rest` is enough of the config to tell its channels, where that much of it is sound."""

    def __init__(self, text: str, rest: Config | None = None) -> None:
        super().__init__(text)
        self.rest = rest


def load_config(path: str | os.PathLike[str]) -> Config:
    """The checked config, with absolute paths and with its tracking URI settled."""
    file = Path(path).expanduser().absolute()
    document = _without_nulls(_extended(file)) | {"file": str(file)}
    try:
        config = Config.model_validate(document, context={"folder": file.parent})
    except ValidationError as error:
        problems = dict.fromkeys(_explain(problem) for problem in error.errors()[:_SHOWN])
        place = f"{path}, or a file that it extends" if "extends" in document else path
        text = scrub("\n".join(f"{place}: {line}" for line in problems))
        raise FaultyConfig(text, _channels_only(document, file)) from None
    return _with_tracking_uri(config, file)


def _channels_only(document: dict[str, Any], file: Path) -> Config | None:
    kept = {key: document[key] for key in _TO_TELL if key in document}
    unused = {"model": {"uri": "models:/unused/1"}, "source": {"path": "{batch}", "score": "score"}}
    try:
        config = Config.model_validate(kept | unused, context={"folder": file.parent})
    except ValidationError:
        return None
    return _with_tracking_uri(config, file)


def _with_tracking_uri(config: Config, file: Path) -> Config:
    uri = (
        config.mlflow.tracking_uri
        or os.environ.get("MLFLOW_TRACKING_URI")
        or f"sqlite:///{file.parent / 'mlflow.db'}"
    )
    mlflow = config.mlflow.model_copy(update={"tracking_uri": uri})
    return config.model_copy(update={"mlflow": mlflow})


def load_configs(path: str | os.PathLike[str]) -> dict[str, Config | ConfigError]:
    """The monitor in a file, or those in and below a folder, each by its file.

    In a folder, a config's fault is returned so that it stops no other. A file that others extend
    is a monitor too only if it is complete, with a name, a model and a source.
    """
    folder = Path(path).expanduser().absolute()
    if not folder.is_dir():
        return {str(folder): load_config(path)}
    files = sorted(file for ending in ("*.yaml", "*.yml") for file in folder.rglob(ending))
    files = [f for f in files if not any(part[0] == "." for part in f.relative_to(folder).parts)]
    found: dict[Path, Config | ConfigError] = {}
    shared, complete = set(), set()
    for file in files:
        try:
            document = _parse(file)
            shared.add(os.path.abspath(file.parent / str(document.get("extends"))))
            has_both = {"model", "source"} <= set(_extended(file))
            complete |= {file} if has_both and "name" in document else set()
            is_monitor = has_both or "name" in document
            if is_monitor and "deployments" not in document:  # which Prefect's own file has
                found[file] = load_config(file)
        except ConfigError as error:
            found[file] = error
    monitors = {
        str(file): one
        for file, one in found.items()
        if os.path.abspath(file) not in shared or file in complete
    }
    names = Counter(one.name for one in monitors.values() if isinstance(one, Config))
    for name, one in monitors.items():
        if isinstance(one, Config) and names[one.name] > 1:
            problem = f"{name}: another config is named {one.name!r} too. Rename one."
            monitors[name] = FaultyConfig(problem, one)
    if not monitors:
        raise ConfigError(f"{folder} holds no config. `prevops init` writes one.")
    return monitors


def _extended(file: Path, depth: int = 0) -> dict[str, Any]:
    """The file's settings over those that it extends, whose paths start at their own file."""
    document = _parse(file)
    if not isinstance(name := document.get("extends"), str) or name in _NULLS:
        return document
    if depth == MAX_EXTENDS:
        raise ConfigError(f"{file}: extends goes round in a circle, or through over {depth} files.")
    shared = file.parent / Path(name).expanduser()
    if not shared.is_file():
        raise ConfigError(f"{file}: extends names {shared}, and there is no such file.")
    base = _extended(shared, depth + 1)
    for section in (value for value in base.values() if isinstance(value, dict)):
        for key, anchor in _ANCHORS.items():
            if isinstance(value := section.get(key), str) and value not in _NULLS:
                section[key] = anchor(value, shared.parent.resolve())
    sections = {k: base[k] | v for k, v in document.items() if type(v) is type(base.get(k)) is dict}
    return base | document | sections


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
        return document if isinstance(document, dict) else _no_settings(file)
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
    sizes: dict[str | None, int] = {}
    for event in YAML(typ="base", pure=True).parse(yaml):
        length = len(event.value) if isinstance(event, ScalarEvent) else 0
        if isinstance(event, ScalarEvent):
            sizes[event.anchor] = length + 1
            size += length + 1
        elif isinstance(event, AliasEvent):
            size += sizes.get(event.anchor, 0)
        elif isinstance(event, CollectionStartEvent):
            sizes[event.anchor] = MAX_BYTES  # an alias inside its own anchor has no end
            opened.append((event.anchor, size))
            size += 1
        elif isinstance(event, CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = size - before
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
        if key.isdecimal():
            continue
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
    return [
        name for name in section.model_fields if name not in ("class_scores", "classes", "file")
    ]
