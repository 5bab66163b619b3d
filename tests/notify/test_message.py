""""""

from html import unescape

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from prevops._alerts import Alerts, Notification, after_batch
from prevops._config import Config
from prevops._drift import DriftSettings
from prevops._notify import compose
from prevops._notify.slack import payload
from prevops._reports import markdown, percent
from tests.reports.pictured import record
from tests.sites import NORMAL, scored
from tests.slack import parts_of, within_limits, words_of

""""""


HOSTILE = "<!channel> *b* _i_ [x](http://e.example) <img src=x> `c` | :fire: &amp; www.e.example"


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0.0%"), (0.0523, "5.2%"), (0.0052, "0.52%"), (0.000052, "0.0052%"), (0.9996, "99.960%")],
)
def test_a_rare_rate_keeps_two_digits(share, text):
    assert percent(share) == text


def test_users_text_is_no_markup_in_markdown():
    parser = MarkdownIt("commonmark", {"html": True}).enable("table")
    html = parser.render(markdown.text(HOSTILE)).strip().removeprefix("<p>").removesuffix("</p>")
    assert "<" not in html and unescape(html) == HOSTILE


def test_a_segment_is_named_first_as_plain_text(site, slack):
    site.configure(drift={"baseline_batches": 8}, segments=["shop"], name=f"<!here> {site.folder}")
    shops = [HOSTILE, "65+", "東京", "NA"]

    def batch(seed, rate):
        parts = [
            scored(rate if shop == HOSTILE else NORMAL, seed=seed * 9 + n)
            for n, shop in enumerate(shops)
        ]
        return pd.concat(part.assign(shop=shop) for part, shop in zip(parts, shops, strict=True))

    site.step(*(batch(seed, NORMAL) for seed in range(10)), batch(10, 0.2))
    (message,) = slack.messages
    assert f"1. shop={HOSTILE}: rate" in words_of(message)
    assert "mostly a change within shop segments" in words_of(message)
    parsed = [p["text"] for b in message["blocks"] for p in parts_of(b) if p["type"] == "mrkdwn"]
    assert "<!" not in " ".join([message["text"], *parsed])
    notes = [run.data.tags["mlflow.note.content"] for run in site.runs("batch")]
    assert "<img" not in "".join(notes)


def test_a_flood_of_long_notifications_fits_slacks_limits_and_hides_no_kind():
    flood = [Notification("invalid", f"{n}-{'x' * 240}", "y" * 800) for n in range(500)]
    message = compose(
        Config.model_construct(name="n" * 200),
        [Notification("silence", "old", "yesterday"), *flood],
        {},
    )
    body = payload(message)
    assert within_limits(body)
    assert "no batch has arrived" in words_of(body) and "and 490 more" in words_of(body)


def test_a_fall_is_not_closed_by_a_batch_far_above_normal():
    falling = Alerts(drifting=("down",), opened="2026-03-01")
    high, usual = (record(1, rate).result for rate in (0.3, 0.05))
    alerts, said = after_batch(falling, high, DriftSettings())
    assert not said
    assert [one.kind for one in after_batch(alerts, usual, DriftSettings())[1]] == ["recovery"]


def test_the_figures_of_a_message_agree_and_come_in_order(site, slack):
    site.configure(drift={"baseline_batches": 8})
    site.step(*[0.1] * 12, *[0.145] * 8)
    row = site.history().query("alerted").iloc[0]
    said = words_of(slack.messages[0])
    assert f"to {percent(row.rate_since)} since {row.since}" in said
    assert f"in {row.batch}\n{percent(row.prevalence)} (95% interval" in said
    assert row.since == row.batch or f"Mean since {row.since}\n{percent(row.rate_since)}" in said
    parts = [
        "adjusted prevalence up",
        "95% interval",
        "a real change",
        f"prevops accept {site.config}",
    ]
    assert sorted(parts, key=said.index) == parts
