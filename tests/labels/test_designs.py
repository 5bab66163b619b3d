"""Labels with weights or several classes, and when they count as final."""

import numpy as np
import pandas as pd
import pytest

import prevops
from prevops import Validation
from tests.estimation.simulated import CLASSES, classified, labelled, validated


def by_amount(rng, rows, rate):
    labels, scores = labelled(rng, rows, rate)
    return labels, scores, rng.lognormal(labels * 1.0, 1.5)


def weighted_validation(rng):
    labels, scores, amounts = by_amount(rng, 5000, 0.3)
    return Validation.from_scores(labels, scores, weights=amounts)


@pytest.mark.parametrize(("flagged", "others"), [(1, 0), (1, 0.04), (0.02, 0.02)])
def test_part_of_the_labels_gives_an_honest_interval_by_amount(flagged, others):
    rng, held = np.random.default_rng(0), []
    for _ in range(100):
        labels, scores, amounts = by_amount(rng, 5000, 0.03)
        is_known = rng.random(5000) < np.where(scores >= 0.5, flagged, others)
        known = np.where(is_known, labels, np.nan)
        found = prevops.estimate(scores, weighted_validation(rng), weights=amounts, labels=known)
        held.append(found.low <= np.average(labels, weights=amounts) <= found.high)
    assert np.mean(held) >= 0.88


def test_labels_of_the_largest_amounts_need_their_probabilities():
    rng = np.random.default_rng(1)
    labels, scores, amounts = by_amount(rng, 20_000, 0.03)
    chances = np.where(amounts > 15, 1, 0.02)
    known = np.where(rng.random(20_000) < chances, labels, np.nan)
    given = {"validation": weighted_validation(rng), "weights": amounts, "labels": known}
    assert "larger weights" in prevops.estimate(scores, **given).warnings[0]
    found = prevops.estimate(scores, **given, label_probabilities=chances)
    assert found.method == "audited"
    assert found.low <= np.average(labels, weights=amounts) <= found.high


def test_labels_of_all_classes_but_the_usual_one_are_not_a_sample():
    rng = np.random.default_rng(2)
    validation = Validation.from_scores(*classified(rng, 4000, [0.25] * 4))
    labels, scores = classified(rng, 10_000, [0.85, 0.05, 0.05, 0.05])
    found = prevops.estimate(scores, validation, labels=labels.mask(labels == CLASSES[0]))
    assert found[CLASSES[0]].prevalence == pytest.approx(0.85, abs=0.03)
    assert "only the others were filled in" in found[CLASSES[0]].warnings[0]


def days(rng, count):
    frames = (
        pd.DataFrame(dict(zip(("label", "score"), labelled(rng, 4000, 0.04), strict=True)))
        for _ in range(count)
    )
    start = pd.Timestamp("2026-01-01")
    dated = (frame.assign(day=start + pd.Timedelta(days=n)) for n, frame in enumerate(frames))
    return pd.concat(dated, ignore_index=True)


def test_a_rise_that_only_late_labels_show_reaches_the_newest_batch():
    rng = np.random.default_rng(3)
    frame = days(rng, 24)
    frame["label"] |= (frame["day"] >= "2026-01-15") & (rng.random(len(frame)) < 0.08)
    found = prevops.track(frame, validated(rng), label="label", label_delay=3, baseline_batches=10)
    assert (found["status"] == "drifted").tolist() == [False] * 14 + [True] * 10


@pytest.mark.parametrize("delay", [0, "0d", np.timedelta64(0, "D"), None])
def test_labels_with_a_stated_delay_are_final(delay):
    rng = np.random.default_rng(4)
    frame = days(rng, 3)
    frame["label"] &= rng.random(len(frame)) < 0.1
    last = prevops.track(frame, validated(rng, 20_000), label="label", label_delay=delay).iloc[-1]
    assert (last["prevalence"] < 0.01) == (delay is not None)


def test_a_backtest_does_not_take_batches_that_await_labels_for_deleted(caplog):
    rng = np.random.default_rng(5)
    with caplog.at_level("INFO", "prevops"):
        prevops.track(days(rng, 6), validated(rng), label="label", label_delay=3)
    assert "no longer in the source" not in caplog.text
