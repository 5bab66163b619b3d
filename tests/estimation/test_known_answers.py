"""Published results, and cases whose answer follows from arithmetic."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from prevops import Validation, estimate


def of_flags(flagged, rows, validation, **options):
    return estimate([1, 0], validation, counts=[flagged, rows - flagged], **options)


@pytest.mark.parametrize(
    ("flagged", "rows", "tp", "fn", "tn", "fp", "low", "high", "digits"),
    [
        (4060, 11284, 178, 1, 358, 1, 0.349, 0.372, 3),
        (51, 2971, 32, 1, 20, 0, 0, 0.053, 3),
        (259, 509, 84, 43, 96, 13, 0.58, 0.87, 2),
    ],
)
def test_intervals_of_the_r_package_asht(flagged, rows, tp, fn, tn, fp, low, high, digits):
    result = of_flags(flagged, rows, Validation.from_counts(tp=tp, fn=fn, tn=tn, fp=fp))
    assert (round(result.low, digits), round(result.high, digits)) == (low, high)
    assert (result.method, result.fits, result.warnings) == ("rogan-gladen", None, ())
    assert (result.apparent, result.rows) == (flagged / rows, rows)


def test_estimates_of_the_r_package_epir():
    inside = of_flags(23, 150, Validation.from_rates(recall=0.96, specificity=0.89))
    assert round(inside.prevalence, 3) == 0.051
    assert ["class sizes are unknown" in warning for warning in inside.warnings] == [True]

    clipped = of_flags(6, 151, Validation.from_rates(recall=0.964, specificity=0.927))
    assert (clipped.prevalence, round(clipped.unclipped, 3), clipped.fits) == (0, -0.037, None)
    assert "clipped to 0" in clipped.warnings[0]


def test_rates_worse_than_chance():
    result = of_flags(87, 1000, Validation.from_rates(recall=0.049, specificity=0.875))
    assert result.prevalence == pytest.approx(0.5)
    assert result.low < 0.5 < result.high
    assert "worse than chance" in result.warnings[-1]


def test_a_simulated_classifier_worse_than_chance():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (2, 10_000, 1))
    y = rng.random((2, 10_000)) < 1 / (1 + np.exp(-x[..., 0]))
    model = LogisticRegression().fit(x[0], y[0])
    flags = [model.predict_proba(rows)[:, 1] < 0.3 for rows in x]
    validation = Validation.from_scores(y[0], flags[0])

    assert estimate(flags[0], validation).prevalence == pytest.approx(y[0].mean())
    fresh = estimate(flags[1], validation)
    assert fresh.apparent == pytest.approx(0.09, abs=0.03)
    assert fresh.prevalence == pytest.approx(0.5, abs=0.15)
    assert fresh.low < y[1].mean() < fresh.high


def test_a_batch_with_nothing_flagged():
    result = estimate([0.1] * 500, Validation.from_counts(tp=80, fn=20, tn=900, fp=0))
    assert (result.prevalence, result.low, result.warnings) == (0, 0, ())
    assert 0 < result.high < 0.02


def test_estimating_imports_no_heavy_library():
    script = (
        "import sys, prevops;"
        "validation = prevops.Validation.from_scores([0, 0, 1] * 50, [0.1, 0.4, 0.8] * 50);"
        "prevops.estimate([0.1, 0.4, 0.8] * 50, validation);"
        "prevops.estimate([1, 0], prevops.Validation.from_rates(recall=0.9, specificity=0.9));"
        "prevops.rescale([0.5], base_rate=0.5, new_rate=0.1);"
        "print(sorted({'mlflow', 'pandas', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
