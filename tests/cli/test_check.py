import re
import uuid

import pytest
from prefect.settings import PREFECT_API_URL, temporary_settings

from prevops._cli import main
from tests.servers import free_port
from tests.sites import register, scored
from tests.slack import SECRET_PATH, TOKEN, words_of


@pytest.fixture
def check(site, slack, capsys, monkeypatch):
    monkeypatch.chdir(site.folder)

    def run(*options):
        with temporary_settings({PREFECT_API_URL: run.prefect}):
            code = main(["check", str(site.config), *options])
        printed = "".join(capsys.readouterr())
        assert SECRET_PATH not in printed and TOKEN not in printed
        return code, printed

    run.prefect = ""
    return run


def test_it_shows_the_monitor_and_changes_nothing(site, slack, check):
    site.configure(drift={}, segments=["y"], rescaled={"path": "rescaled/{batch}.parquet"})
    site.arrive(0.05, 0.05, 0.05, 0.05)
    files = set(site.folder.rglob("*"))
    code, printed = check()

    assert code == 0
    assert (set(site.folder.rglob("*")), site.experiment, slack.requests) == (files, None, 0)
    for said in (
        "from the scores that log_validation stored",
        "positive class  1",
        "on 6,000 positives",
        "4 complete: 2026-03-01 to 2026-03-04",
        "Segments of 'y': 2, of which 2 borrow",
        "Larger batches would help most",
        "The webhook's host answers",
    ):
        assert said in printed
    one_batch, within_14 = map(float, re.findall(r"to ([\d.]+)% (?:in one|within)", printed))
    assert 5 < within_14 < one_batch < 12


def test_few_validation_labels_are_pointed_out(site, check):
    register(site.uri, name := uuid.uuid4().hex, metrics={"tp": 45, "fn": 5, "tn": 93, "fp": 7})
    site.configure(model={"uri": f"models:/{name}@champion"}, rescaled={"path": "r/{batch}.csv"})
    site.arrive(0.05)
    code, printed = check()
    assert code == 0
    assert "metrics fn, fp, tn, tp" in printed
    assert "More validation labels would help" in printed
    assert "Rescaling: look" in printed


def test_a_batch_with_no_positives(site, check):
    site.write(0, scored(0, rows=50).assign(score=0.0))
    code, printed = check()
    assert (code, "Smallest change" in printed) == (0, True)


def test_a_message_only_on_request(site, slack, check):
    site.arrive(0.05)
    assert check("--test-message")[0] == 0
    assert site.settings["name"] in words_of(slack.messages[0])
    slack.script = [404]
    code, printed = check("--test-message")
    assert (code, len(slack.messages), "Slack: FAILED" in printed) == (1, 1, True)


def test_a_revoked_token(site, slack, check, monkeypatch):
    monkeypatch.setenv("BOT", TOKEN)
    site.configure(slack={"token_env": "BOT", "channel": "alerts", "api_url": slack.api})
    slack.script = ["token_revoked"]
    assert "refused the bot's token (token_revoked)" in check()[1]


def test_every_fault_is_listed_at_once(site, check, monkeypatch):
    dead = f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv("SLACK_WEBHOOK_URL", f"{dead}/{SECRET_PATH}")
    site.configure(mlflow={"tracking_uri": "sqlite:///typo.db"})
    check.prefect = f"{dead}/api"
    code, printed = check()
    assert code == 2
    assert re.findall(r"(\w+): FAILED", printed) == ["MLflow", "Batches", "Prefect", "Slack"]
    assert not list(site.folder.glob("typo*"))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"source": {"path": "scored/{batch}.parquet", "score": "scor"}}, "Did you mean 'score'"),
        ({"report": {"features": ["age"]}}, "no column 'age'"),
        ({"model": {"uri": "models:/fraud@typo"}}, "Model: FAILED"),
        ({"rescaled": {"path": "scored/{batch}.parquet"}}, "Rescaling: FAILED"),
        ({"schedule": "daily at six"}, "cron expression"),
        ({"slack": {"webhook_env": "NOT_SET"}}, "NOT_SET is not set"),
    ],
)
def test_what_a_run_would_trip_on(site, check, settings, said):
    site.configure(**settings)
    site.arrive(0.05)
    code, printed = check()
    assert code in (1, 2)
    assert said in printed
