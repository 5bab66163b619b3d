"""The demo, and the MLflow UI on its store in a real browser."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

import prevops
from prevops._store.links import LOCAL_UI
from tests.servers import free_port, serving

QUIET = ("background-networking", "component-update", "sync", "quic")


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
    assert history["audited"].notna().sum() == 2
    assert len(list(folder.glob("rescaled/*.parquet"))) == 45


def test_the_demo_refuses_a_folder_that_holds_other_files(tmp_path):
    (tmp_path / "mlflow.db").write_text("mine")
    done = subprocess.run([sys.executable, "-m", "prevops", "demo", "--dir", tmp_path])
    assert done.returncode == 2 and (tmp_path / "mlflow.db").read_text() == "mine"


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_alerts_link_leads_to_the_chart_the_summary_and_the_report(demo, tmp_path):
    folder, printed = demo
    ui = f"http://127.0.0.1:{(port := free_port())}"
    link = re.search(r"http\S+", printed)[0].replace(LOCAL_UI, ui)
    command = [sys.executable, "-m", "mlflow", "ui", "--port", port, "--workers", 1]
    command += ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    with (
        serving(command, f"{ui}/health", tmp_path / "log", cwd=tmp_path),
        sync_playwright() as playwright,
    ):
        flags = [f"--disable-{feature}" for feature in QUIET]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.route(
            lambda url: url.startswith("http") and not url.startswith(ui), lambda r: r.abort()
        )
        page.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)

        page.goto(link)
        line = page.locator(".scatterlayer .trace path.js-line").first
        assert line.get_attribute("d").count("L") > 20
        expect(page.locator(".xtick").filter(has_text="Apr").first).to_be_attached()

        page.get_by_role("link", name="timeline", exact=True).click()
        expect(
            page.get_by_text(re.compile("True rate up from .* since 2026-04-05"))
        ).to_be_visible()
        summary = page.url

        def follow(label):
            page.goto(summary)
            page.goto(f"{ui}/{page.get_by_role('link', name=label).get_attribute('href')}")

        follow("Picture")
        expect(page.locator("img[src^='data:image/png']").first).to_be_visible()
        follow("Evidently report")
        report = page.frame_locator("iframe")
        expect(report.get_by_text("Batch 2026-04-14, scored by card-fraud v1")).to_be_visible()
        expect(report.get_by_text("amount").first).to_be_attached()
