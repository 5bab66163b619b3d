import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from evidently import Report
from evidently.tests import gte, lte
from evidently.ui.workspace import Workspace

import prevops
from prevops.evidently import AdjustedPrevalence
from tests.reports.pictured import simulate

VALIDATION = prevops.Validation.from_scores(*simulate(0.3, 2000, seed=0))
BATCH = pd.DataFrame({"p": [*simulate(0.2, 2000, seed=1)[1], np.nan]})
RATE = prevops.estimate(BATCH.p.dropna(), VALIDATION).prevalence


def snapshot(reference=None, **options):
    metric = AdjustedPrevalence(**{"column": "p", "validation": VALIDATION, **options})
    return Report([metric]).run(BATCH, reference)


def test_it_is_the_estimate_and_takes_tests():
    found = snapshot(tests=[gte(0.1), lte(0.15)])
    assert found.dict()["metrics"][0]["value"] == RATE
    assert found.dict()["metrics"][0]["metric_name"] == "AdjustedPrevalence(column=p)"
    assert [test.status.value for test in found.tests_results] == ["SUCCESS", "FAIL"]
    assert "1 rows have no score" in found.get_html_str(as_iframe=False)


def test_it_is_compared_with_a_reference():
    from evidently.tests import Reference, eq

    reference = pd.DataFrame({"p": simulate(0.05, 2000, seed=2)[1]})
    tests = [eq(Reference(relative=0.5))]
    assert snapshot(reference, tests=tests).tests_results[0].status.value == "FAIL"
    assert snapshot(BATCH, tests=tests).tests_results[0].status.value == "SUCCESS"


def test_two_models_in_one_report_stay_apart():
    other = prevops.Validation.from_rates(recall=0.7, specificity=0.9)
    report = Report([AdjustedPrevalence(column="p", validation=v) for v in (VALIDATION, other)])
    values = [metric["value"] for metric in report.run(BATCH).dict()["metrics"]]
    assert values == [RATE, prevops.estimate(BATCH.p.dropna(), other).prevalence]


def test_the_metric_can_be_saved_and_copied():
    metric = AdjustedPrevalence(column="p", validation=VALIDATION, tests=[lte(0.1)])
    assert AdjustedPrevalence.parse_raw(metric.json()).metric_id == metric.metric_id


@pytest.mark.parametrize(
    ("options", "said"),
    [({"column": "q"}, "no column 'q'"), ({"validation": "models:/m@a"}, "load_validation")],
)
def test_mistakes_are_named(options, said):
    with pytest.raises(prevops.PrevopsError, match=said):
        snapshot(**options)


UI = """
import sys
from evidently.ui.service.app import create_app, get_config
from litestar.testing import TestClient

folder, project, run = sys.argv[1:]
with TestClient(create_app(get_config(workspace=folder))) as client:
    print(client.get(f"/api/projects/{project}/{run}/data").text)
    query = {"series_filter": [{"metric": "evidently:metric_v2:AdjustedPrevalence"}]}
    query["series_filter"][0] |= {"tags": [], "metadata": {}, "metric_labels": {"column": "p"}}
    print(client.post(f"/api/v2/snapshots/{project}/data_series_batch", json=query).text)
assert "prevops" not in sys.modules
"""


def test_the_evidently_ui_reads_it_without_prevops(tmp_path):
    workspace = Workspace.create(str(tmp_path))
    project = workspace.create_project("fraud")
    run = workspace.add_run(project.id, snapshot(tests=[lte(0.15)]))
    command = [sys.executable, "-c", UI, tmp_path, str(project.id), str(run.id)]
    ui = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert ui.returncode == 0, ui.stderr
    report, series = ui.stdout.splitlines()[-2:]
    assert f"{RATE:.2%}" in report
    assert str(RATE) in series
