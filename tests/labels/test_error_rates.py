"""Recall and specificity measured again from pooled audits."""

from dataclasses import replace

import numpy as np
import pytest

from prevops._labels import Audit, rates_moved
from prevops._labels.result import Stratum
from tests.labels.batches import (
    RECALL,
    SPECIFICITY,
    VALIDATION,
    audit_labels,
    labels_of,
    planned,
    scored,
    stratified,
)


def audits(seed, count, *, shift=0.0):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        scores, truth = scored(rng, 1500, rng.uniform(0.05, 0.3), shift=shift)
        plan = planned(scores)
        yield audit_labels(plan, labels_of(truth, stratified(rng, plan)))


def census(tp, fn, tn, fp):
    strata = (
        Stratum(flagged=False, rows=fn + tn, labelled=fn + tn, positives=fn),
        Stratum(flagged=True, rows=tp + fp, labelled=tp + fp, positives=tp),
    )
    return Audit(labelled=tp + fn + tn + fp, complete=True, strata=strata)


def test_stable_rates_are_found_and_stay_quiet_though_tested_after_every_audit():
    stream = list(audits(1, 150))
    checks = [rates_moved(stream[max(0, end - 10) : end], VALIDATION) for end in range(1, 151)]
    assert {check.moved for check in checks} == {False}
    assert np.mean([c.recall_low < RECALL < c.recall_high for c in checks]) > 0.9
    pooled = rates_moved(stream, VALIDATION)
    assert pooled.labels == 15_000
    assert pooled.recall == pytest.approx(RECALL, abs=0.02)
    assert pooled.specificity == pytest.approx(SPECIFICITY, abs=0.005)


@pytest.mark.parametrize("shift", [-1.5, 1.5])
def test_moved_rates_are_caught(shift):
    assert rates_moved(list(audits(2, 10, shift=shift)), VALIDATION).moved is True


def test_full_labels_give_the_plain_rates_and_about_wilsons_interval():
    check = rates_moved([census(tp=81, fn=182, tn=9000, fp=1000)], VALIDATION)
    assert (check.recall, check.specificity) == pytest.approx((81 / 263, 0.9))
    assert (check.recall_low, check.recall_high) == pytest.approx((0.2553, 0.3662), abs=0.005)


def test_a_small_validation_excuses_a_gap_that_a_large_one_does_not():
    found = [census(tp=6500, fn=3500, tn=94520, fp=5480)]
    assert rates_moved(found, VALIDATION).moved is True
    assert rates_moved(found, replace(VALIDATION, positives=50)).moved is False


def test_a_trifling_move_never_counts():
    vast = replace(VALIDATION, positives=10**7, negatives=10**7)
    assert rates_moved([census(tp=780_000, fn=220_000, tn=945_000, fp=55_000)], vast).moved is False


def test_a_model_that_flags_nothing_has_moved_only_once_that_is_no_accident():
    def nothing_flagged(positives):
        only = Stratum(flagged=False, rows=50, labelled=50, positives=positives)
        return rates_moved([Audit(labelled=50, strata=(only,))], VALIDATION)

    assert nothing_flagged(1).moved is False
    assert nothing_flagged(25).moved is True
    assert nothing_flagged(0).recall is None


def test_without_usable_labels_nothing_is_said():
    unusable = [Audit(), Audit(labelled=500, problem="not random"), census(2, 1, 9, 1)]
    assert rates_moved([], VALIDATION).moved is None
    check = rates_moved(unusable, VALIDATION)
    assert (check.moved, check.labels) == (None, 13)
