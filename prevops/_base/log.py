"""Where log lines go. Monitors may share a process, so each run can have a logger of its own."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_logger: ContextVar[Any] = ContextVar("logger", default=None)


def log() -> logging.Logger:
    return _logger.get() or logging.getLogger("prevops")


@contextmanager
def logging_to(logger: Any) -> Iterator[None]:
    token = _logger.set(logger)
    try:
        yield
    finally:
        _logger.reset(token)
