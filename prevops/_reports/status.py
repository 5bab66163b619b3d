"""Where each of many monitors stands, as rows for a terminal and as one page."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from prevops._alerts import State, silence
from prevops._config import Config
from prevops._reports.words import lead_row, percent
from prevops._store import Record

CHARTED = 60  # batches
_WORST_FIRST = (
    "failing",
    "drifted",
    "invalid",
    "silent",
    "not started",
    "inconclusive",
    "learning",
    "stable",
)
_STYLE = """
body { font: 15px system-ui, sans-serif; color: #1c2430; margin: 24px auto; max-width: 1200px }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: 8px 10px; border-bottom: 1px solid #e7eaef }
th, small { color: #667085; font-weight: normal }
td { overflow-wrap: anywhere; max-width: 220px }
td:nth-child(-n+5) { min-width: 100px }
td:nth-child(3) { min-width: 190px }
.bad { color: #d6333f; font-weight: bold }
.figure { white-space: nowrap }
"""
HEADERS = (
    "Monitor",
    "Status",
    "Adjusted prevalence (95% interval)",
    "Open alerts",
    "Last batch",
    "Last failure",
)


@dataclass(frozen=True, kw_only=True)
class MonitorStatus:
    name: str
    config: str
    status: str
    batch: str | None = None
    subject: str = ""  # the class or segment that the figures are of, if not the whole
    prevalence: float | None = None
    low: float | None = None
    high: float | None = None
    alerts: tuple[str, ...] = ()
    age_hours: float | None = None  # since the last batch arrived
    last_failure: str | None = None
    link: str | None = None
    series: tuple[tuple[float, float, float, bool], ...] = ()  # rate, low, high, drifted

    @property
    def is_bad(self) -> bool:
        return _WORST_FIRST.index(self.status) < _WORST_FIRST.index("not started")

    @property
    def cells(self) -> list[str]:
        rate = "" if self.prevalence is None else percent(self.prevalence)
        rate += (
            ""
            if self.low is None or self.high is None
            else f" ({percent(self.low)} to {percent(self.high)})"
        )
        hours = self.age_hours
        age = (
            ""
            if hours is None
            else f"{hours:.0f} h ago"
            if hours < 48
            else f"{hours / 24:.0f} days ago"
        )
        figures = f"{self.subject}: {rate}" if self.subject else rate
        return [
            self.name,
            self.status,
            figures,
            ", ".join(self.alerts),
            f"{self.batch}, {age}" if self.batch else "",
            self.last_failure or "",
        ]


def status_of(
    config: Config, records: Sequence[Record], state: State, now: datetime, link: str | None
) -> MonitorStatus:
    """`records` are the latest, in time order."""
    alerts, results = state.alerts, [record.result for record in records if record.result]
    is_silent = alerts.silent or silence(state, now, config.alerts.silence_after) is not None
    is_invalid = bool(records) and records[-1].result is None
    opened = {
        f"drift since {alerts.opened}": alerts.drifting,
        "worse fit": alerts.misfit,
        "error rates moved": alerts.rates,
        "no new batches": is_silent,
        "message not delivered": state.pending and not state.muted(now),
        "muted": state.muted(now),
    }
    row = lead_row(results[-1]) if results else None
    worst = {
        "failing": alerts.failing,
        "drifted": alerts.drifting,
        "invalid": is_invalid,
        "silent": is_silent,
    }
    rows = [other for result in results for other in result.rows if row and other.key == row.key]
    return MonitorStatus(
        name=config.name,
        config=config.file,
        status=next(
            (name for name, holds in worst.items() if holds), row.status if row else "not started"
        ),
        batch=records[-1].batch if records else None,
        subject=row.subject if row else "",
        prevalence=row.best.prevalence if row else None,
        low=row.best.low if row else None,
        high=row.best.high if row else None,
        alerts=tuple(name for name, holds in opened.items() if holds),
        age_hours=(now - state.arrived) / timedelta(hours=1) if state.arrived else None,
        last_failure=f"{state.failure_told:%Y-%m-%d %H:%M} UTC: {state.failure}"
        if state.failure_told
        else None,
        link=link,
        series=tuple(
            (r.best.prevalence, r.best.low, r.best.high, r.status == "drifted") for r in rows
        ),
    )


def worst_first(statuses: Iterable[MonitorStatus]) -> list[MonitorStatus]:
    return sorted(
        statuses, key=lambda one: (_WORST_FIRST.index(one.status), not one.alerts, one.name)
    )


def status_page(statuses: Sequence[MonitorStatus], now: datetime) -> str:
    """It needs no script and no other file."""
    rows = []
    for one in statuses:
        name, status, rate, *rest = map(html.escape, one.cells)
        name = f'<a href="{html.escape(one.link)}">{name}</a>' if one.link else name
        rows.append(
            f"<tr><td>{name}</td><td "
            f'class="figure{" bad" * one.is_bad}">{status}</td><td>{rate}</td>'
            + "".join(f"<td>{cell}</td>" for cell in rest)
            + f"<td>{_sparkline(one.series)}</td></tr>"
        )
    header = "".join(f"<th>{name}</th>" for name in (*HEADERS, f"Last {CHARTED} batches"))
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>prevops status</title>'
        f"<style>{_STYLE}</style><h1>prevops status <small>{now:%Y-%m-%d %H:%M} UTC</small></h1>"
        f"<table><tr>{header}</tr>{''.join(rows)}</table></html>"
    )


def _sparkline(series: Sequence[tuple[float, float, float, bool]]) -> str:
    if not series:
        return ""
    top, step = max(max(point[2] for point in series), 1e-9), 172 / max(len(series) - 1, 1)
    rate, low, high = (
        [(4 + n * step, 40 - 36 * point[i] / top) for n, point in enumerate(series)]
        for i in range(3)
    )

    def path(points: Iterable[tuple[float, float]]) -> str:
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)

    marks = "".join(
        f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2" fill="{"#d6333f" if point[3] else "#1f62d0"}"/>'
        for (x, y), point in zip(rate, series, strict=True)
        if point[3] or point is series[-1]
    )
    return (
        f'<svg width="180" height="44" role="img" aria-label="From 0% to {percent(top)}">'
        f'<polygon points="{path(low + high[::-1])}" fill="#1f62d0" opacity="0.17"/>'
        f'<polyline points="{path(rate)}" fill="none" stroke="#1f62d0" '
        f'stroke-width="1.5"/>{marks}</svg>'
    )
