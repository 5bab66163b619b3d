import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from prevops import PrevopsError, Validation
from prevops._base import Segment
from prevops._estimation import (
    at_threshold,
    validation_from_counts,
    validation_from_rates,
    validation_from_scores,
)
from tests.estimation.simulated import labelled

LABELS, SCORES = labelled(np.random.default_rng(0), 3000, 0.3)
THIRDS = np.arange(3000) % 3


def test_an_unstated_threshold_leaves_a_half_unflagged_as_predict_does():
    labels, scores = [1] * 40 + [0] * 40, [0.9] * 30 + [0.5] * 10 + [0.1] * 40
    unstated = validation_from_scores(labels, scores)
    assert (unstated.recall, unstated.threshold_assumed) == (0.75, True)
    assert Validation.from_scores(labels, scores).recall == 1
    assert at_threshold(unstated, 0.5) == validation_from_scores(labels, scores, threshold=0.5)


@pytest.mark.parametrize(
    "validation",
    [
        validation_from_rates(recall=0.8, specificity=0.9),
        validation_from_counts(tp=80.0, fn=20.0, tn=np.int64(90), fp=10, base_rate=np.float32(0.1)),
        validation_from_scores(
            LABELS, SCORES, pos_label=True, segments={"a": ["東京", None] * 1500}
        ),
    ],
)
def test_validation_survives_json_and_pickle(validation):
    stored = json.loads(json.dumps(validation.to_dict(), allow_nan=False))
    for copy in (Validation.from_dict(stored), pickle.loads(pickle.dumps(validation))):
        assert (copy, copy.digest, hash(copy)) == (validation, validation.digest, hash(validation))
    with pytest.raises(PrevopsError, match=r"format 3.*Upgrade"):
        Validation.from_dict(stored | {"format": 3})


def test_the_digest_follows_what_estimates_depend_on():
    validation = validation_from_scores(LABELS, SCORES)
    assert (
        validation.digest
        == validation_from_scores(LABELS[::-1], SCORES[::-1], base_rate=0.1).digest
    )
    others = [
        at_threshold(validation, 0.4),
        replace(validation, positive_scores=None, negative_scores=None),
        validation_from_scores(LABELS, SCORES, segments={"a": THIRDS}),
    ]
    assert len({one.digest for one in [validation, *others]}) == 4
    assert validation_from_rates(recall=0.8, specificity=0.9).digest == "aba5fc20981c"


@pytest.mark.parametrize(
    ("shape", "threshold", "tolerance"),
    [
        ("calibrated", 0.3, 0.002),
        ("squeezed", 0.5, 0.003),
        ("squeezed", 0.5033, 0.003),
        ("forest", 0.3, 0),
        ("forest", 0.5001, 0),
        ("piled at 0 and 1", 1, 0),
    ],
)
def test_moving_the_threshold_matches_counting_again(shape, threshold, tolerance):
    rows = labelled(np.random.default_rng(1), 30_000, 0.3, shape)
    segments = {"half": np.arange(30_000) % 2}
    moved = at_threshold(
        validation_from_scores(*rows, threshold=0.505, segments=segments), threshold
    )
    exact = validation_from_scores(*rows, threshold=threshold, segments=segments)
    for segment in (None, Segment("half", "1")):
        ours, theirs = moved.for_segment(segment)[0], exact.for_segment(segment)[0]
        assert ours.cutoff == theirs.cutoff
        assert ours.recall == pytest.approx(theirs.recall, abs=tolerance)
        assert ours.specificity == pytest.approx(theirs.specificity, abs=tolerance)


def test_counts_cannot_move_to_another_threshold():
    with pytest.raises(PrevopsError, match=r"measured at threshold 0\.5.*moved to 0\.3"):
        at_threshold(validation_from_counts(tp=80, fn=20, tn=90, fp=10), 0.3)


def test_a_segment_has_its_own_rates_or_borrows_them():
    country = np.array(["big", "noise", "big"] * 980 + ["tiny"] * 60)
    scores = np.where(country == "noise", 0.4, SCORES)
    validation = validation_from_scores(LABELS, scores, segments=pd.DataFrame({"country": country}))
    own, borrowed = validation.for_segment(Segment("country", "big"))
    assert (own.recall, borrowed) == (np.mean(scores[LABELS & (country == "big")] > 0.5), False)
    for value in ("tiny", "noise", "new", None):
        assert validation.for_segment(Segment("country", value)) == (validation, True)
    assert validation.for_segment(None) == (validation, False)


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (pd.Series([7, None, 8.5]), {"7", None, "8.5"}),
        (pd.Series([7, None, 2**60 + 1], dtype="Int64"), {"7", None, str(2**60 + 1)}),
        (pd.Series([True, None, False], dtype="boolean"), {"true", None, "false"}),
        (pd.Series([True, False, False]), {"true", "false"}),
        (pd.Series(["NA", "007", None], dtype="category"), {"NA", "007", None}),
        (pd.Series([7, None, 8], dtype="category"), {"7", None, "8"}),
        (pd.Series([7, "7", 7.0], dtype=object), {"7"}),
        (pd.Series(["65+", " 65- ", ""]), {"65+", "65-", None}),
    ],
)
def test_segments_are_named_as_batches_name_them(values, names):
    validation = validation_from_scores(LABELS, SCORES, segments={"a": values.take(THIRDS)})
    assert {segment.value for segment in validation.segments} == names


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        ({"a": [1, 2]}, "length 2, but there are 3,000"),
        (["country"], "columns with their names"),
        (pd.Series(THIRDS), "columns with their names"),
    ],
)
def test_unusable_segments_are_refused(segments, message):
    with pytest.raises(PrevopsError, match=message):
        validation_from_scores(LABELS, SCORES, segments=segments)
