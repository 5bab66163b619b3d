"""What a run costs after years of batches, and what a backfill costs beside a bare loop.

    python -m benchmarks.cost [--quick]

Each figure is a whole process, against a SQLite store, so imports and reports are included.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd

import prevops
from prevops._cli.local_prefect import local_server
from prevops._models import artifact_folder, connect

CONFIG = """\
name: cost
mlflow: {{tracking_uri: "sqlite:///mlflow.db"}}
model: {{uri: "runs:/{run}"}}
source: {{path: "scored/{{batch}}.parquet", score: score}}
rescaled: {{path: "rescaled/{{batch}}.parquet"}}
"""
BARE_LOOP = """\
import pathlib, mlflow, pandas as pd
client = mlflow.MlflowClient("sqlite:///mlflow.db")
experiment = client.create_experiment("bare")
pathlib.Path("rescaled").mkdir()
for file in sorted(pathlib.Path("scored").iterdir()):
    frame = pd.read_parquet(file)
    apparent = float((frame.score >= 0.5).mean())
    rate = min(max((apparent - 0.07) / 0.86, 0.001), 0.999)
    shifted = frame.score * rate / (1 - rate)
    frame["rescaled_score"] = shifted / (shifted + 1 - frame.score)
    frame.to_parquet(pathlib.Path("rescaled", file.name))
    values = dict(adjusted=rate, low=rate, high=rate, apparent=apparent, rogan_gladen=rate,
                  rescaled_mean=float(frame.rescaled_score.mean()), rows=len(frame), drift=0)
    run = client.create_run(experiment, run_name=file.stem).info.run_id
    client.log_batch(run, [mlflow.entities.Metric(k, v, 1, 0) for k, v in values.items()])
    client.set_terminated(run)
"""
REPEATS = 5


def scored(seed: int, rows: int, rate: float = 0.05) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    label = random.random(rows) < rate
    logits = 3 * (random.normal(size=rows) + 3 * (label - 0.5))
    return pd.DataFrame({"id": np.arange(rows), "score": 1 / (1 + np.exp(-logits)), "label": label})


def add_batch(folder: Path, number: int, rows: int) -> None:
    day = date(2010, 1, 1) + timedelta(days=number)
    scored(number, rows).to_parquet(folder / "scored" / f"{day}.parquet")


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


def runs(root: Path, few: int, many: int) -> list[tuple[str, float, float]]:
    folders = {size: lay_out(root / str(size), size, 1000) for size in (few, many)}
    for folder in folders.values():
        seconds(folder, "-m", "prevops", "backfill")
    idle: dict[int, list[float]] = {few: [], many: []}
    busy: dict[int, list[float]] = {few: [], many: []}
    for repeat in range(REPEATS):
        for size, folder in folders.items():
            idle[size].append(seconds(folder, "-m", "prevops", "run"))
            add_batch(folder, size + repeat, 1000)
            busy[size].append(seconds(folder, "-m", "prevops", "run"))
    median = statistics.median
    return [
        (f"Run with {what}: {many:,} recorded against {few}", median(took[many]), median(took[few]))
        for what, took in (("one new batch", busy), ("nothing new", idle))
    ]


def backfills(root: Path, batches: int) -> list[tuple[str, float, float]]:
    original = lay_out(root / "year", batches, 10_000)

    def timed(*arguments: str) -> float:
        took = []
        for _ in range(3):
            copy = Path(shutil.copytree(original, root / "copy"))
            took.append(seconds(copy, *arguments))
            shutil.rmtree(copy)
        return statistics.median(took)

    bare = timed("-c", BARE_LOOP)
    what = f"of {batches} batches against the bare loop"
    flow = "import prevops.flows; prevops.flows.backfill()"
    with local_server(0, root / "prefect.log", "--no-ui") as (url, wait):
        wait()
        os.environ["PREFECT_API_URL"] = url
        as_flow = timed("-c", flow)
    return [
        (f"`prevops backfill` {what}", timed("-m", "prevops", "backfill"), bare),
        (f"The backfill flow {what}", as_flow, bare),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            DO_NOT_TRACK="true", PREFECT_SERVER_ANALYTICS_ENABLED="false", PREFECT_HOME=folder
        )
        print("| | Seconds | Against | Ratio |\n|---|---|---|---|")
        for measure, sizes in (
            (backfills, (60 if quick else 365,)),
            (runs, (30, 300 if quick else 5000)),
        ):
            for name, took, against in measure(Path(folder), *sizes):
                print(f"| {name} | {took:.1f} | {against:.1f} | {took / against:.2f} |", flush=True)


if __name__ == "__main__":
    main()
