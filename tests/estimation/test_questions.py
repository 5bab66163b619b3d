"""Weights, differences and thresholds."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import prevops
from prevops import Validation
from tests.estimation.simulated import CLASSES, classified, labelled

RNG = np.random.default_rng(0)
HELD = labelled(RNG, 4000, 0.3)
VALIDATION = Validation.from_scores(*HELD)


def with_amounts(rng, rows, rate):
    labels, scores = labelled(rng, rows, rate)
    return labels, scores, rng.lognormal(0.7 * labels - scores, 1.5)


def test_intervals_hold_with_heavy_weights_that_depend_on_class_and_score():
    rng, held = np.random.default_rng(1), 0
    labels, _, amounts = with_amounts(rng, 3_000_000, 0.1)
    true = amounts[labels].sum() / amounts.sum()
    for _ in range(300):
        y, scores, weights = with_amounts(rng, 3000, 0.3)
        _, batch, own = with_amounts(rng, 10_000, 0.1)
        found = prevops.estimate(
            batch, Validation.from_scores(y, scores, weights=weights), weights=own
        )
        held += found.low <= true <= found.high
    assert held >= 276


def test_equal_weights_give_the_unweighted_answer():
    scores = labelled(RNG, 3000, 0.1)[1]
    weighted = Validation.from_scores(*HELD, weights=np.full(4000, 7.5))
    found, plain = (
        prevops.estimate(scores, weighted, weights=np.full(3000, 2)),
        prevops.estimate(scores, VALIDATION),
    )
    assert (found.prevalence, found.low, found.high) == pytest.approx(
        (plain.prevalence, plain.low, plain.high), abs=1e-7
    )


def test_sample_weights_mend_a_validation_set_that_was_drawn_by_flag():
    rng = np.random.default_rng(2)
    y, scores = labelled(rng, 100_000, 0.05)
    flagged, rest = np.flatnonzero(scores >= 0.5), np.flatnonzero(scores < 0.5)
    chosen = np.concatenate([flagged[:1500], rest[:1500]])
    weights = np.repeat([len(flagged), len(rest)], 1500) / 1500
    batch = labelled(rng, 20_000, 0.1)[1]
    found = prevops.estimate(
        batch, Validation.from_scores(y[chosen], scores[chosen], sample_weight=weights)
    )
    assert found.low < 0.1 < found.high and found.prevalence == pytest.approx(0.1, abs=0.02)
    assert (
        prevops.estimate(
            batch, Validation.from_scores(y[chosen], scores[chosen]), method="efficient"
        ).high
        < 0.05
    )


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_bad_weights_are_refused(weight):
    with pytest.raises(prevops.InputError, match=r"weights\[1\] is"):
        prevops.estimate([0.1, 0.2], VALIDATION, weights=[1, weight])


def test_weights_on_one_side_only_are_refused():
    with pytest.raises(prevops.InputError, match="pass the same kind of weights"):
        prevops.estimate([0.1, 0.2], VALIDATION, weights=[1, 2])
    with pytest.raises(prevops.InputError, match="these rows have no weights"):
        prevops.track(
            pd.DataFrame({"day": 1, "score": [0.2]}),
            Validation.from_scores(*HELD, weights=np.ones(4000)),
        )


def test_audits_are_weighted_too():
    rng, held = np.random.default_rng(3), 0
    y, scores, amounts = with_amounts(rng, 3000, 0.3)
    validation = Validation.from_scores(y, scores, weights=amounts)
    for _ in range(100):
        y, scores, amounts = with_amounts(rng, 5000, 0.1)
        found = prevops.estimate(
            scores, validation, weights=amounts, labels=np.where(rng.random(5000) < 0.1, y, np.nan)
        )
        held += found.low <= amounts[y].sum() / amounts.sum() <= found.high
    assert held >= 90


@pytest.mark.parametrize("hard", [False, True])
def test_the_interval_of_a_difference_holds(hard):
    rng, held = np.random.default_rng(4), 0
    for _ in range(200):
        y, scores = labelled(rng, 600, 0.3)
        before, after = (labelled(rng, 10_000, rate)[1] for rate in (0.1, 0.16))
        validation = Validation.from_scores(y, scores >= 0.5 if hard else scores)
        found = prevops.compare(before, after, validation)
        held += found.low <= 0.06 <= found.high
    assert held >= 186


def test_a_difference_is_sure_though_the_two_intervals_overlap():
    validation = Validation.from_counts(tp=400, fn=100, tn=450, fp=50)
    before, after = (np.arange(100_000) < flagged for flagged in (17_000, 18_400))
    assert prevops.estimate(before, validation).high > prevops.estimate(after, validation).low
    found = prevops.compare(before, after, validation)
    assert found.difference == pytest.approx(0.02) and 0.01 < found.low < found.high < 0.03


def test_classes_are_compared_together():
    validation = Validation.from_scores(*classified(RNG, 4000, [0.25] * 4))
    before, after = (
        classified(RNG, 20_000, rates)[1] for rates in ([0.25] * 4, [0.15, 0.35, 0.25, 0.25])
    )
    found = prevops.compare(before, after, validation)
    assert all(
        found[c].low < true < found[c].high
        for c, true in zip(CLASSES, (-0.1, 0.1, 0, 0), strict=True)
    )


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.3])
def test_precision_and_thresholds_follow_todays_rate(rate):
    y, scores = labelled(np.random.default_rng(5), 100_000, rate)
    found = prevops.estimate(scores, VALIDATION)
    assert found.precision == pytest.approx(y[scores >= 0.5].mean(), abs=0.03)
    assert found.missed == pytest.approx(y[scores < 0.5].sum(), rel=0.35)
    for goal in ({"flagged": 2000}, {"precision": 0.6}, {"recall": 0.9}):
        chosen = prevops.choose_threshold(scores, VALIDATION, **goal)
        flags, ((name, wanted),) = scores >= chosen.threshold, goal.items()
        assert chosen.flagged == flags.sum() and getattr(chosen, name) == pytest.approx(
            wanted, abs=0.001
        )
        assert (y[flags].mean(), flags[y].mean()) == pytest.approx(
            (chosen.precision, chosen.recall), abs=0.09
        )

    def cost(threshold):
        return (~y & (scores >= threshold)).sum() + 10 * (y & (scores < threshold)).sum()

    advised = prevops.choose_threshold(scores, VALIDATION, costs=(1, 10)).threshold
    assert cost(advised) < 1.05 * min(map(cost, np.linspace(0.01, 0.99, 99)))


@pytest.mark.parametrize(
    ("goal", "message"),
    [({}, "exactly one"), ({"precision": 1}, "highest is about"), ({"costs": (0, 1)}, "above 0")],
)
def test_goals_that_cannot_be_met_are_refused(goal, message):
    with pytest.raises(prevops.InputError, match=message):
        prevops.choose_threshold(HELD[1], VALIDATION, **goal)


def test_a_judges_answers_and_raw_times_are_taken():
    validation = Validation.from_scores(
        ["yes", "no"] * 100, ["Yes", "No"] * 90 + ["no", "yes"] * 10
    )
    assert prevops.estimate(["yes"] * 30 + ["NO"] * 70, validation).prevalence == pytest.approx(
        0.25
    )
    times = pd.date_range("2026-03-01", periods=300, freq="576s", tz="UTC")
    frame = pa.table({"at": times, "answer": ["yes", "no", "no"] * 99 + ["yes", "no", "ERROR"]})
    found = prevops.track(frame, validation, batch="at", score="answer", period="day")
    assert found["rows"].tolist() == [150, 149]
    with pytest.raises(prevops.InputError, match="period="):
        prevops.track(frame, validation, batch="at", score="answer")
