"""The little that a machine remembers by itself. Losing it costs at most a repeated message."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from prevops._config.monitor import Config
from prevops._core.fingerprint import digest


def memo(config: Config, name: str) -> Path:
    key = digest([config.mlflow.tracking_uri, config.name, str(Path("~").expanduser())])
    folder = Path(tempfile.gettempdir(), f"prevops-{key}")
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder / name


@contextmanager
def sole_sender(config: Config) -> Iterator[str]:
    """Yields this machine's id. While it is held, any claim with that id is a dead process's."""
    with FileLock(memo(config, "lock")):
        identity = memo(config, "machine")
        if not identity.exists() or not identity.read_text():
            identity.write_text(uuid.uuid4().hex[:12])
        yield identity.read_text()
