import pytest

from tests.drift.monitors import Model, Monitor

NORMAL = {"a": (0.02, 20_000), "b": (0.05, 20_000), "c": (0.2, 10_000)}


@pytest.fixture
def monitor():
    monitor = Monitor(baseline_batches=8, model=Model(positives=10**6, negatives=10**6))
    assert not any(monitor.feed_segments(NORMAL, 10))
    return monitor


def total(result, part):
    return sum(getattr(cause, part) for cause in result.causes)


def test_a_change_within_a_segment(monitor):
    assert monitor.last.causes == ()
    assert monitor.feed_segments(NORMAL | {"b": (0.15, 20_000)}, 2) == [{"b"}] * 2
    first = monitor.last.causes[0]
    assert first.segment.value == "b"
    assert (first.normal_rate, first.rate) == pytest.approx((0.05, 0.15), abs=0.006)
    assert (first.within, first.mix) == pytest.approx((0.04, 0), abs=0.003)


def test_a_change_of_mix_moves_the_whole_and_no_segment(monitor):
    assert monitor.feed_segments(NORMAL | {"c": (0.2, 60_000)}) == [set()]
    last, change = monitor.last, monitor.last.whole.change
    assert last.causes[0].segment.value == "c"
    assert (total(last, "within"), total(last, "mix")) == pytest.approx((0, 0.066), abs=0.005)
    moved = total(last, "within") + total(last, "mix")
    assert moved == pytest.approx(change.rate - change.reference, abs=0.002)


def test_a_segment_is_named_first_even_where_the_whole_is_stable(monitor):
    assert monitor.feed_segments(NORMAL | {"a": (0.04, 20_000)}) == [{"a"}]
    assert monitor.last.whole.status == "stable"
    assert monitor.last.causes[0].segment.value == "a"


def test_a_new_segment_learns_and_can_be_the_cause(monitor):
    monitor.feed_segments(NORMAL | {None: (0.6, 10_000)})
    assert monitor.last.rows[-1].status == "learning"
    first = monitor.last.causes[0]
    assert (first.segment.value, first.normal_rate, first.within) == (None, None, 0)


def test_a_vanished_segment_can_be_the_cause_and_keeps_its_baseline(monitor):
    monitor.feed_segments({name: NORMAL[name] for name in "ab"}, 35)
    first = monitor.last.causes[0]
    assert (first.segment.value, first.row_share) == ("c", 0)
    assert monitor.feed_segments(NORMAL | {"c": (0.4, 10_000)}) == [{"c"}]


def test_a_late_segment_has_a_baseline_of_its_own(monitor):
    monitor.feed_segments(NORMAL | {"d": (0.05, 3000)}, 9)
    assert monitor.feed_segments(NORMAL | {"d": (0.15, 3000)}, 35) == [{"d"}] * 35


def test_tiny_and_empty_segments(monitor):
    assert not any(monitor.feed_segments(NORMAL | {"tiny": (0.05, 3), "none": (0.05, 0)}, 12))
    statuses = {row.segment.value: row.status for row in monitor.last.rows[1:]}
    assert statuses == {"a": "stable", "b": "stable", "c": "stable", "tiny": "inconclusive"}


def test_accept_reaches_a_segment_that_is_away(monitor):
    moved = NORMAL | {"a": (0.04, 20_000)}
    assert monitor.feed_segments(moved, 2) == [{"a"}] * 2
    monitor.feed_segments({name: NORMAL[name] for name in "bc"}, accept=True)
    assert not any(monitor.feed_segments(moved, 3))


def test_passing_segments_do_not_grow_the_memory(monitor):
    for campaign in range(40):
        monitor.feed_segments(NORMAL | {str(campaign): (0.05, 100)})
    assert len(monitor.last.remembers) <= 2 * 8 + 14
    assert monitor.feed_segments(NORMAL | {"a": (0.04, 20_000)}) == [{"a"}]


def test_many_stable_segments_share_one_budget():
    segments = {str(number): (0.05, 1000) for number in range(20)}
    assert not any(Monitor().feed_segments(segments, 32))
