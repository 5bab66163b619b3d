"""Addresses of pages in the MLflow UI."""

import json
from urllib.parse import quote, urlsplit

from prevops._config import Mlflow

LOCAL_UI = "http://127.0.0.1:5000"  # where `mlflow ui` listens
_LINES = ("adjusted_prevalence", "adjusted_prevalence_low", "adjusted_prevalence_high")
_CLASSIC = "workflowType=machine_learning"  # without it the UI opens on its GenAI pages


def ui_address(mlflow: Mlflow) -> str:
    """What goes before a page's `#/...`, without any user name or password."""
    parts = urlsplit(mlflow.ui_url or mlflow.tracking_uri or "")
    if parts.scheme not in ("http", "https"):
        return f"{LOCAL_UI}/"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}/"


def runs_page(experiment_id: str) -> str:
    return f"#/experiments/{experiment_id}/runs?{_CLASSIC}"


def run_page(experiment_id: str, run_id: str, artifact: str | None = None) -> str:
    page = f"#/experiments/{experiment_id}/runs/{run_id}"
    return f"{page}/artifacts/{artifact}?{_CLASSIC}" if artifact else f"{page}?{_CLASSIC}"


def chart_page(experiment_id: str, timeline: str, *, audited: bool = False) -> str:
    """The timeline's lines, with dates on the x axis."""
    lines = [*_LINES, "audited_prevalence"] if audited else _LINES
    query = {
        "runs": [timeline],
        "metric": _LINES[0],
        "experiments": [experiment_id],
        "plot_metric_keys": lines,
    }
    pairs = (f"{k}={quote(json.dumps(v, separators=(',', ':')))}" for k, v in query.items())
    return f"#/metric?{'&'.join(pairs)}&x_axis=wall&{_CLASSIC}"
