import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prevops._base import ConfigError, InvalidBatch
from prevops._export import rewrite_batch
from prevops._scan import read_text_table
from prevops._sources import single_file
from tests.sources.samples import CITIES, IDS, SCORES, csv_text, halve, listed, ready, save

HALVES = [score / 2 for score in SCORES]


def rewrite(path, output, rescalers=None, **keys):
    source, batch = single_file(path, **{"score": "score", **keys})
    return rewrite_batch(source, batch, str(output), rescalers or {None: halve})


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "jsonl", "parquet", "csv.zst"])
def test_text_keeps_its_cells(tmp_path, ending):
    mean = rewrite(
        save(tmp_path / "a.csv", csv_text(gap=";")), tmp_path / f"out/{{batch}}.{ending}"
    )
    table = read_text_table(tmp_path / f"out/a.{ending}").to_pydict()
    assert list(table) == ["id", "city", "score", "rescaled_score"]
    assert (table["id"], table["city"]) == (IDS, CITIES)
    assert list(map(float, table["rescaled_score"])) == HALVES
    assert mean == pytest.approx(np.mean(HALVES))
    assert os.listdir(tmp_path / "out") == [f"a.{ending}"]


def test_csv_is_the_input_with_one_more_cell(tmp_path):
    rows = [",note,score", '0,"a,""b""\nc",50%', "1,NA,", "2, x ,1e-1"]
    rewrite(save(tmp_path / "a.csv", "\n".join(rows)), tmp_path / "b.csv", max_missing=0.5)
    added = ["rescaled_score", "0.25", "", "0.05"]
    expected = "".join(f"{row},{cell}\n" for row, cell in zip(rows, added, strict=True))
    assert (tmp_path / "b.csv").read_text() == expected


def test_scores_from_text_are_numbers_in_parquet(tmp_path):
    rewrite(save(tmp_path / "a.csv", "id;;;score\n007;;;0,5\n"), tmp_path / "b.parquet")
    (row,) = pq.read_table(tmp_path / "b.parquet").to_pylist()
    assert (row["id"], row["score"]) == ("007", 0.5)


def test_parquet_keeps_its_types_and_index(tmp_path):
    frame = pd.DataFrame(
        {
            "city": pd.Categorical(CITIES),
            "when": pd.date_range("2024-01-01", periods=7, freq="ns", tz="Asia/Tokyo"),
            "count": pd.array([1, None, 3, 4, 5, 6, 2**60 + 1], "Int64"),
            "tags": [[i] for i in range(7)],
            "score": np.float32(SCORES),
        },
        index=pd.Index(IDS, name="id"),
    )
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=3)
    rewrite(tmp_path / "a.parquet", tmp_path / "b.parquet")
    expected = pd.read_parquet(tmp_path / "a.parquet").assign(rescaled_score=halve(frame["score"]))
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "b.parquet"), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zstd", "data_page_version": "2.0", "write_page_checksum": True},
        {"write_page_index": True, "data_page_size": 64, "write_batch_size": 8},
        {"store_schema": False, "use_deprecated_int96_timestamps": True, "version": "1.0"},
    ],
)
def test_parquet_columns_are_copied_as_they_are(tmp_path, options):
    columns = {f"c{i}": np.arange(-500, 500) * i for i in range(20)}
    columns["nested"] = [{"a": [str(i % 7)], "b": None} for i in range(1_000)]
    columns["when"] = pa.array(range(1_000), pa.timestamp("us"))
    columns["score"] = [None, *np.linspace(0, 1, 999)]
    path = save(tmp_path / "a.parquet", columns, row_group_size=60, **options)
    rewrite(path, tmp_path / "b.parquet")
    before, after = pq.read_table(path), pq.read_table(tmp_path / "b.parquet")
    assert after.drop_columns("rescaled_score") == before
    assert after["rescaled_score"].to_pylist() == [s and s / 2 for s in columns["score"]]
    assert len(pq.read_table(tmp_path / "b.parquet", filters=[("c1", ">=", 450)])) == 50


def test_sparks_own_schema_does_not_hide_the_new_column(tmp_path):
    table = pa.table(
        {"score": SCORES}, metadata={"org.apache.spark.sql.parquet.row.metadata": "{}"}
    )
    rewrite(save(tmp_path / "a.parquet", table), tmp_path / "b.parquet")
    assert list(pq.read_metadata(tmp_path / "b.parquet").metadata) == [b"ARROW:schema"]


def test_json_keeps_its_values(tmp_path):
    rows = [{"id": "007", "day": "2024-01-01", "in": {"a": [1, 2]}, "n": 1, "score": 0.5}]
    rewrite(save(tmp_path / "a.jsonl", json.dumps(rows[0])), tmp_path / "b.jsonl")
    assert json.loads((tmp_path / "b.jsonl").read_text()) == rows[0] | {"rescaled_score": 0.25}


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_parts_whose_columns_differ(tmp_path, ending):
    save(tmp_path / "in/1.parquet", {"id": [1], "x": [None], "score": [1]})
    save(tmp_path / "in/2.parquet", {"score": [0.5], "id": ["b"], "x": [2], "new": ["n"]})
    assert rewrite(tmp_path / "in", tmp_path / f"b.{ending}") == 0.375
    assert list(read_text_table(tmp_path / f"b.{ending}").to_pydict().items()) == [
        ("id", ["1", "b"]),
        ("x", ["", "2"]),
        ("score", ["1", "0.5"]),
        ("new", ["", "n"]),
        ("rescaled_score", ["0.5", "0.25"]),
    ]


def test_each_version_has_its_own_rescaler(tmp_path):
    path = save(tmp_path / "a.parquet", {"v": [1, 2, 1], "score": [0.2, 0.4, 0.6]})
    rewrite(path, tmp_path / "b.parquet", {"1": halve, "2": np.array}, model_version="v")
    assert pq.read_table(tmp_path / "b.parquet")["rescaled_score"].to_pylist() == [0.1, 0.4, 0.3]


def test_a_folder_of_parts_is_replaced_whole(tmp_path):
    for name in "abc":
        save(tmp_path / f"in/{name}.parquet", {"score": SCORES})
    rewrite(tmp_path / "in", tmp_path / "out/{batch}/*.parquet")
    (tmp_path / "in/c.parquet").unlink()
    rewrite(tmp_path / "in", tmp_path / "out/{batch}/*.parquet")
    assert pq.read_table(tmp_path / "out")["rescaled_score"].to_pylist() == HALVES * 2
    assert os.listdir(tmp_path / "out") == ["in"]
    save(tmp_path / "out/in/mine.txt", "keep")
    with pytest.raises(ConfigError, match=r"mine\.txt"):
        rewrite(tmp_path / "in", tmp_path / "out/{batch}/*.parquet")


@pytest.mark.parametrize(
    ("pattern", "output"),
    [
        ("in/{batch}/a.csv", "in/{batch}/a.csv"),
        ("in/{batch}/a.csv", "out/../in/{batch}/a.csv"),
        ("in/{batch}/a.csv", "link/{batch}/a.csv"),
        ("in/{batch}/a.csv", "in/{batch}_rescaled/a.csv"),
        ("in/{batch}", "in/{batch}/rescaled.csv"),
        ("in/{batch}/*.csv", "in/{batch}/*.csv"),
    ],
)
def test_output_is_never_input(tmp_path, pattern, output):
    path = save(tmp_path / "in/x/a.csv", csv_text())
    (tmp_path / "link").symlink_to(tmp_path / "in")
    source, listing = listed(tmp_path / pattern)
    with pytest.raises(ConfigError, match=r"matches source\.path"):
        rewrite_batch(source, listing.ready[0], str(tmp_path / output), {None: halve})
    assert list((tmp_path / "in").rglob("*.csv")) == [path]


def test_names_from_data_stay_in_the_output_folder(tmp_path):
    names = ["..", "../../x", "/etc/x", "a\\b", "a/b", "a%2Fb", ".x", "*"]
    path = save(tmp_path / "a.parquet", {"run": names, "score": [0.5] * len(names)})
    source, listing = listed(path, batch="run")
    for batch in listing.ready:
        rewrite_batch(source, batch, str(tmp_path / "deep/out/{batch}/a.csv"), {None: halve})
    assert len(list(tmp_path.rglob("a.csv"))) == len(names)
    assert sorted(ready(tmp_path / "deep/out/{batch}/a.csv")) == sorted(names)


def test_a_failure_leaves_the_former_output(tmp_path):
    output = save(tmp_path / "out/b.csv", "former")
    for content in ("score\n7\n", "score,rescaled_score\n0.5,0.1\n", "score\n"):
        with pytest.raises(InvalidBatch):
            rewrite(save(tmp_path / "a.csv", content), output)
    assert (output.read_text(), os.listdir(output.parent)) == ("former", ["b.csv"])


@pytest.mark.parametrize("output", ["out/{batch}.parquet", "out/{batch}/*.parquet"])
def test_racing_writers_leave_one_whole_output(tmp_path, output):
    path = save(tmp_path / "a.parquet", {"score": np.full(20_000, 0.5)}, row_group_size=2_000)
    shifts = [{None: lambda scores, n=n: scores / n} for n in range(1, 13)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda shift: rewrite(path, tmp_path / output, shift), shifts))
    scores = pq.read_table(tmp_path / "out")["rescaled_score"]
    assert (len(scores), len(scores.unique()), len(os.listdir(tmp_path / "out"))) == (20_000, 1, 1)


KILLED = """
import itertools, os, signal, sys
from prevops._sources import single_file
from prevops._export.rewrite import rewrite_batch
calls = itertools.count()
def dying(scores):
    if next(calls) == 15:
        os.kill(os.getpid(), signal.SIGKILL)
    return scores
rewrite_batch(*single_file(sys.argv[1], score="score"), sys.argv[2], {None: dying})
"""


@pytest.mark.parametrize("output", ["out/{batch}.parquet", "out/{batch}/*.parquet"])
def test_kill_leaves_nothing_visible_and_is_cleared_later(tmp_path, output):
    path = save(tmp_path / "a.parquet", {"score": np.full(20_000, 0.5)}, row_group_size=1_000)
    rewrite(path, tmp_path / output)
    killed = subprocess.run([sys.executable, "-c", KILLED, path, tmp_path / output])
    assert killed.returncode == -signal.SIGKILL
    assert len(os.listdir(tmp_path / "out")) == 2
    assert pq.read_table(tmp_path / "out")["rescaled_score"].to_pylist() == [0.25] * 20_000
    assert len(ready(tmp_path / "out/{batch}")) == 1
    rewrite(path, tmp_path / output)
    assert len(os.listdir(tmp_path / "out")) == 1
