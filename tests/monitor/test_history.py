"""Records stay with their source and with their model version."""

import shutil
import uuid
from dataclasses import replace

import pandas as pd
import pytest

import prevops
from prevops._cli import main
from prevops._store import ledger
from tests.sites import HIGH, NORMAL, Site, day, register, scored


@pytest.fixture
def other(site, tmp_path):
    """The same config in another folder."""
    (tmp_path / "other").mkdir()
    return Site(tmp_path / "other", site.uri, name=site.settings["name"])


def run_as_format_1(site, monkeypatch, *rates):
    """Its entries name neither the source nor the model."""
    write = ledger.entry_text

    def older(entry, writer):
        ref = entry.ref and replace(entry.ref, model=None)
        return write(replace(entry, source=None, ref=ref), writer)

    with monkeypatch.context() as patch:
        patch.setattr(ledger, "entry_text", older)
        return site.step(*rates)


@pytest.mark.parametrize("days", [(0, 1, 2), (2, 3), (5, 6)])
def test_another_source_neither_replaces_nor_adds(site, other, slack, days):
    before = site.step(NORMAL, NORMAL, NORMAL)
    for number in days:
        other.write(number, HIGH)
    for command in ("run", "run", "backfill"):
        assert main([command, str(other.config)]) == 2
    assert site.run().empty
    pd.testing.assert_frame_equal(site.history(), before)
    assert ["is failing" in text for text in slack.texts] == [True]

    assert main(["accept", str(other.config), "--source"]) == 0
    assert list(other.run()["batch"]) == [day(number) for number in days]
    with pytest.raises(prevops.PrevopsError, match="another name"):
        site.run()


def test_moved_data_goes_on_and_a_diverging_copy_does_not(site, other):
    site.step(NORMAL, NORMAL)
    shutil.copy(site.path(1), other.path(1))
    other.write(2)
    assert list(other.run()["batch"]) == [day(2)]
    site.write(2, HIGH)
    with pytest.raises(prevops.PrevopsError, match="do not match"):
        site.run()


def test_format_1_records_are_protected_and_go_on(site, other, monkeypatch):
    before = run_as_format_1(site, monkeypatch, NORMAL, NORMAL, NORMAL)
    with pytest.raises(prevops.PrevopsError, match="do not match"):
        other.step(HIGH, HIGH, HIGH, HIGH)
    pd.testing.assert_frame_equal(site.history(), before)
    site.write(1, 0.08)
    assert list(site.step(NORMAL)["batch"]) == [day(1), day(3)]


@pytest.fixture
def model(site):
    register(site.uri, name := f"model-{uuid.uuid4().hex[:8]}")
    site.configure(model={"uri": f"models:/{name}@champion"})
    return name


def versions(site):
    return "".join(model[-1] for model in site.history()["model"])


def test_a_batch_keeps_its_version_when_the_alias_moves(site, model):
    for number in (0, 2, 3):
        site.write(number)
    site.spoil(4)
    with pytest.raises(prevops.PrevopsError):
        site.run()
    register(site.uri, model, metrics={"recall": 0.9, "specificity": 0.99})
    site.write(5), site.run()
    site.write(1), site.write(2, 0.08), site.write(4)  # late, rewritten and mended
    assert list(site.run()["prevalence"]) == pytest.approx([0.05, 0.08, 0.05], abs=0.012)
    site.configure(drift={"limits": [0.01, 0.2]})
    assert main(["backfill", str(site.config)]) == 0
    assert versions(site) == "111112"

    assert (
        main(["backfill", str(site.config), "--end", day(0), "--model", f"models:/{model}/2"]) == 0
    )
    site.write(0, 0.07), site.run()
    assert versions(site) == "211112"


def test_format_1_records_keep_their_version(site, model, monkeypatch):
    run_as_format_1(site, monkeypatch, NORMAL, NORMAL)
    register(site.uri, model, metrics={"recall": 0.9, "specificity": 0.99})
    site.write(1, 0.08), site.step(NORMAL)
    assert versions(site) == "112"


def test_a_deleted_version_holds_up_only_its_batch(site, model):
    site.step(NORMAL)
    register(site.uri, model)
    site.client.delete_model_version(model, "1")
    site.write(0, 0.08)
    with pytest.raises(prevops.PrevopsError, match="backfill --model"):
        site.step(NORMAL)
    assert versions(site) == "12"


@pytest.mark.parametrize("score", [0.0, 0.3])
def test_one_repeated_score_is_invalid_and_affects_nothing(site, slack, score, capsys):
    site.arrive(NORMAL, NORMAL, scored(NORMAL).assign(score=score), NORMAL)
    assert main(["run", str(site.config), "--dry-run"]) == 1
    assert "scoring job" in capsys.readouterr().err
    with pytest.raises(prevops.PrevopsError, match="scoring job"):
        site.run()
    assert main(["backfill", str(site.config)]) == 0
    assert list(site.history()["status"]) == ["stable", "stable", "invalid", "stable"]
    assert ["is invalid" in text for text in slack.texts] == [True]
