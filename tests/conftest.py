import os

import pytest

from tests.servers import mlflow_serving, postgres_serving

os.environ.update(
    DO_NOT_TRACK="true",
    MLFLOW_DISABLE_TELEMETRY="true",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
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


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("PREVOPS_TESTS_NO_SKIP") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("Tests were skipped, and PREVOPS_TESTS_NO_SKIP is set.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
