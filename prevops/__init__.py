"""Monitor the true rate behind a classifier's flags.

Each name loads on first use, so importing prevops loads no MLflow, Prefect, Evidently or pandas.
"""

from typing import TYPE_CHECKING

from prevops._lazy import on_first_use

if TYPE_CHECKING:
    from prevops import evidently, flows
    from prevops._base.errors import (
        ConfigError,
        InputError,
        InvalidBatch,
        PrevopsError,
        Unavailable,
    )
    from prevops._estimation.rescale import rescale
    from prevops._estimation.result import Estimate
    from prevops._estimation.validation import Validation
    from prevops._labels.api import estimate
    from prevops._models.resolve import load_validation
    from prevops._models.stored import log_validation
    from prevops._monitor.api import history, run
    from prevops._monitor.track import track
else:
    __getattr__ = on_first_use(__file__)

__all__ = [
    "ConfigError",
    "Estimate",
    "InputError",
    "InvalidBatch",
    "PrevopsError",
    "Unavailable",
    "Validation",
    "estimate",
    "history",
    "load_validation",
    "log_validation",
    "rescale",
    "run",
    "track",
]


def __dir__() -> list[str]:
    return __all__
