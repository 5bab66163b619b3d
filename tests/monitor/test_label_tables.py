"""Labels as teams have them: in one table, late, and often positives only."""

import sqlite3
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from deltalake import write_deltalake

import prevops
from prevops._config import load_config
from prevops._monitor import labels as labels_step
from prevops._monitor.monitor import memo
from tests.sites import day, register, scored, settled
from tests.slack import words_of


def batch(number, rate=0.05, **options):
    frame = scored(rate, seed=number, **options)
    return frame.assign(id=[f"{number}-{row}" for row in frame["id"]], shop=frame["id"] % 2)


def put(site, *frames):
    table = pd.concat(frames).rename(columns={"y": "label"})
    table.drop(columns=["score", "shop"]).to_parquet(site.folder / "labels.parquet")


@pytest.fixture
def days(site):
    site.configure(labels={"path": "labels.parquet"}, segments=["shop"])
    return [site.write(number, batch(number)) for number in range(3)]


def wholes(frame):
    return frame[frame["segment"].isna()].reset_index(drop=True)


def test_new_labels_touch_only_their_batches_and_can_be_withdrawn(site, days, monkeypatch):
    first, read, original = wholes(site.run()), [], labels_step.read_rows
    monkeypatch.setattr(
        labels_step, "read_rows", lambda s, b, c: read.append(b.name) or original(s, b, c)
    )
    put(site, days[0], batch(9))  # the second has no batch yet
    assert site.run()["prevalence"].tolist() == [0.05] * 3
    put(site, days[1], batch(9), days[0])
    assert wholes(site.run())["batch"].tolist() == [day(1)] and site.run().empty
    assert read == [day(0), day(1)]
    assert site.assert_whole()["first_prevalence"].tolist() == first["prevalence"].tolist()
    site.write(9, batch(9))
    assert site.run()["method"].tolist() == ["audited"] * 3
    (site.folder / "labels.parquet").unlink()
    site.run()
    history = site.assert_whole().reset_index()
    assert history["audited"].isna().all() and history["prevalence"][:3].equals(first["prevalence"])


@pytest.mark.parametrize("kind", ["folder", "table", "delta"])
def test_labels_come_from_any_source(site, days, kind):
    table = days[1][["id"]].assign(label=np.where(days[1]["y"], "yes", "no"))
    if kind == "folder":
        (site.folder / "in").mkdir()
        (
            table[:700].to_csv(site.folder / "in/a.csv"),
            table[700:].to_parquet(site.folder / "in/b.parquet"),
        )
    elif kind == "table":
        table.to_sql("truth", sqlite3.connect(site.folder / "truth.db"))
    else:
        write_deltalake(site.folder / "in", table)
    places = {"folder": {"path": "in"}, "delta": {"delta": "in"}}
    site.configure(labels=places.get(kind, {"url": "sqlite:///truth.db", "table": "truth"}))
    assert wholes(site.run())["audited"].fillna(-1).tolist() == [-1, 0.05, -1]


def test_full_labels_decide_limits_and_alerts(site, slack):
    hidden, inflated = batch(0), batch(1, 0.2)
    site.configure(labels={"path": "labels.parquet", "mature_after": "0s"})
    put(site, inflated.assign(y=inflated.index < 100), hidden.assign(y=hidden.index < 420))
    site.write(0, inflated)
    assert site.run()[["prevalence", "status"]].to_numpy().tolist() == [[0.05, "stable"]]
    site.write(1, hidden)
    assert site.run()["status"].tolist() == ["drifted"]
    assert any("at 21.0%, above the limit" in text for text in slack.texts)


@pytest.mark.parametrize("only", [True, False])
@pytest.mark.parametrize("share", [0, 0.3])
def test_labels_that_lack_positives_announce_no_fall(site, slack, only, share):
    site.configure(
        labels={"path": "labels.parquet", "positives_only": only}, drift={"baseline_batches": 5}
    )
    frames = [site.write(number, batch(number, rows=8000)) for number in range(8)]
    frames[-1] = frames[-1].assign(y=frames[-1].index < 400 * share)
    put(site, *(frame[frame["y"]] if only else frame for frame in frames))
    last = site.run().iloc[-1]
    assert last["prevalence"] == pytest.approx(0.05, abs=0.01) and last["status"] == "stable"
    assert (
        any("may be incomplete" in warning for warning in last["warnings"]) and not slack.messages
    )


def recent(site, count, **options):
    """Batches of the last days, as (start, rows)."""
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    for number in range(count):
        start, frame = today - timedelta(days=count - number), batch(number, **options)
        frame.to_parquet(path := site.folder / "scored" / f"{start:%Y-%m-%d}.parquet")
        settled(path)
        yield start, frame


def test_positives_count_once_their_batch_is_mature(site, wait):
    site.configure(labels={"path": "labels.parquet", "positives_only": True, "mature_after": "3d"})
    pd.concat(frame[frame["y"]][["id"]] for _, frame in recent(site, 5)).to_parquet(
        site.folder / "labels.parquet"
    )
    assert site.run()["audited"].notna().tolist() == [True, True, False, False, False]
    wait(days=1)
    assert site.run()["prevalence"].tolist() == [0.05]


@pytest.mark.parametrize("keys", [{"mature_after": "15d"}, {}])
def test_the_reporting_delay_is_learned_and_immature_labels_are_used(site, keys):
    site.configure(labels={"path": "labels.parquet", "positives_only": True, "time": "at", **keys})
    rng, reports = np.random.default_rng(0), []
    for start, frame in recent(site, 24, rows=4000):
        delays = pd.to_timedelta(rng.uniform(0, 10, 200), "D")
        reports.append(frame[frame["y"]][["id"]].assign(at=start + delays))
    pd.concat(reports).to_parquet(site.folder / "labels.parquet")  # some of them lie in the future
    young = site.run().iloc[-7:-1]
    assert (
        young["audited"].between(0.035, 0.065).all()
        and (young["audited_low"] < young["audited_high"]).all()
    )
    assert ((young["low"] < 0.05) & (young["high"] > 0.05)).sum() >= 5
    assert "have been reported so far" in young["warnings"].iloc[-1][-1]


def test_a_new_model_version_does_not_inherit_the_correction(site):
    register(site.uri, name := site.settings["name"])
    site.configure(labels={"path": "labels.parquet"}, model={"uri": f"models:/{name}@champion"})
    frames = [site.write(number, batch(number)) for number in range(5)]
    put(site, *(frame.assign(y=frame.index < 200) for frame in frames[:4]))
    assert site.run()["prevalence"].iloc[-1] == pytest.approx(0.1, abs=0.01)
    register(site.uri, name, held_out=scored(0.3, 10_000, seed=5))
    site.write(5, batch(5))
    (row,) = site.run().itertuples()
    assert row.method == "efficient" and row.prevalence == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda rows: pd.concat([rows, rows[:1].assign(y="no")]), "conflicting labels"),
        (lambda rows: rows.assign(y=rows["y"].where(rows.index != 7, "MARKED")), "cannot be read"),
    ],
)
def test_a_fault_in_the_table_spoils_only_its_batch(site, days, slack, spoil, said):
    words = [frame.assign(y=np.where(frame["y"], "yes", "no")) for frame in days]
    put(site, words[0], spoil(words[1]))
    assert wholes(site.run())["audited"].notna().tolist() == [True, False, False]
    (message,) = map(words_of, slack.messages)
    assert said in message and "MARKED" not in message


def test_ids_that_repeat_over_batches_are_refused(site):
    site.configure(labels={"path": "labels.parquet"})
    site.arrive(0.05, 0.05)
    scored(0.05).rename(columns={"y": "label"}).to_parquet(site.folder / "labels.parquet")
    with pytest.raises(prevops.ConfigError, match="several batches"):
        site.run()
    assert len(site.history()) == 2


def test_a_cache_file_that_was_left_empty_costs_only_time(site, days):
    put(site, days[0])
    site.run()
    cached = list(memo(load_config(site.config), "ids").iterdir())
    assert len(cached) == 3
    for file in cached:
        file.write_bytes(b"")
    put(site, days[0], days[1])
    assert wholes(site.run())["batch"].tolist() == [day(1)]


def test_a_late_batch_does_not_spoil_what_labels_teach(site):
    site.configure(labels={"path": "labels.parquet"})
    days = [batch(number) for number in range(4)]
    put(site, *days)
    for numbers in ((0, 2, 3), (1,)):
        for number in numbers:
            site.write(number, days[number])
        site.run()
    site.write(4, batch(4))
    row = site.run().iloc[-1]
    assert 0.03 < row["low"] < 0.05 < row["high"] < 0.07
