"""The audited estimate: its interval, its two kinds of sample, and what it refuses."""

import numpy as np
import pytest
from scipy.stats import binom, binomtest

import prevops
from prevops._base import InputError
from prevops._labels import draw, foresee, plan_audit
from prevops._labels.design import allocate
from prevops._labels.interval import weighted_interval
from tests.labels.batches import (
    VALIDATION,
    audit_labels,
    audit_rows,
    labels_of,
    planned,
    scored,
    simple,
    stratified,
)


def one_sample(found, size):
    return weighted_interval(np.ones(1), np.array([found / size]), np.array([size]), 0.95)


@pytest.mark.parametrize(
    ("found", "size", "low", "high"),
    # Newcombe (1998), "Two-sided confidence intervals for the single proportion": the outer
    # limits of the score and the likelihood-based methods.
    [
        (81, 263, 0.2542, 0.3662),
        (15, 148, 0.0596, 0.1605),
        (0, 20, 0, 0.1611),
        (1, 29, 0.002, 0.1718),
    ],
)
def test_one_sample_gives_the_published_limits(found, size, low, high):
    assert one_sample(found, size) == pytest.approx((low, high), abs=6e-5)
    assert one_sample(found, size)[1] == pytest.approx(
        binomtest(found, size).proportion_ci(method="wilson").high
    )


def test_exact_coverage_of_rare_events_in_one_sample():
    low, high = np.array([one_sample(found, 100) for found in range(31)]).T
    for rate in np.linspace(0.001, 0.1, 100):
        assert binom.pmf(range(31), 100, rate) @ ((low <= rate) & (rate <= high)) > 0.93


@pytest.mark.parametrize("sampler", [simple, stratified])
@pytest.mark.parametrize(("rate", "shift", "hard"), [(0.01, 0, 0), (0.2, -1.5, 0), (0.1, 1, 1)])
def test_unbiased_and_covering_when_validation_no_longer_holds(sampler, rate, shift, hard):
    rng = np.random.default_rng(1)
    scores, truth = scored(rng, 4000, rate, shift=shift)
    plan = planned(np.round(scores) if hard else scores)
    audits = [audit_labels(plan, labels_of(truth, sampler(rng, plan))) for _ in range(200)]
    estimates = [audit.estimate for audit in audits if audit.estimate]
    errors = np.array([estimate.unclipped - truth.mean() for estimate in estimates])
    assert len(estimates) >= 199
    assert abs(errors.mean()) < 3 * errors.std() / np.sqrt(len(errors))
    assert np.mean([e.low <= truth.mean() <= e.high for e in estimates]) >= 0.925


def test_a_partly_filled_sheet_is_still_weighed_by_stratum():
    rng = np.random.default_rng(2)
    scores, truth = scored(rng, 4000, 0.05, shift=-1)
    plan = planned(scores)
    sheets = [labels_of(truth, rng.permutation(stratified(rng, plan))[:40]) for _ in range(200)]
    assert np.nanmean(sheets) > 0.08  # what a simple random sample's formula would give
    estimates = [audit_labels(plan, labels).estimate.unclipped for labels in sheets]
    assert np.mean(estimates) == pytest.approx(truth.mean(), abs=0.006)


def test_strata_beat_a_simple_sample_which_beats_the_labels_alone():
    rng = np.random.default_rng(3)
    scores, truth = scored(rng, 4000, 0.05)
    plan = planned(scores)
    plain = [labels_of(truth, simple(rng, plan)) for _ in range(150)]
    drawn = [labels_of(truth, stratified(rng, plan)) for _ in range(150)]
    spread = [
        np.std([audit_labels(plan, s).estimate.prevalence for s in x]) for x in (drawn, plain)
    ]
    assert spread[0] < spread[1] < np.nanmean(plain, axis=1).std()


@pytest.mark.parametrize(("rows", "rate"), [(1, 1), (5, 0.4), (500, 0), (500, 0.123), (500, 1)])
def test_full_labels_give_the_true_rate_exactly(rows, rate):
    scores, truth = scored(np.random.default_rng(4), rows, rate)
    audit = audit_labels(planned(scores), truth)
    assert audit.complete
    assert audit.estimate.low == audit.estimate.prevalence == audit.estimate.high == truth.mean()


def test_one_missing_label_leaves_one_row_in_doubt():
    scores, truth = scored(np.random.default_rng(4), 500, 0.2)
    audit = audit_labels(planned(scores), labels_of(truth, np.arange(1, 500)))
    assert not audit.complete
    assert 0 < audit.estimate.high - audit.estimate.low <= 1 / 500 + 1e-12


def test_no_positive_label_never_rules_out_zero():
    rng = np.random.default_rng(5)
    scores, truth = scored(rng, 4000, 0)
    for _ in range(10):
        estimate = audit_rows(scores, labels_of(truth, simple(rng, planned(scores))), VALIDATION)
        assert estimate.low == 0
        assert 0.03 < estimate.high < 0.15


def test_counts_stand_for_repeated_rows():
    scores = np.array([1.0, 1, 1, 0, 0, 0, 0.3])
    labels = np.array([1, 0, np.nan, 1, 0, np.nan, 1])
    counts = np.array([8, 4, 988, 3, 85, 8912, 0])
    estimate = audit_rows(scores, labels, VALIDATION, counts=counts)
    assert estimate.prevalence == pytest.approx(0.1 * 8 / 12 + 0.9 * 3 / 88)
    assert estimate == audit_rows(scores.repeat(counts), labels.repeat(counts), VALIDATION)


def test_a_vast_batch_is_no_harder():
    labels, counts = np.array([1, 0, np.nan] * 2), np.array([8, 4, 10**14, 3, 85, 9 * 10**14])
    estimate = audit_rows(np.repeat([1.0, 0], 3), labels, VALIDATION, counts=counts)
    assert estimate.prevalence == pytest.approx(0.1 * 8 / 12 + 0.9 * 3 / 88)


def test_more_confidence_is_a_wider_interval():
    rng = np.random.default_rng(6)
    scores, truth = scored(rng, 2000, 0.2)
    labels = labels_of(truth, simple(rng, planned(scores)))
    loose, sure = (audit_rows(scores, labels, VALIDATION, confidence=c) for c in (0.8, 0.99))
    assert sure.low < loose.low < loose.prevalence < loose.high < sure.high


def test_the_foreseen_width_is_what_draws_give():
    rng = np.random.default_rng(7)
    scores, truth = scored(rng, 4000, 0.2)
    plan = planned(scores)
    got = [audit_labels(plan, labels_of(truth, stratified(rng, plan))).estimate for _ in range(40)]
    promise = foresee(plan, 100)
    assert promise.high - promise.low == pytest.approx(np.mean([e.high - e.low for e in got]), 0.2)


SHAPES = {
    "squeezed": lambda scores: 0.49 + scores / 50,
    "forest": lambda scores: np.round(scores, 1),
    "hard": np.round,
    "constant": np.zeros_like,
    "none flagged": lambda scores: scores / 2.1,
    "all flagged": lambda scores: 0.5 + scores / 2,
    "backwards": lambda scores: 1 - scores,
    "single precision": np.float32,
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [20, 100, 590, 5000])
def test_any_scores_give_a_draw_of_the_size_asked_and_an_estimate(shape, size):
    rng = np.random.default_rng(8)
    scores, truth = scored(rng, 600, 0.2)
    scores = SHAPES[shape](scores)
    plan = plan_audit(scores, scores >= 0.5, VALIDATION)
    chosen = draw(plan, size, rng.permutation(600))
    assert len(set(chosen)) == len(chosen) == min(size, 600)
    assert allocate(plan, size).min() >= 1
    estimate = audit_labels(plan, labels_of(truth, chosen), confidence=0.999).estimate
    assert estimate.low <= truth.mean() <= estimate.high


def mostly_flagged(rng, scores, truth):
    flagged, unflagged = np.flatnonzero(scores >= 0.5), np.flatnonzero(scores < 0.5)
    return np.r_[rng.permutation(flagged)[:70], rng.permutation(unflagged)[:30]]


@pytest.mark.parametrize(
    ("choose", "message"),
    [
        (lambda rng, s, y: np.flatnonzero(s >= 0.5)[::2], "are on flagged rows"),
        (lambda rng, s, y: rng.permutation(np.flatnonzero(s >= 0.5))[:12], "all 12 are"),
        (lambda rng, s, y: rng.permutation(np.flatnonzero(s < 0.5))[:100], "on unflagged rows"),
        (lambda rng, s, y: np.argsort(-s)[:2000], "not a random sample"),
        (lambda rng, s, y: np.argsort(abs(s - 0.5))[:100], "not a random sample"),
        (mostly_flagged, "70% of the 100 labels are on flagged rows"),
        (lambda rng, s, y: rng.permutation(np.flatnonzero(y))[:15], "only positives"),
        (lambda rng, s, y: np.arange(9), "Too few rows have a label: 9"),
        (lambda rng, s, y: np.arange(0), "Too few rows have a label: 0"),
    ],
)
def test_chosen_labels_never_pass_for_a_random_sample(choose, message):
    rng = np.random.default_rng(9)
    scores, truth = scored(rng, 4000, 0.1)
    with pytest.raises(InputError, match=message):
        audit_rows(scores, labels_of(truth, choose(rng, scores, truth)), VALIDATION)


def test_unreviewed_rows_filled_in_as_negative_are_pointed_out():
    scores, truth = scored(np.random.default_rng(10), 4000, 0.1)
    (warning,) = audit_rows(scores, truth * (scores >= 0.5), VALIDATION).warnings
    assert "rows that nobody reviewed" in warning
    assert audit_rows(scores, truth, VALIDATION).warnings == ()


@pytest.mark.parametrize("sampler", [simple, stratified])
def test_estimate_takes_both_kinds_of_sample(sampler):
    rng = np.random.default_rng(11)
    scores, truth = scored(rng, 20_000, 0.05, shift=1.5)
    labels = labels_of(truth, sampler(rng, planned(scores), 1000))
    validation = VALIDATION
    assert prevops.estimate(scores, validation).low > 0.1
    estimate = prevops.estimate(scores, validation, labels=labels)
    assert estimate.method == "audited"
    assert 0.03 < estimate.low < 0.05 < estimate.high < 0.07


def test_estimate_refuses_chosen_labels_or_does_without_them():
    scores, truth = scored(np.random.default_rng(12), 4000, 0.1)
    labels, validation = np.where(scores >= 0.8, truth, np.nan), VALIDATION
    with pytest.raises(prevops.PrevopsError, match="not a random sample"):
        prevops.estimate(scores, validation, labels=labels, method="audited")
    estimate = prevops.estimate(scores, validation, labels=labels)
    assert estimate.method == "rogan-gladen"
    assert "not a random sample" in estimate.warnings[-1]
