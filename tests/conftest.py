import logging
import os
import tempfile
from datetime import datetime, timedelta

import pytest

from tests.servers import mlflow_serving, postgres_serving
from tests.slack import slack_serving

_prefect_home = tempfile.TemporaryDirectory()
os.environ.update(
    DO_NOT_TRACK="true",
    MLFLOW_DISABLE_TELEMETRY="true",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",  # or each server starts several workers
    PREFECT_HOME=_prefect_home.name,
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
)
for name in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL", "SLACK_WEBHOOK_URL"):
    os.environ.pop(name, None)  # the tests must never reach a developer's own services


@pytest.fixture(scope="session")
def postgres_url():
    with postgres_serving(password="pg-s3cret-71d0") as url:
        yield url


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory):
    with mlflow_serving(tmp_path_factory.mktemp("mlflow-server")) as url:
        yield url


@pytest.fixture(scope="session")
def mlflow_on_postgres(tmp_path_factory, postgres_url):
    with mlflow_serving(tmp_path_factory.mktemp("mlflow-on-postgres"), postgres_url) as url:
        yield url


@pytest.fixture
def slack(monkeypatch):
    with slack_serving() as stand_in:
        monkeypatch.setenv("SLACK_WEBHOOK_URL", stand_in.webhook)
        yield stand_in


@pytest.fixture(scope="session")
def fraud_store(tmp_path_factory):
    """A SQLite store that holds models:/fraud@champion."""
    from prevops._models import connect
    from tests.sites import register

    uri = f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db"
    connect(uri, create=True)
    register(uri, "fraud")
    return uri


@pytest.fixture
def full_site(tmp_path, fraud_store, slack):
    from tests.sites import Site

    return Site(tmp_path, fraud_store)


@pytest.fixture
def site(full_site, monkeypatch):
    """Without the charts, which would take most of the time of every run."""
    monkeypatch.setattr("prevops._monitor.sequence.log_charts", lambda monitor: None)
    monkeypatch.setattr("prevops._monitor.outputs.reports.chart", lambda *_: b"no picture")
    return full_site


@pytest.fixture
def wait(monkeypatch):
    """Moves the monitor's clock on."""
    ahead = []

    class Clock(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + sum(ahead, timedelta())

    monkeypatch.setattr("prevops._monitor.monitor.datetime", Clock)
    return lambda **span: ahead.append(timedelta(**span))


@pytest.fixture(autouse=True)
def _logs_reach_caplog():
    """The CLI takes over prevops's logger, and tests share a process."""
    yield
    log = logging.getLogger("prevops")
    log.handlers, log.propagate = [], True


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("PREVOPS_TESTS_NO_SKIP") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("Tests were skipped, and PREVOPS_TESTS_NO_SKIP is set.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
