"""A message is about what is new, and claims no more than is known."""

import numpy as np
import pandas as pd

from prevops._cli import main
from tests.estimation.simulated import CLASSES, classified
from tests.monitor.test_questions import logged
from tests.sites import NORMAL, day, register, scored
from tests.slack import words_of

LEARNING = {"baseline_batches": 6}


def titles(slack):
    return [message["text"] for message in slack.messages]


def countries(seed, **rates):
    rows = [scored(0.03, 20_000, seed).assign(country="US")]
    rows += [scored(r, 600, seed + 100).assign(country=name) for name, r in rates.items()]
    return pd.concat(rows)


def test_a_second_segment_leads_its_message_and_one_that_vanishes_has_not_recovered(site, slack):
    site.configure(drift=LEARNING, segments=["country"])
    site.step(*(countries(n, NZ=0.03, DE=0.03) for n in range(8)), countries(8, NZ=0.15, DE=0.03))
    site.step(countries(9, NZ=0.15, DE=0.12))
    site.step(*(countries(n) for n in range(10, 14)))
    first, second, last = titles(slack)
    assert "for country=NZ up" in first and "for country=DE up" in second
    assert "has no rows" in last and "recovered" not in last


def test_a_class_that_rises_during_an_alert_is_news(site, slack, capsys):
    rng = np.random.default_rng(0)
    logged(site, *classified(rng, 8000, [0.25] * 4))
    source = {"path": "scored/{batch}.parquet", "score": {name: name for name in CLASSES}}
    site.configure(source=source, drift=LEARNING)
    normal, one, both = [0.8, 0.1, 0.05, 0.05], [0.7, 0.1, 0.05, 0.15], [0.55, 0.1, 0.2, 0.15]
    for rates in ([normal] * 8 + [one], [both], [both]):
        site.step(*(classified(rng, 8000, own)[1] for own in rates))
    first, second = titles(slack)
    assert f"of {CLASSES[3]} up" in first and f"of {CLASSES[2]} up" in second
    assert main(["history", str(site.config)]) == 0
    marked = [line for line in capsys.readouterr().out.splitlines() if "ALERT" in line]
    assert CLASSES[3] in marked[0]


def test_a_rate_by_amount_says_so(site, slack):
    held = scored(0.3, 20_000, seed=99)
    logged(site, held["y"], held["score"], weights=np.full(len(held), 20.0))
    site.configure(source=site.settings["source"] | {"weight": "amount"})
    site.step(scored(0.3).assign(amount=20.0))
    said = words_of(slack.messages[0])
    assert "prevalence by amount" in said and "by amount, in 2,000 rows" in said
    assert "in amount missed" in said


def test_an_alert_on_a_limit_names_the_limit_and_stays_open_while_the_rate_is_past_it(site, slack):
    site.configure(drift={"limits": [None, 0.08], "baseline_batches": 0})
    site.step(NORMAL, 0.3), site.step(0.075), site.step(0.087, 0.087, 0.087, seed=1)
    assert (site.history()["prevalence"][-3:] > 0.08).all()
    (said,) = map(words_of, slack.messages)
    assert "change drift.limits" in said and "prevops accept" not in said


def test_a_new_model_version_is_named_as_a_possible_cause(site, slack):
    register(site.uri, name := site.settings["name"])
    site.configure(model={"uri": f"models:/{name}@champion"})
    site.step(NORMAL), register(site.uri, name), site.step(0.3)
    assert f"v2 replaced {name} v1 in {day(1)}" in words_of(slack.messages[0])
