"""Classes, weights, differences and thresholds, through a config and the command line."""

import json
import sqlite3

import mlflow
import numpy as np
import pandas as pd
import pytest

import prevops
from prevops._cli import main
from tests.estimation.simulated import CLASSES, classified
from tests.sites import day, scored
from tests.slack import words_of


def logged(site, *columns, **options):
    mlflow.set_tracking_uri(site.uri)
    try:
        experiment = site.client.create_experiment(
            f"training {site.folder}", (site.folder / "runs").as_uri()
        )
        with mlflow.start_run(experiment_id=experiment) as run:
            validation = prevops.log_validation(*columns, **options)
    finally:
        mlflow.set_tracking_uri(None)
    site.configure(model={"uri": f"runs:/{run.info.run_id}"})
    return validation


def printed(capsys, *arguments):
    capsys.readouterr()
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_several_classes_from_the_config_to_one_message(full_site, slack, capsys, caplog):
    site, rng = full_site, np.random.default_rng(0)
    validation = logged(site, *classified(rng, 4000, [0.25] * 4))
    site.configure(
        source={"path": "scored/{batch}.parquet", "score": {name: f"p_{name}" for name in CLASSES}},
        drift={"baseline_batches": 6},
        segments=["shop"],
        rescaled={"path": "rescaled/{batch}.parquet"},
        labels={"path": "labels/{batch}.csv"},
        report={"features": ["shop"]},
    )
    days = [
        classified(rng, 6000, r) for r in [[0.5, 0.1, 0.2, 0.2]] * 8 + [[0.3, 0.3, 0.2, 0.2]] * 2
    ]
    found = site.step(*(s.add_prefix("p_").assign(id=s.index, shop=s.index % 2) for _, s in days))
    assert found["prevalence"][0] == pytest.approx(
        prevops.estimate(days[0][1], validation)["theft"].prevalence
    )
    (said,) = map(words_of, slack.messages)
    assert "of burglary up from" in said and "Also theft: from" in said and "robbery" not in said
    copy = pd.read_parquet(site.folder / "rescaled" / f"{day(9)}.parquet")
    assert copy.filter(like="rescaled").mean().tolist() == pytest.approx(
        [0.3, 0.3, 0.2, 0.2], abs=0.02
    )
    assert len(site.line("adjusted_prevalence/theft")) == len(site.line("by_shop/1/theft")) == 10
    assert "failed" not in caplog.text

    (site.folder / "labels").mkdir()
    days[2][0].rename("label").to_csv(site.folder / "labels" / f"{day(2)}.csv", index_label="id")
    assert site.run()["prevalence"][0] == pytest.approx((days[2][0] == "theft").mean())
    rows = printed(
        capsys, "compare", site.config, "--before", f"..{day(7)}", "--after", f"{day(8)}.."
    )
    assert [row["low"] > 0 for row in rows[:4]] == [False, True, False, False]
    assert (
        printed(capsys, "threshold", site.config, "--flagged", 50, "--class", "theft")["flagged"]
        == 50
    )
    assert main(["check", str(site.config)]) == main(["audit", str(site.config)]) == 0


@pytest.mark.parametrize("table", [False, True])
def test_a_rate_by_amount_is_the_same_from_files_sql_and_arrays(site, table):
    def priced(frame):
        return frame.assign(
            amount=np.random.default_rng(1).lognormal(frame["y"], 1),
            shop=frame["id"] % 2,
            day=day(0),
        )

    held, batch = priced(scored(0.3, 8000, seed=9)), priced(scored(0.05))
    validation = logged(site, held["y"], held["score"], weights=held["amount"])
    place = (
        {"url": "sqlite:///s.db", "table": "s", "batch": "day"}
        if table
        else {"path": "scored/{batch}.parquet"}
    )
    site.configure(
        source=place | {"score": "score", "weight": "amount"}, segments=["shop"], drift={}
    )

    def run(frame):
        (
            frame.to_sql("s", sqlite3.connect(site.folder / "s.db"), if_exists="replace"),
            site.write(0, frame),
        )
        return site.run()

    rows = [batch, batch[batch["shop"] == 0]]
    expected = [
        prevops.estimate(own["score"], validation, weights=own["amount"]).prevalence for own in rows
    ]
    assert run(batch)["prevalence"][:2].tolist() == pytest.approx(expected)
    assert run(batch.assign(amount=1.0))["prevalence"][0] == pytest.approx(0.05, abs=0.02)
    with pytest.raises(prevops.InvalidBatch, match="weight in column 'amount' is negative"):
        run(batch.assign(amount=-batch["amount"]))


def test_periods_are_compared_and_a_threshold_is_chosen(site, capsys):
    site.step(0.05, 0.05, 0.08, 0.08, rows=10_000)
    (row,) = printed(
        capsys,
        "compare",
        site.config,
        "--before",
        f"{day(0)}..{day(1)}",
        "--after",
        f"{day(2)}..{day(3)}",
    )
    assert 0.02 < row["low"] < 0.03 < row["high"] < 0.04
    assert main(["compare", str(site.config), "--before", day(0), "--after", f"{day(0)}.."]) == 2
    chosen, batch = (
        printed(capsys, "threshold", site.config, "--costs", "1,5"),
        pd.read_parquet(site.path(3)),
    )
    flagged = batch[batch["score"] >= chosen["threshold"]]
    assert (len(flagged), flagged["y"].mean()) == pytest.approx(
        (chosen["flagged"], chosen["precision"]), abs=0.04
    )
