"""Each producer's output, with the config that docs/sources.md gives for it."""

import json

import numpy as np
import pyarrow as pa
import pytest

from prevops._base import InvalidBatch
from tests.sources.samples import SCORES, histogram, save, scan

LABELS = ["fraud" if score >= 0.5 else "legit" for score in SCORES]
PYCARET = {"prediction_label": LABELS, "prediction_score": [max(s, 1 - s) for s in SCORES]}


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def spark_vector(score):
    if score in (0, 1):
        return {"type": 0, "size": 2, "indices": [int(score)], "values": [1.0]}
    return {"type": 1, "size": None, "indices": None, "values": [1 - score, score]}


def both(score, i):
    return [("legit", 1 - score), ("fraud", score)][:: 1 if i % 2 else -1]


BOTH = [both(score, i) for i, score in enumerate(SCORES)]
BIGQUERY = [[{"label": label, "prob": prob} for label, prob in pair] for pair in BOTH]
VERTEX = [{"classes": [c for c, _ in pair], "scores": [s for _, s in pair]} for pair in BOTH]
FRAUD = {"positive": "fraud"}
PRODUCERS = {
    "spark.parquet": ({"score": [spark_vector(s) for s in SCORES]}, {"positive": 1}),
    "spark.csv": ("score\n" + "".join(f'"[{1 - s},{s}]"\n' for s in SCORES), {"positive": 1}),
    "sagemaker.csv.out": ("\n".join(map(str, SCORES)), {"columns": ["score"]}),
    "two.csv.out": ("".join(f"x,{s}\n" for s in SCORES), {"columns": ["id", "score"]}),
    "bigquery.parquet": ({"score": BIGQUERY}, FRAUD),
    "bigquery.json": (json_lines({"score": row} for row in BIGQUERY), FRAUD),
    "vertex-00000-of-00001": (
        json_lines({"instance": {"a": 1}, "prediction": row} for row in VERTEX),
        {"score": "prediction.scores", **FRAUD},
    ),
    "vertex-struct.jsonl": (json_lines({"score": row} for row in VERTEX), FRAUD),
    "vertex-flat.jsonl": (json_lines(VERTEX), {"score": "scores", **FRAUD}),
    "map.parquet": ({"score": pa.array(BOTH, pa.map_(pa.string(), pa.float64()))}, FRAUD),
    "object.jsonl": (json_lines({"score": dict(pair)} for pair in BOTH), FRAUD),
    "dotted.jsonl": (json_lines({"p": dict(pair)} for pair in BOTH), {"score": "p.fraud"}),
    "list.parquet": ({"score": [[1 - s, s] for s in SCORES]}, {"positive": 1}),
    "pycaret.parquet": (
        PYCARET,
        {"score": "prediction_score", "prediction": "prediction_label", "scale": "confidence"}
        | FRAUD,
    ),
    "autogluon.csv": ("0,1\n" + "".join(f"{1 - s},{s}\n" for s in SCORES), {"score": 1}),
    "tidymodels.csv": (
        '".pred_no",".pred_yes"\n' + "".join(f"{1 - s},{s}\n" for s in SCORES),
        {"score": ".pred_yes"},
    ),
    "complement.parquet": ({"score": [1 - s for s in SCORES]}, {"scale": "complement"}),
    "percent.csv": ("score\n12.5\n50%\n97\n0\n100\n0.3\n70\n", {"scale": "percent"}),
}


@pytest.mark.parametrize("name", PRODUCERS)
def test_producer(tmp_path, name):
    content, keys = PRODUCERS[name]
    assert scan(save(tmp_path / name, content), **keys).whole == histogram()


def test_vertex_errors_are_not_results(tmp_path):
    save(tmp_path / "predictions_1.jsonl", json_lines({"score": row} for row in VERTEX))
    for name in ("errors_1.jsonl", "prediction.errors_stats-00000-of-00001"):
        save(tmp_path / name, '{"error": 3}\n')
    assert scan(tmp_path, **FRAUD).whole == histogram()


def test_h2o_flags_by_its_own_cutoff(tmp_path):
    rows = "".join(f"{i},{int(s > 0.1)},{1 - s},{s}\n" for i, s in enumerate(SCORES))
    path = save(tmp_path / "a.csv", f'"",predict,p0,p1\n{rows}7,NA,NA,NA\n')
    scanned = scan(path, score="p1", prediction="predict", max_missing=0.2)
    assert (scanned.whole, scanned.missing) == (histogram(threshold=0.1), 1)


def test_logits(tmp_path):
    logits = np.array([-3.0, 0.0, 0.2, 5.0])
    path = save(tmp_path / "a.parquet", {"score": [*logits, None]})
    found = scan(path, scale="logit", max_missing=0.5).whole
    assert found == histogram(1 / (1 + np.exp(-logits)))
    with pytest.raises(InvalidBatch, match=r"row 1: -3\.0.*source\.scale to logit"):
        scan(path)


def test_undeclared_percentages(tmp_path):
    with pytest.raises(InvalidBatch, match=r"line 3: 12\.5.*source\.scale to percent"):
        scan(save(tmp_path / "a.csv", "score\n0.3\n12.5\n"))


@pytest.mark.parametrize(
    ("cells", "keys"),
    [
        ([1, 0, 0], {}),
        ([True, False, False], {}),
        (["Yes", "no", "NO"], {}),
        ([1.0, 0.0, 0.0], {"score": None, "prediction": "score"}),
        (["True", "False", "False"], {"score": None, "prediction": "score", "positive": True}),
        ([0, 1, 1], {"score": None, "prediction": "score", "positive": 0}),
        (["Fraud", "ok", "ok"], {"score": None, "prediction": "score", **FRAUD}),
    ],
)
def test_hard_predictions(tmp_path, cells, keys):
    path = save(tmp_path / "a.parquet", {"score": cells})
    assert scan(path, **keys).whole == histogram([1.0, 0.0, 0.0])


def test_labels_need_their_positive_class(tmp_path):
    path = save(tmp_path / "a.parquet", {"label": LABELS, "score": SCORES})
    for keys in ({}, {"positive": "frod"}):
        with pytest.raises(InvalidBatch, match=r"source\.positive"):
            scan(path, prediction="label", **keys)
    with pytest.raises(InvalidBatch, match=r"source\.prediction"):
        scan(path, score="label")
    nested = save(tmp_path / "b.parquet", {"score": BIGQUERY})
    with pytest.raises(InvalidBatch, match=r"'fraud', 'legit'.*source\.positive"):
        scan(nested)


@pytest.mark.parametrize("keys", [{}, {"prediction": "prediction_label", **FRAUD}])
def test_the_predicted_labels_score_is_caught(tmp_path, keys):
    path = save(tmp_path / "a.parquet", PYCARET)
    with pytest.raises(InvalidBatch, match=r"source\.scale to confidence"):
        scan(path, score="prediction_score", **keys)
    assert scan(path, score="prediction_score", scale="probability", **keys).whole.rows == 7


def test_high_scores_alone_are_no_trap(tmp_path):
    for other in ({"id": [1, 2]}, {"prediction": [1, 1]}, {"predicted_amount": [0.5, 3.5]}):
        assert scan(save(tmp_path / "a.parquet", {"score": [0.6, 0.9], **other})).whole.flagged == 2


def test_the_wrong_classs_column_is_caught(tmp_path):
    path = save(tmp_path / "a.parquet", {"label": LABELS, "score": [1 - s for s in SCORES]})
    with pytest.raises(InvalidBatch, match="the other class's"):
        scan(path, prediction="label", **FRAUD)
