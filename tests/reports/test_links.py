"""In a real browser: every link that was ever sent opens, and agrees with its message."""

import contextlib
import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import prevops
from prevops._cli import main
from prevops._reports import chart
from prevops._reports.canvas import one_line
from tests.sites import NORMAL, Site, day, register, scored
from tests.slack import words_of

QUIET = ("background-networking", "component-update", "sync", "quic")


def batch(number, small_rate=0.03, power=1):
    parts = [
        scored(NORMAL, 19_600, number).assign(shop="big"),
        scored(small_rate, 1200, number + 99).assign(shop="small"),
    ]
    rows = pd.concat(parts, ignore_index=True)
    return rows.assign(id=rows.index + number * 10**5, score=rows["score"] ** power)


@contextlib.contextmanager
def laptop(server):
    with sync_playwright() as playwright:
        flags = [f"--disable-{feature}" for feature in QUIET]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(
            viewport={"width": 1280, "height": 800}, timezone_id="America/Los_Angeles"
        )
        page.route(
            lambda url: url.startswith("http") and not url.startswith(server), lambda r: r.abort()
        )
        page.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        yield page


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_every_link_outlasts_labels_a_backfill_a_late_batch_and_the_next(
    tmp_path, mlflow_server, slack, wait, monkeypatch
):
    drawn, original = {}, chart.png

    def keep(axes):
        drawn[axes.figure.texts[0].get_text().replace("\n", " ")] = axes
        return original(axes)

    monkeypatch.setattr(chart, "png", keep)
    register(mlflow_server, "fraud")
    site = Site(
        tmp_path,
        mlflow_server,
        name="shops",
        drift={"baseline_batches": 8},
        segments=["shop"],
        report={},
    )
    site.configure(labels={"path": "labels.parquet", "label": "y"})

    def run(*batches):
        for number, *options in batches:
            site.write(number, batch(number, *options))
        with contextlib.suppress(prevops.InvalidBatch):
            site.run()

    run(*((n,) for n in range(11) if n != 4), (11, 0.137))  # a small segment drifts
    wait(days=4), run((12, 0.137))  # a reminder
    run((13,), (14,), (15,))  # it recovers
    site.spoil(16), run()
    run((17, 0.03, 0.9), (18, 0.03, 1.6), (19, 0.03, 1.6))  # the fit gets worse
    wait(days=9), run()  # silence
    sent = list(slack.messages)
    assert len(sent) == 6 and "for shop=small up from" in sent[0]["text"]
    line = drawn[sent[0]["text"]].get_legend_handles_labels()[0][0]
    assert line.get_ydata()[-1] == pytest.approx(0.137, abs=0.03)

    batch(11, 0.137).to_parquet(tmp_path / "labels.parquet")
    run(), site.write(16, batch(16)), run((4,), (20,))
    assert main(["backfill", str(site.config)]) == 0
    with laptop(mlflow_server) as page:
        for number, message in enumerate(sent):
            links = {
                label: url for url, label in re.findall(r"<(\S+)\|([^>]+)>", words_of(message))
            }
            assert next(iter(links)) == "Chart" and chart_title(message) in drawn
            page.goto("about:blank"), page.goto(links["Chart"])
            expect(picture := page.get_by_alt_text("prevalence.png")).to_be_visible()
            box = picture.bounding_box()
            assert box["width"] > 480 and box["x"] + box["width"] <= 1280
            page.screenshot(path=tmp_path / f"message-{number}.png")
            if report := links.get("Evidently report"):
                page.goto("about:blank"), page.goto(report)
                name = re.search(r"prevalence in (\S+)", words_of(message))[1]
                expect(
                    page.frame_locator("iframe").get_by_text(f"Batch {name}, scored by")
                ).to_be_visible()
                page.screenshot(path=tmp_path / f"report-{number}.png")
        page.goto(links["Status now"])
        expect(
            page.get_by_text(re.compile("ALERT: adjusted prevalence for")).first
        ).to_be_attached()
        page.screenshot(path=tmp_path / "runs.png")
        page.goto(f"{mlflow_server}/#/experiments")
        expect(page.get_by_text(re.compile(f"in {day(20)}|since 2026")).first).to_be_attached()
        page.screenshot(path=tmp_path / "front.png")


def chart_title(message):
    return one_line(message["text"], 120)
