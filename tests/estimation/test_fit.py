import numpy as np
import pytest
from scipy.stats import chi2

from prevops import Validation, estimate
from prevops._base import Histogram
from prevops._estimation import as_validation
from prevops._estimation.calibration import multiply_odds
from prevops._estimation.fit import Fit, check_fit
from prevops._estimation.mixture import chi_square_tail
from tests.estimation.simulated import labelled, validated


def fit_of(scores, validation):
    return check_fit(Histogram.of(scores, scores >= 0.5), as_validation(validation))


@pytest.mark.parametrize(
    ("shape", "validation_rows", "rows"),
    [
        ("calibrated", 2000, 1000),
        ("calibrated", 200, 10_000),
        ("calibrated", 2000, 40),
        ("forest", 2000, 1000),
        ("piled at 0 and 1", 2000, 1000),
        ("squeezed", 2000, 1000),
    ],
)
def test_a_change_of_rate_alone_is_seldom_flagged(shape, validation_rows, rows):
    rng = np.random.default_rng(0)
    fits = []
    for _ in range(80):
        validation = validated(rng, validation_rows, shape, base_rate=0.5)
        fits += [fit_of(labelled(rng, rows, p, shape)[1], validation) for p in (0, 0.05, 0.8)]
    assert np.mean([fit.fits is not True for fit in fits]) <= 0.025
    assert not any(fit.large for fit in fits)


def test_a_shift_of_half_a_logit_is_caught_and_not_taken_for_the_other_class():
    rng = np.random.default_rng(1)
    fits = []
    for _ in range(50):
        validation, scores = validated(rng, base_rate=0.5), labelled(rng, 1000, 0.05)[1]
        fits += [fit_of(multiply_odds(scores, np.exp(by)), validation) for by in (0.5, -0.5)]
    assert np.mean([fit.fits is False for fit in fits]) >= 0.9
    assert not any(fit.mirrored for fit in fits)


def test_a_misfit_too_small_to_matter_passes_however_large_the_batch():
    rng = np.random.default_rng(2)
    scores = multiply_odds(labelled(rng, 500_000, 0.1)[1], 1.05)
    assert fit_of(scores, validated(rng, 500_000, base_rate=0.5)).fits is True


def test_the_other_class_s_probabilities_are_recognised():
    rng = np.random.default_rng(3)
    labels, scores = labelled(rng, 4000, 0.2)
    scores = multiply_odds(scores, 0.1)
    validation = Validation.from_scores(labels[:2000], scores[:2000])
    assert fit_of(1 - scores[2000:], validation) == Fit(False, True, True, True)
    assert any("other class" in note for note in estimate(1 - scores[2000:], validation).warnings)


def test_a_model_stuck_on_one_score_is_a_large_misfit():
    validation = validated(np.random.default_rng(4))
    assert fit_of(np.full(1000, 0.3), validation) == Fit(False, large=True)
    assert "Label shift does not hold" in estimate([0.3] * 1000, validation).warnings[0]
    assert "may be biased" in estimate([0.3] * 1000, validation, method="efficient").warnings[0]


def test_predictions_do_not_pass_for_the_zeros_of_a_forest_that_flags_nothing():
    labels, scores = labelled(np.random.default_rng(6), 2000, 0.1, "forest")
    assert estimate([0] * 1000, Validation.from_scores(labels, scores / 3)).fits is False


def test_a_handful_of_rows_cannot_be_tested():
    assert estimate([0.1, 0.2, 0.9], validated(np.random.default_rng(5))).fits is None


@pytest.mark.parametrize(
    ("flagged", "fits"), [(0, False), (900, None), (5000, None), (8200, None), (9900, False)]
)
def test_counts_fail_only_where_they_imply_an_impossible_rate(flagged, fits):
    validation = Validation.from_counts(tp=400, fn=100, tn=1350, fp=150)
    assert estimate([1, 0], validation, counts=[flagged, 10_000 - flagged]).fits is fits


@pytest.mark.parametrize("freedom", [1, 2, 3, 8, 17, 18])
def test_the_chi_square_tail_is_scipy_s(freedom):
    for statistic in (0, 0.3, 7, 60, 1e18):
        assert chi_square_tail(statistic, freedom) == pytest.approx(chi2.sf(statistic, freedom))
