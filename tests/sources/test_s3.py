"""S3, against moto's server on loopback."""

import gzip
import sys
import uuid
from datetime import UTC, datetime

import fsspec
import pyarrow.parquet as pq
import pytest
from moto.server import ThreadedMotoServer

from prevops._base import ConfigError, InvalidBatch, Unavailable
from prevops._export import rewrite_batch
from prevops._scan import scan_batch
from tests.servers import free_port
from tests.sources.samples import HALF, SCORES, csv_text, halve, histogram, listed, ready, save


@pytest.fixture(scope="module")
def store():
    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": f"http://127.0.0.1:{port}"})
        yield fsspec.filesystem("s3", use_listings_cache=False)
    server.stop()


@pytest.fixture
def bucket(store):
    store.mkdir(name := f"s3://{uuid.uuid4().hex}")
    return name


def test_partitions_in_and_out(store, bucket, tmp_path):
    part = save(tmp_path / "a.parquet", {"score": SCORES}).read_bytes()
    for name in ("part-0.parquet", "part-1.parquet", "_SUCCESS"):
        store.pipe_file(f"{bucket}/in/dt=2024-03-01/{name}", part)
    store.pipe_file(f"{bucket}/in/dt=2024-03-02/part-0.parquet", part)
    source, listing = listed(f"{bucket}/in/dt={{batch}}/*.parquet", marker="_SUCCESS")
    (batch,) = listing.ready
    assert scan_batch(source, batch, HALF)[None].whole == histogram(SCORES * 2)

    store.pipe_file(f"{bucket}/out/2024-03-01/part-00007.parquet", b"former")
    for output in ("{batch}.parquet", "{batch}/*.parquet"):
        rewrite_batch(source, batch, f"{bucket}/out/{output}", {None: halve})
    assert [path.partition("/out/")[2] for path in store.find(f"{bucket}/out")] == [
        "2024-03-01.parquet",
        "2024-03-01/_SUCCESS",
        "2024-03-01/part-00000.parquet",
        "2024-03-01/part-00001.parquet",
    ]
    with store.open(f"{bucket}/out/2024-03-01.parquet") as written:
        assert pq.read_table(written)["rescaled_score"].to_pylist() == [s / 2 for s in SCORES * 2]


def test_new_and_changed_objects_are_seen(store, bucket):
    pattern = f"{bucket}/{{batch}}.csv.gz"
    assert ready(pattern) == []
    store.pipe_file(f"{bucket}/1.csv.gz", gzip.compress(csv_text().encode()))
    source, first = listed(pattern)
    assert scan_batch(source, first.ready[0], HALF)[None].whole == histogram()
    assert ready(pattern, datetime.now(UTC), settle="1h") == []
    store.pipe_file(f"{bucket}/1.csv.gz", b"score\n7\n")
    (batch,) = listed(pattern)[1].ready
    assert batch.etag != first.ready[0].etag
    with pytest.raises(InvalidBatch, match=r"s3://.*/1\.csv\.gz, line 2"):
        rewrite_batch(source, batch, f"{bucket}/out/{{batch}}.csv", {None: halve})
    assert store.find(f"{bucket}/out") == []


def test_one_object_that_holds_every_batch(store, bucket):
    store.pipe_file(f"{bucket}/all.csv", b"day,score\n2024-03-01,0.1\n2024-03-02,0.2\n")
    assert ready(f"{bucket}/all.csv", batch="day") == ["2024-03-01", "2024-03-02"]


@pytest.mark.parametrize("name", ["1.parquet", "1.csv"])
def test_a_stores_fault_is_not_the_batchs(store, bucket, name):
    store.pipe_file(f"{bucket}/{name}", csv_text().encode())
    source, listing = listed(f"{bucket}/{{batch}}")
    store.rm_file(f"{bucket}/{name}")
    with pytest.raises(Unavailable, match="could not be reached"):
        scan_batch(source, listing.ready[0], HALF)


def test_a_bucket_that_is_not_there_is_no_silence(store):
    with pytest.raises(Unavailable, match="no-such-bucket"):
        ready("s3://no-such-bucket/in/{batch}.csv")


def test_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(ConfigError, match=r"pip install 'prevops\[s3\]'"):
        ready("s3://bucket/{batch}.csv")
