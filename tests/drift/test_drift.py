""""""

from datetime import timedelta

import numpy as np
import pytest
from pydantic import TypeAdapter

from prevops._base import InputError
from prevops._drift import (
    RECENT,
    DriftResult,
    DriftSettings,
    clearly_back,
    detect,
    detectable_change,
    estimate_rows,
)
from prevops._drift.baseline import needed
from prevops._drift.result import Observation
from prevops._estimation import validation_from_rates
from tests.drift.monitors import Model, Monitor, learned


def varying(seed, batches, rate=0.05, size=0.1):
    shocks = np.random.default_rng(seed).normal(size=batches)
    for batch in range(1, batches):
        shocks[batch] = 0.6 * shocks[batch - 1] + 0.8 * shocks[batch]
    return rate * np.exp(size * shocks)


@pytest.mark.parametrize("rate", [0.1, 0.02])
def test_a_step_says_since_when_and_by_how_much(rate):
    monitor = learned()
    assert monitor.feed([rate] * 3) == "ddd"
    change, expected = monitor.last.whole.change, monitor.last.whole.expected
    assert (change.rule, change.since) == ("baseline", "35")
    assert change.rate - change.reference == pytest.approx(rate - 0.05, abs=0.005)
    assert expected.low < change.reference < expected.high
    assert not expected.low < monitor.last.whole.estimate.prevalence < expected.high


def test_a_sustained_change_stays_drifted_until_it_returns():
    monitor = learned()
    assert monitor.feed([0.075] * 80) == "d" * 80
    assert monitor.last.whole.change.since == "35"
    assert len(needed(monitor.results)) == 28 + RECENT
    assert monitor.feed([0.05]) == "s"
    assert clearly_back(monitor.last.whole, monitor.settings)
    assert monitor.feed([0.05] * 20 + [0.075]) == "s" * 20 + "d"


def test_a_second_change_keeps_the_episode_and_a_swing_starts_another():
    monitor = learned()
    assert monitor.feed([0.07] * 5 + [0.3] * 5 + [0.07] * 5) == "d" * 15
    assert monitor.last.whole.change.since == "35"
    assert monitor.feed([0.02]) == "d"
    assert monitor.last.whole.change.since == "50"


@pytest.mark.parametrize("end", [0.08, 0.025])
def test_a_slow_ramp_is_not_absorbed(end):
    assert learned().feed(np.linspace(0.05, end, 100)).endswith("d" * 30)


def test_a_move_under_min_change_never_alerts():
    assert "d" not in learned(rows=10**6).feed([0.056] * 35, 10**6)
    assert learned(rows=10**6, min_change=0.05).feed([0.058], 10**6) == "d"


def test_status_does_not_flap_at_min_change():
    monitor = learned(rows=10**6)
    normal = monitor.last.whole.expected.rate
    statuses = monitor.feed(0.05 + normal * np.tile([0.29, 0.19], 10), 10**6)
    # The first two batches alone may leave doubt. One calm batch closes no alert.
    assert statuses[0] + statuses[2:] == "d" * 19


@pytest.mark.parametrize("before", [3, 5, 15])
def test_a_change_while_learning_alerts_and_is_not_learned(before):
    statuses = Monitor().feed([0.05] * before + [0.1] * 35 + [0.05] * 2)
    assert statuses == "l" * before + "d" * 35 + "ll"


def test_a_moderate_change_while_learning_is_not_learned():
    assert Monitor().feed([0.05] * 10 + [0.07] * 35).endswith("d" * 33)


@pytest.mark.parametrize("outlying", [0, 1, 10, 27])
def test_one_outlying_day_in_the_baseline_does_not_blind(outlying):
    monitor, rates = Monitor(), np.full(35, 0.05)
    rates[outlying] = 0.4
    assert monitor.feed(rates).count("d") <= 1
    assert monitor.feed([0.075]) == "d"


def test_one_outlying_day_alerts_on_that_day_alone():
    assert learned().feed([0.3] + [0.05] * 15) == "d" + "s" * 15


def test_varying_streams_seldom_alert_and_a_rise_by_half_is_caught():
    false = caught = 0
    for seed in range(8):
        monitor, rates = Monitor(seed), varying(seed, 64)
        false += monitor.feed(rates[:50], 100_000).count("d")
        caught += "d" in monitor.feed(1.5 * rates[50:], 100_000)
    assert false <= 2
    assert caught == 8


def test_validation_error_cancels_however_large_it_is():
    rates, expected = varying(0, 40) * np.repeat([1, 1.6], [35, 5]), []
    for size in (50, 10**6):
        model = Model()
        model.validation = validation_from_rates(
            recall=0.8, specificity=0.97, positives=size, negatives=3 * size
        )
        monitor = Monitor(model=model)
        assert monitor.feed(rates, 10**6).endswith("ddd")
        expected.append(monitor.last.whole.change.reference)
    assert expected == pytest.approx([rates[:28].mean()] * 2, abs=0.003)


@pytest.mark.parametrize("weekend", [0.07, 0.15])
def test_weekends_are_learned(weekend):
    monitor, week = Monitor(), [0.05] * 5 + [weekend] * 2
    assert "d" not in monitor.feed(week * 7)[7 if weekend < 0.1 else 14 :]
    assert monitor.last.whole.expected.rate == pytest.approx(weekend, abs=0.012)
    assert monitor.feed([0.05, 0.05, weekend + 0.005]) == "ssd"


def test_the_hours_of_the_day_are_learned():
    monitor = Monitor(step=timedelta(hours=1))
    day = 0.05 * np.exp(0.3 * np.sin(np.arange(24) * np.pi / 12))
    assert "d" not in monitor.feed(np.tile(day, 3))[24:]
    assert "d" in monitor.feed(1.6 * day[:3])


@pytest.mark.parametrize("step", [None, timedelta(weeks=1), timedelta(days=30)])
def test_other_rhythms(step):
    assert learned(step=step).feed([0.075]) == "d"


def test_tiny_batches_are_inconclusive_but_add_up():
    monitor = learned()
    assert monitor.feed([0.05] * 10, 30) == "i" * 10
    statuses = monitor.feed([0.15] * 25, 30)
    assert statuses[0] == "i"
    assert statuses.endswith("ddddd")
    assert monitor.feed([0.05] * 30, 30).strip("di") == "s"


def test_a_tiny_batch_neither_ends_nor_confirms_an_episode():
    monitor = learned()
    assert monitor.feed([0.1] * 2) + monitor.feed([0.0] * 4, 10) + monitor.feed([0.1]) == "ddiiiid"
    assert monitor.last.whole.change.since == "35"


@pytest.mark.parametrize(("rate", "moved"), [(0.0, 0.01), (1.0, 0.7)])
def test_a_perfect_model_at_the_ends_of_the_scale(rate, moved):
    model = Model(1.0, 1.0)
    model.validation = validation_from_rates(recall=1, specificity=1)
    assert learned(rate=rate, model=model).feed([moved]) == "d"


def test_one_flag_after_none_is_no_alert():
    monitor = learned(rate=0.0, rows=2000, model=Model(0.9, 1.0))
    assert "d" not in monitor.feed([0.0001] * 5 + [0.0] * 5, 2000)


def test_a_baseline_below_zero_still_shows_a_rise():
    model = Model(0.8, 0.98)
    model.validation = Model(0.8, 0.96).validation
    assert learned(rate=0.01, model=model).feed([0.03]) == "d"


@pytest.mark.parametrize("seed", range(3))
def test_a_new_model_raises_no_alert_and_detection_stays_on(seed):
    monitor = learned(seed, rows=10**6)
    monitor.model = Model(0.6, 0.9, seed=seed + 1)
    assert monitor.feed([0.05] * 40, 10**6) == "s" * 40
    assert monitor.feed(np.linspace(0.05, 0.075, 60), 10**6).endswith("d" * 10)


@pytest.mark.parametrize(("after", "rate"), [(0, 0.12), (1, 0.075), (3, 0.075)])
def test_a_change_with_a_new_model_or_straight_after_it(after, rate):
    monitor = learned()
    monitor.model = Model(0.9, 0.95, seed=1)
    assert monitor.feed([0.05] * after + [rate] * 35) == "s" * after + "d" * 35


def test_a_new_model_does_not_end_an_episode():
    monitor = learned()
    monitor.feed([0.12] * 3)
    monitor.model = Model(0.9, 0.95, seed=1)
    assert monitor.feed([0.12] * 35 + [0.05]) == "d" * 35 + "s"


def test_versions_in_one_batch_are_weighted_by_rows():
    monitor, new = learned(), Model(0.6, 0.9, seed=1)
    for rows in range(1000, 20_000, 3000):
        parts = [monitor.part(0.05, 20_000 - rows), monitor.part(0.05, rows, new)]
        assert monitor.judge(parts).whole.status == "stable"
    old, young = (estimate_rows([p], [])[0].estimate for p in parts)
    both = monitor.last.whole.estimate
    assert both.rows == 20_000
    assert both.prevalence == pytest.approx(0.05 * old.prevalence + 0.95 * young.prevalence)
    assert both.low < both.prevalence < both.high


@pytest.mark.parametrize("drifted", [1, 4, 35])
@pytest.mark.parametrize("then", [0.05, 0.15])
def test_accept_takes_the_new_level_without_going_blind(drifted, then):
    monitor = learned()
    monitor.feed([0.1] * drifted)
    assert monitor.feed([0.1] * 2, accept=True) == "ss"
    assert monitor.last.whole.expected.rate == pytest.approx(0.1, abs=0.012)
    assert monitor.feed([then]) == "d"


def test_accept_lasts_and_is_harmless_without_drift():
    monitor = learned()
    assert monitor.feed([0.05] * 2, accept=True) + monitor.feed([0.1]) == "ssd"
    assert monitor.feed([0.1] * 65, accept=True) + monitor.feed([0.05]) == "s" * 65 + "d"
    assert Monitor().feed([0.05], accept=True) == "l"


def test_limits_alert_from_the_first_batch_and_what_lies_outside_is_not_learned():
    monitor = Monitor(limits=(0.01, 0.1))
    assert monitor.feed([0.2] * 6) == "d" * 6
    change = monitor.last.whole.change
    assert (change.rule, change.since, change.reference) == ("limits", "0", 0.1)
    assert monitor.feed([0.05] * 8) == "l" * 8
    assert clearly_back(monitor.last.whole, monitor.settings)


def test_limits_need_the_whole_interval_outside():
    monitor = Monitor(limits=(None, 0.1), baseline_batches=0)
    assert monitor.feed([0.11, 0.2, 0.11, 0.2], 10**6) == "sdid"
    assert monitor.last.whole.change.since == "1"
    assert monitor.feed([0.097], 10**6) == "s"
    assert not clearly_back(monitor.last.whole, monitor.settings)
    assert Monitor(limits=(0.1, None)).feed([0.02]) == "d"


def test_a_late_batch_does_not_disturb_the_later_ones():
    monitor = learned()
    monitor.feed([0.1] * 3)
    earlier, time = monitor.results[:33], monitor.results[32].time + timedelta(hours=12)
    late = detect(
        "late", time, estimate_rows([monitor.part(0.05)], earlier), earlier, monitor.settings
    )
    monitor.results.insert(33, late)
    assert late.whole.status + monitor.feed([0.1]) == "stabled"
    assert monitor.last.whole.change.since == "35"


def test_results_are_stored_exactly_and_observations_are_small():
    monitor = learned()
    monitor.feed([0.1])
    stored = TypeAdapter(list[DriftResult])
    assert stored.validate_json(stored.dump_json(monitor.results)) == monitor.results
    assert len(TypeAdapter(Observation).dump_json(monitor.last.whole.observation)) < 120


@pytest.mark.parametrize("seed", range(6))
def test_any_stream_gives_finite_bounded_results(seed):
    rng = np.random.default_rng(seed)
    monitor = Monitor(seed, baseline_batches=int(rng.choice([3, 8, 28])), limits=(None, 0.6))
    models = [Model(), Model(1.0, 1.0), Model(0.1, 0.3), Model(positives=10, negatives=10)]
    for _ in range(25):
        monitor.model = rng.choice(models)
        rates = [rng.choice([0.0, 1e-4, 0.05, 0.5, 1.0])] * rng.integers(1, 5)
        monitor.feed(rates, int(rng.choice([1, 3, 500, 10**9])), accept=rng.random() < 0.15)
        assert len(monitor.last.remembers) <= 2 * monitor.settings.baseline_batches + 14
    for row in (result.whole for result in monitor.results):
        assert (row.status == "drifted") == (row.change is not None)
        assert not row.expected or 0 <= row.expected.low <= row.expected.rate <= row.expected.high


def test_the_detectable_change_is_caught_about_four_times_in_five():
    monitor = Monitor()
    found = detectable_change(monitor.model.validation, 0.05, 2000, monitor.settings)
    assert 0.05 < found.within_14 < found.one_batch
    at_once = within = 0
    for seed in range(8):
        monitor = Monitor(seed)
        monitor.feed([0.05] * 28, 2000)
        baseline = list(monitor.results)
        for _ in range(5):
            at_once += monitor.feed([found.one_batch], 2000) == "d"
            monitor.results = list(baseline)
        within += any(monitor.feed([found.within_14], 2000) == "d" for _ in range(14))
    assert 26 <= at_once <= 38
    assert within >= 5


def test_the_detectable_change_says_what_would_help():
    validation, settings = Model().validation, DriftSettings()
    small, large = (detectable_change(validation, 0.05, rows, settings) for rows in (200, 10**7))
    assert (small.helps, small.at_min_change) == ("larger batches", False)
    assert (large.helps, large.at_min_change) == ("validation labels", True)
    assert large.within_14 == pytest.approx(0.06, abs=0.002)
    assert detectable_change(validation, 0.9, 5, settings).one_batch is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"baseline_batches": 2}, "baseline_batches is 2"),
        ({"baseline_batches": 7.5}, "whole number"),
        ({"baseline_batches": 0}, "nothing could ever alert"),
        ({"min_change": 20}, "min_change is 20"),
        ({"min_change": float("nan")}, "min_change is nan"),
        ({"limits": 0.1}, "lowest and the highest"),
        ({"limits": [None, None]}, "lowest and the highest"),
        ({"limits": [1, 10]}, "is 10"),
        ({"limits": [0.1, 0.01]}, "lower one first"),
    ],
)
def test_unusable_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        DriftSettings(**settings)
