"""Delta tables, written by deltalake itself."""

import json
from datetime import UTC, datetime

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake

import prevops
from prevops._config import load_config
from prevops._sources import delta, find_batches
from tests.sites import day, scored

KINDS = {
    "text": lambda number, rows: day(number),
    "date": lambda number, rows: pd.Timestamp(day(number)).date(),
    "time": lambda number, rows: (
        pd.Timestamp(day(number), tz="UTC") + pd.to_timedelta(rows * 40_000_123, "us")
    ),
}


@pytest.fixture
def table(site):
    site.configure(source={"delta": "table", "batch": "at", "score": "score"})
    return site.folder / "table"


@pytest.mark.parametrize(
    ("kind", "partitioned"), [("text", True), ("date", True), ("text", False), ("time", False)]
)
def test_overwrites_and_deletes_are_seen_and_compaction_changes_nothing(
    site, table, monkeypatch, kind, partitioned
):
    def write(number, rate, **options):
        frame = scored(rate, seed=number)
        for rows in (frame[::2], frame[1::2]):
            rows = rows.assign(at=KINDS[kind](number, rows["id"]), n=number).reset_index(drop=True)
            write_deltalake(table, rows, mode="append", partition_by=["at"] * partitioned or None)

    write(0, 0.05), write(1, 0.05)
    assert site.run()["rows"].tolist() == [2000, 2000]
    scans = []
    for name in ("_scan", "_column_of_file"):
        read = getattr(delta, name)
        monkeypatch.setattr(delta, name, lambda *args, read=read: scans.append(args) or read(*args))
    assert site.run().empty and not scans
    write(2, 0.05)
    assert site.run()["batch"].tolist() == [day(2)] and len(scans) == 1
    DeltaTable(table).optimize.compact()
    assert site.run().empty
    scans.clear()
    assert site.run().empty and not scans
    DeltaTable(table).delete("n = 0 AND id >= 1500"), DeltaTable(table).delete("n = 1")
    write(1, 0.1)
    found = site.run()
    assert found["rows"].tolist() == [1500, 2000] and found["prevalence"][1] == pytest.approx(
        0.1, abs=0.015
    )


def test_a_feature_that_cannot_be_read_is_refused_by_name(site, table):
    write_deltalake(table, scored(0.05).assign(at=day(0)))
    features = {"readerFeatures": ["someFutureFeature"], "writerFeatures": ["someFutureFeature"]}
    protocol = {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}
    (table / "_delta_log" / f"{1:020}.json").write_text(json.dumps(protocol))
    with pytest.raises(prevops.PrevopsError, match="someFutureFeature"):
        site.run()


def test_column_mapping_is_read(site, table):
    write_deltalake(
        table, scored(0.05).assign(at=day(0)), configuration={"delta.columnMapping.mode": "name"}
    )
    assert site.run()["rows"].tolist() == [2000]


@pytest.mark.parametrize("mapping", [{}, {"delta.columnMapping.mode": "name"}])
def test_each_file_counts_only_its_own_rows_and_those_with_no_batch(site, table, slack, mapping):
    spanning = pd.concat([scored(0.05).assign(at=at) for at in (day(0), day(2), None)])
    write_deltalake(table, spanning.reset_index(drop=True), configuration=mapping)
    write_deltalake(table, scored(0.05).assign(at=day(1)), mode="append")
    listing = find_batches(load_config(site.config).source, datetime.now(UTC))
    assert [batch.etag.split("-")[0] for batch in listing.ready] == ["2000"] * 3
    site.run()
    assert "is empty in 2,000 of the rows" in str(slack.messages)


def test_a_deleted_batch_keeps_its_record(site, table, caplog):
    write_deltalake(table, scored(0.05).assign(at=day(1)))
    spanning = pd.concat([scored(0.05).assign(at=day(n)) for n in (0, 2)], ignore_index=True)
    write_deltalake(table, spanning, mode="append")
    site.run()
    DeltaTable(table).delete(f"at = '{day(1)}'")
    with caplog.at_level("INFO", "prevops"):
        assert site.run().empty and site.history()["rows"].tolist() == [2000] * 3
    assert f"{day(1)} is no longer in the source" in caplog.text
