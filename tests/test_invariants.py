"""What must hold whichever class is positive, and in whichever order pandas holds the rows."""

import numpy as np
import pandas as pd
import pytest

from prevops import PrevopsError, Validation, estimate, rescale, track
from tests.estimation.simulated import labelled

COUNTS = Validation.from_counts(tp=400, fn=100, tn=1455, fp=45)


def stream(rng, rates, rows=5000):
    days = pd.date_range("2026-03-02", periods=len(rates))
    scores = [labelled(rng, rows, rate, "forest")[1] for rate in rates]
    return pd.DataFrame({"day": days.repeat(rows), "score": np.concatenate(scores)})


@pytest.mark.parametrize("with_scores", [True, False])
@pytest.mark.parametrize(("before", "after"), [(0.02, 0.15), (0.1, 0.04), (0.3, 0.45)])
def test_swapping_the_classes_mirrors_every_estimate_and_status(before, after, with_scores):
    rng = np.random.default_rng(0)
    labels, scores = labelled(rng, 3000, 0.2, "forest")
    frame = stream(rng, [before] * 12 + [after] * 4 + [before] * 4)
    results = []
    for y, held_out, live, limits in (
        (labels, scores, frame["score"], (None, 0.4)),
        (~labels, 1 - scores, 1 - frame["score"], (0.6, None)),
    ):
        threshold = 0.55 if y is labels else 0.45
        held_out = held_out.round(1) if with_scores else held_out >= threshold
        validation = Validation.from_scores(y, held_out, threshold=threshold)
        live = frame.assign(score=live.round(1))
        results.append(track(live, validation, baseline_batches=10, limits=limits))
    plain, swapped = results
    assert plain["status"].tolist()[13:16] == ["drifted"] * 3
    for name in ("status", "fits", "since", "rule"):
        assert plain[name].tolist() == swapped[name].tolist()
    for name, mirror in [("prevalence",) * 2, ("low", "high"), ("expected_high", "expected_low")]:
        np.testing.assert_allclose(plain[name], 1 - swapped[mirror], atol=5e-4)


def test_a_batch_does_not_move_its_own_expectation():
    rng = np.random.default_rng(1)
    validation = Validation.from_scores(*labelled(rng, 5000, 0.3, "forest"))
    frame = stream(rng, [0.03] * 14, 20_000)
    last = frame["day"] == frame["day"].max()
    broken = frame.assign(score=frame["score"].mask(last, frame["score"] * 0.6 + 0.4))
    calm, moved = (track(one, validation).iloc[-1] for one in (frame, broken))
    assert (calm["fits"], moved["fits"]) == (True, False)
    assert moved["expected"] == pytest.approx(calm["expected"], abs=5e-4)


@pytest.mark.parametrize("flagged", [0, 70, 900, 1000])
@pytest.mark.parametrize("rows", [1, 1000])
def test_no_interval_has_zero_width(flagged, rows):
    validation = Validation.from_counts(tp=800, fn=200, tn=900, fp=100)
    result = estimate([1, 0], validation, counts=[rows * flagged, rows * (1000 - flagged)])
    assert result.high - result.low > 0.005


@pytest.mark.parametrize(("positives", "negatives"), [(100, 400), (600, 1400)])
def test_intervals_cover_where_the_class_sizes_are_not_given(positives, negatives):
    rng, covered = np.random.default_rng(2), []
    for rate in [0.05, 0.3, 0.8] * 100:
        recall = rng.binomial(positives, 0.8) / positives
        specificity = rng.binomial(negatives, 0.9) / negatives
        flagged = rng.binomial(20_000, 0.8 * rate + 0.1 * (1 - rate))
        validation = Validation.from_rates(recall=recall, specificity=specificity)
        result = estimate([1, 0], validation, counts=[flagged, 20_000 - flagged])
        covered.append(result.low <= rate <= result.high)
    assert np.mean(covered) >= 0.94
    assert any("measured on 100 rows each" in warning for warning in result.warnings)


@pytest.fixture
def frame():
    rng = np.random.default_rng(3)
    labels, scores = labelled(rng, 2000, 0.3)
    columns = {"y": labels, "score": scores, "n": rng.integers(1, 9, 2000) * (1 + labels)}
    frame = pd.DataFrame(columns | {"shop": np.where(scores > 0.2, "a", "b")})
    return frame.assign(audit=frame["y"].astype(float).where(frame.index < 300))


@pytest.mark.parametrize("index", [None, "text", "pairs"])
def test_series_with_the_same_labels_in_another_order_are_aligned(frame, index):
    if index:
        keys = frame.index.astype(str)
        frame = frame.set_index([keys, keys] if index == "pairs" else keys)
    ranked = frame.sort_values("score")
    for name, column in (("labels", "audit"), ("counts", "n")):
        expected = estimate(frame["score"], COUNTS, **{name: frame[column]})
        assert estimate(ranked["score"], COUNTS, **{name: frame[column]}) == expected
    expected = Validation.from_scores(frame["y"], frame["score"], segments=frame[["shop"]])
    for scores, segments in (
        (ranked["score"], frame[["shop"]]),
        (ranked[["score"]], {"shop": ranked["shop"]}),
        (frame["score"].to_numpy(), ranked[["shop"]]),
    ):
        assert Validation.from_scores(frame["y"], scores, segments=segments) == expected


def test_unrelated_indexes_pair_by_position_and_repeated_labels_are_refused(frame):
    expected = Validation.from_scores(frame["y"], frame["score"])
    assert Validation.from_scores(frame["y"].set_axis(frame.index * 2), frame["score"]) == expected
    repeating = frame.set_axis(frame.index % 1000)
    assert Validation.from_scores(repeating["y"], repeating["score"]) == expected
    with pytest.raises(PrevopsError, match="index repeats labels"):
        Validation.from_scores(repeating["y"], repeating["score"].sort_values())


def test_rounding_error_reads_as_0_or_1():
    assert estimate([1.00001, -1e-7, 0.3], COUNTS) == estimate([1, 0, 0.3], COUNTS)
    assert rescale([1.00001, -1e-7], base_rate=0.5, new_rate=0.1).tolist() == [1, 0]


def test_validation_takes_a_segment_column_of_many_values(frame):
    shops = np.where(frame.index < 1000, "large", frame.index.astype(str))
    many = Validation.from_scores(frame["y"], frame["score"], segments={"shop": shops})
    rows = frame.assign(day=1, shop=np.where(frame.index < 1000, "large", "small"))
    result = track(rows, many, segment="shop").set_index("segment_value")
    borrowed = result["warnings"].map(lambda warnings: "borrowed" in " ".join(warnings))
    assert (borrowed["large"], borrowed["small"]) == (False, True)


@pytest.mark.parametrize("value", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("shape", ["calibrated", "piled at 0 and 1"])
def test_a_batch_of_one_score_is_invalid_and_affects_nothing_later(shape, value):
    rng = np.random.default_rng(4)
    scores = labelled(rng, 20_000, 0.05, shape)[1]
    frame = pd.DataFrame({"day": np.arange(20_000) // 2000, "score": scores})
    broken = frame["day"].isin([6, 7])
    result = track(frame.assign(score=frame["score"].mask(broken, value)), COUNTS)
    assert result["status"].tolist() == ["learning"] * 6 + ["invalid"] * 2 + ["learning"] * 2
    assert "scoring job" in result["warnings"][6][0]
    without = track(frame[~broken], COUNTS)
    assert result["expected"].tolist()[-2:] == without["expected"].tolist()[-2:]


@pytest.mark.parametrize("others", [1, 100])
def test_a_batch_filled_with_zeros_but_for_a_few_rows_is_invalid(others):
    scores = labelled(np.random.default_rng(4), 6000, 0.05, "calibrated")[1]
    scores[4000 + others :] = 0
    result = track(pd.DataFrame({"day": np.arange(6000) // 2000, "score": scores}), COUNTS)
    assert result["status"].tolist() == ["learning", "learning", "invalid"]


@pytest.mark.parametrize(
    "batches",
    [
        [[0] * 950 + [1] * 50, [0] * 1000],
        [[0.01] * 197 + [0.2, 0.6, 0.9], [0.02] * 200],
        [np.linspace(0, 1, 500), [0.3] * 5],
    ],
    ids=["hard predictions", "a stream that rests at one score", "a tiny batch"],
)
def test_one_score_is_no_fault_where_the_stream_explains_it(batches):
    frame = pd.concat(pd.DataFrame({"day": day, "score": s}) for day, s in enumerate(batches))
    assert "invalid" not in track(frame, COUNTS)["status"].tolist()


def test_an_episode_of_some_days_is_not_learned_as_normal():
    rng = np.random.default_rng(3)
    validation = Validation.from_scores(*labelled(rng, 5000, 0.3, "forest"))
    rates = [0.04] * 10 + [0.08] * 4 + [0.04] * 4 + [0.08]
    found = track(stream(rng, rates, 20_000), validation)
    assert (found["status"] == "drifted").tolist() == [rate > 0.04 for rate in rates]
