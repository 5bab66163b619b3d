"""`prevops serve`."""

import re
import signal
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
import prefect
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.types.entrypoint import EntrypointType

from prevops._base import ConfigError, Unavailable, digest, log
from prevops._cli.local_prefect import local_server
from prevops._config import Config, load_config, scrub
from prevops._notify import secret_of
from prevops.flows import monitor


def serve_command(args: Namespace) -> int:
    path = Path(args.config).expanduser().absolute()
    config = load_config(path)
    schedule = cron_schedule(config)
    settings = get_current_settings()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the local server is stopped
    if settings.api.url:
        _serve(path, config, schedule)
        return 0
    server_log = settings.home / "prevops-server.log"
    with local_server(settings.server.api.port, server_log) as (url, wait):
        log().info("No PREFECT_API_URL is set. Starting Prefect at %s", url.removesuffix("/api"))
        wait()
        with temporary_settings({PREFECT_API_URL: url}):
            _serve(path, config, schedule)
    return 0


def cron_schedule(config: Config) -> CronSchedule:
    try:
        return CronSchedule(cron=config.schedule, timezone=config.timezone)
    except ValueError:
        raise ConfigError(
            f'schedule is {config.schedule!r}. Write a cron expression, such as "0 6 * * *".'
        ) from None


def deployment_name(path: Path, monitor_name: str) -> str:
    """The monitor's name, unless another config has it: Prefect would replace that deployment."""
    plain = re.sub(r"[/%&<>.?#]", "-", monitor_name)  # Prefect refuses or drops these
    own = f"{plain}-{digest(str(path))[:8]}"
    with prefect.get_client(sync_client=True) as client:
        taken = {}
        for name in (own, plain):
            with suppress(ObjectNotFound):
                found = client.read_deployment_by_name(f"{monitor.name}/{name}")
                taken[name] = found.parameters.get("config")
    if own not in taken and taken.get(plain, str(path)) == str(path):
        return plain
    log().info("The deployment is called %s, since another config has had the name %s.", own, plain)
    return own


def _serve(path: Path, config: Config, schedule: CronSchedule) -> None:
    if config.slack:
        secret_of(config.slack)
    try:
        deployment: Any = monitor.to_deployment(
            deployment_name(path, config.name),
            schedules=[schedule],
            parameters={"config": str(path)},
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        run_deployment(deployment.apply(), timeout=0)  # so that a fault shows now, not at 6:00
    except (httpx.HTTPError, RuntimeError) as error:
        raise Unavailable(
            f"Prefect is not answering. Check PREFECT_API_URL. ({scrub(error)})"
        ) from None
    log().info("Running %s now and then at %r. Ctrl-C stops it.", config.name, config.schedule)
    # Left unpaused, the schedule shows late runs in Prefect for as long as this process is down.
    prefect.serve(deployment, pause_on_shutdown=False, print_starting_message=False, limit=1)
