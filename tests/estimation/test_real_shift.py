"""Streams that obey label shift only in part, without labels and with late ones."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import prevops
from prevops import Validation
from tests.estimation.simulated import labelled


def moving(seed, batches, rows=2000, move=0.4, bias=0.0):
    """Covariate shift: the inputs move from batch to batch, and a score keeps its meaning."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(-1.2 + move * rng.normal(size=(batches, 1)), 0.9, (batches, rows))
    logits = (logits * np.exp(move / 2 * rng.normal(size=(batches, 1)))).ravel()
    label = (rng.random(len(logits)) < expit(logits + bias)).astype(float)
    return pd.DataFrame(
        {"day": np.arange(batches).repeat(rows), "score": expit(logits), "label": label}
    )


def shifting(seed, rates, rows=2000):
    rng = np.random.default_rng(seed)
    days = [
        pd.DataFrame(dict(zip(("label", "score"), labelled(rng, rows, r), strict=True)))
        for r in rates
    ]
    return pd.concat(day.assign(day=n, label=day["label"] * 1.0) for n, day in enumerate(days))


def truth(frame):
    return frame.groupby("day")["label"].mean().to_numpy()


HELD = moving(0, 10, move=0)
VALIDATION = Validation.from_scores(HELD["label"], HELD["score"])
SHIFTED = Validation.from_scores(*labelled(np.random.default_rng(1), 1000, 0.3))


def test_under_covariate_shift_the_default_beats_adjustment_and_its_interval_holds():
    live = moving(1, 40)
    found = prevops.track(live, VALIDATION)
    plain = [
        prevops.estimate(day, VALIDATION, method="efficient").prevalence
        for _, day in live.groupby("day")["score"]
    ]
    assert abs(found["prevalence"] - truth(live)).mean() < abs(plain - truth(live)).mean() / 3
    assert pd.Series(truth(live)).between(found["low"], found["high"]).mean() >= 0.9
    assert found["rogan_gladen"].notna().all() and "blended" in set(found["method"])


def test_with_a_confusion_matrix_alone_the_scores_still_test_label_shift():
    tn, fp, fn, tp = np.bincount(2 * HELD["label"].astype(int) + (HELD["score"] >= 0.5))
    live = moving(2, 40)
    found = prevops.track(live, Validation.from_counts(tp=tp, fn=fn, tn=tn, fp=fp))
    assert (
        abs(found["prevalence"] - truth(live)).mean()
        < abs(found["rogan_gladen"] - truth(live)).mean() / 2
    )


def test_where_label_shift_holds_the_answers_are_the_efficient_ones():
    live = shifting(3, np.linspace(0.02, 0.8, 40))
    found = prevops.track(live, SHIFTED)
    plain = [
        prevops.estimate(day, SHIFTED, method="efficient").prevalence
        for _, day in live.groupby("day")["score"]
    ]
    assert np.isclose(found["prevalence"], plain).mean() >= 0.95


def test_one_broken_day_does_not_cloud_the_next_ones():
    live = shifting(4, [0.05] * 12)
    live["score"] = np.where(live["day"] == 6, live["score"] ** 0.2, live["score"])
    assert prevops.track(live, SHIFTED)["method"].tolist()[6:] == ["blended"] + ["efficient"] * 5


def test_no_result_depends_on_a_later_batch():
    live = moving(5, 20)
    early = prevops.track(live[live["day"] < 12], VALIDATION)
    pd.testing.assert_frame_equal(prevops.track(live, VALIDATION)[:12], early)


@pytest.mark.parametrize("delay", [1, 4, "4d"])
def test_no_result_depends_on_a_label_that_was_not_yet_known(delay):
    live, late = moving(6, 14, 500, bias=0.5), 1 if delay == 1 else 4
    live["date"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(live["day"], "D")
    other = live.assign(label=np.where(live["day"] >= 8, 1 - live["label"], live["label"]))
    found, changed = (
        prevops.track(f, VALIDATION, batch="date", label="label", label_delay=delay)
        for f in (live, other)
    )
    first = ["first_prevalence", "first_low", "first_high"]
    pd.testing.assert_frame_equal(found[first][: 8 + late], changed[first][: 8 + late])
    assert found["first_prevalence"][8 + late] != changed["first_prevalence"][8 + late]
    assert found["prevalence"][:-late].tolist() == pytest.approx(truth(live)[:-late])
    assert found["audited"][-late:].isna().all()


def test_late_labels_remove_a_bias_that_the_scores_cannot_show_and_that_is_no_drift():
    live = moving(7, 45, move=0, bias=0.8)
    found = prevops.track(live, VALIDATION, label="label", label_delay=10, baseline_batches=8)
    errors = abs(found["first_prevalence"] - truth(live))
    assert errors[:10].mean() > 0.1 and errors[15:].mean() < 0.015
    assert (
        pd.Series(truth(live)).between(found["first_low"], found["first_high"])[15:].mean() > 0.85
    )
    assert "drifted" not in set(found["status"])


def test_under_label_shift_late_labels_do_no_harm():
    live = shifting(8, np.random.default_rng(0).uniform(0.02, 0.6, 40))
    alone, helped = (
        prevops.track(live, SHIFTED, **o) for o in ({}, {"label": "label", "label_delay": 2})
    )
    assert (
        abs(helped["first_prevalence"] - truth(live)).mean()
        < abs(alone["prevalence"] - truth(live)).mean()
    )


def test_small_audits_are_pooled():
    live = moving(9, 40, move=0, bias=0.8)
    live["audit"] = live["label"].where(live.groupby("day").cumcount() < 40)
    found = prevops.track(live, VALIDATION, label="audit")[10:]
    assert (
        abs(found["prevalence"] - truth(live)[10:]).mean()
        < 0.75 * abs(found["audited"] - truth(live)[10:]).mean()
    )


def test_validations_own_batches_calibrate_the_first_intervals():
    held, live = moving(10, 25), moving(11, 15)
    plain, dated = (
        Validation.from_scores(held["label"], held["score"], batches=b) for b in (None, held["day"])
    )
    assert Validation.from_dict(dated.to_dict()).digest == dated.digest
    wide, narrow = (prevops.track(live, validation) for validation in (plain, dated))
    assert (narrow["high"] - narrow["low"]).mean() < (wide["high"] - wide["low"]).mean() / 2
    assert pd.Series(truth(live)).between(narrow["low"], narrow["high"]).mean() > 0.85


@pytest.mark.parametrize("design", ["flagged", "flagged and a sample", "probabilities"])
def test_intervals_hold_for_labels_as_teams_choose_them(design):
    rng, held = np.random.default_rng(12), 0
    for _ in range(150):
        validation = Validation.from_scores(*labelled(rng, 1500, 0.2))
        y, scores = labelled(rng, 5000, 0.08)
        chance = {
            "flagged": 1.0 * (scores >= 0.5),
            "flagged and a sample": np.where(scores >= 0.5, 1, 0.04),
        }.get(design, 0.02 + scores / 2)
        labels = np.where(rng.random(5000) < chance, y, np.nan)
        found = prevops.estimate(
            scores,
            validation,
            labels=labels,
            label_probabilities=chance if design == "probabilities" else None,
        )
        held += found.method == "audited" and found.low <= y.mean() <= found.high
    assert held >= 138


def test_probabilities_that_cannot_be_right_are_refused():
    y, scores = labelled(np.random.default_rng(13), 5000, 0.1)
    labels = np.where(scores > 0.9, y, np.nan)
    with pytest.raises(prevops.InputError, match="stand for"):
        prevops.estimate(
            scores, SHIFTED, method="audited", labels=labels, label_probabilities=np.ones(5000)
        )


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_labels_of_a_calm_time_do_not_hide_a_later_rise(seed):
    live = shifting(seed, [0.05] * 40 + [0.15] * 4)
    alone, helped = (
        prevops.track(live, SHIFTED, **o)[-4:] for o in ({}, {"label": "label", "label_delay": 7})
    )
    assert helped["first_prevalence"].mean() == pytest.approx(alone["prevalence"].mean(), abs=0.02)
    assert (helped["first_high"] > 0.14).all()
