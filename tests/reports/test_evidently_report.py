import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from prevops._estimation import validation_from_rates
from prevops._reports import evidently_report
from prevops._reports.features import coarsened, inert
from tests.reports.pictured import VALIDATION, record

SCRIPT = "</script><img id=in src=x>"
TAGS = "<b>*bold*</b>"


def sample(seed, rows=1000, moved=0.0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "score": random.random(rows),
            "amount": random.lognormal(7 + moved, 0.7, rows).round(2),
            "country": random.choice(["NA", "007", SCRIPT, TAGS], rows),
            "card": 4_000_000_000_000_000 + random.integers(10**12, size=rows),
            "email": [f"user{seed}.{row}@example.org" for row in range(rows)],
            "note": ["fine"] * (rows - 1) + [f"call Ann on 555-010{seed}"],
            TAGS: random.random(rows) < 0.5,
        }
    )


def data_of(page):
    return json.loads(re.search(r"var metric_\w+ = (.*);$", page, re.MULTILINE)[1])


def decisions(page):
    tests = data_of(page)["widgets"][-1]["params"]["tests"]
    return {re.sub(r":.*|.* for |Column '|'.*", "", test["title"]): test["state"] for test in tests}


def compare(before, now):
    return coarsened(pd.Series(before), pd.Series(now), reveal=False)


def drifted_columns(baseline, batch):
    baseline, batch = (
        pd.concat({k: pd.Series(v) for k, v in side.items()}, axis=1) for side in (baseline, batch)
    )
    page = evidently_report(record(0), VALIDATION, batch, baseline, list(batch))
    tests = data_of(page)["widgets"][-1]["params"]["tests"]
    return {
        name
        for name in batch
        for test in tests
        if test["state"] != "success" and name in test["title"]
    }


def test_the_report_names_what_moved():
    batch = record(0, 0.1, status="drifted", shift=1)
    features = ["country", "amount", "email", "gone"]
    page = evidently_report(batch, VALIDATION, sample(1, moved=0.4), sample(2), features)
    assert decisions(page) == {
        "Drifted rates": "fail",
        "Worse fit to validation": "fail",
        "column amount": "fail",
        "column country": "success",
    }
    assert "it looks like ids or free text" in page and "there is no sample" in page


def test_scores_match_validation_when_only_the_rate_has_moved():
    page = evidently_report(record(0, 0.4), VALIDATION, sample(1), None, [])
    figure = data_of(page)["widgets"][0]["widgets"][2]["params"]
    expected, found = (np.array(bars["y"]) for bars in figure["data"])
    assert found.sum() == pytest.approx(1, abs=1e-3)
    assert found == pytest.approx(expected, abs=0.015)


def test_no_row_shows_unless_asked():
    batch, baseline = sample(1), sample(2)
    private, raw = (
        json.dumps(
            data_of(evidently_report(record(0), VALIDATION, batch, baseline, list(batch), **o))
        )
        for o in ({}, {"raw_rows": True})
    )
    amounts = [amount for amount in batch.amount.map(str) if amount[-3] == "."]
    for value in ["example.org", "555-010", *batch.card.map(str), *amounts]:
        assert value not in private
    assert "example.org" in raw


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("baseline", [None, pd.DataFrame(), sample(2, rows=1), sample(2)])
def test_empty_samples_and_bare_rates_still_give_a_report(baseline):
    validation = validation_from_rates(recall=0.8, specificity=0.8)
    for batch in (sample(1).iloc[:0], sample(1).assign(amount=np.nan, country=None)):
        page = evidently_report(record(0), validation, batch, baseline, ["amount", "country"])
        assert decisions(page)["Drifted rates"] == "success"


@pytest.mark.parametrize(
    "spell",
    [
        "{}".format,
        " {:.6E} ".format,
        "{:,.2f}".format,
        lambda x: f"{x:.2f}".replace(".", ","),
        lambda x: f"{x:_.2f}".replace(".", ",").replace("_", "."),
    ],
)
def test_numbers_in_text_are_numbers(spell):
    before, now = sample(1).amount, sample(2, moved=0.3).amount
    clean = compare(before, now)
    found = compare(before, [*now.map(spell), "", "NA", "inf"])
    assert found.is_numeric and found.batch[:-3].equals(clean.batch)
    assert found.batch[-3:].isna().all()


def test_codes_and_booleans_are_categories():
    assert set(compare(["007", "NA"] * 50, ["007", "010"] * 50).baseline) == {"007", "NA"}
    flags = compare([True, False] * 50, ["true", "FALSE"] * 50)
    assert flags.batch.equals(flags.baseline)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("before", "now", "drifted"),
    [
        ([1.0] * 100, [1.0] * 100, False),
        ([0.0] * 100, [0.0] * 100, False),
        ([1e-6] * 100, [2e-6] * 100, True),
        (np.arange(100) * 1e-9, np.arange(50, 150) * 1e-9, True),
        (np.arange(500) % 9, [*np.arange(500) % 9, 1e300], False),
        (np.arange(100.0), [np.nan] * 100, True),
        ([None] * 100, [None] * 100, False),
        ([[1, 2]] * 100, [[1, 3]] * 100, True),
    ],
)
def test_odd_columns(before, now, drifted):
    assert bool(drifted_columns({"odd": before}, {"odd": now})) is drifted


def test_small_samples_of_one_population_seldom_drift():
    random = np.random.default_rng(0)
    baseline, batch = (
        {f"n{n:02}": random.normal(size=80) for n in range(20)}
        | {f"c{n:02}": random.choice(list("abcde"), 80) for n in range(20)}
        for _ in range(2)
    )
    assert len(drifted_columns(baseline, batch)) <= 2


def test_a_browser_shows_users_text_as_text(tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import expect, sync_playwright

    batch = record(0, 0.1, status="drifted", name=SCRIPT + TAGS)
    html = evidently_report(
        batch, VALIDATION, sample(1), sample(2), ["country", TAGS], raw_rows=True
    )
    (tmp_path / "report.html").write_text(html, encoding="utf-8")
    flags = ["background-networking", "component-update", "sync", "quic"]
    with sync_playwright() as playwright:
        args = [f"--disable-{flag}" for flag in flags]
        page = playwright.chromium.launch(executable_path=chromium, args=args).new_page()
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.get_by_text(inert(TAGS)).first).to_be_visible(timeout=60_000)
        expect(page.get_by_text(f"Batch {SCRIPT}{TAGS}, scored by")).to_be_visible()
        assert page.locator("#in, b, em").count() == 0
        page.get_by_role("tab", name="Tests").click()
        expect(page.get_by_text(inert(TAGS)).first).to_be_visible()
        assert page.locator("#in, b, em").count() == 0
