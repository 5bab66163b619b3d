"""Monitor runs in processes of their own, which kill themselves with SIGKILL when told to."""

import contextlib
import functools
import itertools
import logging
import multiprocessing
import os
import signal
import tempfile
import threading
from datetime import datetime, timedelta

from mlflow import MlflowClient

from prevops._base import InvalidBatch, Unavailable
from prevops._config import load_config
from prevops._monitor import monitor, sequence
from prevops._monitor.outputs import delivery, reports, rescaled
from prevops._notify import Destination, slack
from prevops._store import ledger

KILLED = -signal.SIGKILL
_WRITES = (
    "create_experiment",
    "delete_experiment",
    "set_experiment_tag",
    "create_run",
    "delete_run",
    "set_terminated",
    "set_tag",
    "log_batch",
    "log_param",
)

# Forking from a server that has the imports saves seconds for each process.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload([__name__, "pandas", "mlflow.store.tracking.sqlalchemy_store"])


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def run(config, environment, host, clock, at_point=None, after_seconds=None):
    """`host` is a folder that stands for a machine. `clock` is how far ahead time is."""
    os.environ.update(environment, MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR="0")
    logging.disable()
    tempfile.tempdir = str(host)
    _move_clock(clock)
    sequence.log_charts = slack.sleep = lambda _: None
    reports.chart = lambda *_: b"no picture"
    ledger.ENTRIES_PER_RUN = 12
    waits = itertools.count()
    delivery.sleep = lambda _: next(waits) > 10 and die()  # do not sit out a dead host's lease
    if at_point is not None:
        _die_at(at_point)
    if after_seconds is not None:
        timer = threading.Timer(after_seconds, die)
        timer.daemon = True
        timer.start()
    error = sequence.run_once(load_config(config)).error
    expected = isinstance(error, InvalidBatch | Unavailable) or "message" in str(error)
    if error and not expected:
        raise error


def _move_clock(seconds):
    class Clock(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(seconds=seconds)

    monitor.datetime = Clock


def _die_at(point):
    """Points lie just before and just after each write to MLflow, to Slack and to a file."""
    passed = itertools.count()

    def mined(function):
        @functools.wraps(function)
        def call(*args, **options):
            if next(passed) == point:
                die()
            result = function(*args, **options)
            if next(passed) == point:
                die()
            return result

        return call

    places = [(MlflowClient, name) for name in _WRITES]
    for owner, name in [
        *places,
        (Destination, "send"),
        (rescaled, "rewrite_batch"),
        (os, "replace"),
    ]:
        setattr(owner, name, mined(getattr(owner, name)))


def race(*calls):
    """Runs each (function, arguments) at once, and returns the exit codes."""
    racers = [processes.Process(target=target, args=args) for target, args in calls]
    try:
        for racer in racers:
            racer.start()
        for racer in racers:
            racer.join(180)
        return [racer.exitcode for racer in racers]
    finally:
        for racer in racers:
            with contextlib.suppress(AttributeError):  # it was never started
                racer.kill()
