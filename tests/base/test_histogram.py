import json

import numpy as np
import pytest

from prevops._base import BINS, MIDDLE, BatchSummary, Cutoff, Histogram, Segment, bin_of, bin_scores


def histogram(scores, counts=None):
    scores = np.asarray(scores, dtype=float)
    return Histogram.of(scores, scores >= 0.5, counts)


def test_the_stored_bins_never_change():
    scores = np.array([0, 1e-300, 0.001, 0.2, 0.5, 0.8, 1 - 1e-16, 1])
    assert bin_of(scores).tolist() == [0, 1, 3591, 5633, 6145, 6657, 12289, 12290]
    assert (MIDDLE, BINS) == (6145, 12291)


def test_each_centre_lies_in_its_own_bin():
    assert np.array_equal(bin_of(bin_scores()), np.arange(BINS))


def test_bins_keep_order_and_lose_little():
    scores = np.sort(np.random.default_rng(0).random(20_000))
    bins = bin_of(scores)
    centres = bin_scores()[bins]
    assert (np.diff(bins) >= 0).all()
    assert np.abs(np.log(centres / (1 - centres) * (1 - scores) / scores)).max() < 0.002


def test_round_scores_share_a_bin_in_single_and_double_precision():
    scores = np.arange(101) / 100
    assert np.array_equal(bin_of(scores), bin_of(scores.astype(np.float32)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_score_at_the_threshold_is_flagged_unless_strict(dtype):
    scores = np.array([0.69, 0.7, 0.71], dtype=dtype)
    assert Cutoff(0.7).flags(scores).tolist() == [False, True, True]
    assert Cutoff(0.7, strict=True).flags(scores).tolist() == [False, False, True]


def test_parts_add_up_to_the_whole():
    scores = np.random.default_rng(0).random(1000)
    assert histogram(scores[:300]) + histogram([]) + histogram(scores[300:]) == histogram(scores)
    assert histogram(scores[1:]) != histogram(scores)


def test_counts_stand_for_repeated_rows():
    counted = histogram([0.9, 0.1, 0.3], np.array([2, 3, 0]))
    assert counted == histogram([0.9, 0.9, 0.1, 0.1, 0.1])
    assert (counted.rows, counted.flagged) == (5, 2)
    assert counted.mean(bin_scores()) == pytest.approx(0.42, abs=1e-3)


@pytest.mark.parametrize("scores", [[], [0, 0.25, 0.25, 1]])
def test_a_histogram_survives_json(scores):
    stored = json.dumps(histogram(scores).to_dict())
    assert Histogram.from_dict(json.loads(stored)) == histogram(scores)


def test_scans_add_segment_by_segment():
    here, empty = Segment("country", "NA"), Segment("country", None)
    first = BatchSummary(
        histogram([0.1, 0.9]), {here: histogram([0.1]), empty: histogram([0.9])}, 1
    )
    both = first + BatchSummary(histogram([0.6]), {here: histogram([0.6])}, 2)
    segments = {here: histogram([0.1, 0.6]), empty: histogram([0.9])}
    assert both == BatchSummary(histogram([0.1, 0.9, 0.6]), segments, 3)
    assert first.segments[here].rows == 1
    assert (str(here), str(empty)) == ("country=NA", "country is empty")
