"""A problem with one batch, its labels or its copy is announced, and blinds nothing else."""

import os
import subprocess
import sys
import threading
from datetime import timedelta

import pandas as pd
import pytest

import prevops
from prevops._base import TimedOut
from prevops._monitor import measure
from prevops._monitor.guard import guarded
from tests.sites import HIGH, NORMAL, day
from tests.slack import words_of


@pytest.fixture
def before_reading(monkeypatch):
    """What happens, by batch, between the listing and the scan."""
    events, scan = {}, measure.scan_batch

    def late_scan(source, batch, *args, **options):
        events.get(batch.name, lambda: None)()
        return scan(source, batch, *args, **options)

    monkeypatch.setattr(measure, "scan_batch", late_scan)
    return events


def fails(site, match):
    with pytest.raises(prevops.PrevopsError, match=match) as raised:
        site.run()
    return raised.value


def denied():
    raise PermissionError(13, "Permission denied")


def test_a_batch_that_vanishes_holds_up_no_other(site, slack, before_reading):
    site.arrive(NORMAL, NORMAL, HIGH)
    before_reading[day(1)] = site.path(1).unlink
    fails(site, day(1))
    (message,) = slack.messages
    assert "above the limit" in message["text"]
    assert f"batch {day(1)} could not be read" in words_of(message)
    assert site.run().empty


def test_an_unreadable_batch_is_announced_once_and_read_later(site, slack, before_reading):
    site.step(NORMAL)
    site.write(0, 0.08), site.arrive(NORMAL, NORMAL)
    before_reading.update({day(0): denied, day(1): denied})
    for _ in range(2):
        fails(site, "Permission denied")
        assert list(site.history()["status"]) == ["stable", "invalid", "stable"]
    assert ["could not be read" in text for text in slack.texts] == [True]
    before_reading.clear()
    assert list(site.run()["prevalence"]) == pytest.approx([0.08, NORMAL], abs=0.012)
    site.assert_whole()


def test_a_source_of_which_nothing_can_be_read_is_a_failure(site, slack, before_reading):
    site.arrive(NORMAL, NORMAL)
    before_reading.update({day(0): denied, day(1): denied})
    fails(site, "No batch could be read")
    assert ["is failing" in text for text in slack.texts] == [True]


def test_unreadable_labels_hold_back_no_record(site, slack, monkeypatch):
    site.configure(labels={"path": "{batch}.csv"})
    site.write(0)[["id", "y"]].set_axis(["id", "label"], axis=1).to_csv(
        site.folder / f"{day(0)}.csv"
    )
    with monkeypatch.context() as patch:
        patch.setattr("prevops._monitor.labels.read_labels_of", lambda *_: denied())
        site.arrive(HIGH)
        fails(site, "labels"), fails(site, "labels")
    assert ["above the limit" in text for text in slack.texts] == [True]
    assert site.run()["audited"].item() == NORMAL


def test_a_copy_that_cannot_be_written_is_written_later(site, slack):
    site.configure(rescaled={"path": "rescaled/{batch}.parquet"})
    (blocker := site.folder / "rescaled").touch()
    for rate in (HIGH, HIGH):
        site.arrive(rate)
        fails(site, "could not be written")
    (message,) = slack.messages
    assert "above the limit" in message["text"] and "rescaled copy" in words_of(message)
    blocker.unlink()
    assert site.run().empty
    for row in site.assert_whole().itertuples():
        copy = pd.read_parquet(site.folder / "rescaled" / f"{row.batch}.parquet")
        assert copy["rescaled_score"].mean() == pytest.approx(row.prevalence, abs=0.01)


def test_an_unexpected_error_leaves_its_traceback_and_no_cell(site, slack, before_reading, caplog):
    cell = "ann" + "@example.test"
    site.arrive(NORMAL)
    before_reading[day(0)] = lambda: float(cell)
    error = fails(site, "ValueError in test_local_problems.py")
    assert "Traceback" in caplog.text and "late_scan" in caplog.text
    assert cell not in f"{error} {caplog.text} {slack.messages} {site.history().to_dict()}"


def test_a_read_that_never_ends_frees_the_process(site, slack):
    site.configure(timeout="4s")
    site.write(0), site.write(2, HIGH)
    # A batch of several parts is read by a pool of threads, for which Python would wait at exit.
    program = f"""
import os, prevops
from concurrent.futures import ThreadPoolExecutor
from prevops._monitor import measure, sequence
scan, sequence.log_charts = measure.scan_batch, lambda monitor: None
def blocked(source, batch, *args, **options):
    if batch.name == "{day(0)}":
        ThreadPoolExecutor().submit(open, "pipe").result()
    return scan(source, batch, *args, **options)
measure.scan_batch = blocked
prevops.run()
"""
    os.mkfifo(site.folder / "pipe")
    command = [sys.executable, "-c", program]
    ended = subprocess.run(command, cwd=site.folder, capture_output=True, text=True, timeout=100)
    assert ended.returncode == 1 and "did not end within 4 seconds" in ended.stderr
    (message,) = slack.messages
    assert "above the limit" in message["text"] and "did not end" in words_of(message)


def test_progress_restarts_the_clock_and_abandoned_work_goes_no_further():
    limit, never, done = timedelta(seconds=0.5), threading.Event(), []
    steps = lambda: [guarded(limit, "A step", lambda: never.wait(0.1)) for _ in range(8)]  # noqa: E731
    assert len(guarded(limit, "The run", steps)) == 8

    lock = threading.Lock()
    lock.acquire()

    def blocked():
        done.append(threading.current_thread())
        lock.acquire()
        for _ in range(1000):
            done.append("a stale write")

    with pytest.raises(TimedOut):
        guarded(limit, "A step", blocked)
    lock.release()
    done[0].join()
    assert len(done) == 1
