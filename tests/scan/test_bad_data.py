import gzip

import pyarrow as pa
import pytest

from prevops._base import InvalidBatch, Unavailable
from prevops._scan import scan_batch
from prevops._sources import single_file
from prevops._sources.formats import text
from prevops._sources.limits import MAX_COLUMNS, MAX_LINE_BYTES
from tests.sources.samples import HALF, SCORES, csv_text, save, scan

DEEP = 1
for _ in range(40):
    DEEP = {"a": DEEP}

BAD = {
    "range.csv": (
        'Title\n\nid,score\n"a\nb",0.1\n\n,\n3,1.5\n',
        r"line 8: '1\.5' .* outside 0 to 1",
    ),
    "word.csv": ("id,score\n1,0.1\n2,#DIV/0!\n", "line 3: '#DIV/0!' .* not a number"),
    "slip.csv": ("id,score\n1,0.1\n2,y\n", "line 3: the value .* not a number"),
    "infinite.csv": ("id,score\n1,0.1\n2,inf\n", "line 3: inf .* not a number"),
    "total.csv": ("id,score\n1,0.1\n2,0.2\nTotal,0.3\n\n", "line 4: .* summary"),
    "cut.csv": (csv_text()[:-7], "line 8: .* 1 cells where the header has 3"),
    "cut-quote.csv": ('score,note\n0.1,"a"\n0.2,"b', "line 3: a quote is never closed"),
    "commas.csv": ("id,score\n1,0,5\n", "line 2: .* 3 cells"),
    "cut.csv.gz": (gzip.compress(csv_text().encode())[:-12], "truncated"),
    "cut.csv.zst": (pa.compress(csv_text().encode(), "zstd", asbytes=True)[:-9], "truncated"),
    "cut.jsonl": ('{"score": 0.1}\n{"score": 0.', "line 2: .* not a whole JSON object"),
    "range.jsonl": ('{"score": 0.1}\n\n{"score": -2}', "line 3: -2"),
    "cut.parquet": (b"PAR1\x15\x04", "truncated"),
    "cut.xlsx": (b"PK\x03\x04\x14", "truncated"),
    "empty.parquet": (b"", "truncated"),
    "empty.csv": ("", "no rows"),
    "low.csv": ("\n" * 500 + "score\n0.1\n", "100 rows above it"),
    "header.csv": ("id,score\n", "no rows"),
    "no-rows.parquet": ({"score": pa.array([], pa.float64())}, "no rows"),
    "dates.parquet": ({"score": pa.array([1], pa.date32())}, "row 1: .* not a number"),
    "missing.csv": ("id,score\n1,0.1\n2,\n", r"1 of 2 rows \(50\.0%\).*source\.max_missing"),
    "nulls.parquet": ({"score": [None, None]}, "2 of 2 rows"),
    "other.csv": ("id,scores\n1,0.1\n", "no column 'score'.*Did you mean 'scores'"),
    "headless.csv": ("0.1\n0.2\n", r"source\.columns"),
    "twice.csv": ("score,score\n0.1,0.2\n", "both called 'score'"),
    "binary.csv": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
    "wide.csv": ("score" + ",x" * MAX_COLUMNS + "\n", "20,001 columns"),
    "deep.jsonl": ('{"score": 0.1, "a": ' + "[" * 100_000, "nested deeper"),
    "deep.parquet": ({"score": [0.1], "a": [DEEP]}, "nested deeper"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_batch_names_file_row_and_value(tmp_path, name):
    content, message = BAD[name]
    with pytest.raises(InvalidBatch, match=f"{name}.*{message}"):
        scan(save(tmp_path / name, content))


@pytest.mark.parametrize(
    "start", ["", "id,score\n", "id,score\n" + "1,0\n" * 30_000, '{"a": "'], ids=len
)
def test_endless_line(tmp_path, start):
    with pytest.raises(InvalidBatch, match=f"line {start.count(chr(10)) + 1}: .* longer than"):
        scan(save(tmp_path / "a", start + "x" * 2 * MAX_LINE_BYTES))


def test_a_long_cell_within_the_limit_is_read(tmp_path):
    assert (
        scan(save(tmp_path / "a.csv", f'note,score\n"{"x" * 3_000_000}",0.9\n')).whole.flagged == 1
    )


def test_first_bad_row_is_named_however_the_file_is_split(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 2**12)
    scores = [0.25] * 40_000
    scores[30_000], scores[39_000] = 7.0, 8.0
    with pytest.raises(InvalidBatch, match="line 30002: 7"):
        scan(save(tmp_path / "a.csv", "score\r\n" + "\r\n".join(map(str, scores))))
    with pytest.raises(InvalidBatch, match="row 30001: 7"):
        scan(save(tmp_path / "a.parquet", {"score": scores}, row_group_size=7_000))


def test_missing_scores_are_counted_up_to_the_share(tmp_path):
    cells = ["0.2"] * 95 + ["", "NA", "nan", "#N/A", "NULL"]
    path = save(tmp_path / "a.csv", "id,score\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert (scan(path).whole.rows, scan(path).missing) == (95, 5)
    with pytest.raises(InvalidBatch, match="at most 4%"):
        scan(path, max_missing=0.04)


def test_a_value_called_total_is_data(tmp_path):
    assert scan(save(tmp_path / "a.csv", "brand,score\nTotal,0.1\nTotal,0.2\n")).whole.rows == 2


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_file_that_vanishes_is_a_passing_fault(tmp_path, name):
    source, batch = single_file(save(tmp_path / name, {"score": SCORES}), score="score")
    (tmp_path / name).unlink()
    with pytest.raises(Unavailable):
        scan_batch(source, batch, HALF)
