"""`prevops demo`: the whole job on this machine, through the real Prefect flow."""

import json
import os
import shlex
import shutil
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from prevops._base import ConfigError
from prevops._cli.local_prefect import local_server

_MARK = ".prevops-demo"
_MADE = ("mlflow.db", "mlruns", "scored", "rescaled", "labels.parquet")
_WEBHOOK = "PREVOPS_DEMO_WEBHOOK"
_CONFIG = """\
name: card-fraud
model:
  uri: models:/card-fraud@champion
source:
  path: scored/{batch}.parquet
  score: fraud_score
mlflow:
  tracking_uri: sqlite:///mlflow.db
rescaled:
  path: rescaled/{batch}.parquet
segments: [country]
labels: {path: labels.parquet, id: id, label: label}
report:
  features: [amount, country]
"""
_SLACK = f"slack:\n  webhook_env: {_WEBHOOK}\n"


def demo_command(args: Namespace) -> int:
    folder = Path(args.dir).expanduser().absolute()
    _prepare(folder)
    _isolate(folder)
    config = folder / "prevops.yaml"
    columns = SpinnerColumn(), BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    with (
        local_server(0, folder / "prefect/server.log", "--no-services", "--no-ui") as (url, wait),
        slack_stand_in() as (webhook, messages),
        Progress(*columns, console=Console(stderr=True)) as progress,
    ):
        os.environ.update({"PREFECT_API_URL": url, _WEBHOOK: webhook})
        bar = progress.add_task("Training a model and registering it in MLflow")
        from prevops._cli.demo import story, world

        model = world.train()
        world.register_model(folder, model)
        progress.update(bar, description="Scoring daily batches")
        truth = world.write_batches(folder, model)
        progress.update(bar, description="Starting Prefect")
        wait()
        config.write_text(_CONFIG + _SLACK, encoding="utf-8")
        try:
            found = story.run_flow(config, progress, bar, len(truth))
            progress.update(bar, total=None, description="Labels arrive, and the flow runs again")
            (folder / "labels.parquet.later").rename(folder / "labels.parquet")
            labelled = story.run_flow(config, progress, bar, 0)
        finally:
            config.write_text(_CONFIG, encoding="utf-8")  # the stand-in ends with the demo
    story.tell(found, truth, messages)
    story.tell_of_labels(labelled)
    store = shlex.quote(f"sqlite:///{folder / 'mlflow.db'}")
    story.say_next(store, shlex.quote(os.path.relpath(config)))
    return 0


def _prepare(folder: Path) -> None:
    """An earlier demo's results are cleared. Nothing else is ever touched."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / _MARK).exists() and any(folder.iterdir()):
            raise ConfigError(f"{folder} holds other files. Give --dir a new or empty folder.")
        (folder / _MARK).touch()
    except OSError as error:
        raise ConfigError(f"{folder}: {error.strerror}. Choose another --dir.") from None
    for made in (folder / name for name in _MADE):
        shutil.rmtree(made) if made.is_dir() else made.unlink(missing_ok=True)


def _isolate(folder: Path) -> None:
    """Keep away from the user's own MLflow and Prefect, and from the network."""
    for name in [name for name in os.environ if name.startswith(("MLFLOW_", "PREFECT_"))]:
        del os.environ[name]
    os.environ.update(
        DO_NOT_TRACK="true",
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_LOGGING_LEVEL="ERROR",
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
        PREFECT_HOME=str(folder / "prefect"),
        PREFECT_LOGGING_LEVEL="WARNING",
    )


@contextmanager
def slack_stand_in() -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """Yields the webhook's URL, and the list in which messages arrive."""
    messages: list[dict[str, Any]] = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"ok")

        def log_message(self, *_: Any) -> None:
            """The demo prints the message itself."""

    with HTTPServer(("127.0.0.1", 0), Webhook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/webhook", messages
        finally:
            server.shutdown()
