import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from prevops import PrevopsError, Validation, estimate, rescale
from prevops._estimation import as_validation, rescaler
from prevops._estimation.calibration import multiply_odds, odds
from tests.estimation.simulated import labelled, validated


def test_elkan_s_formula():
    rescaled = rescale([0, 0.5, 0.9, 1], base_rate=0.5, new_rate=0.05)
    assert rescaled == pytest.approx([0, 0.05, 0.321429, 1], abs=1e-6)
    assert rescale(rescaled, base_rate=0.05, new_rate=0.5) == pytest.approx([0, 0.5, 0.9, 1])


def test_it_moves_a_logistic_regression_s_intercept():
    x = np.linspace(-3, 3, 50)[:, None]
    model = LogisticRegression().fit(x, np.sin(5 * x[:, 0]) < x[:, 0])
    rescaled = rescale(model.predict_proba(x)[:, 1], base_rate=0.4, new_rate=0.1)
    model.intercept_ += np.log(odds(0.1) / odds(0.4))
    assert rescaled == pytest.approx(model.predict_proba(x)[:, 1])


def test_a_series_keeps_its_index_name_and_gaps():
    scores = pd.Series([0.5, None], index=["b", "a"], name="risk", dtype="Float32")
    expected = pd.Series([0.03, np.nan], index=["b", "a"], name="risk")
    pd.testing.assert_series_equal(rescale(scores, base_rate=0.5, new_rate=0.03), expected)


@pytest.mark.parametrize("rate", [0, 1])
def test_a_rate_of_0_or_1_keeps_the_ranking_and_warns(rate):
    with pytest.warns(UserWarning, match="flatten"):
        rescaled = rescale([0, 0.2, 0.8, 1], base_rate=0.5, new_rate=rate)
    assert (np.diff(rescaled) > 0).all()
    assert rescaler(as_validation(validated(np.random.default_rng(0))), rate).warnings


@pytest.mark.parametrize("base_rate", [0.02, 0.5, 0.8])
def test_the_base_rate_is_inferred_whatever_validation_s_prevalence(base_rate):
    labels, scores = labelled(np.random.default_rng(1), 40_000, 0.1)
    validation = Validation.from_scores(labels, multiply_odds(scores, odds(base_rate)))
    assert odds(validation.base_rate) == pytest.approx(odds(base_rate), rel=0.06)


def test_an_unknown_base_rate_is_never_guessed():
    labels, scores = labelled(np.random.default_rng(2), 500, 0.3)
    for validation in (
        Validation.from_counts(tp=80, fn=20, tn=855, fp=45),
        Validation.from_scores(labels, scores >= 0.5),
        Validation.from_scores(labels, 1 - scores),
    ):
        assert validation.base_rate is None
        with pytest.raises(PrevopsError, match="needs the base rate"):
            rescaler(as_validation(validation), 0.1)


def test_recalibrating_needs_scores():
    rates = Validation.from_rates(recall=0.8, specificity=0.9, base_rate=0.5)
    with pytest.raises(PrevopsError, match="needs validation scores"):
        rescaler(as_validation(rates), 0.1, recalibrate=True)


@pytest.mark.parametrize(
    ("shape", "recalibrate"), [("calibrated", False), ("overconfident", True), ("squeezed", True)]
)
def test_rescaled_scores_are_nearly_the_best_probabilities(shape, recalibrate):
    validation = validated(np.random.default_rng(3), shape=shape)
    labels, scores = labelled(np.random.default_rng(4), 20_000, 0.05, shape)
    ideal = rescale(
        labelled(np.random.default_rng(4), 20_000, 0.05)[1], base_rate=0.5, new_rate=0.05
    )
    rate = estimate(scores, validation).prevalence
    rescaled = rescaler(as_validation(validation), rate, recalibrate=recalibrate)(scores)
    assert np.mean((rescaled - labels) ** 2) < 1.03 * np.mean((ideal - labels) ** 2)


@pytest.mark.parametrize("recalibrate", [False, True])
def test_a_rescaler_travels_to_workers(recalibrate):
    validation = as_validation(validated(np.random.default_rng(5)))
    sent = pickle.loads(pickle.dumps(rescaler(validation, 0.1, recalibrate=recalibrate)))
    rescaled = sent(np.array([0.5, np.nan], dtype=np.float32))
    assert rescaled.dtype == np.float64
    assert rescaled == pytest.approx([0.1, np.nan], abs=0.03, nan_ok=True)
