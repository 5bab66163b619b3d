"""Which predicted labels are positive, negative or missing, and what a score column holds."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from prevops._base import ConfigError, InvalidBatch
from prevops._export import rewrite_batch
from prevops._scan import read_rows
from prevops._sources import single_file
from tests.sources.samples import halve, histogram, save, scan

PREDICTIONS = {"score": None, "prediction": "answer"}


def answers(folder, counts):
    cells = np.repeat(list(counts), list(counts.values()))
    return save(folder / "a.csv", "id,answer\n" + "".join(f"1,{cell}\n" for cell in cells))


@pytest.mark.parametrize(
    ("counts", "keys", "positive_negative_missing"),
    [
        ({"pass": 79, "fail": 18, "ERROR": 3}, {"positive": "pass"}, (79, 18, 3)),
        ({"pass": 97, "ERROR": 3}, {"positive": "pass"}, (97, 0, 3)),
        ({"pass": 79, "FAIL": 18, "skipped": 3}, {"positive": "Pass"}, (79, 18, 3)),
        ({"yes": 99, "no": 1900, "Yes.": 1}, {}, (99, 1900, 1)),
        ({"no": 1999, "Yes.": 1}, {}, (0, 1999, 1)),
        ({"1": 10, "0": 88, "-1": 2}, {}, (10, 88, 2)),
        ({"spam": 10, "ham": 86, "Timeout": 4}, {"positive": "spam"}, (10, 86, 4)),
        ({"spam": 10, "ham": 989, "hma": 1}, {"positive": "spam"}, (10, 989, 1)),
        ({"ham": 100}, {"positive": "spam"}, (0, 100, 0)),
        ({"hate": 5, "none": 95}, {"positive": "hate"}, (5, 95, 0)),
        ({"error": 5, "no_error": 95}, {"positive": "error"}, (5, 95, 0)),
        ({"ok": 60, "error": 40}, {"positive": "ok", "negative": "error"}, (60, 40, 0)),
        (
            {"fraud": 5, "cat": 50, "dog": 43, "bird": 2},
            {"positive": "fraud", "negative": ["cat", "Dog"]},
            (5, 93, 2),
        ),
        ({"cat": 50, "dog": 50}, {"positive": "fraud", "negative": ["cat", "dog"]}, (0, 100, 0)),
    ],
)
def test_a_value_of_neither_class_is_missing(tmp_path, counts, keys, positive_negative_missing):
    positive, negative, missing = positive_negative_missing
    path = answers(tmp_path, counts)
    found = scan(path, **PREDICTIONS, **keys)
    assert (found.whole, found.missing) == (histogram([1] * positive + [0] * negative), missing)

    source, batch = single_file(path, **PREDICTIONS, **keys)
    assert len(read_rows(source, batch, ["id"]).scores) == positive + negative
    rewrite_batch(source, batch, str(tmp_path / "copy/{batch}.parquet"), {None: halve})
    assert pq.read_table(tmp_path / "copy/a.parquet").columns[-1].null_count == missing


@pytest.mark.parametrize(
    ("counts", "keys", "message"),
    [
        ({"pass": 40, "fail": 20, "ERROR": 40}, {"positive": "pass"}, r"40\.0%.*'ERROR'"),
        ({"pass": 60, "ERROR": 40}, {"positive": "pass"}, r"40\.0%.*max_missing"),
        (
            {"fraud": 5, "cat": 50, "dog": 45},
            {"positive": "fraud"},
            r"'cat', 'dog', 'fraud'.*source\.negative",
        ),
        ({"spam": 5, "ham": 95}, {"positive": "spma"}, r"'ham', 'spam'.*source\.positive"),
        ({"spam": 5, "ham": 95}, {}, r"'ham', 'spam'.*source\.positive"),
    ],
)
def test_unclear_or_mostly_failed_predictions_are_refused(tmp_path, counts, keys, message):
    with pytest.raises(InvalidBatch, match=message):
        scan(answers(tmp_path, counts), **PREDICTIONS, **keys)


def test_yes_and_no_in_the_score_column_are_predictions(tmp_path):
    found = scan(answers(tmp_path, {"yes": 99, "no": 1900, "Yes.": 1}), score="answer")
    assert (found.whole.flagged, found.whole.rows, found.missing) == (99, 1999, 1)


def test_a_class_cannot_be_both_positive_and_negative(tmp_path):
    with pytest.raises(ConfigError, match="negative lists the positive class"):
        scan(answers(tmp_path, {"a": 1}), **PREDICTIONS, positive="a", negative=["A", "b"])


@pytest.mark.parametrize(
    "name", ["Label", "label", "class", "predictedLabel", "Sentiment", "top_class", "Klasse"]
)
def test_a_confidence_beside_a_label_of_any_name_is_caught(tmp_path, name):
    path = save(tmp_path / "a.csv", f"{name},Score\n" + "spam,0.9\n" * 10 + "ham,0.8\n" * 90)
    with pytest.raises(InvalidBatch, match=rf"source\.prediction to '{name}'.*confidence"):
        scan(path, score="Score")
    found = scan(path, score="Score", prediction=name, positive="spam", scale="confidence")
    assert found.whole == histogram([0.9] * 10 + [0.2] * 90)


@pytest.mark.parametrize(
    ("scale", "cells", "meant"),
    [
        ("probability", [1.00001, -1e-7, 0.25], [1, 0, 0.25]),
        ("percent", [100.001, -1e-5, 25], [1, 0, 0.25]),
        ("complement", [1.00001, -1e-7, 0.75], [0, 1, 0.25]),
    ],
)
def test_rounding_error_reads_as_0_or_1(tmp_path, scale, cells, meant):
    text = save(tmp_path / "a.csv", "score\n" + "\n".join(map(str, cells)))
    typed = save(tmp_path / "a.parquet", {"score": np.float32(cells)})
    assert scan(text, scale=scale).whole == scan(typed, scale=scale).whole == histogram(meant)


@pytest.mark.parametrize("score", [1.01, -0.01])
def test_more_than_rounding_error_is_refused(tmp_path, score):
    with pytest.raises(InvalidBatch, match="outside 0 to 1"):
        scan(save(tmp_path / "a.parquet", {"score": [0.2, score]}))
