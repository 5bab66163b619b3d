"""Unfinished batches, table formats, counters, and faults that must harm only one batch."""

import errno
import os
from datetime import timedelta

import pytest

from prevops._base import ConfigError, InvalidBatch, batch_spans
from prevops._scan import scan_batch
from prevops._sources import find_batches, single_file
from tests.sources.samples import HALF, NOW, csv_text, listed, ready, save, sizes

DAYS = [f"2024-03-0{day}" for day in range(1, 8)]
LATER = NOW + timedelta(hours=7)


def write(path, content=None, age=timedelta()):
    changed = (NOW - age).timestamp()
    os.utime(save(path, csv_text() if content is None else content), (changed, changed))


def week(folder, marker, last_parts):
    for day in DAYS[:-1]:
        for name in [*(f"{day}/part-{n}.csv" for n in range(4)), *filter(None, [marker])]:
            write(folder / name.format(day), age=timedelta(days=1))
    for number in range(last_parts):
        write(folder / DAYS[-1] / f"part-{number}.csv")
    return folder / "{batch}/*.csv"


def outcome(path, now=NOW, **keys):
    """How many batches are ready, and which are announced."""
    listing = listed(path, now, **keys)[1]
    return len(listing.ready), list(dict(listing.problems))


@pytest.mark.parametrize("marker", ["{}/_SUCCESS", "{}/.done", "{}/_DONE"])
def test_a_batch_waits_for_the_marker_that_earlier_ones_have(tmp_path, marker):
    path = week(tmp_path, marker, last_parts=4)
    assert outcome(path) == (6, [])
    assert outcome(path, LATER) == (7, [])
    write(tmp_path / marker.format(DAYS[-1]), "")
    assert outcome(path) == (7, [])


@pytest.mark.parametrize("parts", [1, 3])
def test_a_small_batch_with_no_marker_is_announced_and_never_read(tmp_path, parts):
    path = week(tmp_path, "{}/_SUCCESS", last_parts=parts)
    assert (outcome(path), outcome(path, LATER)) == ((6, []), (6, DAYS[-1:]))
    write(tmp_path / DAYS[-1] / "_SUCCESS", "")
    assert outcome(path) == (7, [])


def test_a_small_batch_waits_only_while_it_is_fresh(tmp_path):
    path = week(tmp_path, None, last_parts=1)
    assert (outcome(path), outcome(path, LATER)) == ((6, []), (7, []))
    assert outcome(path, settle="0s") == (7, [])
    source, later = listed(path, LATER)
    recorded = {batch.name: batch.etag for batch in later.ready}
    assert find_batches(source, NOW, recorded=recorded) == later


def test_single_files(tmp_path):
    for day in DAYS:
        write(tmp_path / f"{day}.csv", "score\n0.1\n" if day in (DAYS[3], DAYS[6]) else None)
    assert ready(tmp_path / "{batch}.csv") == DAYS[:6]  # the writer has gone on past the fourth
    write(tmp_path / f"{DAYS[6]}.csv")
    for day in DAYS[:6]:
        write(tmp_path / f"{day}.csv.done", "")
    assert ready(tmp_path / "{batch}.csv") == DAYS[:6]


def test_a_small_last_day_in_a_column_waits(tmp_path):
    rows = "".join(f"{day},0.1\n" * (1 if day == DAYS[-1] else 9) for day in DAYS)
    write(path := tmp_path / "all.csv", "day,score\n" + rows)
    assert (outcome(path, batch="day"), outcome(path, LATER, batch="day")) == ((6, []), (7, []))


def test_what_waits_in_vain_is_announced(tmp_path):
    path = week(tmp_path, "{}/_SUCCESS", last_parts=4)
    assert outcome(path, marker="_SUCCESS") == (6, [])
    assert outcome(path, LATER, marker="_SUCCESS") == (6, DAYS[-1:])
    for name in (f"{DAYS[-1]}/_temporary/0/part-5.csv", "sample/a.csv", "2042-03-01/a.csv"):
        write(tmp_path / name)
    assert outcome(path, LATER) == (6, [DAYS[-1], "2042-03-01", "sample"])


def test_a_folder_above_the_batch_is_a_column_with_its_own_marker(tmp_path):
    for name in ("FR/dt=1/a.csv", "FR/dt=1/_SUCCESS", "NA/dt=1/a.csv", "NA/dt=1/b.csv"):
        write(tmp_path / f"country={name}")
    for pattern in ("country=*/dt={batch}", "**/dt={batch}/*.csv"):
        source, listing = listed(tmp_path / pattern)
        scanned = scan_batch(source, listing.ready[0], HALF, segments=["country"])[None]
        assert sizes(scanned) == {"FR": 7, "NA": 14}
    assert ready(tmp_path / "country=*/dt={batch}", marker="_SUCCESS") == []


LOGS = {
    "Delta": "_delta_log/00000000000000000000.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/00001-5f2a.metadata.json",
}


@pytest.mark.parametrize("name", LOGS)
def test_table_formats_are_refused_by_name(tmp_path, name):
    for file in (LOGS[name], "data/dt=1/a.csv"):
        write(tmp_path / "lake/table" / file)
    write(tmp_path / "lake/1.csv")
    for pattern in ("lake/{batch}", "lake/table/data/dt={batch}", "**/dt={batch}/*.csv"):
        with pytest.raises(ConfigError, match=f"lake/table is an? {name} table"):
            ready(tmp_path / pattern)
    for path in ("lake", "lake/table", "lake/table/data/dt=1/a.csv"):
        with pytest.raises(ConfigError, match=name):
            single_file(tmp_path / path, score="score")
    assert ready(tmp_path / "lake/{batch}.csv") == ["1"]


@pytest.mark.parametrize(
    "names",
    [
        ["run-200012"],
        ["200011", "200012", "200013"],
        ["x202400", "x202401", "x202402"],
        ["20001230", "20001231", "20001232", "20001233"],
        ["1700000000", "1700000001", "1700000002"],
        ["10122023", "10122024", "10122025"],
        ["17", "20001231", "38461234"],
        ["job_20250", "job_20251"],
        ["a0202403-2011-4a11-8000-00000000000b"],
        ["0a1b2c3d-2011-04aa", "9f8e7d6c-aaaa-bbbb", "5e4d3c2b-cccc-dddd"],
    ],
)
def test_counters_are_undated_as_a_whole(tmp_path, names):
    assert batch_spans(names)[0] == dict.fromkeys(names)
    for name in names:
        write(tmp_path / f"{name}.csv")
    write(tmp_path / "all.txt", "run,score\n" + "".join(f"{name},0.1\n" for name in names))
    for path, keys in (("{batch}.csv", {}), ("all.txt", {"batch": "run"})):
        source, listing = listed(tmp_path / path, **keys)
        assert {batch.name: batch.time for batch in listing.ready} == dict.fromkeys(names)
    assert {scan_batch(source, one, HALF)[None].whole.rows for one in listing.ready} == {1}


@pytest.mark.parametrize(
    ("names", "slips"),
    [
        (["202311", "202312", "202401"], []),
        (["20240227", "20240228", "20240229", "20240301"], ["20240230"]),
        (["1700000000", "1700003600"], ["sample"]),
    ],
)
def test_dates_stay_dates(names, slips):
    assert [name for name, span in batch_spans(names + slips)[0].items() if span] == names


def test_a_counter_stays_one_when_its_old_files_are_deleted(tmp_path):
    write(tmp_path / "200101.csv")
    source = listed(tmp_path / "{batch}.csv")[0]
    assert find_batches(source, NOW, recorded={"200100": ""}).ready[0].time is None


def column_file(path, extra=""):
    write(path, "day,land,score\n" + "".join(f"{d},a,0.1\n{d},b,0.9\n" for d in DAYS) + extra)
    return path


def test_a_swap_of_segments_changes_only_its_days_stamp(tmp_path):
    source = listed(path := column_file(tmp_path / "a.csv"), batch="day")[0]
    before = find_batches(source, NOW, segments=["land"]).ready
    write(path, path.read_text().replace("3,a,0.1", "3,b,0.1").replace("3,b,0.9", "3,a,0.9"))
    after = find_batches(source, NOW, segments=["land"]).ready
    assert [a.name for a, b in zip(before, after, strict=True) if a.etag != b.etag] == [DAYS[2]]
    assert len(find_batches(source, NOW, segments=["absent"]).ready) == 7


@pytest.mark.parametrize("keys", [{}, {"date_format": "%Y-%m-%d"}])
@pytest.mark.parametrize("date", ["01-02-2024", "2024-13-45"])
def test_an_unreadable_date_is_announced(tmp_path, date, keys):
    path = column_file(tmp_path / "all.txt", f"{date},a,0.1\n")
    assert outcome(path, batch="day", **keys) == (7, [date])
    for name in (*DAYS, date):
        write(tmp_path / f"{name}.csv")
    assert outcome(tmp_path / "{batch}.csv", **keys) == (7, [date])


def test_a_damaged_file_among_several_changes_no_record(tmp_path):
    column_file(tmp_path / "a.csv")
    write(tmp_path / "b.csv", f"day,score\n{DAYS[0]},0.5\n")
    source, before = listed(tmp_path, batch="day")
    write(tmp_path / "b.csv", b"PAR1 cut")
    after = find_batches(source, NOW, recorded={one.name: one.etag for one in before.ready})
    assert after.ready == before.ready[1:]
    assert list(dict(after.problems)) == [f"{tmp_path}/b.csv"]


def test_an_unreadable_folder_or_link_harms_only_its_batch(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):  # since permissions do not bind root
        if path.endswith(DAYS[1]):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path)

    path = week(tmp_path, None, last_parts=4)
    (tmp_path / DAYS[2] / "part-9.csv").symlink_to("nowhere")
    monkeypatch.setattr(os, "scandir", scandir)
    assert outcome(path) == (5, DAYS[1:3])


def test_a_malformed_row_spoils_only_its_own_day(tmp_path):
    source, before = listed(path := column_file(tmp_path / "a.csv"), batch="day")
    listing = listed(column_file(path, f"{DAYS[2]},Roe, Ann,0.2\n"), batch="day")[1]
    batches = list(listing.ready)
    spoiled = batches.pop(2)
    assert spoiled.etag != before.ready[2].etag
    with pytest.raises(InvalidBatch, match="line 16"):
        scan_batch(source, spoiled, HALF)
    assert [scan_batch(source, one, HALF)[None].whole.rows for one in batches] == [2] * 6
