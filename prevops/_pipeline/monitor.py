"""What the steps of one run share."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from prevops._config.monitor import Config
from prevops._core.errors import PrevopsError
from prevops._core.record import Record
from prevops._pipeline.measure import Copies, FindModel, model_finder
from prevops._tracking import links
from prevops._tracking.artifacts import CHART, REPORT
from prevops._tracking.client import answering, connect
from prevops._tracking.ledger import Ledger, existing_ledger, open_ledger


@dataclass
class Monitor:
    config: Config
    ledger: Ledger
    find_model: FindModel
    location: str = ""  # of the config's source
    chosen_model: str | None = None  # a backfill's, for every batch
    copies: Copies = field(default_factory=Copies)
    written: dict[str, Record] = field(default_factory=dict)  # by run
    unread: dict[str, PrevopsError] = field(default_factory=dict)  # by batch
    problems: list[PrevopsError] = field(default_factory=list)  # they fail the run and stop nothing

    @property
    def recorded(self) -> dict[str, Record]:
        """What this run committed, by batch."""
        # Only the ledger knows: a commit can succeed although its answer was lost.
        runs = set(self.ledger.state.runs.values())
        return {record.batch: record for run, record in self.written.items() if run in runs}


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def open_monitor(config: Config) -> Monitor:
    """Creates the store, the experiment and the ledger where they do not exist yet."""
    client = connect(config.mlflow.tracking_uri, create=True)
    with answering():
        return Monitor(config, open_ledger(client, config.name), model_finder(client, config))


def started_ledger(config: Config) -> Ledger:
    client = connect(config.mlflow.tracking_uri)
    with answering():
        ledger = existing_ledger(client, config.name)
    if ledger is None:
        raise PrevopsError(
            f"The monitor {config.name!r} has never run. Start it with `prevops run`."
        )
    return ledger


def pages(monitor: Monitor, batch: str | None = None) -> dict[str, str]:
    """Pages of the MLflow UI that are worth a link, by label."""
    ledger = monitor.ledger
    state, experiment = ledger.state, ledger.experiment_id
    if not state.timeline or not state.valid:
        return {"Open in MLflow": links.runs_page(experiment)}
    audited = any(filed.labels for filed in state.valid)
    found = {
        "Chart in MLflow": links.chart_page(experiment, state.timeline, audited=audited),
        "Picture": links.run_page(experiment, state.timeline, CHART),
    }
    if filed := state.filed.get(batch or ""):
        found["Batch"] = links.run_page(experiment, filed.run)
        if monitor.config.report.keep and (filed == state.valid[-1] or batch in state.alerted):
            found["Evidently report"] = links.run_page(experiment, filed.run, REPORT)
    return found


def addresses(monitor: Monitor, batch: str | None = None) -> dict[str, str]:
    """The same pages, for use outside MLflow."""
    ui = links.ui_address(monitor.config.mlflow)
    return {label: ui + page for label, page in pages(monitor, batch).items()}
