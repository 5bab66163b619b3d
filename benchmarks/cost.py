"""What a run costs: with many monitors, with one new batch, and after years of batches.

Each figure is a whole process, against a SQLite store, so imports and charts are included.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd

import prevops
from benchmarks.output import is_quick, print_table
from prevops._models import artifact_folder, connect

CONFIG = """\
name: cost
mlflow: {{tracking_uri: "sqlite:///mlflow.db"}}
model: {{uri: "runs:/{run}"}}
source: {{path: "scored/{{batch}}.parquet", score: score}}
"""
ONE_QUERY = "import mlflow; mlflow.MlflowClient('sqlite:///mlflow.db').search_experiments()"
MONITORS = 20
REPEATS = 5


def scored(seed: int, rows: int, rate: float = 0.05) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    label = random.random(rows) < rate
    logits = 3 * (random.normal(size=rows) + 3 * (label - 0.5))
    return pd.DataFrame({"id": np.arange(rows), "score": 1 / (1 + np.exp(-logits)), "label": label})


def add_batch(folder: Path, number: int, rows: int) -> None:
    hour = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=number)
    scored(number, rows).to_parquet(folder / "scored" / f"{hour:%Y-%m-%dT%H}.parquet")


def lay_out(folder: Path, batches: int, rows: int) -> Path:
    (folder / "scored").mkdir(parents=True)
    client = connect(f"sqlite:///{folder}/mlflow.db", create=True)
    mlflow.set_tracking_uri(client.tracking_uri)
    experiment = client.create_experiment("training", artifact_folder(client, "training"))
    with mlflow.start_run(experiment_id=experiment) as run:
        held_out = scored(10**6, 20_000, rate=0.3)
        prevops.log_validation(held_out["label"], held_out["score"], threshold=0.5)
    (folder / "prevops.yaml").write_text(CONFIG.format(run=run.info.run_id))
    for number in range(batches):
        add_batch(folder, number, rows)
    return folder


def seconds(folder: Path, *arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def timings(root: Path, few: int, many: int) -> dict[str, float]:
    """Medians. The jobs take turns, so that a busy moment slows them all alike."""
    folders = {size: lay_out(root / str(size), size, 1000) for size in (few, many)}
    fleet = lay_out(root / "fleet", few, 1000)
    (fleet / "monitors").mkdir()
    for number in range(MONITORS):
        text = f"extends: ../prevops.yaml\nname: cost-{number}\n"
        (fleet / "monitors" / f"{number}.yaml").write_text(text)
    run = ("-m", "prevops", "run")
    seconds(fleet, *run, "monitors")
    for folder in folders.values():
        seconds(folder, "-m", "prevops", "backfill")
        seconds(folder, *run)
    took = defaultdict(list)
    for repeat in range(REPEATS):
        took["import"].append(seconds(fleet, "-c", ONE_QUERY))
        took["fleet"].append(seconds(fleet, *run, "monitors"))
        for size, folder in folders.items():
            took[f"idle {size}"].append(seconds(folder, *run))
            add_batch(folder, size + repeat, 1000)
            took[f"new {size}"].append(seconds(folder, *run))
    return {name: statistics.median(times) for name, times in took.items()}


def main() -> None:
    few, many = 30, 300 if is_quick(__doc__) else 20_000
    os.environ["DO_NOT_TRACK"] = "true"
    with tempfile.TemporaryDirectory() as folder:
        took = timings(Path(folder), few, many)
    pairs = {
        f"{MONITORS} monitors with nothing new, against one": ("fleet", f"idle {few}"),
        "One new batch, against `import mlflow` and one query": (f"new {few}", "import"),
        f"One new batch after {many:,}, against after {few}": (f"new {many}", f"new {few}"),
        f"Nothing new after {many:,}, against after {few}": (f"idle {many}", f"idle {few}"),
    }
    rows = (
        [name, f"{took[own]:.1f}", f"{took[other]:.1f}", f"{took[own] / took[other]:.2f}"]
        for name, (own, other) in pairs.items()
    )
    print_table("Whole processes", ["", "Seconds", "Against", "Ratio"], rows)


if __name__ == "__main__":
    main()
