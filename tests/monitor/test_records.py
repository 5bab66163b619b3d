"""Each batch is recorded once, in its place, and history changes only on request."""

import shutil
import uuid
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import prevops
from prevops._cli import main
from tests.sites import HIGH, NORMAL, day, register, scored


def test_a_run_records_each_batch_oldest_first_with_its_metrics(site):
    site.configure(rescaled={"path": "rescaled/{batch}.parquet"})
    frame = site.step(NORMAL, 0.08)
    assert list(frame["batch"]) == [day(0), day(1)]
    assert list(frame["prevalence"]) == pytest.approx([0.05, 0.08], abs=0.012)
    assert (frame["apparent"] > frame["high"]).all()
    site.assert_whole()

    source = pd.read_parquet(site.path(1))
    copy = pd.read_parquet(site.folder / "rescaled" / f"{day(1)}.parquet")
    pd.testing.assert_frame_equal(copy.drop(columns="rescaled_score"), source)
    run = site.runs("batch")[0]
    base_rate, rate = float(run.data.params["base_rate"]), frame["prevalence"][1]
    elkan = prevops.rescale(source["score"], base_rate=base_rate, new_rate=rate)
    np.testing.assert_allclose(copy["rescaled_score"], elkan, rtol=1e-4)
    metrics = run.data.metrics
    assert metrics["adjusted_prevalence"] == rate
    assert metrics["apparent_prevalence"] == (source["score"] >= 0.5).mean()
    assert metrics["rescaled_score_mean"] == pytest.approx(copy["rescaled_score"].mean())
    assert metrics["rogan_gladen_prevalence"] == pytest.approx(0.08, abs=0.02)
    assert (metrics["rows"], metrics["drift"]) == (2000, 0)
    assert site.line()[1].timestamp == datetime(2026, 3, 2, 12, tzinfo=UTC).timestamp() * 1000


def test_running_again_changes_nothing(site):
    first = site.step(NORMAL, NORMAL)
    before = [run.to_dictionary() for run in site.runs("ledger") + site.runs("timeline")]
    again = site.run()
    assert again.empty and list(again.columns) == list(first.columns)
    assert before == [run.to_dictionary() for run in site.runs("ledger") + site.runs("timeline")]
    pd.testing.assert_frame_equal(site.history(), first)


def test_the_monitor_judges_as_track_does_even_one_run_at_a_time(site):
    site.configure(drift={"baseline_batches": 8})
    rates = [NORMAL] * 34 + [0.09] * 4
    site.step(*rates[:33])
    for rate in rates[33:]:
        site.step(rate)
    rows = pd.concat(scored(rate, seed=n).assign(day=day(n)) for n, rate in enumerate(rates))
    held_out = scored(0.3, 20_000, seed=99)
    validation = prevops.Validation.from_scores(held_out["y"], held_out["score"])
    tracked = prevops.track(rows, validation, batch="day", score="score", baseline_batches=8)
    assert set(tracked["status"]) == {"learning", "stable", "drifted"}
    pd.testing.assert_frame_equal(site.history()[tracked.columns], tracked, check_dtype=False)


def test_a_late_batch_takes_its_place_in_time(site):
    site.write(0), site.write(2), site.run()
    site.write(1, 0.08)
    assert list(site.run()["batch"]) == [day(1)]
    assert list(site.assert_whole()["batch"]) == [day(0), day(1), day(2)]


def test_other_content_supersedes_and_a_copy_changes_nothing(site):
    site.step(NORMAL, NORMAL)
    runs = {run.info.run_id for run in site.runs("batch") + site.runs("timeline")}
    shuffled = pd.read_parquet(site.path(0)).sample(frac=1, random_state=0)
    shuffled.to_parquet(site.path(0), compression="gzip", index=False)
    assert site.run().empty
    assert runs == {run.info.run_id for run in site.runs("batch") + site.runs("timeline")}

    site.write(0, 0.09)
    assert site.run()["prevalence"].item() == pytest.approx(0.09, abs=0.012)
    assert site.assert_whole()["prevalence"][0] == pytest.approx(0.09, abs=0.012)


def test_the_rescaled_copy_follows_a_change_in_another_column(site):
    site.configure(rescaled={"path": "rescaled/{batch}.parquet"})
    frame = site.write(0)
    site.run()
    site.write(0, frame.assign(id=frame["id"] + 7))
    assert site.run().empty
    assert pd.read_parquet(site.folder / "rescaled" / f"{day(0)}.parquet")["id"].min() == 7


def test_an_invalid_batch_fails_one_run_holds_up_nothing_and_can_be_mended(site, slack):
    site.arrive(NORMAL, NORMAL, NORMAL)
    site.spoil(1, site.path(1).read_bytes()[:500])
    with pytest.raises(prevops.PrevopsError, match=day(1)):
        site.run()
    assert list(site.assert_whole()["status"]) == ["stable", "invalid", "stable"]
    site.path(1).touch()
    assert site.run().empty
    assert len(slack.texts) == 1 and f"batch {day(1)} is invalid" in slack.texts[0]

    site.write(1)
    site.run()
    assert list(site.assert_whole()["status"]) == ["stable"] * 3


def test_mending_the_config_mends_an_invalid_batch(site):
    site.write(0, scored(NORMAL).rename(columns={"score": "p"}))
    with pytest.raises(prevops.PrevopsError):
        site.run()
    site.configure(source={"path": "scored/{batch}.parquet", "score": "p"})
    assert list(site.run()["status"]) == ["stable"]


def test_the_other_classes_probability_is_refused(site):
    def squared(frame):  # classes that mirror each other could not show it
        return frame.assign(score=frame["score"] ** 4)

    own_model(site, held_out=squared(scored(0.3, 20_000, seed=99)))
    frame = squared(scored(NORMAL, 20_000))
    with pytest.raises(prevops.PrevopsError, match="other class's probabilities"):
        site.step(frame.assign(score=1 - frame["score"]))
    site.configure(source=site.settings["source"] | {"scale": "complement"})
    assert site.run()["prevalence"].item() == pytest.approx(NORMAL, abs=0.005)


def own_model(site, **options):
    name = f"model-{uuid.uuid4().hex[:8]}"
    register(site.uri, name, **options)
    site.configure(model={"uri": f"models:/{name}@champion"})
    return name


def test_only_backfill_rewrites_history_and_it_sends_nothing(site, slack):
    name = own_model(site)
    before = site.step(NORMAL, NORMAL, NORMAL)
    register(site.uri, name, metrics={"recall": 0.9, "specificity": 0.99})
    site.configure(drift={"limits": [0.001, 0.01]}, segments=["y"])
    for number in range(3):
        shutil.copy(site.path(number), site.folder / "copy")
        (site.folder / "copy").replace(site.path(number))
    assert site.run().empty
    pd.testing.assert_frame_equal(site.history(), before)

    one_day = ["backfill", str(site.config), "--start", day(1), "--end", day(1)]
    assert main([*one_day, "--model", f"models:/{name}@champion"]) == 0
    after = site.assert_whole()
    assert list(after["model"]) == [f"{name} v1", f"{name} v2", f"{name} v1"]
    assert list(after["status"]) == ["stable", "drifted", "stable"]
    run_ids = {run.info.run_id for run in site.runs("batch")}
    assert main(one_day) == 0
    assert run_ids == {run.info.run_id for run in site.runs("batch")}
    assert site.run().empty and not slack.messages


def test_each_row_is_judged_with_the_version_that_scored_it(site):
    name = own_model(site, separation=1.5)
    register(site.uri, name, separation=4.0)
    site.configure(source=site.settings["source"] | {"model_version": "version"})
    old = scored(NORMAL, 40_000, separation=1.5).assign(version=1)
    new = scored(0.1, 40_000, separation=4.0).assign(version=2)
    site.arrive(old, pd.concat([old, new]), new, new.assign(version=3))
    with pytest.raises(prevops.PrevopsError, match="version '3'"):
        site.run()
    history = site.history()
    assert list(history["prevalence"][:3]) == pytest.approx([0.05, 0.075, 0.1], abs=0.015)
    assert list(history["model"][[0, 2]]) == [f"{name} v1", f"{name} v2"]
    register(site.uri, name, separation=4.0)
    assert list(site.run()["model"]) == [f"{name} v3"]


def test_without_a_base_rate_prevalence_is_monitored_and_rescaling_says_why_not(site):
    own_model(site, metrics={"recall": 0.933, "specificity": 0.933})
    site.configure(rescaled={"path": "rescaled/{batch}.parquet"})
    (row,) = site.step(NORMAL).itertuples()
    assert row.method == "rogan-gladen" and row.prevalence == pytest.approx(NORMAL, abs=0.02)
    assert any("base_rate" in warning for warning in row.warnings)
    assert not (site.folder / "rescaled").exists()
    assert site.runs("batch")[0].data.params["threshold_assumed"] == "true"


def test_every_segment_has_a_series_of_its_own(site):
    names = ["65+", "65-", "NA", "007", "<!channel>", "東京", "../x", "x" * 400, "a\nb", None]
    site.configure(segments=["age group"])
    frame = scored(HIGH, 5000)
    site.step(frame.assign(**{"age group": names * 500}))
    (timeline,) = site.runs("timeline")
    assert len([key for key in timeline.data.metrics if key.startswith("by_")]) == len(names)
    assert set(site.history()["segment_value"]) == set(names)


def test_a_deleted_timeline_is_drawn_again(site, caplog):
    site.step(NORMAL, NORMAL)
    site.client.delete_run(site.runs("timeline")[0].info.run_id)
    site.run()
    assert "timeline run was deleted" in caplog.text
    site.assert_whole()


def test_deleting_a_run_or_the_experiment_gives_a_clear_message(site, caplog):
    site.step(NORMAL)
    client = site.client
    batch, ledger = (site.runs(role)[0].info.run_id for role in ("batch", "ledger"))
    client.delete_run(batch)
    site.step(NORMAL)
    assert f"mlflow runs restore --run-id {batch}" in caplog.text
    client._tracking_client.store._hard_delete_run(batch)
    site.step(NORMAL)
    assert "deleted for good" in caplog.text
    assert main(["backfill", str(site.config)]) == 0
    assert len(site.assert_whole()) == 3

    client.delete_run(ledger)
    with pytest.raises(prevops.PrevopsError, match=f"restore --run-id {ledger}"):
        site.run()
    client.delete_experiment(site.experiment.experiment_id)
    with pytest.raises(prevops.PrevopsError, match="mlflow experiments restore"):
        site.run()


def test_a_monitor_can_share_its_experiment_with_other_runs(site):
    site.configure(name=f'it\'s "ours" 100% {uuid.uuid4().hex}')
    other = site.client.create_run(site.client.create_experiment(site.settings["name"]))
    site.step(NORMAL)
    site.assert_whole()
    assert site.client.get_run(other.info.run_id).info.status == "RUNNING"
    first = site.client.search_runs([site.experiment.experiment_id])[0]
    assert first.data.tags["prevops.role"] == "overview"


@pytest.mark.parametrize("change", [{"segments": ["new"]}, {"source": {"score": "new"}}])
def test_a_column_that_old_batches_lack_costs_them_nothing(site, change):
    before = site.step(NORMAL, NORMAL)
    site.configure(**change | {"source": site.settings["source"] | change.get("source", {})})
    site.write(0, pd.read_parquet(site.path(0)))
    assert site.run().empty
    assert main(["backfill", str(site.config)]) == 1
    pd.testing.assert_frame_equal(site.history(), before)


def killed(*_, **__):
    raise KeyboardInterrupt


def test_a_timeline_that_was_never_committed_is_removed(site, monkeypatch):
    site.arrive(NORMAL)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("prevops._store.timeline.Entry", killed)
        site.run()
    site.run()
    assert len(site.assert_whole()) == 1


def test_a_record_replaced_twice_with_a_kill_between_leaves_one_run(site, monkeypatch):
    site.step(NORMAL)
    site.write(0, 0.06)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("prevops._store.records.settle", killed)
        site.run()
    site.write(0, 0.07), site.run()
    assert len(site.assert_whole()) == 1


def test_a_changed_config_is_pointed_out_until_it_has_been_applied(site, caplog):
    site.step(NORMAL)
    site.configure(drift={"limits": [0.01, 0.2]})
    site.run()
    assert "prevops backfill" in caplog.text
    site.step(NORMAL), caplog.clear(), site.run()
    assert not caplog.text


def test_labels_that_could_not_be_used_are_read_again_after_the_config_is_mended(site):
    site.configure(labels={"path": "{batch}.csv"})
    frame = site.write(0)
    names = frame["y"].map({True: "fraud", False: "legit"})
    frame[["id"]].assign(label=names).to_csv(site.folder / f"{day(0)}.csv")
    assert "model.pos_label" in site.run()["warnings"].item()[-1]
    assert site.run().empty
    site.configure(model=site.settings["model"] | {"pos_label": "fraud"})
    assert site.run()["audited"].item() == NORMAL
