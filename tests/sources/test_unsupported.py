"""Files of other kinds are named for what they are, and small files cannot cost without limit."""

import bz2
import gzip
import io
import lzma
import pickle
import tarfile
import tracemalloc
import zipfile

import openpyxl
import pandas as pd
import pytest
from openpyxl.styles import Font

from prevops._base import InvalidBatch
from tests.sources.samples import SCORES, csv_text, histogram, save, scan

FRAME = pd.DataFrame({"score": SCORES})
R_DATA = b"RDX3\nX\n\0\0\0\3\0\4\3\1\0\3\5\0\0\0\0\5UTF-8"
MEMORY_CAP = 40 * 2**20


def written(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def as_tar(stream):
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"), io.BytesIO())


def as_ods(stream):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")


UNSUPPORTED = {
    "gzip.rda": (lambda: gzip.compress(R_DATA), "R data"),
    "bzip2.rda": (lambda: bz2.compress(R_DATA), "R data"),
    "xz.rda": (lambda: lzma.compress(R_DATA), "R data"),
    "a.rds": (lambda: gzip.compress(R_DATA[5:]), "R data"),
    "a.feather": (lambda: written(FRAME.to_feather), "Feather"),
    "feather.parquet": (lambda: written(FRAME.to_feather), "Feather"),
    "a.pkl": (lambda: pickle.dumps(FRAME), "pickle"),
    "a.dta": (lambda: written(lambda stream: FRAME.to_stata(stream, version=118)), "Stata"),
    "a.tar.gz": (lambda: written(as_tar), "tar archive"),
    "a.ods": (lambda: written(as_ods), "office document"),
    "page.csv": (lambda: b"<!DOCTYPE html><title>Sign in</title>", "HTML"),
}


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_a_sound_file_of_another_kind_is_not_called_damaged(tmp_path, name):
    content, kind = UNSUPPORTED[name]
    with pytest.raises(InvalidBatch, match=f"{kind}.*does not read. Save it as"):
        scan(save(tmp_path / name, content()))


def test_text_with_a_parquet_name_is_read(tmp_path):
    assert scan(save(tmp_path / "a.parquet", csv_text())).whole == histogram()


@pytest.fixture
def peak_memory():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


def workbook(path, note, megabytes=0):
    """Scores with a note beside each, whose first is stretched to the given size."""
    book = openpyxl.Workbook()
    for row in [("score", "note"), *((score, note) for score in SCORES)]:
        book.active.append(row)
    plain = zipfile.ZipFile(io.BytesIO(written(book.save)))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in plain.namelist():
            before, found, after = plain.read(name).partition(note.encode())
            with archive.open(name, "w") as part:
                part.write(before + found)
                for _ in range(megabytes if found else 0):
                    part.write(b"x" * 2**20)
                part.write(after)
    return path


@pytest.mark.parametrize("megabytes", [20, 100])
def test_a_huge_cell_is_refused_before_it_is_in_memory(tmp_path, peak_memory, megabytes):
    with pytest.raises(InvalidBatch, match="limit"):
        scan(workbook(tmp_path / "a.xlsx", "a long note", megabytes))
    assert peak_memory() < MEMORY_CAP


def test_styled_empty_cells_far_away_cost_nothing(tmp_path, request):
    book = openpyxl.Workbook()
    book.active.append(["score"])
    for row in range(2, 1002):
        book.active.cell(row, 1, 0.25)
        book.active[f"XFD{row}"].font = Font(bold=True)
    book.active["A1048576"].font = Font(bold=True)
    book.save(tmp_path / "a.xlsx")
    peak_memory = request.getfixturevalue("peak_memory")
    assert scan(tmp_path / "a.xlsx").whole == histogram([0.25] * 1000)
    assert peak_memory() < MEMORY_CAP


def test_text_that_unpacks_without_end_is_refused(tmp_path):
    rows = bz2.compress((b"0.5," + b"x" * 1019 + b"\n") * 1024)
    with pytest.raises(InvalidBatch, match="unpacks to more than 2,000 times its size"):
        scan(save(tmp_path / "a.csv.bz2", bz2.compress(b"score,note\n") + rows * 100))


def test_gzipped_text_is_read_however_well_it_compresses(tmp_path):
    rows = gzip.compress((b"0.25," + b"x" * 1018 + b"\n") * 1024)
    path = save(tmp_path / "a.csv.gz", gzip.compress(b"score,note\n") + rows * 40)
    assert scan(path).whole.rows == 40 * 1024
