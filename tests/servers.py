"""Real servers on loopback, started for the tests and ended with them."""

import contextlib
import glob
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import pytest


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for(condition, what, seconds=240):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if found := condition():
            return found
        time.sleep(0.25)
    raise TimeoutError(f"gave up waiting for {what}")


def answers(url):
    try:
        with urllib.request.urlopen(url, timeout=5):
            return True
    except OSError:
        return False


@contextlib.contextmanager
def running(command, log, **options):
    """A process in its own group, so that its children end with it."""
    with open(log, "ab") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def serving(command, health, log, **options):
    with running(command, log, **options) as process:
        wait_for(lambda: answers(health) or process.poll() is not None, health)
        assert process.poll() is None, Path(log).read_text()
        yield process


@contextlib.contextmanager
def mlflow_serving(folder, store=None):
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [sys.executable, "-m", "mlflow", "server", "--port", port, "--workers", 1]
    command += ["--backend-store-uri", store or f"sqlite:///{folder}/server.db"]
    command += ["--artifacts-destination", folder / "artifacts"]
    with serving(command, f"{url}/health", folder / "mlflow.log", cwd=folder):
        yield url


@contextlib.contextmanager
def postgres_serving(password):
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default="")
    if not found:
        pytest.skip("PostgreSQL is not installed")
    programs = Path(found).resolve().parent
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        call("initdb", "-U", "prevops", "-A", "scram-sha-256", "--pwfile=password", "-NE", "UTF8")
        options = f"-p {port} -k {folder} -c listen_addresses=127.0.0.1 -c fsync=off"
        call("pg_ctl", "-w", "-l", f"{folder}/log", "-o", options, "start")
        try:
            yield f"postgresql+psycopg://prevops:{password}@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "-m", "immediate", "stop")


@contextlib.contextmanager
def mariadb_serving(*options):
    server = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
    if not server or not shutil.which("mariadb-install-db"):
        pytest.skip("MariaDB is not installed")
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        common = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M"]
        common += ["--user=root"] if os.geteuid() == 0 else []
        install = ["mariadb-install-db", *common, "--auth-root-authentication-method=normal"]
        subprocess.run(install, check=True, capture_output=True)
        command = [server, *common, f"--port={port}", "--bind-address=127.0.0.1", *options]
        command += [f"--socket={folder}/socket", "--character-set-server=utf8mb4"]
        with running(command, log) as process:
            wait_for(
                lambda: "ready for connections" in log.read_text() or process.poll(), "MariaDB"
            )
            assert process.poll() is None, log.read_text()
            yield f"mysql+pymysql://root@127.0.0.1:{port}/test"
