"""The Prefect flows. They take a config's path, so no secret is ever a flow's parameter."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd
from prefect import Task, flow, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.events import emit_event
from prefect.runtime import flow_run

from prevops._base import PrevopsError, Unavailable, digest, logging_to, timed_out
from prevops._config import Config, load_config
from prevops._monitor import (
    BatchRange,
    Outcome,
    batch_range,
    frame_of,
    load_to_run,
    now,
    rows_of,
    run_once,
)
from prevops._reports import run_summary

__all__ = ["backfill", "monitor"]

_RETRY_DELAYS = [2.0, 6.0]  # seconds


def _run_name() -> str:
    """The monitor's name and the time, in place of Prefect's random words."""
    config = flow_run.parameters.get("config", "prevops.yaml")
    with suppress(PrevopsError):
        config = load_config(config).name
    return f"{config} {now():%Y-%m-%d %H:%M}"


@flow(name="prevops-monitor", flow_run_name=_run_name, persist_result=False)
def monitor(config: str | Path = "prevops.yaml") -> pd.DataFrame:
    """Record the batches that are new, and send the notifications that are due."""
    return _run(load_to_run(config), None)


@flow(name="prevops-backfill", flow_run_name=_run_name, persist_result=False)
def backfill(
    config: str | Path = "prevops.yaml",
    start: str | date | None = None,
    end: str | date | None = None,
    model: str | None = None,
) -> pd.DataFrame:
    """Recompute the batches from start to end with today's config, and send nothing.

    Each batch keeps the model version that it was recorded with, unless `model` names another.
    """
    settings = load_config(config)
    return _run(settings, batch_range(settings.source, start, end, model))


def _run(config: Config, batches: BatchRange | None) -> pd.DataFrame:
    with logging_to(get_run_logger()):
        outcome = run_once(config, _as_task, batches)
    key = _key(config.name)
    _emit_events(config, key, outcome)
    create_markdown_artifact(run_summary(config.name, outcome.records, outcome.links), key)
    if outcome.error:
        raise outcome.error
    return frame_of(outcome.records, outcome.alerted)


def _as_task(name: str, work: Callable[[], Any]) -> Any:
    def step() -> Any:
        return work()

    return Task(
        step,
        name=name.split()[0],
        task_run_name=lambda: name,  # a string would be read as a template
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(_RETRY_DELAYS),
        retry_delay_seconds=_RETRY_DELAYS,
        retry_condition_fn=_may_pass,
    )()


def _may_pass(task: Any, task_run: Any, state: Any) -> bool:
    error = state.data
    return isinstance(error, Unavailable) and not timed_out(error)


def _key(name: str) -> str:
    """Prefect's keys take only a-z, 0-9 and dashes."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return f"prevops-{name}" if plain == name else f"prevops-{plain}-{digest(name)[:6]}"


def _emit_events(config: Config, key: str, outcome: Outcome) -> None:
    """One for each notification. It carries its batch's row, where this run recorded the batch."""
    resource = {
        "prefect.resource.id": f"prevops.monitor.{key}",
        "prefect.resource.name": config.name,
    }
    rows = {record.batch: rows_of([record], outcome.alerted)[0] for record in outcome.records}
    for notification in outcome.notifications:
        row = rows.get(notification.batch or "", {"batch": notification.batch})
        if notification.kind in ("drift", "late-drift"):
            emit_event("prevops.drift", resource, payload=row)
        else:
            emit_event(
                f"prevops.{notification.kind}",
                resource,
                payload=row | {"detail": notification.detail},
            )
