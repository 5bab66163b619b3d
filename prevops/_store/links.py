"""Addresses of pages in the MLflow UI."""

from urllib.parse import urlsplit

from prevops._config import Mlflow

LOCAL_UI = "http://127.0.0.1:5000"  # where `mlflow ui` listens
_CLASSIC = "workflowType=machine_learning"  # without it the UI opens on its GenAI pages


def ui_address(mlflow: Mlflow) -> str:
    """What goes before a page's `#/...`, without any user name or password."""
    uri = mlflow.tracking_uri or ""
    if uri.startswith("databricks"):
        from mlflow.utils.databricks_utils import get_databricks_host_creds

        return f"{(mlflow.ui_url or get_databricks_host_creds(uri).host).rstrip('/')}/ml/"
    parts = urlsplit(mlflow.ui_url or uri)
    if parts.scheme not in ("http", "https"):
        return f"{LOCAL_UI}/"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}/"


def address(mlflow: Mlflow, page: str) -> str:
    """A page's full address. Databricks has the same pages, without the `#`."""
    ui = ui_address(mlflow)
    return ui + (page.removeprefix("#/") if ui.endswith("/ml/") else page)


def runs_page(experiment_id: str) -> str:
    return f"#/experiments/{experiment_id}/runs?{_CLASSIC}"


def run_page(experiment_id: str, run_id: str, artifact: str | None = None) -> str:
    page = f"#/experiments/{experiment_id}/runs/{run_id}"
    return f"{page}/artifacts/{artifact}?{_CLASSIC}" if artifact else f"{page}?{_CLASSIC}"
