"""Files as people save them give the clean file's result."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import subprocess
import sys
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pytest

from prevops._base import InvalidBatch
from prevops._scan import read_rows, read_text_table
from prevops._sources import single_file
from prevops._sources.formats import delimited, text
from tests.sources.samples import CITIES, IDS, SCORES, csv_text, histogram, save, scan, sizes

CLEAN = csv_text()
COMMAS = [str(score).replace(".", ",") for score in SCORES]
CITY_SIZES = {"007": 1, "65+": 1, "NA": 2, "Zürich": 2, None: 1}
JSON_LINES = "".join(
    json.dumps({"id": id, "city": city or None, "score": score}) + "\n"
    for id, city, score in zip(IDS, CITIES, SCORES, strict=True)
)


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", content)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


SHEET = [["Scores"], [], ["ID", "City", " Score"], *zip(IDS, CITIES, SCORES, strict=True), []]
FILES = {
    "clean.csv": CLEAN,
    "tabs.tsv": csv_text(gap="\t"),
    "pipes.txt": csv_text(gap="|"),
    "semicolons.csv": csv_text(COMMAS, gap=";"),
    "quoted-commas.csv": csv_text([f'"{score}"' for score in COMMAS]),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.csv": csv_text(gap="\t", end="\r\n").encode("utf-16"),
    "utf16-no-bom.csv": CLEAN.encode("utf-16-be"),
    "cp1252.csv": CLEAN.encode("cp1252"),
    "crlf.csv": csv_text(end="\r\n"),
    "cr.csv": csv_text(end="\r"),
    "no-last-newline.csv": CLEAN.rstrip(),
    "titles.csv": "Score\nExported 3 May, by hand\n\n" + CLEAN,
    "padded-titles.csv": "Größe;;\n;;\n".encode("cp1252") + csv_text(gap=";").encode("cp1252"),
    "sep.csv": "sep=;\n" + csv_text(gap=";"),
    "empty-rows.csv": CLEAN.replace("\n009", "\n\n,,\n  \n009") + ',,\n"","",""\n\n',
    "header.csv": csv_text(header=("ID", " City ", "SCORE ")),
    "padded.csv": CLEAN.replace("NA", "NA\0"),
    "spaces.csv": csv_text(gap=", "),
    "index.csv": "".join(f"{i or ''},{line}" for i, line in enumerate(CLEAN.splitlines(True))),
    "trailing.csv": CLEAN.replace("\n", ",\n").replace("score,", "score"),
    "percent.csv": csv_text([f"{100 * score:g}%" for score in SCORES]),
    "french.csv": csv_text([f"{100 * s:g}\xa0%".replace(".", ",") for s in SCORES], gap=";"),
    "scientific.csv": csv_text([f"{score:.3E}" for score in SCORES]),
    "a.csv.gz": gzip.compress(CLEAN.encode("utf-16")),
    "a.csv.bz2": bz2.compress(CLEAN.encode()),
    "a.csv.xz": lzma.compress(CLEAN.encode()),
    "a.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "a.zip": zipped(CLEAN),
    "a.jsonl": JSON_LINES,
    "mixed.jsonl": ("\n" + JSON_LINES.replace("0.97", '"97%"')).encode("utf-8-sig"),
    "a.jsonl.gz": gzip.compress(JSON_LINES.encode()),
    "json-without-ending": JSON_LINES,
    "a.xlsx": workbook(Notes=[["Read me"]], Data=SHEET),
    "a.parquet": {"id": IDS, "city": CITIES, "score": SCORES},
    "parquet-without-ending": {"id": IDS, "city": CITIES, "score": SCORES},
    "float32.parquet": {"id": IDS, "City": CITIES, "score": pa.array(SCORES, pa.float32())},
    "decimal.parquet": {"id": IDS, "city": CITIES, "score": [Decimal(str(s)) for s in SCORES]},
    "text.parquet": {"id": IDS, "city": pa.array(CITIES).dictionary_encode(), "score": COMMAS},
}


@pytest.mark.parametrize("name", FILES)
def test_same_as_the_clean_file(tmp_path, name):
    path = save(tmp_path / name, FILES[name])
    scanned = scan(path, segments=["city"], threshold=0.7)
    assert scanned.whole == histogram(threshold=0.7)
    assert (sizes(scanned), scanned.missing) == (CITY_SIZES, 0)
    source, batch = single_file(path, score="score")
    assert read_rows(source, batch, ["id"]).table["id"].to_pylist() == IDS
    table = read_text_table(path)
    assert len(table) == 7
    assert "score" in [name.strip().lower() for name in table.column_names]


def test_one_column_with_decimal_commas(tmp_path):
    assert scan(save(tmp_path / "a.csv", "\n".join(["score", *COMMAS]))).whole == histogram()


def test_late_fractions_and_late_accents(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 2**14)
    content = "city,score\n" + "Bern,0\n" * 30_000 + "Genève,0.75\n"
    scanned = scan(save(tmp_path / "a.csv", content.encode("cp1252")), segments=["city"])
    assert (scanned.whole.flagged, sizes(scanned)) == (1, {"Bern": 30_000, "Genève": 1})


@pytest.mark.parametrize("seed", range(8))
def test_blocks_never_cut_a_quoted_cell(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(text, "BLOCK_BYTES", 50)
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 300)
    draw = random.Random(seed)
    notes = ["".join(draw.choices('ab,"\n', k=draw.randrange(12))) for _ in range(200)]
    writer = csv.writer(buffer := io.StringIO(), lineterminator=draw.choice(["\n", "\r\n"]))
    writer.writerow(["note", "score"])
    expected = []
    for note in notes:
        writer.writerow([note, 0.25])
        expected.append(note)
        if seed % 2 and draw.random() < 0.2:
            buffer.write('5" disk,0.25\n')
            expected.append('5" disk')
    source, batch = single_file(save(tmp_path / "a.csv", buffer.getvalue()), score="score")
    assert read_rows(source, batch, ["note"]).table["note"].to_pylist() == expected


def test_sheets(tmp_path):
    path = save(tmp_path / "a.xlsx", workbook(May=SHEET, June=SHEET[:4]))
    with pytest.raises(InvalidBatch, match=r"source\.sheet to one of 'May', 'June'"):
        scan(path)
    assert scan(path, sheet="June").whole.rows == 1
    with pytest.raises(InvalidBatch, match="sheet 'May', row 6: '7'"):
        scan(save(path, workbook(May=[[], [], ["score"], [0.5], [], [7]])))


def test_sample_is_even_and_repeatable(tmp_path):
    table = {"id": np.arange(50_000), "score": np.arange(50_000) / 50_000}
    samples = []
    for size in (3_000, 50_000):
        path = save(tmp_path / "a.parquet", table, row_group_size=size)
        rows = read_rows(*single_file(path, score="score"), ["id"], sample=2_000)
        assert np.array_equal(rows.scores, rows.table["id"].to_numpy() / 50_000)
        samples.append(rows.scores)
    assert np.array_equal(*samples)
    assert len(set(samples[0])) == 2_000
    assert samples[0].mean() == pytest.approx(0.5, abs=0.02)


def test_a_plain_scan_imports_nothing_heavy(tmp_path):
    paths = [save(tmp_path / name, FILES[name]) for name in ("a.parquet", "clean.csv")]
    script = """
import sys
from prevops._sources import single_file
from prevops._scan.scan import scan_batch
from prevops._base.histogram import Cutoff
for path in sys.argv[1:]:
    scan_batch(*single_file(path, score="score"), {None: Cutoff()})
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script, *paths], text=True).split()
    assert not {"pandas", "fsspec", "sqlalchemy", "openpyxl", "distributed"} & set(loaded)
