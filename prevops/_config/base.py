"""What the sections of a config have in common."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WithJsonSchema,
)

_SQLITE = "sqlite:///"
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION = r"^(\d{1,6}(?:\.\d+)?) ?(s|m|h|d|w|min|(?:second|minute|hour|day|week)s?)$"


class Section(BaseModel):
    """A frozen section that refuses unknown keys. Its field docstrings go into the JSON Schema."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )


def parse_duration(text: Any) -> timedelta:
    if isinstance(text, timedelta):
        return text
    match = re.match(_DURATION, str(text).strip())
    if not match:
        raise ValueError("write a number and a unit, such as 90s, 15m, 6h, 2d or 1w")
    return timedelta(**{_UNITS[match[2][0]]: float(match[1])})


def anchored(path: str, folder: Path) -> str:
    return path if "://" in path else str(folder / Path(path).expanduser())


def anchored_sqlite(url: str, folder: Path) -> str:
    """A SQLite file's path starts at the config's folder, as other paths do."""
    return f"{_SQLITE}{folder / url.removeprefix(_SQLITE)}" if url.startswith(_SQLITE) else url


def _anchor(path: str, info: ValidationInfo) -> str:
    return anchored(path, info.context["folder"]) if info.context else path


def anchor_sqlite(url: str, info: ValidationInfo) -> str:
    return anchored_sqlite(url, info.context["folder"]) if info.context else url


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Text = Annotated[str, Field(min_length=1)]
Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    WithJsonSchema({"type": "string", "pattern": _DURATION}),
]
Columns = Annotated[
    tuple[Text, ...], BeforeValidator(_listed, json_schema_input_type=list[Text] | Text)
]
Location = Annotated[Text, AfterValidator(_anchor)]  # a URL, or a path from the config's folder
