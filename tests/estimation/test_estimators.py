""""""

from collections import namedtuple

import numpy as np
import pytest

from prevops import PrevopsError, Validation, estimate
from prevops._base import Histogram
from prevops._estimation import as_validation, rogan_gladen, tuned_statistic, under_label_shift
from tests.estimation.simulated import SHAPES, labelled, validated


def histogram(scores):
    return Histogram.of(scores, scores >= 0.5)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_efficient_estimate_is_consistent_however_scores_are_bent(shape):
    rng = np.random.default_rng(1)
    validation = validated(rng, 200_000, shape)
    for rate in (0.02, 0.7):
        result = estimate(labelled(rng, 200_000, rate, shape)[1], validation)
        assert (result.method, result.fits) == ("efficient", True)
        assert result.prevalence == pytest.approx(rate, abs=0.005)


@pytest.mark.parametrize("shape", ["calibrated", "forest", "piled at 0 and 1", "squeezed"])
def test_intervals_cover_and_scores_beat_flags(shape):
    rng = np.random.default_rng(2)
    rates = np.array([0.01, 0.1, 0.5] * 200)
    results = []
    for _ in range(200):
        validation = as_validation(validated(rng, 1000, shape, base_rate=0.5))
        for rate in rates[:3]:
            batch = histogram(labelled(rng, 1000, rate, shape)[1])
            results.append(
                [method(batch, validation, 0.95) for method in (from_scores, from_flags)]
            )
    unclipped, low, high = np.transpose(results)
    coverage = ((low <= rates) & (rates <= high)).mean(axis=1)
    error = np.abs(unclipped.clip(0, 1) - rates).mean(axis=1)
    width = (high - low).mean(axis=1)
    assert coverage == pytest.approx([0.955, 0.955], abs=0.025)
    assert error[0] < 0.92 * error[1]
    assert width[0] < 0.92 * width[1]


def test_shrinking_helps_a_small_validation_of_calibrated_scores():
    rng = np.random.default_rng(3)
    errors = []
    for _ in range(200):
        labels, scores = labelled(rng, 150, 0.5)
        batch = labelled(rng, 5000, 0.05)[1]
        # Squeezing keeps the ranks, which is all that the estimate uses when it does not shrink.
        for bend in (lambda s: s, lambda s: 0.4 + s / 5):
            validation = as_validation(Validation.from_scores(labels, bend(scores), base_rate=0.5))
            errors.append(from_scores(histogram(bend(batch)), validation, 0.95).unclipped - 0.05)
    calibrated, squeezed = np.abs(np.reshape(errors, (-1, 2))).mean(axis=0)
    assert calibrated < 0.95 * squeezed


@pytest.mark.parametrize("method", ["efficient", "rogan-gladen"])
@pytest.mark.parametrize("shape", SHAPES)
def test_what_holds_for_every_estimate(shape, method):
    rng = np.random.default_rng(4)
    validation = validated(rng, 100, shape)
    for rows, rate in [(20, 0), (20, 1), (500, 0), (500, 0.3), (500, 1)]:
        scores = labelled(rng, rows, rate, shape)[1]
        result = estimate(scores, validation, method=method)
        assert 0 <= result.low <= result.prevalence <= result.high <= 1
        assert result.prevalence == np.clip(result.unclipped, 0, 1)
        assert {type(result.prevalence), type(result.low), type(result.high)} == {float}
        assert result == estimate(scores[::-1], validation, method=method)
        values, counts = np.unique(scores, return_counts=True)
        assert result == estimate(values, validation, method=method, counts=counts)
        narrow = estimate(scores, validation, method=method, confidence=0.5)
        assert narrow.high - narrow.low <= result.high - result.low


def test_a_frozen_transform_predicts_how_batches_scatter():
    rng = np.random.default_rng(5)
    frozen = tuned_statistic(as_validation(validated(rng)), 0.05, 1000)
    rates = [frozen.unclipped(histogram(labelled(rng, 1000, 0.05)[1])) for _ in range(600)]
    assert np.std(rates) == pytest.approx(frozen.batch_variance(0.05, 1000) ** 0.5, rel=0.1)


def test_the_base_rate_has_no_part_in_an_estimate():
    labels, scores = labelled(np.random.default_rng(6), 500, 0.3)
    stated, inferred = (Validation.from_scores(labels, scores, base_rate=b) for b in (0.9, None))
    assert estimate(scores[:200], stated) == estimate(scores[:200], inferred)


@pytest.mark.parametrize("threshold", [0.5, 1])
def test_predictions_against_validation_scores_use_the_flags(threshold):
    validation = validated(np.random.default_rng(7), shape="piled at 0 and 1", threshold=threshold)
    recall, specificity = validation.recall, validation.specificity
    result = estimate([1, 0], validation, counts=[900, 2430])
    assert result.method == "rogan-gladen"
    assert result.prevalence == pytest.approx(
        (900 / 3330 + specificity - 1) / (recall + specificity - 1)
    )
    with pytest.raises(PrevopsError, match="all exactly 0 or 1"):
        estimate([1, 0], validation, method="efficient")


def test_scores_that_never_reach_the_threshold_still_inform():
    rng = np.random.default_rng(8)
    labels, scores = labelled(rng, 4000, 0.3)
    validation = Validation.from_scores(labels, scores / 3)
    batch = labelled(rng, 4000, 0.1)[1] / 3
    assert estimate(batch, validation).prevalence == pytest.approx(0.1, abs=0.02)
    assert rogan_gladen(histogram(batch), as_validation(validation)) is None
    for scores, method in [(batch, "rogan-gladen"), ([0, 0, 1], "auto")]:
        with pytest.raises(PrevopsError, match="cannot be told from chance"):
            estimate(scores, validation, method=method)


def test_a_perfect_classifier_is_not_taken_for_certain():
    validation = Validation.from_scores([0] * 50 + [1] * 50, [0.1] * 50 + [0.9] * 50)
    result = estimate([0.1, 0.9], validation, counts=[800_000, 200_000])
    assert result.prevalence == pytest.approx(0.2, abs=0.01)
    assert result.high - result.low > 0.04


def test_a_random_labelled_sample_gives_an_audited_estimate():
    rng = np.random.default_rng(9)
    validation = validated(rng)
    truth, scores = labelled(rng, 5000, 0.2, "overconfident")
    labels = np.where(np.arange(5000) < 400, truth, np.nan)
    result = estimate(scores, validation, labels=labels)
    assert (result.method, result.fits) == ("audited", False)
    assert result.low < truth.mean() < result.high
    assert estimate(scores, validation, labels=labels, method="efficient").method == "efficient"


def test_labels_of_the_highest_scores_only_are_not_used():
    rng = np.random.default_rng(10)
    validation = validated(rng)
    truth, scores = labelled(rng, 2000, 0.2)
    labels = np.where(scores >= 0.8, truth, np.nan)
    result = estimate(scores, validation, labels=labels)
    assert result.prevalence == estimate(scores, validation).prevalence
    assert result.warnings[-1].startswith("The labels were not used.")
    with pytest.raises(PrevopsError, match="random"):
        estimate(scores, validation, labels=labels, method="audited")


def estimator(method):
    def estimate(histogram, validation, confidence):
        found = under_label_shift(histogram, validation, method=method)[0].estimate
        return Ends(found.unclipped, found.low, found.high)

    return estimate


Ends = namedtuple("Ends", "unclipped low high")
from_scores, from_flags = estimator("efficient"), estimator("rogan-gladen")
