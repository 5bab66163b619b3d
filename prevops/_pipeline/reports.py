"""Evidently reports for the latest batch and for those that alerted, of which few are kept."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from prevops._batches.find import Batch
from prevops._batches.rows import read_rows
from prevops._config.monitor import Config
from prevops._core.entry import Filed
from prevops._core.state import State
from prevops._pipeline.monitor import Monitor
from prevops._tracking.artifacts import log_report, remove_report, runs_with_reports

if TYPE_CHECKING:
    import pandas as pd

SAMPLE_ROWS = 10_000
BASELINE_BATCHES = 4
MAX_PER_RUN = 4  # catching up on a year must not take a report's time for every old alert
_SHOWN_AS = {"score": "score (column)"}  # the report keeps that name for the model's score


def log_reports(monitor: Monitor, batches: Mapping[str, Batch]) -> None:
    config, ledger = monitor.config, monitor.ledger
    worthy = _worthy(ledger.state, config.report.keep)
    recorded = monitor.recorded
    due = [filed for filed in worthy if filed.batch in recorded][:MAX_PER_RUN]
    for filed in due:
        from prevops._reports.evidently_report import evidently_report

        record = recorded[filed.batch]
        baseline = _baseline(monitor, batches, filed) if config.report.features else []
        html = evidently_report(
            record,
            monitor.find_model(record.models[0].uri, None).evidence,
            _sample(config, [batches[filed.batch]]),
            _sample(config, baseline) if baseline else None,
            [_SHOWN_AS.get(name, name) for name in config.report.features],
            raw_rows=config.report.raw_rows,
        )
        log_report(ledger, filed.run, html)
    unworthy = set(ledger.state.runs.values()) - {filed.run for filed in worthy}
    for run in runs_with_reports(ledger):
        if run.info.run_id in unworthy:
            remove_report(ledger, run)


def _worthy(state: State, keep: int) -> list[Filed]:
    """The latest batch, then those that alerted, newest first."""
    alerted = [filed for filed in state.valid[:-1] if filed.batch in state.alerted]
    return [*state.valid[-1:], *reversed(alerted)][:keep]


def _baseline(monitor: Monitor, batches: Mapping[str, Batch], current: Filed) -> list[Batch]:
    """The earliest batches, since the last accept, that did not drift and are still there."""
    state = monitor.ledger.state
    before = state.valid[: state.place(current.batch, current.time)]
    start = max((n for n, filed in enumerate(before) if filed.accepted), default=0)
    usable = [f for f in before[start:] if f.status != "drifted" and f.batch in batches]
    usable = usable[: max(monitor.config.drift.baseline_batches, BASELINE_BATCHES)]
    spread = usable[:: max(1, len(usable) // BASELINE_BATCHES - 1)][:BASELINE_BATCHES]
    return [batches[filed.batch] for filed in spread]


def _sample(config: Config, batches: Sequence[Batch]) -> "pd.DataFrame":
    import pandas as pd

    size = SAMPLE_ROWS // len(batches)
    samples = [read_rows(config.source, b, config.report.features, sample=size) for b in batches]
    frames = [
        rows.table.to_pandas().rename(columns=_SHOWN_AS).assign(score=rows.scores)
        for rows in samples
    ]
    return pd.concat(frames, ignore_index=True)
