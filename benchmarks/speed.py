"""Speed and memory of scanning and rewriting, beside pandas, DuckDB and Polars.

Run it with `python -m benchmarks.speed`. It needs about 6 GB of disk, which it frees again.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

CACHE = Path(__file__).parent / ".cache"
GROUP_ROWS = 1_000_000
SEGMENTS = 50
LISTED_BATCHES = 5_000


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu: float
    peak: float = 0.0
    answer: float = 0.0


def tables(rows: int) -> Iterator[pa.Table]:
    random = np.random.default_rng(0)
    countries = pa.array([f"country {i}" for i in range(SEGMENTS)])
    for start in range(0, rows, GROUP_ROWS):
        size = min(GROUP_ROWS, rows - start)
        logits = random.normal(np.where(random.random(size) < 0.05, 1.5, -2.0), 1.3)
        yield pa.table(
            {
                "id": np.arange(start, start + size),
                "country": countries.take(random.integers(SEGMENTS, size=size)),
                "amount": random.lognormal(3, 1, size).round(2),
                "score": 1 / (1 + np.exp(-logits)),
            }
        )


def write_data(path: Path, rows: int) -> str:
    schema = next(tables(1)).schema
    if path.suffix == ".csv":
        unquoted = pyarrow.csv.WriteOptions(quoting_style="none")
        writer = pyarrow.csv.CSVWriter(path, schema, write_options=unquoted)
    else:
        writer = pq.ParquetWriter(path, schema)
    with writer:
        for table in tables(rows):
            writer.write_table(table)
    return str(path)


def job(name: str, *arguments: object, repeats: int = 5) -> Timing:
    """The best of several runs in one new process, so that imports do not count."""
    print(name, file=sys.stderr)
    words = ["-m", "benchmarks.speed_jobs", name, str(repeats), *map(str, arguments)]
    return Timing(**json.loads(subprocess.check_output([sys.executable, *words])))


def process(*command: object) -> Timing:
    """The best of five whole processes, from start to exit."""
    times = []
    for _ in range(5):
        start, before = time.perf_counter(), os.times()
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        times.append((time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])))
    return Timing(*map(min, zip(*times, strict=True)))


def row(task: str, ours: Timing, peer: str, theirs: Timing) -> str:
    ratios = f"{theirs.seconds / ours.seconds:.2f}x | {theirs.cpu / ours.cpu:.2f}x"
    return f"| {task} | {ours.seconds:.3f} | {peer} | {theirs.seconds:.3f} | {ratios} |"


def same_job(task: str, ours: Timing, peers: dict[str, Timing]) -> Iterator[str]:
    for peer, theirs in peers.items():
        if not np.isclose(ours.answer, theirs.answer, rtol=1e-9):
            raise AssertionError(f"{task}: {peer} gave {theirs.answer}, prevops {ours.answer}")
        yield row(task, ours, peer, theirs)


def speed_rows(folder: Path, million: int) -> Iterator[str]:
    path = write_data(folder / "scan.parquet", 20 * million)
    task = f"Scan {20 * million:,} Parquet rows"
    scan = job("prevops_scan", path, repeats=9)
    peers = {
        "pandas": job("pandas_scan", path),
        "pandas, counting flags only": job("pandas_flags", path),
        "DuckDB": job("duckdb_scan", path),
    }
    yield from same_job(task, scan, peers)
    reads = [job(name, path, repeats=9) for name in ("read_column", "read_table")]
    yield row(task, scan, "only reading the column", min(reads, key=lambda one: one.seconds))
    segmented = job("prevops_scan", path, "country", repeats=9)
    yield row(f"The same with {SEGMENTS} segments", segmented, "the plain scan", scan)

    path = write_data(folder / "scan.csv", 5 * million)
    peers = {"pandas": job("pandas_scan", path, repeats=3), "Polars": job("polars_scan", path)}
    yield from same_job(f"Scan {5 * million:,} CSV rows", job("prevops_scan", path), peers)

    for kind, suffix, rows in (("Parquet", "parquet", 10 * million), ("CSV", "csv", 2 * million)):
        paths = write_data(folder / f"rewrite.{suffix}", rows), folder / f"out.{suffix}"
        peers = {"pandas": job("pandas_rewrite", *paths, repeats=3)}
        ours = job("prevops_rewrite", *paths, repeats=3)
        yield from same_job(f"Rescaled copy of {rows:,} {kind} rows", ours, peers)

    path = write_data(folder / "large.parquet", 100 * million)
    rates = ("--score", "score", "--recall", 0.9, "--specificity", 0.9)
    ours = process(Path(sys.executable).with_name("prevops"), "estimate", path, *rates)
    theirs = process(sys.executable, "-m", "benchmarks.speed_jobs", "duckdb_scan", 1, path)
    yield row(f"`prevops estimate`, {100 * million:,} rows, whole process", ours, "DuckDB", theirs)


def memory_rows(folder: Path, million: int) -> Iterator[str]:
    """Peaks of whole processes, on the files that `speed_rows` left and one more."""
    sizes = {
        "Parquet": (10 * million, folder / "rewrite.parquet", folder / "large.parquet"),
        "CSV": (2 * million, folder / "rewrite.csv", folder / "large.csv"),
    }
    write_data(folder / "large.csv", 20 * million)
    for kind, (rows, *paths) in sizes.items():
        output = folder / f"out{paths[0].suffix}"
        for task, name, more in (("Scan", "scan", ()), ("Rescaled copy", "rewrite", (output,))):
            small, large = (job(f"prevops_{name}", one, *more, repeats=1).peak for one in paths)
            peer = job(f"pandas_{name}", paths[0], *more, repeats=1).peak
            yield f"| {task}, {kind} | {rows:,} | {small:.0f} | {large:.0f} | {peer:.0f} |"
        output.unlink()
        paths[1].unlink()


def listing_line(folder: Path) -> str:
    (folder / "daily").mkdir()
    for day in range(LISTED_BATCHES):
        (folder / "daily" / f"{date(2010, 1, 1) + timedelta(days=day)}.csv").touch()
    seconds = job("prevops_list", folder / "daily" / "{batch}.csv").seconds
    return f"Listing {LISTED_BATCHES:,} daily files takes {seconds:.3f} s."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a twentieth of the rows")
    million = 50_000 if parser.parse_args().quick else 1_000_000
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        folder = Path(name)
        lines = [
            "| Job | prevops, s | Peer | Peer, s | Peer / prevops | The same in CPU time |",
            "|---|---:|---|---:|---:|---:|",
            *speed_rows(folder, million),
            "",
            "| Peak memory, MB | Rows | prevops | prevops, ten times the rows | pandas |",
            "|---|---:|---:|---:|---:|",
            *memory_rows(folder, million),
            "",
            listing_line(folder),
        ]
    packages = ", ".join(f"{p} {version(p)}" for p in ("pyarrow", "pandas", "duckdb", "polars"))
    print(*lines, f"Measured on {os.cpu_count()} cores with {packages}.", sep="\n")


if __name__ == "__main__":
    main()
