"""Secrets are named in the config, fetched when needed, and kept out of every message."""

import os
import re
import traceback
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from prevops._base import ConfigError, Unexpected, log

_PASSWORD_IN_URL = re.compile(r"(://[^/:@\s]*:)\S+(@)")
_PASSWORD_OPTION = re.compile(r"([?&;](?:password|passwd|pwd)=)[^&;\s]+", re.IGNORECASE)
_AUTHORIZATION = re.compile(r"\b(Bearer|Basic) [\w.~+/=-]{8,}")
_VARIABLES = (
    "MLFLOW_TRACKING_TOKEN",
    "MLFLOW_TRACKING_PASSWORD",
    "DATABRICKS_TOKEN",
    "PREFECT_API_KEY",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
)
_SHORTEST = 8  # hiding a shorter value would mangle ordinary words
_SLACK_SECRET = re.compile(r"(hooks\.slack\.com/)\S+|xox[a-z]-[\w-]+")
_revealed: set[str] = set()


def _is_a_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][\w-]*", name) or _SLACK_SECRET.search(name):
        raise ValueError("give the secret's name here, such as SLACK_WEBHOOK_URL, not its value")
    return name


SecretName = Annotated[str, AfterValidator(_is_a_name)]


def reveal(key: str, *, env: str | None, block: str | None) -> str:
    """Fetch the secret that the config names under `<key>_env` or `<key>_block`."""
    if env:
        value = os.environ.get(env, "").strip()
        if not value:
            raise ConfigError(f"{key}_env: the variable {env} is not set. Export it and try again.")
    else:
        from prefect.blocks.system import Secret

        load: Any = Secret.load  # without _sync, it returns a coroutine in a notebook
        try:
            value = str(load(block, _sync=True).get()).strip()
        except Exception as error:
            raise ConfigError(
                f"{key}_block: the Prefect Secret block {block!r} could not be loaded "
                f"({type(error).__name__}). Check its name and PREFECT_API_URL."
            ) from None
    _revealed.add(value)
    return value


def scrub(text: object) -> str:
    """The text without any secret. Whatever an outside library says goes through this."""
    clean = str(text)
    of_others = (os.environ.get(name, "").strip() for name in _VARIABLES)
    for secret in (*_revealed, *(value for value in of_others if len(value) >= _SHORTEST)):
        clean = clean.replace(secret, "***")
    clean = _AUTHORIZATION.sub(r"\1 ***", clean)
    clean = _PASSWORD_OPTION.sub(r"\1***", clean)
    return _SLACK_SECRET.sub(r"\1***", _PASSWORD_IN_URL.sub(r"\1***\2", clean))


def without_secrets(error: Exception) -> Unexpected:
    """Log the traceback of an error that nothing foresaw, and return a stand-in for it.

    The error's text is left out of both, since a library may quote a secret or a batch's rows.
    """
    lines: list[str] = []
    cause: BaseException | None = error
    seen = set()
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        frames = traceback.format_tb(cause.__traceback__)
        lines[:0] = ["Traceback (most recent call last):\n", *frames, f"{_kind_of(cause)}\n"]
        cause = cause.__cause__ or cause.__context__
    log().error("%s", scrub("".join(lines).rstrip()))
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{Path(place.filename).name}, line {place.lineno}"
    return Unexpected(f"{_kind_of(error)} in {where}. The log has the traceback.")


def _kind_of(error: BaseException) -> str:
    name = type(error).__name__
    if isinstance(error, OSError) and isinstance(error.errno, int) and error.errno > 0:
        return f"{name} ({os.strerror(error.errno)})"
    return f"{name} ({error.name})" if isinstance(error, ImportError) and error.name else name
