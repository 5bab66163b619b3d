"""The whole path, as a user takes it: `prevops audit`, a filled sheet, `prevops run`."""

import pandas as pd
import pytest
from scipy.special import expit, logit

from prevops._cli import main
from tests.sites import day, register, scored
from tests.slack import words_of


@pytest.fixture
def audited(site):
    site.configure(labels={"path": "labels/{batch}.xlsx"})
    return site


def sheet(site, number=0):
    return site.folder / "labels" / f"{day(number)}.xlsx"


def fill_in(site, batch, number=0):
    rows = pd.read_excel(sheet(site, number), dtype=str)
    rows["label"] = rows["id"].astype(int).map(batch["y"]).map({True: "yes", False: "no"})
    rows.to_excel(sheet(site, number), index=False)


def test_labels_that_come_days_later_correct_a_batch_that_does_not_fit(audited, slack, capsys):
    site, config = audited, str(audited.config)
    batch = scored(0.05)
    site.write(0, batch.assign(score=expit(logit(batch["score"]) + 4)))
    first = site.run().iloc[0]
    assert not first["fits"]
    assert first["prevalence"] > 0.1

    assert main(["audit", config, "--size", "400"]) == 0
    said = capsys.readouterr().out
    assert f"Drew 400 of the 2,000 rows of batch {day(0)}" in said
    assert "expect a 95% interval" in said
    site.step(0.05, 0.05)
    assert site.history()["audited"].isna().all()

    fill_in(site, batch)
    assert main(["run", config]) == 0
    row = site.history().iloc[0]
    assert row["method"] == "audited"
    assert row["low"] < 0.05 < row["high"] < first["prevalence"]
    assert [point.value for point in site.line("audited_prevalence")] == [row["audited"]]
    assert row["first_prevalence"] == first["prevalence"]
    assert sum("error rates have moved" in text for text in slack.texts) == 1
    assert site.run().empty

    filled = sheet(site).read_bytes()
    assert main(["audit", config, "--batch", day(0)]) == 1
    assert "holds labels" in capsys.readouterr().err
    assert sheet(site).read_bytes() == filled


def test_chosen_labels_are_reported_once_and_full_ones_give_the_true_rate(audited, slack):
    site, batch = audited, audited.write(0, 0.05)
    labels = batch.rename(columns={"y": "label"})
    sheet(site).parent.mkdir()
    labels[labels["score"] >= 0.9].to_excel(sheet(site), index=False)
    row = site.run().iloc[0]
    site.run()
    assert pd.isna(row["audited"])
    assert sum("not a random sample" in words_of(message) for message in slack.messages) == 1

    labels.to_excel(sheet(site), index=False)
    mended = site.run().iloc[0]
    assert mended["audited_low"] == mended["audited"] == mended["audited_high"] == 0.05
    (run,) = site.runs("batch")
    assert run.data.metrics["adjusted_prevalence_error"] == pytest.approx(row["prevalence"] - 0.05)


def test_a_promoted_model_does_not_change_the_draw_of_a_recorded_batch(audited):
    site, config = audited, str(audited.config)
    name = site.settings["name"]
    register(site.uri, name)
    site.configure(model={"uri": f"models:/{name}@champion"})
    site.write(0, 0.05)
    assert main(["audit", config]) == 0  # before any run
    before = pd.read_excel(sheet(site))
    site.run()
    register(site.uri, name, separation=1.0)
    assert main(["audit", config]) == 0
    assert pd.read_excel(sheet(site)).equals(before)


def test_bad_usage_says_what_to_do(site, capsys):
    config = str(site.config)
    assert main(["audit", config]) == 2
    assert "no labels section" in capsys.readouterr().err
    site.configure(labels={"path": "labels/{batch}.csv"})
    assert main(["audit", config]) == 1
    assert "no complete batch" in capsys.readouterr().err
    site.arrive(0.05, 0.05)
    assert main(["audit", config, "--batch", "yesterday"]) == 2
    assert f"from {day(0)} to {day(1)}" in capsys.readouterr().err
