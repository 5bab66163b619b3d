"""The store stays bounded, opens format 1, and works on servers with limits or a login."""

import base64
import itertools
import os
import sys
from datetime import UTC, datetime

import boto3
import pytest
from moto.server import ThreadedMotoServer

import prevops
from prevops._alerts import Entry, Notification, state
from prevops._cli import main
from prevops._store import existing_ledger, ledger, timeline
from tests.faults import victims
from tests.faults.managed import Limits
from tests.faults.outages import unreliable
from tests.formats.test_stored import restored
from tests.servers import free_port, serving
from tests.sites import HIGH, NORMAL, Site, day, register


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(ledger, "ENTRIES_PER_RUN", 6)
    for module in (state, timeline):
        monkeypatch.setattr(module, "PART_BATCHES", 4)


def test_no_run_grows_without_bound_and_a_rewrite_draws_one_part(site, small, slack):
    site.step(*[NORMAL] * 13, HIGH)
    before = {run.info.run_id for run in site.runs("timeline")}
    site.write(5, 0.07), site.run()
    after = {run.info.run_id for run in site.runs("timeline")}
    assert (len(before), len(after), len(before & after)) == (4, 4, 3)
    points = [
        p for run in after for p in site.client.get_metric_history(run, "adjusted_prevalence")
    ]
    assert [p.value for p in sorted(points, key=lambda p: p.step)] == site.history()[
        "prevalence"
    ].tolist()
    assert (
        max(len(run.data.params) for run in site.runs("ledger")) <= 8
        and len(site.runs("checkpoint")) == 1
    )
    assert len(slack.messages) == 1


def test_a_checkpoint_says_what_all_the_entries_do(site, small):
    (
        site.step(NORMAL, HIGH, HIGH),
        main(["mute", str(site.config), "--for", "1d"]),
        site.step(*[NORMAL] * 6),
    )
    quick = existing_ledger(site.client, site.settings["name"])
    site.client.set_experiment_tag(site.experiment.experiment_id, "prevops.ledger.latest", "")
    slow = existing_ledger(site.client, site.settings["name"])
    quick.state.runs = slow.state.runs = {}
    assert quick.state == slow.state and quick.state.pending and quick.run_id == slow.run_id


def test_a_long_entry_is_kept_whole(site):
    site.step(NORMAL)
    long = Notification("failing", detail=base64.b64encode(os.urandom(9000)).decode())
    assert existing_ledger(site.client, site.settings["name"]).append(
        Entry(at=datetime.now(UTC), notifications=(long,))
    )
    assert existing_ledger(site.client, site.settings["name"]).state.failure == long.detail


def test_a_format_1_store_carries_on_though_its_first_runs_are_killed(site, slack):
    stored = restored(site)
    site.write(20, stored["normal"])
    before, environment = site.history(), {"SLACK_WEBHOOK_URL": slack.webhook}
    for point in itertools.count(0, 3):
        codes = victims.race(
            (victims.run, (site.config, environment, site.folder, point * 200, point))
        )
        assert site.history()[: len(before)].equals(before)
        if codes == [0]:
            break
    assert point > 6 and site.history()["batch"].iloc[-1] == day(20)
    assert len(site.runs("ledger")) > 1 and len(site.runs("timeline")) == 1
    assert len(site.line()) == (site.history().query("segment.isna()")["status"] != "invalid").sum()


def test_check_fails_wherever_a_run_would(tmp_path, mlflow_server, slack, capsys):
    register(mlflow_server, "fraud")
    with unreliable(mlflow_server) as proxy:
        site = Site(tmp_path, proxy.url)
        site.arrive(*[NORMAL] * 6)

        def fails(words):
            return main(["check", str(site.config)]) > 0 and words in capsys.readouterr().out

        proxy.refuse = 403
        assert fails("MLflow refused")
        proxy.refuse, proxy.limits = None, Limits()
        assert fails("absolute path")
        proxy.limits = None
        site.spoil(2)
        assert fails(day(2))
        site.write(2), site.run()
        proxy.refuse = 403
        assert fails("MLflow refused")
    site.configure(mlflow={"tracking_uri": "azureml://127.0.0.1/mlflow"})
    assert fails("Azure ML")


def test_a_server_with_a_login_and_s3_artifacts(tmp_path, slack, monkeypatch, capsys):
    (s3 := ThreadedMotoServer("127.0.0.1", s3_port := free_port(), verbose=False)).start()
    password, endpoint = "a-long-s3cret-word", f"http://127.0.0.1:{s3_port}"
    (bucket := boto3.client("s3", "us-east-1", endpoint_url=endpoint)).create_bucket(Bucket="runs")
    (tmp_path / "auth.ini").write_text(
        f"[mlflow]\ndefault_permission = READ\ndatabase_uri = sqlite:///{tmp_path}/auth.db\n"
        f"admin_username = admin\nadmin_password = {password}\n"
        "authorization_function = mlflow.server.auth:authenticate_request_basic_auth\n"
    )
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--port",
        port,
        "--workers",
        1,
        "--app-name",
        "basic-auth",
    ]
    command += [
        "--backend-store-uri",
        f"sqlite:///{tmp_path}/m.db",
        "--artifacts-destination",
        "s3://runs",
    ]
    settings = {
        "MLFLOW_AUTH_CONFIG_PATH": str(tmp_path / "auth.ini"),
        "MLFLOW_S3_ENDPOINT_URL": endpoint,
    }
    environment = os.environ | settings | {"MLFLOW_FLASK_SERVER_SECRET_KEY": "testing"}
    try:
        with serving(command, f"{url}/health", tmp_path / "log", cwd=tmp_path, env=environment):
            site = Site(tmp_path, url)
            site.arrive(NORMAL, HIGH)
            monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
            monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", f"not {password}")
            with pytest.raises(prevops.PrevopsError, match="refused") as raised:
                site.run()
            monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)
            register(url, "fraud")
            assert main(["check", str(site.config)]) == 0
            assert site.run()["alerted"].tolist() == [False, True]
            files = [item["Key"] for item in bucket.list_objects(Bucket="runs")["Contents"]]
            assert any(site.runs("message")[0].info.run_id in file for file in files)
            assert password not in f"{raised.value} {slack.messages} {capsys.readouterr()}"
    finally:
        s3.stop()
