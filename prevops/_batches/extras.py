"""Packages that only some sources need."""

from importlib import import_module
from types import ModuleType

from prevops._core.errors import ConfigError


def need(module: str, *, extra: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise ConfigError(
            f"{purpose} needs {module}. Install it with: pip install 'prevops[{extra}]'"
        ) from None
