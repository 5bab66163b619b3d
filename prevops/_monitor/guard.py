"""Run a piece of work so that it ends in time, and so that only a PrevopsError gets out.

A call that blocks in C, on a locked table or a hung mount, cannot be interrupted. So the work runs
in a thread, which is left behind when its time is up.
"""

import ctypes
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from concurrent.futures import thread as pools
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic
from typing import Any, TypeVar

from prevops._base import PrevopsError, TimedOut
from prevops._config import without_secrets

Result = TypeVar("Result")


@dataclass
class _Timer:
    seconds: float
    ends: float = math.inf

    def restart(self) -> None:
        self.ends = monotonic() + self.seconds


_enclosing: ContextVar[_Timer | None] = ContextVar("timer", default=None)


def guarded(limit: timedelta, what: str, work: Callable[[], Result]) -> Result:
    """Guarded work within the work has its own limit, and counts as progress when it ends."""
    outer, timer = _enclosing.get() or _Timer(0), _Timer(limit.total_seconds())
    result: Future[Result] = Future()

    def run() -> None:
        _enclosing.set(timer)
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    thread = threading.Thread(target=copy_context().run, args=(run,), daemon=True)
    outer.ends = math.inf
    timer.restart()
    try:
        thread.start()
        while thread.is_alive() and monotonic() < timer.ends:
            thread.join(0.2)
    finally:
        outer.restart()
        if not (finished := result.done()):
            _abandon(thread)
    if not finished:
        raise TimedOut(
            f"{what} did not end within {timer.seconds:g} seconds. Look for a locked table or a "
            "hung mount. If it is only slow, raise `timeout` in the config."
        )
    try:
        return result.result()
    except PrevopsError:
        raise
    except Exception as error:
        raise without_secrets(error) from None


def _abandon(thread: threading.Thread) -> None:
    # Should the blocked call ever return, the thread ends there, and writes nothing stale.
    ident = ctypes.c_ulong(thread.ident or 0)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(SystemExit))
    # Python waits at exit for the threads of every pool, even those that a daemon has started.
    awaited: Any = pools._threads_queues
    for worker in list(awaited):
        if worker.daemon:
            awaited.pop(worker, None)
