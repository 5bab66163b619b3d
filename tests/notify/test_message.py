from html import unescape

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from prevops._alerts import Notification
from prevops._config import load_config
from prevops._monitor import recorded
from prevops._notify import compose
from prevops._reports import headline, markdown, percent
from tests.sites import NORMAL, scored
from tests.slack import parts_of, within_limits, words_of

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
    assert "Mostly a change within shop segments" in words_of(message)
    parsed = [p["text"] for b in message["blocks"] for p in parts_of(b) if p["type"] == "mrkdwn"]
    assert "<!" not in " ".join([message["text"], *parsed])
    notes = [run.data.tags["mlflow.note.content"] for run in site.runs("batch")]
    assert "<img" not in "".join(notes)


def test_a_flood_of_long_notices_fits_slacks_limits_and_hides_no_kind():
    flood = [Notification("invalid", f"{n}-{'x' * 240}", "y" * 800) for n in range(500)]
    message = compose("n" * 200, [Notification("silence", "old", "yesterday"), *flood], {})
    body = {"text": message.text, "blocks": message.blocks}
    assert within_limits(body)
    assert "no batch has arrived" in words_of(body) and "and 490 more" in words_of(body)


def test_a_batch_far_from_normal_is_not_called_normal(site):
    site.configure(drift={"baseline_batches": 8})
    site.step(*[0.1, 0.3, 0.05, 0.2, 0.4, 0.08, 0.25, 0.12], 0.35, 0.16)
    *_, far, near = recorded(load_config(site.config))[0]
    assert "usual swings" in headline(Notification("recovery", far.batch), far)
    assert "back to normal" in headline(Notification("recovery", near.batch), near)
