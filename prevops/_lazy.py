"""Front doors that import a module only when one of its names is used.

MLflow, Evidently and matplotlib take seconds to import, and most calls need few of them.
"""

import ast
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any


def on_first_use(file: str) -> Callable[[str], Any]:
    """A `__getattr__` for the names that `file` imports under TYPE_CHECKING."""
    homes = {
        alias.name: f"{node.module}.{alias.name}" if node.module == "prevops" else node.module
        for node in ast.walk(ast.parse(Path(file).read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module
        for alias in node.names
    }

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {Path(file).parent.name!r} has no attribute {name!r}")
        module = import_module(homes[name])
        return module if homes[name] == f"prevops.{name}" else getattr(module, name)

    return find
