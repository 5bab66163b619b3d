"""Serve the monitor on a schedule, against the Prefect server that PREFECT_API_URL names.

    python flows/serve.py prevops.yaml

`prevops serve` does this too. Copy this script to add triggers, tags or other deployments.
"""

import sys
import zlib
from pathlib import Path

from prefect.types.entrypoint import EntrypointType

from prevops.flows import monitor

if __name__ == "__main__":
    config = Path(sys.argv[1] if sys.argv[1:] else "prevops.yaml").absolute()
    monitor.serve(
        # Prefect replaces a deployment of the same name, and many configs are called prevops.yaml.
        name=f"{config.stem.replace('.', '-')}-{zlib.crc32(bytes(config)):08x}",
        cron="0 * * * *",
        parameters={"config": str(config)},
        entrypoint_type=EntrypointType.MODULE_PATH,
        pause_on_shutdown=False,
        limit=1,
    )
