"""The timed jobs of the speed benchmark. Each runs in a process of its own.

Every peer does the same job as prevops and reads only the columns that it needs: it counts the
flagged rows and bins the scores on the logit scale, about as finely as prevops does.
"""

import json
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

BINS_PER_LOGIT = 370
ODDS_SHIFT = 0.05 / 0.95


def shift(scores: Any) -> Any:
    return scores * ODDS_SHIFT / (scores * ODDS_SHIFT + 1 - scores)


def prevops_scan(path: str, *segments: str) -> int:
    from prevops._base import Cutoff
    from prevops._scan import scan_batch
    from prevops._sources import single_file

    source, batch = single_file(path, score="score")
    return scan_batch(source, batch, {None: Cutoff()}, segments=segments)[None].whole.flagged


def prevops_rewrite(path: str, output: str) -> float:
    from prevops._estimation import rescaler, validation_from_rates
    from prevops._export import rewrite_batch
    from prevops._sources import single_file

    validation = validation_from_rates(recall=0.9, specificity=0.9, base_rate=0.5)
    source, batch = single_file(path, score="score")
    return rewrite_batch(source, batch, output, {None: rescaler(validation, 0.05)})


def prevops_list(pattern: str) -> int:
    from prevops._config import SourceSettings
    from prevops._sources import find_batches

    return len(find_batches(SourceSettings(path=pattern, score="score"), datetime.now(UTC)).ready)


def read_column(path: str) -> int:
    """Decode the score column on every core and do nothing with it."""
    import os
    from concurrent.futures import ThreadPoolExecutor

    import pyarrow.parquet as pq

    def rows(group: int) -> int:
        reader = pq.ParquetFile(path, metadata=metadata)
        return len(reader.read_row_group(group, ["score"], use_threads=False))

    metadata = pq.read_metadata(path)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return sum(pool.map(rows, range(metadata.num_row_groups)))


def read_table(path: str) -> int:
    import pyarrow.parquet as pq

    return len(pq.read_table(path, columns=["score"]))


def pandas_scan(path: str) -> int:
    import numpy as np

    scores = _pandas_read(path, ["score"])["score"].dropna()
    assert scores.between(0, 1).all()
    logits = np.log(scores / (1 - scores)).clip(-16, 16)
    np.histogram(logits, bins=32 * BINS_PER_LOGIT, range=(-16, 16))
    return int((scores >= 0.5).sum())


def pandas_flags(path: str) -> int:
    return int((_pandas_read(path, ["score"])["score"] >= 0.5).sum())


def pandas_rewrite(path: str, output: str) -> float:
    frame = _pandas_read(path, None)
    frame["rescaled_score"] = shift(frame["score"].astype(float))
    if output.endswith(".csv"):
        frame.to_csv(output, index=False)
    else:
        frame.to_parquet(output, index=False)
    return float(frame["rescaled_score"].mean())


def duckdb_scan(path: str) -> int:
    import duckdb

    query = f"""
        select floor(ln(greatest(score, 1e-7) / greatest(1 - score, 1e-7)) * {BINS_PER_LOGIT})::int,
            count(*), count(*) filter (score >= 0.5)
        from read_parquet(?) group by 1"""
    return sum(row[2] for row in duckdb.execute(query, [path]).fetchall())


def polars_scan(path: str) -> int:
    import polars as pl

    score = pl.col("score")
    bins = ((score / (1 - score)).log().clip(-16, 16) * BINS_PER_LOGIT).floor().cast(pl.Int32)
    counts = pl.scan_csv(path).group_by(bins).agg(pl.len(), (score >= 0.5).sum().alias("flagged"))
    return int(counts.collect()["flagged"].sum())


def _pandas_read(path: str, columns: list[str] | None) -> Any:
    import pandas as pd

    if path.endswith(".csv"):
        return pd.read_csv(path, usecols=columns)
    return pd.read_parquet(path, columns=columns)


def peak_megabytes() -> float:
    """This process's own peak. Linux's getrusage would include that of its parent."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main(name: str, repeats: str, *arguments: str) -> None:
    job: Callable[..., float] = globals()[name]
    times = []
    for _ in range(int(repeats)):
        start, cpu = time.perf_counter(), time.process_time()
        answer = job(*arguments)
        times.append((time.perf_counter() - start, time.process_time() - cpu))
    seconds, cpu = map(min, zip(*times, strict=True))
    print(json.dumps({"seconds": seconds, "cpu": cpu, "peak": peak_megabytes(), "answer": answer}))


if __name__ == "__main__":
    main(*sys.argv[1:])
