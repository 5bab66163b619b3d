import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import prevops
from prevops._config import Drift
from prevops._drift import DriftSettings
from prevops._monitor.table import COLUMNS, result_rows
from tests.drift.monitors import Monitor

DAYS = 12
COUNTS = prevops.Validation.from_counts(tp=400, fn=100, tn=1455, fp=45)


def scores_of(rng, labels):
    return 1 / (1 + np.exp(-rng.normal(3 * labels - 1.5, 1.2)))


@pytest.fixture(scope="module")
def validation():
    rng = np.random.default_rng(0)
    labels = rng.random(3000) < 0.4
    country = rng.choice(["NA", "007"], 3000, p=[0.99, 0.01])
    return prevops.Validation.from_scores(
        labels, scores_of(rng, labels), segments={"country": country}
    )


@pytest.fixture(scope="module")
def frame():
    """The rate goes from 10% to 30% on the last two days."""
    rng = np.random.default_rng(1)
    day = rng.integers(DAYS, size=DAYS * 2000)
    labels = rng.random(len(day)) < np.where(day < DAYS - 2, 0.1, 0.3)
    country = rng.choice(np.array(["NA", "007", None]), len(day))
    return pd.DataFrame({"day": day, "score": scores_of(rng, labels), "country": country})


def test_each_batch_has_the_estimate_that_estimate_gives(frame, validation):
    result = prevops.track(frame, validation)
    assert list(result.columns) == list(COLUMNS)
    assert result["status"].tolist() == ["learning"] * 10 + ["drifted"] * 2
    assert result["since"].tolist() == [None] * 10 + [10, 10]
    assert result["segment"].isna().all()
    alone = prevops.estimate(frame["score"][frame["day"] == 3], validation)
    for name in ("prevalence", "low", "high", "apparent", "rows", "method", "fits"):
        assert result[name][3] == getattr(alone, name)


@pytest.mark.parametrize(
    "spell",
    [
        lambda day: date(2024, 12, 25) + timedelta(day),
        lambda day: pd.Timestamp("2024-12-25", tz="Asia/Tokyo") + timedelta(day),
        lambda day: pd.Timestamp("2024-12-25") + timedelta(hours=day),
        lambda day: pd.Period("2024-10") + day,
        lambda day: f"{date(2024, 12, 20) + timedelta(day):%d %b %Y}",
        lambda day: int(f"{date(2024, 12, 25) + timedelta(day):%Y%m%d}"),
        lambda day: f"run-{day}",
        lambda day: 202405 + day,
        lambda day: (day - 5) / 4,
    ],
)
def test_batches_sort_by_time_and_come_back_as_they_were_given(frame, validation, spell):
    names = [spell(day) for day in range(DAYS)]
    result = prevops.track(frame.assign(day=frame["day"].map(dict(enumerate(names)))), validation)
    assert result["batch"].tolist() == names
    assert result["rows"].tolist() == np.bincount(frame["day"]).tolist()
    assert result["since"].iloc[-1] == names[-2]


def test_ordered_categories_keep_their_order(frame, validation):
    names = list("zyxwvutsrqpon")
    days = pd.Categorical.from_codes(frame["day"], names, ordered=True)
    assert prevops.track(frame.assign(day=days), validation)["batch"].tolist() == names[:DAYS]


def test_counts_give_what_rows_give(frame, validation):
    rows = frame.assign(score=frame["score"].round(2))
    counted = rows.value_counts(dropna=False).reset_index()
    pd.testing.assert_frame_equal(
        prevops.track(counted, validation, count="count", segment=["country"]),
        prevops.track(rows, validation, segment="country"),
    )


def test_segments_say_where_rates_are_borrowed(frame, validation):
    last = prevops.track(frame, validation, segment="country").tail(4)
    assert last["segment"].tolist() == [None, "country=007", "country=NA", "country is empty"]
    assert last["segment_value"].tolist() == [None, "007", "NA", None]
    assert ["borrowed" in "".join(w) for w in last["warnings"]] == [False, True, False, True]
    assert last["rows"].iloc[0] == last["rows"].iloc[1:].sum()
    assert sorted(last["cause_rank"].dropna()) == [1, 2, 3]


def test_missing_scores_are_counted_up_to_a_share(frame, validation):
    holed = frame.astype({"score": "Float64"})
    holed.loc[holed.index[holed["day"] == 2][:7], "score"] = None
    holed.loc[holed["day"] == 4, "score"] = None
    result = prevops.track(holed, validation)
    assert result["rows"][2] == (frame["day"] == 2).sum() - 7
    assert "7 rows have no score" in result["warnings"][2][-1]
    assert result["status"][3:6].tolist() == ["learning", "invalid", "learning"]
    assert prevops.track(holed, validation, max_missing=0)["status"][2] == "invalid"


def test_it_judges_as_the_monitor_does():
    monitor = Monitor(baseline_batches=10)
    monitor.feed([0.05] * 12 + [0.08] * 33 + [0.05])
    wanted = [result_rows(result)[0] for result in monitor.results]
    assert json.loads(json.dumps(wanted, allow_nan=False)) == wanted
    lines = [
        (row["time"], flag, round(row["rows"] * share))
        for row in wanted
        for flag, share in ((1, row["apparent"]), (0, 1 - row["apparent"]))
    ]
    validation = monitor.model.validation
    validation = prevops.Validation.from_rates(
        recall=validation.recall, specificity=validation.specificity, positives=500, negatives=1500
    )
    frame = pd.DataFrame(lines, columns=["day", "score", "n"])
    result = prevops.track(frame, validation, count="n", baseline_batches=10)
    assert result["status"].tolist() == [row["status"] for row in wanted]
    assert result["expected"][1:].tolist() == [row["expected"] for row in wanted[1:]]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"date": [1], "score": [0.1]}, {}, "batch is 'day'.*'date', 'score'"),
        ({"day": [1], "score": [0.1]}, {"segment": "city"}, "segment is 'city'"),
        ({"day": [], "score": []}, {}, "no rows"),
        ({"day": [1, None], "score": 0.1}, {}, r"frame\['day'\]\[1\] is empty"),
        ({"day": ["a", " "], "score": 0.1}, {}, r"frame\['day'\]\[1\] is empty"),
        ({"day": ["01/02/2024"], "score": [0.1]}, {}, "pandas.to_datetime"),
        ({"day": 1, "score": [0.1, 12.5]}, {}, "is 12.5, outside"),
        ({"day": 1, "score": ["0.5x"]}, {}, "is '0.5x'"),
        ({"day": 1, "score": [0.1], "n": -1}, {"count": "n"}, "whole numbers"),
        ({"day": pd.date_range("2024", periods=2000, freq="s"), "score": 0.1}, {}, "period"),
    ],
)
def test_bad_input_is_refused(columns, options, message):
    with pytest.raises(prevops.PrevopsError, match=message):
        prevops.track(pd.DataFrame(columns), COUNTS, **options)


def test_the_config_section_takes_text_and_checks_it():
    section = Drift(baseline_batches="14", min_change="0.1", limits=["~", "0.1"])
    wanted = DriftSettings(baseline_batches=14, min_change=0.1, limits=(None, 0.1))
    assert section.settings() == wanted
    assert Drift().settings() == DriftSettings()
    with pytest.raises(ValueError, match="lower one first"):
        Drift(limits=["0.1", "0.01"])
