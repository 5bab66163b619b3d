from datetime import UTC, datetime

import pytest

from prevops._base import InputError, batch_order, batch_time


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("2024-03-05", (2024, 3, 5)),
        ("2024-3-5", (2024, 3, 5)),
        ("scores_20240305_v2", (2024, 3, 5)),
        ("2024030513", (2024, 3, 5, 13)),
        ("20240305T130501Z", (2024, 3, 5, 13, 5, 1)),
        ("2024-03-05T13-05-01", (2024, 3, 5, 13, 5, 1)),
        ("2024-03-05 01:05:00+02:00", (2024, 3, 4, 23, 5)),
        ("2024-03-05T13:05:00.250-0330", (2024, 3, 5, 16, 35)),
        ("2024-03-05T23:30-02:00", (2024, 3, 6, 1, 30)),
        ("2024-03-05-12345", (2024, 3, 5)),
        ("13/02/2024 1:05 PM", (2024, 2, 13, 13, 5)),
        ("02/13/2024", (2024, 2, 13)),
        ("02.02.2024", (2024, 2, 2)),
        ("5 Mar 2024", (2024, 3, 5)),
        ("March 5, 2024", (2024, 3, 5)),
        ("2024-W10", (2024, 3, 4)),
        ("2024-03", (2024, 3, 1)),
        ("1700000000", (2023, 11, 14, 22, 13, 20)),
    ],
)
def test_time_in_a_name(name, time):
    assert batch_time(name) == datetime(*time, tzinfo=UTC)


@pytest.mark.parametrize("name", ["run-10", "2024-13-45", "2024-02-30", "7", "market"])
def test_name_without_a_time(name):
    assert batch_time(name) is None


@pytest.mark.parametrize("name", ["01/02/2024", "s_01-02-2024", "01/02/24", "01022024"])
def test_ambiguous_date_names_the_setting(name):
    with pytest.raises(InputError, match=r"source\.date_format"):
        batch_time(name)


def test_date_format_settles_it():
    assert batch_time("01-02-2024", "%d-%m-%Y") == datetime(2024, 2, 1, tzinfo=UTC)
    assert batch_time("01-02-2024", "%m-%d-%Y") == datetime(2024, 1, 2, tzinfo=UTC)
    with pytest.raises(InputError, match="does not fit"):
        batch_time("latest", "%d-%m-%Y")


def test_order_is_by_time_and_then_natural():
    names = ["2023-12-31", "2024-2-1", "2024-10-1", "9", "10", "run-9", "run-10"]
    assert sorted(set(names), key=lambda name: batch_order(name, batch_time(name))) == names
