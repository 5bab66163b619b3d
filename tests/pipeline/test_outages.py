"""An MLflow that gives no answer is asked twice, and not for minutes."""

import socket
from contextlib import suppress

import pytest

import prevops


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
