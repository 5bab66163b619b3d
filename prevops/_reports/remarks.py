"""What an operator should know of a monitor's state, beside its latest batch."""

from datetime import datetime

from prevops._core.entry import Entry
from prevops._core.state import State


def remarks(state: State, now: datetime) -> list[str]:
    alerts = state.alerts
    invalid = [filed.batch for filed in state.filed.values() if filed.status == "invalid"]
    said = {
        "The last run failed.": alerts.failing,
        "Batches have stopped arriving.": alerts.silent,
        f"A drift alert has been open since {alerts.opened}.": alerts.drifting,
        "Scores have stopped fitting validation.": alerts.misfit,
        "Audits show that the model's error rates have moved.": alerts.rates,
        f"Invalid batches ({len(invalid)}): {', '.join(invalid[-5:])}.": invalid,
        f"Not being read: {', '.join(sorted(state.overdue)[-5:])}.": state.overdue,
        "Some rescaled copies are still to be written.": any(f.copy_due for f in state.valid),
        "A message is waiting to be sent.": state.owed,
    }
    lines = [line for line, holds in said.items() if holds]
    if state.mute and state.muted(now):
        lines.append(f"Muted until {state.mute.mute_until:%Y-%m-%d %H:%M} UTC{_why(state.mute)}.")
    if state.accept:
        lines.append(
            f"A new normal was accepted on {state.accept.at:%Y-%m-%d}{_why(state.accept)}."
        )
    return lines


def _why(entry: Entry) -> str:
    return f" ({entry.note})" if entry.note else ""
