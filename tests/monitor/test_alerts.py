"""What Slack hears, and that it hears it whatever goes wrong."""

from datetime import UTC, datetime

import pytest

import prevops
from prevops._alerts import Entry, Lease
from prevops._base import MlflowDown
from prevops._cli import main
from prevops._monitor.outputs import delivery as notify
from prevops._store import Ledger, existing_ledger
from tests.servers import free_port
from tests.sites import HIGH, NORMAL, day, register, scored
from tests.slack import SECRET_PATH, TOKEN, words_of


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("prevops._notify.slack.sleep", taken.append)
    return taken


def command(site, name, *flags):
    assert main([name, str(site.config), *flags]) == 0


def test_one_message_when_drift_starts_and_one_when_it_ends(site, slack):
    for rate in (NORMAL, HIGH, HIGH, NORMAL, NORMAL):
        site.step(rate)
    start, end = slack.messages
    row = site.history().iloc[1]
    assert f"above the limit of 12.0%, since {day(1)}" in start["text"]
    for share in (row.prevalence, row.low, row.high, row.apparent):
        assert f"{share:.1%}" in words_of(start)
    assert "fraud v1" in words_of(start) and "at most 12.0%" in words_of(start)
    assert site.runs("message")[-1].info.run_id in words_of(start)
    assert "back to normal" in end["text"] and day(3) in end["text"]
    assert list(site.history()["alerted"]) == [False, True, False, False, False]


def test_catching_up_sends_one_message_that_leaves_nothing_out(site, slack):
    site.step(NORMAL, HIGH, NORMAL, NORMAL, HIGH, HIGH)
    (message,) = slack.messages
    assert f"since {day(4)}" in message["text"]
    assert f"since {day(1)}" in words_of(message) and f"as of {day(2)}" in words_of(message)


def test_a_rate_at_the_limit_does_not_flap(site, slack):
    for rate in (0.16, 0.125, 0.16, 0.118, 0.16, 0.122, 0.16):
        site.step(rate)
    assert len(slack.messages) == 1


def test_inconclusive_batches_are_no_recovery(site, slack):
    site.step(HIGH)
    assert set(site.step(*[NORMAL] * 4, rows=8)["status"]) == {"inconclusive"}
    assert len(slack.messages) == 1


def test_drift_in_a_late_batch_is_told_once(site, slack):
    site.write(0), site.write(2), site.run()
    site.write(1, HIGH), site.run()
    site.write(1, 0.3), site.write(3), site.run()
    (text,) = slack.texts
    assert f"earlier batch {day(1)}" in text


def test_a_failed_fit_is_a_different_message(site, slack):
    site.step(NORMAL)
    frame = scored(NORMAL, 5000)
    for _ in range(3):
        site.step(frame.assign(score=frame["score"] ** 0.3))
    (text,) = slack.texts
    assert "fit validation worse than before" in text


def test_reminders_come_at_their_interval(site, slack, wait):
    site.step(HIGH)
    for days, messages in ((2, 1), (1.1, 2), (2, 2), (1.1, 3)):
        wait(days=days)
        site.step(HIGH)
        assert len(slack.messages) == messages
    assert "still open" in slack.texts[-1]


def test_accept_makes_the_level_normal_and_keeps_watching(site, slack, capsys):
    site.configure(drift={"baseline_batches": 8})
    site.step(*[NORMAL] * 10, *[0.12] * 4)
    command(site, "accept", "--note", "new market")
    assert "drifted" not in set(site.step(*[0.12] * 6)["status"])
    assert len(slack.messages) == 1
    site.step(0.3)
    assert len(slack.messages) == 2 and "up from 1" in slack.texts[1]
    command(site, "backfill")
    assert list(site.history()["status"][14:]).count("drifted") == 1
    command(site, "history")
    assert "(new market)" in capsys.readouterr().out


def test_mute_holds_an_alert_until_it_ends(site, slack, wait):
    site.step(NORMAL)
    command(site, "mute", "--for", "1d", "--note", "migration")
    site.step(HIGH)
    assert not slack.messages
    assert "(migration)" in site.experiment.tags["mlflow.note.content"]
    wait(hours=25)
    site.run()
    assert len(slack.messages) == 1


def test_drift_that_came_and_went_while_muted_is_not_told(site, slack):
    site.step(NORMAL)
    command(site, "mute", "--until", "2999-01-01")
    site.step(HIGH), site.step(NORMAL)
    command(site, "mute", "--off")
    site.step(NORMAL)
    assert not slack.messages
    site.step(HIGH)
    assert len(slack.messages) == 1


def test_silence_is_told_once_and_again_after_batches_resume(site, slack, wait):
    site.step(NORMAL, NORMAL)
    for days, messages in ((2, 0), (1, 1), (5, 1)):
        wait(days=days)
        site.run()
        assert len(slack.messages) == messages
    assert "no batch has arrived" in slack.texts[0] and day(1) in slack.texts[0]
    site.step(NORMAL), wait(days=3), site.run()
    assert len(slack.messages) == 2


def test_a_monitor_that_never_saw_a_batch_says_so(site, slack, wait):
    site.configure(alerts={"silence_after": "6h"})
    site.run(), wait(hours=7), site.run()
    assert len(slack.messages) == 1


def test_a_failing_monitor_is_told_once_for_each_spell(site, slack):
    good, bad = site.settings["model"], {"uri": "models:/fraud@nobody"}
    told = ["the monitor is failing", "the monitor works again"]
    for spell in (1, 2):
        site.configure(model=bad)
        site.arrive(NORMAL)
        for _ in range(2):
            with pytest.raises(prevops.PrevopsError, match="nobody"):
                site.run()
        site.configure(model=good)
        assert len(site.run()) == 1
        assert [text.partition(": ")[2] for text in slack.texts] == told * spell


@pytest.mark.parametrize(
    "uri", ["http://127.0.0.1:{}", "postgresql+psycopg://u:pw-91f@127.0.0.1:{}"]
)
def test_an_unreachable_mlflow_is_told_once(site, slack, monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.format(free_port()))
    site.configure(mlflow={})
    for _ in range(2):
        with pytest.raises(prevops.PrevopsError, match="MLflow is not answering") as raised:
            site.run()
    (message,) = slack.messages
    assert "is failing" in message["text"] and "pw-91f" not in f"{message} {raised.value}"


def test_a_message_survives_passing_faults_within_one_run(site, slack, pauses):
    slack.script = [(429, {"Retry-After": "7"}), "drop"]
    site.step(HIGH)
    assert len(slack.messages) == 1 and pauses == [7, 2]


@pytest.mark.parametrize(
    ("answer", "requests"),
    [(500, 3), ("drop", 3), (404, 1), (410, 1), ((429, {"Retry-After": "3600"}), 1)],
)
def test_a_failed_send_fails_the_run_and_the_next_one_sends_it(site, slack, answer, requests):
    slack.otherwise = answer
    with pytest.raises(prevops.PrevopsError, match="The next run sends it") as raised:
        site.step(HIGH)
    assert slack.requests == requests and SECRET_PATH not in str(raised.value)
    assert len(site.assert_whole()) == 1
    slack.otherwise = 200
    site.run(), site.run()
    assert len(slack.messages) == 1


def test_a_send_that_mlflow_failed_to_record_is_not_repeated(site, slack, monkeypatch):
    append = Ledger.append

    def down_after_the_send(ledger, entry):
        if entry.delivery:
            raise MlflowDown("MLflow is not answering.")
        return append(ledger, entry)

    with monkeypatch.context() as patch, pytest.raises(MlflowDown):
        patch.setattr(Ledger, "append", down_after_the_send)
        site.step(HIGH)
    site.run()
    assert sum("above the limit" in text for text in slack.texts) == 1


def test_another_hosts_claim_is_waited_out(site, slack, monkeypatch, wait):
    slack.otherwise = 404
    with pytest.raises(prevops.PrevopsError):
        site.step(HIGH)
    now = datetime.now(UTC)
    lease = Lease(machine="another", until=now + notify.LEASE)
    assert existing_ledger(site.client, site.settings["name"]).append(Entry(at=now, lease=lease))
    slack.otherwise, waits = 200, []
    monkeypatch.setattr(notify, "sleep", lambda _: waits.append(wait(seconds=50)))
    site.run()
    assert len(waits) == 3 and len(slack.messages) == 1


def test_a_missing_secret_shows_before_there_is_anything_to_send(site, monkeypatch):
    monkeypatch.delenv("SLACK_WEBHOOK_URL")
    with pytest.raises(prevops.PrevopsError, match="SLACK_WEBHOOK_URL is not set"):
        site.step(NORMAL)
    assert len(site.history()) == 1


def test_slack_added_during_an_alert_hears_of_it(site, slack):
    webhook = site.settings["slack"]
    site.settings.pop("slack")
    site.configure()
    site.step(HIGH)
    site.configure(slack=webhook)
    site.run(), site.run()
    assert len(slack.messages) == 1


def test_a_bot_adds_the_chart_and_threads_what_follows(site, slack, monkeypatch, wait):
    monkeypatch.setenv("BOT", TOKEN)
    site.configure(slack={"token_env": "BOT", "channel": "#risk", "api_url": slack.api})
    slack.script = ["ratelimited", "not_in_channel"]
    with pytest.raises(prevops.PrevopsError, match="not_in_channel"):
        site.step(HIGH)
    site.run(), wait(days=4), site.step(HIGH), site.step(NORMAL)
    assert [message.get("thread_ts") for message in slack.messages] == [None, "1.0", "1.0"]
    assert slack.messages[2]["reply_broadcast"]
    (upload,) = slack.uploads
    assert upload["content"].startswith(b"\x89PNG")
    assert (upload["channel_id"], upload["thread_ts"]) == ("C42", "1.0")


def test_a_failing_chart_holds_back_no_alert(site, slack, monkeypatch, caplog):
    monkeypatch.setattr("prevops._monitor.sequence.log_charts", lambda monitor: 1 / 0)
    site.step(HIGH)
    assert len(slack.messages) == 1 and "The chart failed" in caplog.text


def test_a_stray_file_does_not_become_the_newest_batch(site, slack, caplog):
    site.write(0), site.write(1)
    for name in ("sample", "2062-03-01"):
        scored(NORMAL).to_parquet(site.folder / "scored" / f"{name}.parquet")
    with caplog.at_level("INFO", "prevops"):
        assert len(site.run()) == 2
    assert "holds no date" in caplog.text and "far in the future" in caplog.text


def test_with_counts_only_a_misfit_ends_and_accept_stops_its_reminders(site, slack, wait):
    register(site.uri, "counted", metrics={"tp": 933, "fn": 67, "tn": 9330, "fp": 670})
    site.configure(model={"uri": "models:/counted/1"}, drift={"limits": [None, 0.9]})
    impossible = scored(NORMAL).assign(score=lambda rows: rows["score"] / 3)
    site.configure(drift={"limits": [None, 0.9], "baseline_batches": 0})
    site.step(NORMAL, impossible, impossible)
    command(site, "accept"), wait(days=4), site.step(impossible)
    assert ["worse than before" in text for text in slack.texts] == [True]
    site.step(*[NORMAL] * 7)
    assert len(slack.texts) == 2 and "fit validation as before" in slack.texts[1]


@pytest.fixture
def accepted(site, slack):
    """A monitor whose rise to HIGH, from batch 10 on, was accepted. Batch 11 has not come."""
    site.configure(drift={"baseline_batches": 8})
    site.step(*[NORMAL] * 10, HIGH)
    site.write(12, HIGH), site.write(13, HIGH), site.run()
    command(site, "accept")
    slack.messages.clear()
    return site


def break_and_mend(site, number, rate):
    site.spoil(number)
    with pytest.raises(prevops.PrevopsError):
        site.run()
    site.write(number, rate)
    return site.run()["status"].item()


def test_an_accept_outlasts_an_invalid_spell_and_a_late_batch(accepted, slack):
    accepted.write(14, HIGH), accepted.run()
    assert break_and_mend(accepted, 14, HIGH) != "drifted"
    accepted.write(11, HIGH), accepted.run()
    assert ["invalid" in text for text in slack.texts] == [True]


def test_a_mended_first_batch_after_accept_can_alert(accepted, slack):
    assert break_and_mend(accepted, 14, 0.7) == "drifted"
    assert "adjusted prevalence up" in slack.texts[-1]


def test_an_alert_that_was_heard_gets_its_recovery_after_a_mute(site, slack):
    site.configure(drift={"limits": [0.04, 0.12], "baseline_batches": 0})
    site.step(HIGH)
    command(site, "mute", "--for", "1d")
    site.step(0.01), site.step(0.08)
    command(site, "mute", "--off")
    site.run()
    assert len(slack.texts) == 2 and "recovered" in slack.texts[1]


def test_what_is_over_by_the_time_it_is_sent_does_not_lead(site, slack):
    good = site.settings["model"]
    site.configure(model={"uri": "models:/fraud@nobody"})
    slack.otherwise = 404
    with pytest.raises(prevops.PrevopsError):
        site.step(HIGH)
    slack.otherwise = 200
    site.configure(model=good)
    site.run()
    (message,) = slack.messages
    assert "above the limit" in message["text"] and "works again" in words_of(message)


def test_a_backfill_ahead_of_a_running_monitor_swallows_no_alert(site, slack):
    site.step(NORMAL)
    site.arrive(HIGH)
    command(site, "backfill")
    assert not slack.messages
    site.run()
    assert len(slack.messages) == 1


def test_mlflows_token_stays_out_of_errors(site, slack, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "tok-s3cret-123\n")
    site.configure(mlflow={"tracking_uri": f"http://127.0.0.1:{free_port()}"})
    with pytest.raises(prevops.PrevopsError) as raised:
        site.run()
    assert slack.messages and "s3cret" not in f"{raised.value} {slack.messages}"


def test_a_late_batch_past_a_limit_is_told_after_an_accept(site, slack):
    site.step(NORMAL)
    assert main(["accept", str(site.config)]) == 0
    site.write(2), site.run(), site.write(1, HIGH), site.run()
    assert len(slack.messages) == 1 and "above the limit" in slack.messages[0]["text"]
