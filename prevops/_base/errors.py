"""The errors that prevops raises. A message names the place, the value found and the fix."""

from importlib import import_module
from types import ModuleType


class PrevopsError(Exception):
    """The base of every error that prevops raises."""


class InputError(PrevopsError, ValueError):
    """An argument holds a value that prevops cannot work with."""


class ConfigError(PrevopsError):
    """The config or the command line is wrong. The CLI exits with 2."""


class InvalidBatch(PrevopsError):
    """A batch's content cannot be used. It is recorded as `invalid` until it is mended."""


class Unavailable(PrevopsError):
    """An outside system did not answer. Trying again later may work."""


class Outage(Unavailable):
    """A system that every batch needs is out of service, so no other batch is worth trying."""


class TimedOut(Unavailable):
    """A step was still at work when the config's `timeout` ran out."""


class Unexpected(PrevopsError):
    """Stands in for another library's error, whose text may hold a secret or a batch's rows."""


def timed_out(error: BaseException | None) -> bool:
    """Whether a timeout caused the error, so that asking again would mean another long wait."""
    while error is not None:
        # psycopg, an optional driver, has a class of its own.
        if (
            isinstance(error, TimeoutError | TimedOut)
            or type(error).__name__ == "ConnectionTimeout"
        ):
            return True
        error = error.__cause__ or error.__context__
    return False


def need(module: str, *, extra: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise ConfigError(
            f"{purpose} needs {module}. Install it with: pip install 'prevops[{extra}]'"
        ) from None


class MlflowDown(Outage):
    """MLflow did not answer, so nothing can be recorded."""


class MlflowRefused(PrevopsError):
    """MLflow answered with a refusal, such as for a missing permission or a full quota."""
