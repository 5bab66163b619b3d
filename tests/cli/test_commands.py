import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from prevops._cli import main
from tests.sites import HIGH, NORMAL, day, scored

RATES = ["--recall", "0.96", "--specificity", "0.89"]


def loaded_by(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


@pytest.fixture
def flagged_23_of_150(tmp_path):
    pd.DataFrame({"p": [0.9] * 23 + [0.5] * 7 + [0.1] * 120}).to_csv(tmp_path / "a.csv")
    return str(tmp_path / "a.csv")


def test_help_and_import_load_nothing_heavy():
    heavy = {"mlflow", "prefect", "evidently", "pandas", "numpy", "pydantic"}
    assert not heavy & loaded_by("import prevops._cli; prevops._cli.main(['--help'])")


def test_estimate_loads_neither_mlflow_nor_pandas_nor_the_optimisers(flagged_23_of_150):
    arguments = ["estimate", flagged_23_of_150, "--score", "p", *RATES]
    loaded = loaded_by(f"import prevops._cli; sys.exit(prevops._cli.main({arguments}))")
    assert not {"mlflow", "pandas", "scipy.optimize"} & loaded


def test_a_run_with_nothing_new_loads_neither_evidently_nor_matplotlib(site):
    site.step(NORMAL)
    site.configure(report={})
    loaded = loaded_by(f"import prevops; prevops.run({str(site.config)!r})")
    assert not {"evidently", "matplotlib", "prefect"} & loaded


def test_estimate_gives_the_published_answer(flagged_23_of_150, capsys):
    arguments = ["estimate", flagged_23_of_150, "--score", "p", *RATES, "--json"]
    assert main(arguments) == 0
    row = json.loads(capsys.readouterr().out)
    assert (round(row["prevalence"], 3), row["rows"], row["method"]) == (0.051, 150, "rogan-gladen")
    assert any("--threshold" in warning for warning in row["warnings"])
    assert main([*arguments, "--threshold", "0.5"]) == 0
    assert json.loads(capsys.readouterr().out)["apparent"] == 30 / 150


def test_estimate_takes_a_model(site, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", site.uri)
    site.write(0, rows=50_000)
    assert (
        main(["estimate", str(site.path(0)), "--score", "score", "--model", "models:/fraud/1"]) == 0
    )
    out = capsys.readouterr().out
    assert float(out.split()[1]) == pytest.approx(NORMAL, abs=0.003) and "efficient" in out


def test_estimate_names_flags_not_config_keys(tmp_path, capsys):
    pd.DataFrame({"p": np.linspace(-4, 4, 99)}).to_csv(tmp_path / "a.csv")
    assert main(["estimate", str(tmp_path / "a.csv"), "--score", "p", *RATES]) == 1
    assert "--scale" in (error := capsys.readouterr().err) and "source." not in error


@pytest.mark.parametrize(
    "flags", [[], ["--recall", "96", "--specificity", "0.9"], [*RATES, "--model", "runs:/a"]]
)
def test_bad_usage_exits_with_2(flagged_23_of_150, flags, capsys):
    assert main(["estimate", flagged_23_of_150, "--score", "p", *flags]) == 2
    assert capsys.readouterr().err.startswith("prevops: ")


def test_run_prints_only_data_to_standard_output_and_exits_as_documented(site, capsys):
    def run(*flags):
        code = main(["run", str(site.config), "--json", *flags])
        return code, [row["status"] for row in json.loads(capsys.readouterr().out)]

    site.arrive(NORMAL)
    assert run("--fail-on-drift") == (0, ["stable"])
    site.arrive(HIGH)
    assert run("--fail-on-drift") == (3, ["drifted"])
    assert run("--fail-on-drift") == (0, [])
    site.arrive(scored(NORMAL).assign(score=7.0), HIGH)
    assert run() == (1, ["invalid", "drifted"])
    assert main(["history", str(site.config), "--json", "--last", "3"]) == 0
    assert [row["batch"] for row in json.loads(capsys.readouterr().out)] == list(
        map(day, (1, 2, 3))
    )
    assert main(["history", str(site.config)]) == 0
    told = capsys.readouterr().out
    assert f"open since {day(1)}" in told and "ALERT" in told and "Invalid batches (1)" in told
    assert main(["run", str(site.folder / "missing.yaml")]) == 2


def test_a_dry_run_shows_what_would_alert_and_changes_nothing(site, slack, capsys):
    site.configure(rescaled={"path": "rescaled/{batch}.parquet"})
    site.arrive(NORMAL, HIGH, HIGH, NORMAL)
    assert main(["run", str(site.config), "--dry-run"]) == 0
    would = capsys.readouterr().out.partition("Would have alerted:")[2]
    assert [line.split(":")[0].strip() for line in would.strip().splitlines()] == [day(1), day(3)]
    assert site.history().empty and site.experiment is None
    assert not slack.messages and not (site.folder / "rescaled").exists()


def test_a_backfill_that_ends_on_a_day_takes_all_its_hours(site, capsys):
    for hour in ("2026-03-01T23", "2026-03-02T00", "2026-03-02T23", "2026-03-03T00"):
        scored(NORMAL).to_parquet(site.folder / "scored" / f"{hour}.parquet")
    backfill = ["backfill", str(site.config)]
    assert main([*backfill, "--start", "2026-03-02", "--end", "2026-03-02"]) == 0
    assert list(site.history()["batch"]) == ["2026-03-02T00", "2026-03-02T23"]
    assert main([*backfill, "--start", "2026-03-03", "--end", "2026-03-02"]) == 2
    assert main([*backfill, "--start", "yesterday"]) == 2


@pytest.mark.parametrize("flags", [["--until", "2001-01-01"], ["--until", "soon"], ["--for", "3"]])
def test_a_mute_needs_an_end_in_the_future(site, flags):
    site.step(NORMAL)
    assert main(["mute", str(site.config), *flags]) == 2
