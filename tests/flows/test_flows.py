"""The flows, `prevops serve` and the deployment, against real Prefect and MLflow servers."""

import json
import os
import re
import runpy
import signal
import subprocess
import sys
import sysconfig
import uuid
from pathlib import Path

import httpx
import pytest
from prefect.blocks.system import Secret
from prefect.settings import PREFECT_API_URL, temporary_settings

import prevops
from prevops import flows
from prevops._cli import main
from prevops._cli.serve import deployment_name
from tests.planted import BAD_BATCHES, leaked
from tests.servers import answers, free_port, running, serving, wait_for
from tests.sites import HIGH, NORMAL, Site, day, register
from tests.slack import SECRET_PATH

ROOT = Path(__file__).parents[2]
EVERY_TEN_SECONDS = "* * * * * */10"


@pytest.fixture(scope="module")
def prefect_server(tmp_path_factory):
    home = tmp_path_factory.mktemp("prefect")
    url = f"http://127.0.0.1:{(port := free_port())}/api"
    command = [sys.executable, "-m", "prefect", "server", "start", "--no-ui", "--port", port]
    environment = _prefect_environment(home) | {"PREFECT_API_URL": url}
    with serving(command, f"{url}/health", home / "log", env=environment):
        yield url


@pytest.fixture
def api(prefect_server, monkeypatch):
    monkeypatch.setattr(flows, "_RETRY_DELAYS", [0.0, 0.0])
    monkeypatch.setattr("prevops._notify.slack.sleep", lambda _: None)
    with temporary_settings({PREFECT_API_URL: prefect_server}):
        yield prefect_server


def _prefect_environment(home):
    return os.environ | {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "5",
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "0.5",
        "PREFECT_RUNNER_POLL_FREQUENCY": "2",
        "PREFECT_WORKER_QUERY_SECONDS": "2",
    }


def ask(api, kind, **body):
    return httpx.post(f"{api}/{kind}/filter", json=body, timeout=60).raise_for_status().json()


def flow_runs(api, site, state=None):
    wanted = {"state": {"type": {"any_": [state]}}} if state else {}
    runs = ask(api, "flow_runs", flow_runs=wanted, sort="START_TIME_DESC")
    return [run for run in runs if run["parameters"].get("config") == str(site.config)]


def tasks_of(api, run):
    """Task runs reach the server a little after the flow has ended."""

    def ended():
        tasks = ask(api, "task_runs", flow_runs={"id": {"any_": [run["id"]]}})
        by_name = {task["name"]: task for task in tasks}
        done = "report" in by_name and all(task["end_time"] for task in tasks)
        return by_name if done else None

    return wait_for(ended, "the task runs", 60)


def test_a_run_shows_its_steps_a_summary_and_an_event(api, site, slack):
    site.arrive(NORMAL, HIGH)
    assert list(flows.monitor(config=str(site.config))["status"]) == ["stable", "drifted"]
    (run,) = flow_runs(api, site)
    steps = {"open", "find batches", f"record {day(0)}", f"record {day(1)}", "notify"}
    assert steps <= set(tasks_of(api, run))
    (artifact,) = ask(api, "artifacts", artifacts={"flow_run_id": {"any_": [run["id"]]}})
    assert artifact["type"] == "markdown" and f"| {day(1)} |" in artifact["data"]
    drift = {"event": {"name": ["prevops.drift"]}}
    drift["resource"] = {"labels": {"prefect.resource.name": site.settings["name"]}}
    (event,) = wait_for(lambda: ask(api, "events", filter=drift)["events"], "the event", 60)
    assert event["payload"]["batch"] == day(1)
    assert len(slack.messages) == 1


def test_every_kind_of_alert_emits_an_event(api, site):
    site.arrive(HIGH, NORMAL, NORMAL)
    site.spoil(2)
    good = site.settings["model"]
    for model in ({"uri": "models:/fraud@nobody"}, good):
        site.configure(model=model)
        with pytest.raises(prevops.PrevopsError):
            flows.monitor(site.config)
    ours = {"resource": {"labels": {"prefect.resource.name": site.settings["name"]}}}

    def five():
        events = ask(api, "events", filter=ours)["events"]
        return len(events) == 5 and {e["event"]: e["payload"]["batch"] for e in events}

    assert wait_for(five, "the events", 60) == {
        "prevops.failing": None,
        "prevops.drift": day(0),
        "prevops.recovery": day(1),
        "prevops.invalid": day(2),
        "prevops.working": None,
    }


def test_only_passing_faults_are_retried(api, site, slack):
    site.arrive(HIGH)
    slack.script = [503] * 3
    flows.monitor(site.config)
    assert slack.requests == 4 and len(slack.messages) == 1

    site.arrive(NORMAL)
    slack.script = [404]
    with pytest.raises(prevops.PrevopsError, match="404"):
        flows.monitor(site.config)
    assert slack.requests == 5
    assert tasks_of(api, flow_runs(api, site, "FAILED")[0])["notify"]["run_count"] == 1


def test_backfill_takes_a_range_and_sends_nothing(api, site, slack):
    site.arrive(NORMAL, HIGH, HIGH, NORMAL)
    assert list(flows.backfill(site.config, day(1), day(2))["batch"]) == [day(1), day(2)]
    assert len(site.assert_whole()) == 2 and not slack.messages


def test_the_backfill_script(api, site, monkeypatch, capsys):
    site.arrive(NORMAL, HIGH)
    monkeypatch.setattr(sys, "argv", ["backfill.py", str(site.config), day(1)])
    runpy.run_path(str(ROOT / "flows/backfill.py"), run_name="__main__")
    assert list(site.history()["batch"]) == [day(1)] and "drifted" in capsys.readouterr().out


def test_secrets_reach_no_log_error_record_or_parameter(api, site, slack, monkeypatch, capfd):
    block, password = f"hook-{uuid.uuid4().hex}", "db-s3cret-3e9b"
    Secret(value=slack.webhook).save(block)
    monkeypatch.delenv("SLACK_WEBHOOK_URL")
    monkeypatch.setenv("DB", f"postgresql+psycopg://app:{password}@127.0.0.1:{free_port()}/x")
    source = {"url_env": "DB", "table": "scores", "batch": "day", "score": "score"}
    site.configure(slack={"webhook_block": block}, source=source)
    seen = []
    for answer in (500, "drop", 403, 200):
        slack.otherwise = answer
        with pytest.raises(prevops.PrevopsError) as raised:
            flows.monitor(site.config)
        seen.append(str(raised.getrepr(style="native")))
    (message,) = slack.messages
    assert "is failing" in message["text"]

    runs = flow_runs(api, site)
    of_runs = {"flow_run_id": {"any_": [run["id"] for run in runs]}}
    seen += [message, runs, [tasks_of(api, run) for run in runs], capfd.readouterr()]
    seen += [wait_for(lambda: ask(api, "logs", logs=of_runs), "the logs", 60)]
    seen += [ask(api, "artifacts", artifacts=of_runs)]
    seen += [Path(site.uri.removeprefix("sqlite:///")).read_bytes()]
    assert not re.search(f"{password}|{SECRET_PATH}", str(seen))


def test_no_cell_of_a_bad_row_reaches_prefect(api, site, capfd):
    site.configure(source={"path": "scored/{batch}.csv", "score": "score"})
    for number, name in enumerate(["stray comma", "no header", "cut JSON"]):
        site.path(number).with_suffix(".csv").write_bytes(BAD_BATCHES[name])
    with pytest.raises(prevops.PrevopsError):
        flows.monitor(site.config)

    (run,) = flow_runs(api, site)
    of_run = {"flow_run_id": {"any_": [run["id"]]}}
    ours = {"resource": {"labels": {"prefect.resource.name": site.settings["name"]}}}
    seen = [run, tasks_of(api, run), ask(api, "artifacts", artifacts=of_run), capfd.readouterr()]
    seen += [wait_for(lambda: ask(api, "logs", logs=of_run), "the logs", 60)]
    seen += [wait_for(lambda: ask(api, "events", filter=ours)["events"], "the events", 60)]
    assert "line 5" in str(seen)
    assert leaked(str(seen)) == []


def test_serve_starts_prefect_and_its_schedule_fires(tmp_path, mlflow_server, slack):
    register(mlflow_server, "fraud")
    site = Site(tmp_path, mlflow_server, schedule=EVERY_TEN_SECONDS)
    site.arrive(NORMAL)
    api = f"http://127.0.0.1:{(port := free_port())}/api"
    environment = _prefect_environment(tmp_path / "prefect") | {
        "PREFECT_SERVER_API_PORT": str(port),
        "PREFECT_SERVER_UI_ENABLED": "false",
    }
    command = [sys.executable, "-m", "prevops", "serve", site.config]
    with serving(command, f"{api}/health", tmp_path / "log", env=environment) as serve:
        wait_for(lambda: flow_runs(api, site, "COMPLETED"), "the first run")
        site.arrive(HIGH)
        wait_for(lambda: slack.messages, "the alert")
        ended = len(flow_runs(api, site, "COMPLETED"))
        wait_for(lambda: len(flow_runs(api, site, "COMPLETED")) > ended, "the run to end")
        assert flow_runs(api, site, "COMPLETED")[0]["auto_scheduled"]
        serve.send_signal(signal.SIGTERM)
        wait_for(lambda: not answers(f"{api}/health"), "the local server to stop", 90)
    assert [point.value for point in site.line()] == pytest.approx([NORMAL, HIGH], abs=0.02)
    assert len(slack.messages) == 1 and mlflow_server in json.dumps(slack.messages)


def test_serving_a_second_config_of_the_same_name_keeps_the_first(api, tmp_path):
    name, paths = uuid.uuid4().hex, [tmp_path / team / "prevops.yaml" for team in "ab"]
    names = []
    for path in paths * 2:
        names.append(deployment_name(path, name))
        flows.monitor.to_deployment(names[-1], parameters={"config": str(path)}).apply()
    assert names[0] == name != names[1] and names[:2] == names[2:]


def test_deploying_a_second_config_keeps_the_first(api, tmp_path):
    text = (ROOT / "deploy/prefect.yaml").read_text()
    (tmp_path / "prefect.yaml").write_text(text.replace("  name: prevops\n", "  name: idle\n"))
    httpx.post(f"{api}/work_pools/", json={"name": "idle", "type": "process"}).raise_for_status()
    configs = [f"{tmp_path}/{team}/my prevops.yaml" for team in "ab"]
    for config in configs:
        environment = _prefect_environment(tmp_path / "home")
        environment |= {"PREFECT_API_URL": api, "PREVOPS_CONFIG": config, "PYTHONPATH": str(ROOT)}
        command = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
        subprocess.run(command, check=True, cwd=tmp_path, env=environment)
    deployed = ask(api, "deployments", work_pools={"name": {"any_": ["idle"]}})
    assert sorted(one["parameters"]["config"] for one in deployed) == sorted(configs * 2)


def test_a_folder_is_deployed_with_a_named_and_tagged_deployment_for_each(api, tmp_path, capsys):
    names = sorted(uuid.uuid4().hex for _ in range(2))
    shared = "model: {uri: 'models:/a/1'}\nsource: {path: '{batch}.csv', score: p}"
    (tmp_path / "defaults.yaml").write_text(shared + "\nschedule: 0 6 * * *")
    for name in names:
        (tmp_path / f"{name}.yaml").write_text(f"extends: defaults.yaml\nname: '{name}'")
    command = ["deploy", str(tmp_path), "--work-pool", "many"]
    assert main(command) == 2 and "work-pool create many" in capsys.readouterr().err
    httpx.post(f"{api}/work_pools/", json={"name": "many", "type": "process"}).raise_for_status()
    assert main(command) == main(command) == 0
    deployed = ask(api, "deployments", work_pools={"name": {"any_": ["many"]}})
    assert sorted(one["name"] for one in deployed) == names
    for one in deployed:
        assert set(one["tags"]) == {"prevops", one["name"]}
        assert one["parameters"] == {"config": str(tmp_path / f"{one['name']}.yaml")}
        assert one["schedules"][0]["schedule"]["cron"] == "0 6 * * *"


def _python_with_the_wheel(folder):
    """A new environment with prevops from its wheel. It borrows the dependencies from this one."""

    def call(*command):
        subprocess.run([sys.executable, "-m", *command], check=True, cwd=ROOT, capture_output=True)

    python = folder / "env/bin/python"
    call("hatchling", "build", "--target", "wheel", "--directory", folder)
    call("venv", "--without-pip", folder / "env")
    call("pip", "--python", python, "install", "--no-deps", "--no-index", *folder.glob("*.whl"))
    (packages,) = folder.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return python


def test_the_deployment_survives_a_killed_worker(tmp_path, api, mlflow_on_postgres, slack):
    register(mlflow_on_postgres, "fraud")
    site = Site(tmp_path, mlflow_on_postgres, rescaled={"path": "rescaled/{batch}.parquet"})
    site.arrive(*[NORMAL] * 28, HIGH, HIGH)
    text = (ROOT / "deploy/prefect.yaml").read_text()
    (tmp_path / "prefect.yaml").write_text(text.replace("0 * * * *", EVERY_TEN_SECONDS))
    environment = _prefect_environment(tmp_path / "home")
    environment |= {"PREFECT_API_URL": api, "PREVOPS_CONFIG": str(site.config)}
    there = {"cwd": tmp_path, "env": environment}
    prefect = [_python_with_the_wheel(tmp_path), "-m", "prefect", "--no-prompt"]
    subprocess.run(
        [*prefect, "work-pool", "create", "prevops", "-t", "process"], check=True, **there
    )
    subprocess.run([*prefect, "deploy", "--all"], check=True, **there)

    worker = [*prefect, "worker", "start", "--pool", "prevops", "--limit", 1]
    with running(worker, tmp_path / "log", **there):
        wait_for(lambda: len(list(tmp_path.glob("rescaled/*.parquet"))) >= 3, "some batches")
    assert len(site.history()) < 30
    with running(worker, tmp_path / "log", **there):
        (run, *_) = wait_for(lambda: flow_runs(api, site, "COMPLETED"), "a whole run")
    assert run["auto_scheduled"]
    assert len(site.assert_whole()) == 30 and len(slack.messages) == 1
    assert SECRET_PATH not in (tmp_path / "log").read_text() + str(ask(api, "deployments"))
