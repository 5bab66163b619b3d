"""Messages that time alone makes due, and those that time has made pointless."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from prevops._core.alerts import Notice
from prevops._core.state import Owed, State

_UNKNOWN_RHYTHM = timedelta(days=14)
_GAPS = 28  # enough to hold a weekend for daily batches, and a night for hourly ones
_PATIENCE = 2.5  # one late batch is no alarm, and two missing ones are


def silence_limit(state: State) -> timedelta:
    """How long a wait is too long, going by the gaps between recent batches."""
    times = [filed.time for filed in state.valid[-_GAPS - 1 :] if filed.time]
    longest = max((later - earlier for earlier, later in pairwise(times)), default=None)
    return longest * _PATIENCE if longest else _UNKNOWN_RHYTHM


def silence(state: State, now: datetime, limit: timedelta | None) -> Notice | None:
    since = state.arrived or state.started
    if state.alerts.silent or not since or now - since <= (limit or silence_limit(state)):
        return None
    latest = state.valid[-1].batch if state.valid else None
    return Notice("silence", latest, f"{since:%Y-%m-%d %H:%M} UTC")


def reminder(state: State, now: datetime, interval: timedelta) -> Notice | None:
    alerts = state.alerts
    if not (alerts.drifting or alerts.misfit) or state.owed or not state.valid:
        return None
    if state.told and now - state.told < interval:
        return None
    return Notice("reminder", state.valid[-1].batch)


def worth_sending(owed: Sequence[Owed]) -> list[Notice]:
    """What is owed, less any alert that began and ended while the monitor was muted."""
    kept: list[Owed] = []
    unheard = {"recovery": False, "fits-again": False}  # whether that alert began muted
    ends = {"drift": "recovery", "misfit": "fits-again"}
    for one in owed:
        kind = one.notice.kind
        if kind in ends and one.muted:
            unheard[ends[kind]] = True
        elif unheard.get(kind):
            unheard[kind] = False
            kept = [k for k in kept if not (k.muted and ends.get(k.notice.kind) == kind)]
            continue
        kept.append(one)
    return list(dict.fromkeys(one.notice for one in kept))
