"""A folder of monitors that share their settings."""

import json

import pytest

from prevops._cli import main
from prevops._config import load_config
from tests.sites import HIGH, NORMAL, day, scored, settled


@pytest.fixture
def folder(site):
    shared = {key: value for key, value in site.settings.items() if key != "name"}
    (site.folder / "defaults.yaml").write_text(json.dumps(shared))
    (folder := site.folder / "monitors").mkdir()
    for name, rate in {"calm": NORMAL, "high <b>": HIGH, "lost": NORMAL}.items():
        (folder / name).mkdir()
        scored(rate).to_parquet(path := folder / name / f"{day(0)}.parquet"), settled(path)
        own = {
            "extends": "../defaults.yaml",
            "name": f"{name} {site.settings['name']}",
            "source": {"path": f"{name}/{{batch}}.parquet"},
        }
        own |= {"model": {"uri": "models:/nothing/1"}} if name == "lost" else {}
        (folder / f"{name}.yaml").write_text(json.dumps(own))
    return folder


def test_one_failure_stops_no_other_and_status_shows_the_worst_first(folder, capsys):
    (folder / "broken.yaml").write_text("name: [")
    assert main(["run", str(folder), "--json"]) == 2
    assert [row["monitor"][:4] for row in json.loads(capsys.readouterr().out)] == ["calm", "high"]
    assert main(["status", str(folder), "--json", "--html", str(folder / "status.html")]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert [(row["name"][:4], row["status"]) for row in rows] == [
        ("brok", "failing"),
        ("lost", "failing"),
        ("high", "drifted"),
        ("calm", "stable"),
    ]
    assert "models:/nothing/1" in rows[1]["last_failure"] and rows[2]["alerts"] == [
        f"drift since {day(0)}"
    ]
    page = (folder / "status.html").read_text()
    assert page.count("<svg") == 2 and "<b>" not in page and "src=" not in page
    assert (
        main(["check", str(folder)]) == 2 and capsys.readouterr().out.count("Nothing failed") == 2
    )


def test_two_with_one_name_are_refused(folder, capsys):
    (folder / "twin.yaml").write_text((folder / "calm.yaml").read_text())
    assert main(["run", str(folder), "--json"]) == 2
    said = capsys.readouterr()
    assert said.err.count("another config is named") == 2
    assert [row["monitor"][:4] for row in json.loads(said.out)] == ["high"]


def test_inherited_paths_start_at_their_own_file_and_null_removes(site, folder):
    (folder / "own.yaml").write_text(
        "extends: ../defaults.yaml\nname: own\nslack:\nsource: {score: p}"
    )
    config = load_config(folder / "own.yaml")
    assert (config.source.path, config.source.score) == (
        f"{site.folder}/scored/{{batch}}.parquet",
        "p",
    )
    assert config.slack is None


def test_a_circle_of_files_is_refused(folder, capsys):
    (folder / "a.yaml").write_text("extends: a.yaml")
    assert main(["run", str(folder / "a.yaml")]) == 2 and "circle" in capsys.readouterr().err


def test_a_monitor_that_another_extends_still_runs(folder, capsys):
    (folder / "child.yaml").write_text(f"extends: calm.yaml\nname: child {folder.parent.name}")
    main(["run", str(folder), "--json"])
    names = [row["monitor"][:4] for row in json.loads(capsys.readouterr().out)]
    assert names == ["calm", "chil", "high"]


@pytest.mark.parametrize("fault", ["a misspelt key", "a stray copy"])
def test_a_fault_in_the_config_of_a_running_monitor_is_announced(site, slack, fault):
    (folder := site.folder / "monitors").mkdir()
    (config := folder / "a.yaml").write_text(sound := "extends: ../prevops.yaml\n")
    site.arrive(NORMAL)
    assert main(["run", str(folder)]) == 0
    faulty = config if fault == "a misspelt key" else folder / "a copy.yaml"
    faulty.write_text(sound + "segmnts: [country]" * (faulty == config))
    assert main(["run", str(folder), "--dry-run"]) == 2 and not slack.messages
    assert main(["run", str(folder)]) == main(["run", str(folder)]) == 2
    faulty.unlink(), config.write_text(sound)
    assert main(["run", str(folder)]) == 0
    failing, working = (message["text"] for message in slack.messages)
    assert "is failing" in failing and "again" in working


def test_a_fault_in_a_new_config_is_not_announced(site, slack):
    site.configure(segmnts=["country"])
    assert main(["run", str(site.config)]) == 2 and not slack.messages
