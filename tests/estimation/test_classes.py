"""Several classes, estimated together."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import prevops
from prevops import Validation
from tests.estimation.simulated import CLASSES, classified

RNG = np.random.default_rng(0)
VALIDATION = Validation.from_scores(*classified(RNG, 4000, [0.25] * 4))


@pytest.mark.parametrize("hard", [False, True])
def test_rates_add_up_and_intervals_hold(hard):
    rng, held, errors = np.random.default_rng(1), [], []
    for _ in range(60):
        y, scores = classified(rng, 1500, [0.4, 0.3, 0.2, 0.1])
        matrix = pd.crosstab(y, scores.idxmax(axis=1)).loc[CLASSES, CLASSES]
        validation = (
            Validation.from_confusion_matrix(matrix, classes=CLASSES)
            if hard
            else Validation.from_scores(y, scores)
        )
        rates = rng.dirichlet(np.ones(4))
        batch = classified(rng, 2000, rates)[1]
        found = prevops.estimate(batch.idxmax(axis=1) if hard else batch, validation)
        assert sum(one.prevalence for one in found.values()) == pytest.approx(1)
        held += [
            found[name].low <= rate <= found[name].high
            for name, rate in zip(CLASSES, rates, strict=True)
        ]
        errors += [
            abs(found[name].prevalence - rate) for name, rate in zip(CLASSES, rates, strict=True)
        ]
    assert np.mean(held) >= 0.92 and np.mean(errors) < 0.025


def test_a_class_that_did_not_change_stays_stable():
    rates = [[0.5, 0.1, 0.2, 0.2]] * 12 + [[0.3, 0.3, 0.2, 0.2]] * 3
    frame = pd.concat(
        classified(RNG, 5000, own)[1].assign(day=day) for day, own in enumerate(rates)
    )
    found = prevops.track(
        pl.from_pandas(frame),
        VALIDATION,
        score=dict(zip(CLASSES, CLASSES, strict=True)),
        baseline_batches=10,
    )
    last = found[found["batch"] == 14].set_index("class_name")
    assert last["status"][CLASSES].tolist() == ["drifted", "drifted", "stable", "stable"]
    assert found.groupby("batch")["prevalence"].sum().tolist() == pytest.approx([1] * 15)


@pytest.mark.parametrize("count,rows,separation", [(10, 2000, 2), (20, 2000, 3), (50, 10_000, 2.5)])
def test_one_large_class_among_many_is_held_by_its_interval(count, rows, separation):
    rng, names = np.random.default_rng(2), [f"c{n}" for n in range(count)]
    rates, found = [0.5] + [0.5 / (count - 1)] * (count - 1), []
    for _ in range(10):
        held = classified(rng, rows, [1 / count] * count, names, separation)
        batch = classified(rng, 20_000, rates, names, separation)[1]
        found.append(prevops.estimate(batch, Validation.from_scores(*held))["c0"])
    assert sum(one.low <= 0.5 <= one.high for one in found) >= 8
    assert sum(one.fits for one in found) >= 9


def test_the_order_of_validation_rows_is_of_no_account():
    y, scores = classified(np.random.default_rng(3), 500, [0.25] * 4)
    backwards = Validation.from_scores(y.to_numpy()[::-1], scores[::-1])
    forwards, batch = Validation.from_scores(y, scores), scores[:200]
    assert prevops.estimate(batch, backwards) == prevops.estimate(batch, forwards)


def test_fifty_classes_and_no_more():
    names = [f"c{n}" for n in range(51)]
    y, scores = classified(RNG, 10_000, [0.02] * 50, names[:50], separation=4)
    validation = Validation.from_scores(y, scores)
    found = prevops.estimate(
        classified(RNG, 20_000, [0.51] + [0.01] * 49, names[:50], separation=4)[1], validation
    )
    assert found["c0"].prevalence == pytest.approx(0.51, abs=0.02)
    with pytest.raises(prevops.InputError, match="2 to 50"):
        Validation.from_confusion_matrix(np.eye(51), classes=names)


def test_classes_that_cannot_be_told_apart_are_named():
    matrix = [[450, 450, 100], [450, 450, 100], [50, 50, 900]]
    found = prevops.estimate(
        [0, 1, 2],
        Validation.from_confusion_matrix(matrix, classes=[0, 1, 2]),
        counts=[2500, 2500, 5000],
    )
    assert "cannot tell '0' from '1'" in found[0].warnings[0] and found[0].high - found[0].low > 0.4
    assert found[2].prevalence == pytest.approx(0.5, abs=0.02) and not found[2].warnings


def test_a_sample_of_labels_gives_each_class_its_rate():
    y, scores = classified(RNG, 5000, [0.7, 0.1, 0.1, 0.1])
    found = prevops.estimate(scores, VALIDATION, labels=y.where(y.index < 400))
    assert all(found[name].low < (y == name).mean() < found[name].high for name in CLASSES)
    assert prevops.estimate(scores, VALIDATION, labels=y)["theft"].prevalence == pytest.approx(
        (y == "theft").mean()
    )


def test_score_vectors_are_rescaled():
    scores = classified(RNG, 20_000, [0.7, 0.1, 0.1, 0.1])[1]
    rescaled = prevops.rescale(
        scores,
        base_rate=dict.fromkeys(CLASSES, 0.25),
        new_rate=prevops.estimate(scores, VALIDATION),
    )
    assert rescaled.mean().tolist() == pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.02)


def test_wrong_columns_are_refused():
    scores = classified(RNG, 100, [0.25] * 4)[1]
    with pytest.raises(prevops.InputError, match="one column of scores for each class"):
        prevops.estimate(scores.iloc[:, :3], VALIDATION)
    with pytest.raises(prevops.InputError, match="add up to"):
        prevops.estimate(scores / 2, VALIDATION)


def test_an_array_of_class_scores_is_told_to_name_its_columns():
    with pytest.raises(prevops.InputError, match=r"columns=model\.classes_"):
        prevops.estimate(np.eye(4), VALIDATION)


def test_a_class_that_is_never_predicted_is_not_ruled_out():
    matrix = [[900, 100, 0], [50, 950, 0], [200, 100, 0]]
    validation = Validation.from_confusion_matrix(matrix, classes=list("abc"))
    found = prevops.estimate(["a"] * 7450 + ["b"] * 2550, validation)["c"]
    assert found.low <= 0.3 <= found.high and "cannot tell 'c'" in found.warnings[0]
