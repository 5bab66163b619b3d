"""Small batches to test with, and short ways to read them."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prevops._base import Cutoff, Histogram
from prevops._config import SourceSettings
from prevops._scan import scan_batch
from prevops._sources import find_batches, single_file

NOW = datetime(2024, 3, 10, 6, tzinfo=UTC)
SCORES = [0.125, 0.5, 0.97, 0.0, 1.0, 0.003, 0.7]
IDS = ["007", "008", "009", "010", "011", "012", "013"]
CITIES = ["Zürich", "NA", "Zürich", "65+", "NA", "007", ""]
HALF = {None: Cutoff(0.5)}


def histogram(scores=SCORES, threshold=0.5):
    scores = np.asarray(scores)
    return Histogram.of(scores, scores >= threshold)


def csv_text(scores=SCORES, gap=",", header=("id", "city", "score"), end="\n"):
    rows = [header, *zip(IDS, CITIES, scores, strict=True)]
    return "".join(gap.join(map(str, row)) + end for row in rows)


def save(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict | pa.Table):
        pq.write_table(pa.table(content), path, **options)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def scan(path, segments=(), threshold=0.5, **keys):
    source, batch = single_file(path, **{"score": "score", **keys})
    return scan_batch(source, batch, {None: Cutoff(threshold)}, segments=segments)[None]


def listed(path, now=NOW, **keys):
    source = SourceSettings(path=str(path), **{"score": "score", **keys})
    return source, find_batches(source, now)


def ready(path, now=NOW, **keys):
    return [batch.name for batch in listed(path, now, **keys)[1].ready]


def sizes(scanned):
    return {segment.value: found.rows for segment, found in scanned.segments.items()}


def halve(scores):
    return scores.astype(float) / 2
