"""Pictures and reports in MLflow, with a bound on how many reports are kept."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from mlflow.entities import Run
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from prevops._base import log
from prevops._config import scrub
from prevops._store.experiment import repeat_on_collision, unless_deleted

if TYPE_CHECKING:
    from prevops._store.ledger import Ledger


CHART = "prevalence.png"
SCORE_CHART = "scores.png"
REPORT = "report.html"
_HAS_REPORT = "prevops.report"


def log_file(ledger: Ledger, run_id: str, name: str, content: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder, unless_deleted(ledger.client, run_id):
        Path(folder, name).write_bytes(content)
        ledger.client.log_artifact(run_id, str(Path(folder, name)))


def log_report(ledger: Ledger, run_id: str, html: str) -> None:
    # Marked first, so that a kill cannot leave a report that is never removed.
    with unless_deleted(ledger.client, run_id):
        repeat_on_collision(lambda: ledger.client.set_tag(run_id, _HAS_REPORT, "true"))
    log_file(ledger, run_id, REPORT, html.encode())


def runs_with_reports(ledger: Ledger) -> list[Run]:
    return ledger.client.search_runs([ledger.experiment_id], f"tags.`{_HAS_REPORT}` = 'true'")


def remove_report(ledger: Ledger, run: Run | None) -> None:
    if run is None or _HAS_REPORT not in run.data.tags:
        return
    client = ledger.client
    try:
        files = get_artifact_repository(run.info.artifact_uri, tracking_uri=client.tracking_uri)
        files.delete_artifacts(REPORT)
        client.delete_tag(run.info.run_id, _HAS_REPORT)
    except Exception as error:  # each artifact store has errors of its own
        log().warning("The old report of %s was not removed: %s", run.info.run_name, scrub(error))
