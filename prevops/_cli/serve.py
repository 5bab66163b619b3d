"""`prevops serve` and `prevops deploy`."""

import re
import shlex
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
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
from prevops._cli.monitors import for_each_monitor
from prevops._cli.output import say
from prevops._config import Config, scrub
from prevops._notify import destinations
from prevops.flows import monitor

_AT_ONCE = 3  # runs, so that one slow monitor holds up no other


def serve_command(args: Namespace) -> int:
    configs: list[Config] = []

    def check(config: Config, several: bool) -> int:
        cron_schedule(config)
        for channel in destinations(config):
            channel.resolved()
        configs.append(config)
        return 0

    code, settings = for_each_monitor(args.config, check), get_current_settings()
    if not configs:
        return code
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the local server is stopped
    if settings.api.url:
        _serve(configs)
        return code
    with local_server(settings.server.api.port, settings.home / "prevops-server.log") as (
        url,
        wait,
    ):
        log().info("No PREFECT_API_URL is set. Starting Prefect at %s", url.removesuffix("/api"))
        wait()
        with temporary_settings({PREFECT_API_URL: url}):
            _serve(configs)
    return code


def deploy_command(args: Namespace) -> int:
    if not get_current_settings().api.url:
        raise ConfigError("Set PREFECT_API_URL to the Prefect that has the work pool.")

    def deploy(config: Config, several: bool) -> int:
        with _asking_prefect(), prefect.get_client(sync_client=True) as client:
            try:
                client.read_work_pool(args.work_pool)
            except ObjectNotFound:
                raise ConfigError(
                    f"Prefect has no work pool {args.work_pool!r}. Name one with --work-pool, or "
                    f"run `prefect work-pool create {shlex.quote(args.work_pool)} --type process`."
                ) from None
            deployment = _deployment(config, work_pool_name=args.work_pool)
            deployment.apply()
        say(
            [
                f"Deployed {monitor.name}/{deployment.name}, at {config.schedule!r}. "
                f"Workers must see {config.file}."
            ]
        )
        return 0

    return for_each_monitor(args.config, deploy)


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


def _deployment(config: Config, **options: Any) -> Any:
    return monitor.to_deployment(
        deployment_name(Path(config.file), config.name),
        schedules=[cron_schedule(config)],
        parameters={"config": config.file},
        tags=["prevops", config.name],
        entrypoint_type=EntrypointType.MODULE_PATH,
        **options,
    )


@contextmanager
def _asking_prefect() -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, RuntimeError) as error:
        raise Unavailable(
            f"Prefect is not answering. Check PREFECT_API_URL. ({scrub(error)})"
        ) from None


def _serve(configs: Sequence[Config]) -> None:
    with _asking_prefect():
        deployments = [_deployment(config) for config in configs]
        for config, deployment in zip(configs, deployments, strict=True):
            run_deployment(deployment.apply(), timeout=0)  # so that a fault shows now, not at 6:00
            log().info(
                "Running %s now and then at %r. Ctrl-C stops it.", config.name, config.schedule
            )
    # Left unpaused, the schedule shows late runs in Prefect for as long as this process is down.
    limit = min(len(configs), _AT_ONCE)
    prefect.serve(*deployments, pause_on_shutdown=False, print_starting_message=False, limit=limit)
