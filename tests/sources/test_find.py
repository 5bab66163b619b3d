import os
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from prevops._base import ConfigError, InvalidBatch
from prevops._scan import scan_batch
from prevops._sources import single_file
from prevops._sources.formats import text
from tests.sources.samples import HALF, NOW, csv_text, listed, ready, save, sizes


def touch(folder, *names):
    for name in names:
        save(folder / name, csv_text())


def test_files_sort_by_time_and_strays_are_ignored(tmp_path):
    touch(tmp_path, "2023-10-1.csv", "2023-9-30.csv", "notes.txt", ".2023-1-1.csv", "~$a.csv")
    touch(tmp_path, "2023-1-2.csv.tmp", "_old.csv", "other/2023-1-3.csv")
    assert ready(tmp_path / "{batch}.csv") == ["2023-9-30", "2023-10-1"]


def test_a_missing_folder_has_no_batches(tmp_path):
    assert ready(tmp_path / "none" / "{batch}.csv") == []


def test_folder_names_are_not_globs(tmp_path):
    touch(tmp_path, "_a [1] (x)/.b/7.csv")
    assert ready(tmp_path / "_a [1] (x)/.b/{batch}.csv") == ["7"]


@pytest.mark.parametrize("pattern", ["dt={batch}", "dt={batch}/*/*.csv", "dt={batch}/**/*.csv"])
def test_spark_partitions_with_their_folder_columns(tmp_path, pattern):
    day = "dt=2024-03-01/"
    touch(tmp_path, day + "land=A%2FB/part-0.csv", day + "land=__HIVE_DEFAULT_PARTITION__/p.csv")
    for junk in ("_SUCCESS", "land=A%2FB/.part-0.csv.crc", "_temporary/0/part-9.csv"):
        save(tmp_path / day / junk, b"\0junk")
    save(tmp_path / day / "land=C/part-1.csv", "")
    source, listing = listed(tmp_path / pattern)
    (batch,) = listing.ready
    assert batch.name == "2024-03-01"
    assert sizes(scan_batch(source, batch, HALF, segments=["land"])[None]) == {"A/B": 7, None: 7}


def test_date_spread_over_folders(tmp_path):
    touch(tmp_path, "y=2023/m=10/d=1/a.csv", "y=2023/m=9/d=30/a.csv", "y=2023/m=9/d=30/b.csv")
    assert ready(tmp_path / "y={year}/m={month}/d={day}") == ["2023-09-30", "2023-10-01"]


def test_spark_still_writing_waits(tmp_path):
    touch(tmp_path, "a/part-0.csv", "a/_temporary/0/part-1.csv")
    listing = listed(tmp_path / "{batch}/*.csv", datetime.now(UTC))[1]
    assert "still being written" in dict(listing.waiting)["a"] and not listing.problems


def test_todays_partition_waits_but_todays_file_does_not(tmp_path):
    touch(tmp_path, "2024-03-09/a.csv", "2024-03-10/a.csv", "2024-03-10.csv")
    assert ready(tmp_path / "{batch}/*.csv") == ["2024-03-09"]
    assert len(ready(tmp_path / "{batch}/*.csv", NOW + timedelta(hours=18))) == 2
    assert ready(tmp_path / "{batch}.csv") == ["2024-03-10"]


def test_marker_decides(tmp_path):
    touch(tmp_path, "2024-03-09/a.csv", "2024-03-10/a.csv", "2024-03-10/DONE")
    (batch,) = listed(tmp_path / "{batch}", marker="DONE")[1].ready
    assert (batch.name, len(batch.parts)) == ("2024-03-10", 1)
    touch(tmp_path, "1.csv", "2.csv", "2.done")
    assert ready(tmp_path / "{batch}.csv", marker="{batch}.done") == ["2"]


def test_settling_time(tmp_path):
    for name, minutes in (("old.csv", 11), ("new.csv", 9)):
        changed = (NOW - timedelta(minutes=minutes)).timestamp()
        os.utime(save(tmp_path / name, csv_text()), (changed, changed))
    assert ready(tmp_path / "{batch}.csv", settle="10m") == ["old"]


def test_stamp_follows_the_files(tmp_path):
    def etag():
        return listed(tmp_path / "{batch}")[1].ready[0].etag

    touch(tmp_path, "a/1.csv")
    first = etag()
    assert etag() == first
    os.utime(tmp_path / "a/1.csv", (1, 1))
    second = etag()
    touch(tmp_path, "a/2.csv")
    assert len({first, second, etag()}) == 3


def test_ambiguous_file_names(tmp_path):
    touch(tmp_path, "01-02-2024.csv", "02-01-2024.csv")
    with pytest.raises(ConfigError, match=r"01-02-2024.*source\.date_format"):
        ready(tmp_path / "{batch}.csv")
    assert ready(tmp_path / "{batch}.csv", date_format="%d-%m-%Y") == ["02-01-2024", "01-02-2024"]


def test_single_file_errors(tmp_path):
    with pytest.raises(ConfigError, match="no such file"):
        single_file(tmp_path / "none.csv", score="s")
    with pytest.raises(ConfigError, match=r"source\.scale"):
        single_file(tmp_path, score="s", scale="odds")


DAYS = "day,score\n2024-03-09,0.1\n2024-03-08,0.9\n2024-03-09,0.7\n2024-03-10,0.2\n,0.3\n"


def rows_by_batch(path, **keys):
    source, listing = listed(path, batch="day", **keys)
    return {one.name: scan_batch(source, one, HALF)[None].whole.rows for one in listing.ready}


def test_rows_that_share_a_date(tmp_path):
    path = save(tmp_path / "all.csv", DAYS)
    assert list(rows_by_batch(path).items()) == [("2024-03-08", 1), ("2024-03-09", 2)]
    assert list(dict(listed(path, batch="day")[1].waiting)) == ["2024-03-10", "(no batch)"]


def test_only_a_changed_day_gets_a_new_stamp(tmp_path):
    def etags(content):
        listing = listed(save(tmp_path / "all.csv", content), batch="day")[1]
        return {batch.name: batch.etag for batch in listing.ready}

    before = etags(DAYS)
    assert etags(DAYS + "2024-03-07,0.5\n").items() > before.items()
    changed = etags(DAYS.replace("0.7", "0.71"))
    assert [name for name in before if changed[name] != before[name]] == ["2024-03-09"]


def test_a_bad_score_spoils_only_its_own_day(tmp_path):
    source, listing = listed(save(tmp_path / "a.csv", DAYS.replace("0.7", "x")), batch="day")
    assert scan_batch(source, listing.ready[0], HALF)[None].whole.rows == 1
    with pytest.raises(InvalidBatch, match=r"line 4: .* is not a number"):
        scan_batch(source, listing.ready[1], HALF)


def test_times_are_grouped_in_utc(tmp_path):
    times = ["2024-03-01T23:30:10-02:00", "2024-03-02T01:10:00Z", "2024-03-02T05:00:00Z"]
    typed = pa.array(times).cast(pa.timestamp("ns", "Asia/Tokyo"))
    for column in (times, typed):
        path = save(tmp_path / "a.parquet", {"day": column, "score": [0.1] * 3})
        assert rows_by_batch(path) == {"2024-03-02": 3}
        assert rows_by_batch(path, period="hour") == {"2024-03-02T01": 2, "2024-03-02T05": 1}
        assert rows_by_batch(path, period="week") == {"2024-W09": 3}


def test_spreadsheet_day_numbers(tmp_path):
    path = save(tmp_path / "a.csv", "day,score\n45352,0.1\n45352.75,0.2\n")
    assert rows_by_batch(path) == {"2024-03-01": 2}


def test_an_emptied_file_of_all_batches_is_no_silence(tmp_path):
    with pytest.raises(InvalidBatch, match="no rows"):
        rows_by_batch(save(tmp_path / "a.csv", "day,score\n"))


def test_ambiguous_dates_in_a_column(tmp_path):
    path = save(tmp_path / "a.csv", "day;score\n13/01/2024;0,1\n01/02/2024;0,2\n")
    with pytest.raises(ConfigError, match=r"'day'.*01/02/2024.*date_format"):
        rows_by_batch(path)
    assert rows_by_batch(path, date_format="%d/%m/%Y") == {"2024-01-13": 1, "2024-02-01": 1}


def test_a_day_is_read_from_its_own_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 2**14)
    days = [f"2024-02-{day:02}" for day in range(1, 11) for _ in range(2000)]
    csv = save(tmp_path / "a.csv", "day,score\n" + "".join(f"{day},0.25\n" for day in days))
    table = {"day": days, "score": [0.25] * len(days)}
    for path in (csv, save(tmp_path / "a.parquet", table, row_group_size=1500)):
        assert rows_by_batch(path) == dict.fromkeys(days, 2000)
        assert max(len(one.parts[0].blocks) for one in listed(path, batch="day")[1].ready) <= 3


def test_batch_column_from_folders(tmp_path):
    touch(tmp_path, "day=2024-03-01/a.csv", "day=2024-03-01/b.csv", "day=2024-03-02/a.csv")
    assert rows_by_batch(tmp_path) == {"2024-03-01": 14, "2024-03-02": 7}
