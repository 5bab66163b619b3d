"""The demo, and the MLflow UI on its store in a real browser."""

import os
import re
import subprocess
import sys

import pytest

import prevops
from tests.servers import free_port


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    elsewhere = f"http://127.0.0.1:{free_port()}"  # the user's own servers must be left alone
    environment = os.environ | {"MLFLOW_TRACKING_URI": elsewhere, "PREFECT_API_URL": elsewhere}
    command = [sys.executable, "-m", "prevops", "demo"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "failed" not in done.stderr, done.stderr
    assert [path.name for path in folder.iterdir()] == ["prevops-demo"]
    return folder / "prevops-demo", done.stdout


def test_the_demo_recovers_the_true_rate_and_alerts_once(demo):
    folder, printed = demo
    days = re.findall(r"^2026-\S+ +([\d.]+)% +([\d.]+)% +([\d.]+)%", printed, re.MULTILINE)
    assert len(days) == 45
    for true, raw, adjusted in (map(float, day) for day in days):
        assert abs(adjusted - true) < 0.7 and raw - true > 8
    assert printed.count("─ Slack ─") == 1 and "since 2026-04-05" in printed
    assert "1. country=BR" in printed and "mlflow ui --backend-store-uri" in printed
    history = prevops.history(folder / "prevops.yaml")
    assert history["audited"].notna().sum() == 20 * 5 and "labels of the first 20 days" in printed
    assert len(list(folder.glob("rescaled/*.parquet"))) == 45


def test_the_demo_refuses_a_folder_that_holds_other_files(tmp_path):
    (tmp_path / "mlflow.db").write_text("mine")
    done = subprocess.run([sys.executable, "-m", "prevops", "demo", "--dir", tmp_path])
    assert done.returncode == 2 and (tmp_path / "mlflow.db").read_text() == "mine"
