"""Monitor the true rate behind a classifier's flags.

Each name loads on first use, so importing prevops loads no MLflow, Prefect, Evidently or pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prevops._core.errors import PrevopsError
    from prevops._core.estimate import estimate
    from prevops._core.rescale import rescale
    from prevops._core.track import track
    from prevops._core.validation import Validation
    from prevops._pipeline.api import history, run
    from prevops._tracking.log_validation import log_validation
    from prevops._tracking.models import load_validation

__all__ = [
    "PrevopsError",
    "Validation",
    "estimate",
    "history",
    "load_validation",
    "log_validation",
    "rescale",
    "run",
    "track",
]

_HOMES = {
    "PrevopsError": "_core.errors",
    "Validation": "_core.validation",
    "estimate": "_core.estimate",
    "history": "_pipeline.api",
    "load_validation": "_tracking.models",
    "log_validation": "_tracking.log_validation",
    "rescale": "_core.rescale",
    "run": "_pipeline.api",
    "track": "_core.track",
}


def __getattr__(name: str) -> Any:
    if name in ("flows", "evidently"):
        return import_module(f"prevops.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'prevops' has no attribute {name!r}")
    return getattr(import_module(f"prevops.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
