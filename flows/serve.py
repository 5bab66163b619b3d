"""Serve the monitor on a schedule, against the Prefect server that PREFECT_API_URL names.

    python flows/serve.py prevops.yaml

`prevops serve` does this too. Copy this script to add triggers, tags or other deployments.
"""

import sys
from pathlib import Path

from prefect.types.entrypoint import EntrypointType

from prevops.flows import monitor

if __name__ == "__main__":
    config = Path(sys.argv[1] if sys.argv[1:] else "prevops.yaml").absolute()
    monitor.serve(
        name=config.stem,
        cron="0 * * * *",
        parameters={"config": str(config)},
        entrypoint_type=EntrypointType.MODULE_PATH,
        pause_on_shutdown=False,
        limit=1,
    )
