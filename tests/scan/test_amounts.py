"""Weights as spreadsheets and people write them."""

import pytest

from prevops import InvalidBatch
from prevops._scan import read_rows
from prevops._sources import single_file


def weights_of(tmp_path, *cells):
    path = tmp_path / "batch.csv"
    path.write_text("score;amount\n" + "".join(f"0.5;{cell}\n" for cell in cells))
    return read_rows(*single_file(str(path), score="score", weight="amount"), []).weights.tolist()


@pytest.mark.parametrize(
    "cell",
    [
        "1234.5",
        "1234,5",
        "1,234.50",
        "1.234,50",
        "1 234,5",
        "1'234.50",
        "$1,234.50",
        "1234,50 €",
    ],
)
def test_thousands_separators_and_currencies_are_read(tmp_path, cell):
    assert weights_of(tmp_path, cell, "0,125", "1.5", "1,234,567") == [1234.5, 0.125, 1.5, 1234567]


def test_a_comma_that_may_mark_thousands_is_refused(tmp_path):
    with pytest.raises(InvalidBatch, match=r"line 3.*comma may mark thousands"):
        weights_of(tmp_path, "987", "1,234")
