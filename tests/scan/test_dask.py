"""A real cluster of separate worker processes gives the local results."""

import os
import signal
from functools import partial

import distributed
import numpy as np
import pyarrow.parquet as pq
import pytest

from prevops._base import Cutoff, InvalidBatch, Unavailable
from prevops._config import Dask
from prevops._export import rewrite_batch
from prevops._scan import cluster as cluster_module
from prevops._scan import scan_batch
from prevops._sources import pieces, single_file
from tests.servers import free_port
from tests.sources.samples import HALF, halve, save


@pytest.fixture(scope="module")
def dask():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield Dask(address=cluster.scheduler_address)


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("parts"), np.random.default_rng(0)
    for i in range(6):
        table = {"id": [f"{n:05}" for n in range(3_000)], "score": random.random(3_000)}
        save(folder / f"{i}.parquet", table | {"land": random.integers(4, size=3_000)})
    return single_file(folder, score="score")


def die_once(note):
    """The first worker to get here is killed, in the middle of its task."""
    try:
        with open(note, "x") as file:
            file.write(str(os.getpid()))
    except FileExistsError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


def deadly_halve(note, scores):
    die_once(note)
    return halve(scores)


class DeadlyCutoff:
    def __init__(self, note):
        self.note = note

    def flags(self, scores):
        die_once(self.note)
        return Cutoff().flags(scores)


def test_scan_with_a_worker_killed(dask, parts, tmp_path):
    local = scan_batch(*parts, HALF, segments=["land"])
    assert scan_batch(*parts, HALF, segments=["land"], dask=dask) == local
    deadly = {None: DeadlyCutoff(tmp_path / "killed")}
    assert scan_batch(*parts, deadly, segments=["land"], dask=dask) == local
    assert int((tmp_path / "killed").read_text()) != os.getpid()


def test_rewrite_with_a_worker_killed(dask, parts, tmp_path):
    mean = rewrite_batch(*parts, f"{tmp_path}/local.parquet", {None: halve})
    deadly = {None: partial(deadly_halve, tmp_path / "killed")}
    for output in ("parts/{batch}/*.parquet", "joined/a.parquet"):
        found = rewrite_batch(*parts, f"{tmp_path}/{output}", deadly, dask=dask)
        assert found == pytest.approx(mean, rel=1e-12)
        folder = tmp_path / output.partition("/")[0]
        assert pq.read_table(folder) == pq.read_table(tmp_path / "local.parquet")
        assert not list(folder.rglob(".*"))
    assert int((tmp_path / "killed").read_text()) != os.getpid()


def test_joined_text_is_the_same_bytes(dask, parts, tmp_path):
    for name, where in (("local.csv", None), ("cluster.csv", dask)):
        rewrite_batch(*parts, f"{tmp_path}/{name}", {None: halve}, dask=where)
    assert (tmp_path / "cluster.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()


def test_one_file_is_split_by_row_group_and_its_bad_row_named(dask, tmp_path):
    scores = np.zeros(2_500_000, np.float32)
    scores[2_400_000] = 3
    source, batch = single_file(save(tmp_path / "a.parquet", {"score": scores}), score="score")
    assert [piece.parts[0].blocks for piece in pieces(batch)] == [(0,), (1,), (2,)]
    with pytest.raises(InvalidBatch, match="row 2400001: 3"):
        scan_batch(source, batch, HALF, dask=dask)


def test_no_scheduler(parts, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 0.2)
    with pytest.raises(Unavailable, match=r"dask\.address"):
        scan_batch(*parts, HALF, dask=Dask(address=f"tcp://127.0.0.1:{free_port()}"))
