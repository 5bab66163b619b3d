"""When an outside system fails, the run ends soon and somebody hears of it."""

import socket
import time
from contextlib import suppress

import pytest
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import PERMISSION_DENIED

import prevops
from tests.faults.outages import unreliable
from tests.sites import HIGH, NORMAL, Site, register


def test_a_server_that_never_replies_is_asked_twice(site, slack, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        site.configure(mlflow={"tracking_uri": f"http://127.0.0.1:{mute.getsockname()[1]}"})
        with pytest.raises(prevops.PrevopsError, match="MLflow is not answering"):
            site.run()
        mute.setblocking(False)
        asked = 0
        with suppress(BlockingIOError):
            while True:
                mute.accept()[0].close()
                asked += 1
    assert asked == 2
    assert ["is failing" in text for text in slack.texts] == [True]


@pytest.mark.parametrize("status", [403, 429])
def test_refused_writes_get_a_message_reminders_and_an_all_clear(
    tmp_path, mlflow_server, slack, wait, monkeypatch, status
):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
    monkeypatch.setattr("prevops._monitor.sequence.log_charts", lambda monitor: None)
    register(mlflow_server, "fraud")
    with unreliable(mlflow_server) as proxy:
        site = Site(tmp_path, proxy.url)
        site.step(NORMAL), site.arrive(NORMAL)
        proxy.refuse = status
        for days in (0, 1, 3):
            wait(days=days)
            with pytest.raises(prevops.PrevopsError, match=str(status)):
                site.run()
        proxy.refuse = None
        site.run(), site.run()
    told = [text.partition("the monitor ")[2] for text in slack.texts]
    assert told == ["is failing", "is still failing", "works again"]


def test_a_failure_in_the_ledger_gets_reminders(site, slack, wait):
    site.configure(model={"uri": "models:/fraud@nobody"})
    site.arrive(NORMAL)
    for days, messages in ((0, 1), (2, 1), (2, 2), (2, 2)):
        wait(days=days)
        with pytest.raises(prevops.PrevopsError):
            site.run()
        assert len(slack.messages) == messages
    assert "still failing" in slack.texts[1]


def test_refused_charts_are_announced_once(site, slack, monkeypatch):
    def refused(monitor):
        raise MlflowException("Over quota", PERMISSION_DENIED)

    monkeypatch.setattr("prevops._monitor.sequence.log_charts", refused)
    site.step(NORMAL), site.step(NORMAL)
    assert ["did not take the charts" in text for text in slack.texts] == [True]


def test_a_locked_table_ends_the_run(site, slack, monkeypatch):
    monkeypatch.setattr("prevops._monitor.loop.find_batches", lambda *_, **__: time.sleep(30))
    site.configure(timeout="3s")
    with pytest.raises(prevops.PrevopsError, match="did not end within 3 seconds"):
        site.run()
    assert ["is failing" in text for text in slack.texts] == [True]


def test_a_name_is_not_taken_for_an_error(site):
    site.configure(name=f"checkout-timeout, timed out {site.settings['name']}")
    site.client.create_experiment(site.settings["name"])
    assert len(site.step(NORMAL)) == 1


@pytest.mark.parametrize("answer", [202, 204, b"", b"1", b'{"ok": true}', b"Welcome to nginx"])
def test_only_slacks_own_answer_is_a_delivery(site, slack, answer):
    slack.script = [answer]
    with pytest.raises(prevops.PrevopsError, match="The next run sends it"):
        site.step(HIGH)
    site.run()
    assert len(slack.messages) == 1
