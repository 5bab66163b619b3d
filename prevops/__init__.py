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
    from prevops._drift.api import choose_threshold, compare, estimate
    from prevops._drift.comparison import Comparison
    from prevops._estimation.decisions import Threshold
    from prevops._estimation.rescale import rescale
    from prevops._estimation.result import Estimate
    from prevops._estimation.validation import Validation
    from prevops._models.resolve import load_validation
    from prevops._models.stored import log_validation
    from prevops._monitor.api import history, run
    from prevops._track.api import track
else:
    __getattr__ = on_first_use(__file__)

__all__ = [
    "Comparison",
    "ConfigError",
    "Estimate",
    "InputError",
    "InvalidBatch",
    "PrevopsError",
    "Threshold",
    "Unavailable",
    "Validation",
    "choose_threshold",
    "compare",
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
