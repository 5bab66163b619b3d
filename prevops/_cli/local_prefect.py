"""A Prefect server on this machine, for as long as a command runs."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

from prevops._base import PrevopsError

HOST = "127.0.0.1"
_PATIENCE = 180  # seconds; a first start builds the database


@contextmanager
def local_server(port: int, log: Path, *flags: str) -> Iterator[tuple[str, Callable[[], None]]]:
    """Yields the API's URL at once, and a function that waits until it answers.

    Port 0 means any free one.
    """
    port = _free(port)
    url = f"http://{HOST}:{port}/api"
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", HOST, "--port"]
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        server = subprocess.Popen(
            [*command, str(port), *flags],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | {"PREFECT_API_URL": url},
        )

    def wait() -> None:
        deadline = time.monotonic() + _PATIENCE
        while not _healthy(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise PrevopsError(f"The local Prefect server did not start. See {log}.")
            time.sleep(0.2)

    try:
        yield url, wait
    finally:
        server.terminate()
        try:
            server.wait(10)
        except subprocess.TimeoutExpired:
            server.kill()


def _free(port: int) -> int:
    try:
        with socket.create_server((HOST, port)) as listener:
            return int(listener.getsockname()[1])
    except OSError:
        raise PrevopsError(
            f"Port {port} is in use. If that is a Prefect server, set PREFECT_API_URL to "
            f"http://{HOST}:{port}/api. If not, choose another with PREFECT_SERVER_API_PORT."
        ) from None


def _healthy(port: int) -> bool:
    connection = HTTPConnection(HOST, port, timeout=5)
    try:
        connection.request("GET", "/api/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
