"""The public functions take data in every usual form, and say what is wrong with the rest."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from prevops import PrevopsError, Validation, estimate, rescale
from prevops._base import as_sample_labels
from tests.estimation.simulated import labelled

LABELS, SCORES = labelled(np.random.default_rng(0), 400, 0.3, "forest")
VALIDATION = Validation.from_scores(LABELS, SCORES, threshold=0.7)
COUNTS = Validation.from_counts(tp=80, fn=20, tn=90, fp=10)
WORDS = np.where(LABELS, "fraud", "legit")


@pytest.mark.parametrize(
    "scores",
    [
        SCORES.tolist(),
        tuple(SCORES),
        SCORES[:, None],
        SCORES.astype(np.float32),
        list(SCORES.astype(np.float32)),
        SCORES.astype(">f8"),
        [Decimal(str(score)) for score in SCORES],
        pd.Series(SCORES, index=np.arange(400)[::-1]),
        pd.Series(SCORES, dtype="Float32"),
        pd.Series(SCORES, dtype="float32[pyarrow]"),
        pd.DataFrame({"score": SCORES}),
        pa.array(SCORES),
    ],
)
def test_scores_in_any_container(scores):
    assert estimate(scores, VALIDATION) == estimate(SCORES, VALIDATION)


@pytest.mark.parametrize(
    ("labels", "pos_label"),
    [
        (LABELS.tolist(), None),
        (LABELS.astype(int), None),
        (LABELS.astype(float), 1),
        (LABELS, 1),
        (2 * LABELS - 1, None),
        (1 - LABELS, 0),
        (~LABELS, False),
        (LABELS + 1, 2),
        (WORDS, "fraud"),
        (pd.Series(WORDS, dtype="category"), "fraud"),
        (pd.Series(LABELS, dtype="boolean"), None),
    ],
)
def test_labels_in_any_spelling(labels, pos_label):
    validation = Validation.from_scores(labels, SCORES, threshold=0.7, pos_label=pos_label)
    assert estimate(SCORES, validation) == estimate(SCORES, VALIDATION)


@pytest.mark.parametrize(
    ("labels", "pos_label", "expected"),
    [
        ([1, np.nan, 0], None, [1, np.nan, 0]),
        ([True, None, False], "fraud", [1, np.nan, 0]),
        (["fraud", np.nan, "legit"], "fraud", [1, np.nan, 0]),
        (["legit", pd.NA, ""], "fraud", [0, np.nan, np.nan]),
        ([1, np.nan, 0], "0", [0, np.nan, 1]),
        ([1, np.nan, 1], "2", [0, np.nan, 0]),
        ([1, np.nan, 1], "-1", [0, np.nan, 0]),
        ([np.nan] * 3, None, [np.nan] * 3),
    ],
)
def test_sample_labels_follow_validation_s_positive_class(labels, pos_label, expected):
    np.testing.assert_array_equal(as_sample_labels(labels, 3, pos_label), expected)


REFUSED = {
    r"scores\[1\] is 12.5, outside": lambda: estimate([0.1, 12.5], COUNTS),
    r"scores\[0\] is -inf, outside": lambda: rescale([-np.inf], base_rate=0.5, new_rate=0.1),
    r"scores\[1\] is missing": lambda: estimate([0.1, None], COUNTS),
    r"scores\[0\] is missing": lambda: estimate(np.ma.array([0.1, 0.2], mask=[1, 0]), COUNTS),
    "scores holds only 'high'": lambda: estimate(["high"], COUNTS),
    r"scores\[0\] is \[0.1\]": lambda: estimate([[0.1], [0.2, 0.3]], COUNTS),
    r"scores has dtype datetime64": lambda: estimate(np.array([0], "datetime64[ns]"), COUNTS),
    r"shape \(3, 2\).*\[:, 1\]": lambda: estimate(np.full((3, 2), 0.5), COUNTS),
    r"scores has shape \(\)": lambda: estimate(np.array(0.5), COUNTS),
    "scores is a float": lambda: estimate(0.5, COUNTS),
    "scores is a dict": lambda: estimate({1: 50, 0: 3280}, COUNTS),
    "no rows to": lambda: estimate([], COUNTS),
    "at least one": lambda: estimate([1, 0], COUNTS, counts=[0, 0]),
    r"counts\[0\] is -1": lambda: estimate([1, 0], COUNTS, counts=[-1, 5]),
    r"counts\[0\] is 0.2": lambda: estimate([1, 0], COUNTS, counts=[0.2, 0.8]),
    r"counts\[1\] is inf": lambda: estimate([1, 0], COUNTS, counts=[1, 10**400]),
    "counts has length 1": lambda: estimate([1, 0], COUNTS, counts=[5]),
    "confidence is 95": lambda: estimate([1], COUNTS, confidence=95),
    "method is 'em'. Choose": lambda: estimate([1], COUNTS, method="em"),
    "needs validation scores": lambda: estimate([0.3], COUNTS, method="efficient"),
    "needs labels": lambda: estimate([0.3], COUNTS, method="audited"),
    "labels has length 1": lambda: estimate([0.3, 0.4], COUNTS, labels=[1]),
    "labels holds 'cat', 'dog'": lambda: estimate([0.3, 0.4], COUNTS, labels=["cat", "dog"]),
    "labels holds '1', '0', '-1'": lambda: estimate([0.3] * 3, COUNTS, labels=[1, 0, -1]),
    "validation is a dict": lambda: estimate([1], {"recall": 0.8}),
    "from_scores, from_counts": lambda: estimate([1], None),
    "two classes, but holds only '1'": lambda: Validation.from_scores([1, 1], [0.2, 0.9]),
    "two classes, but holds nothing": lambda: Validation.from_scores([], []),
    "two classes, .* 6 more": lambda: Validation.from_scores(SCORES, LABELS),
    "'fraud', 'legit'.*pos_label": lambda: Validation.from_scores(WORDS, SCORES),
    "'1', '2'.*pos_label": lambda: Validation.from_scores(LABELS + 1, SCORES),
    "pos_label is 'spam'": lambda: Validation.from_scores(WORDS, SCORES, pos_label="spam"),
    r"y_true\[2\] is missing": lambda: Validation.from_scores([0, 1, None], [0.1, 0.9, 0.5]),
    "y_true has length 400": lambda: Validation.from_scores(LABELS, SCORES[1:]),
    "chance: recall is 0.55": lambda: Validation.from_counts(tp=11, fn=9, tn=11, fp=9),
    "chance: recall is 0.3": lambda: Validation.from_rates(recall=0.3, specificity=0.7),
    "chance: recall is 0 ": lambda: Validation.from_scores(LABELS, [0.2] * 400),
    "from chance": lambda: Validation.from_scores(LABELS, SCORES[::-1]),
    "no positives": lambda: Validation.from_counts(tp=0, fn=0, tn=90, fp=10),
    "tp is 0.8": lambda: Validation.from_counts(tp=0.8, fn=0.2, tn=90, fp=10),
    "recall is 80": lambda: Validation.from_rates(recall=80, specificity=0.9),
    "recall is nan": lambda: Validation.from_rates(recall=np.nan, specificity=0.9),
    "threshold is 50": lambda: Validation.from_scores(LABELS, SCORES, threshold=50),
    "base_rate is 0": lambda: Validation.from_scores(LABELS, SCORES, base_rate=0),
    "needs the base rate": lambda: rescale([0.5], base_rate=COUNTS.base_rate, new_rate=0.1),
    "new_rate is 3": lambda: rescale([0.5], base_rate=0.5, new_rate=3),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_refused_with_its_place_and_value(message):
    with pytest.raises(PrevopsError, match=message):
        REFUSED[message]()


def test_a_validation_is_a_small_frozen_value():
    assert repr(COUNTS) == "Validation(recall=0.8, specificity=0.9, threshold=0.5, base_rate=None)"
    assert {COUNTS, pickle.loads(pickle.dumps(COUNTS))} == {COUNTS}
    with pytest.raises(AttributeError):
        COUNTS.recall = 1
