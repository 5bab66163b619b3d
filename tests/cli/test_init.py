import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import prevops
from prevops._cli import main
from prevops._cli.init.sample import propose_columns, propose_path
from prevops._config import load_config
from tests.sites import register, scored

P = np.array([0.1, 0.2, 0.05, 0.9])
FLAG = [0, 0, 0, 1]
WORDS = ["legit", "legit", "legit", "fraud"]


@pytest.fixture
def init(site, monkeypatch):
    monkeypatch.chdir(site.folder)

    def run(*options, model="models:/fraud@champion", sample="scored/2026-03-01.parquet"):
        usual = ["--output", "new.yaml", "--name", uuid.uuid4().hex, "--tracking-uri", site.uri]
        return main(["init", model, sample, *usual, *options])

    return run


def test_what_it_writes_runs_from_anywhere(site, init, monkeypatch):
    name = 'p: "fraud" #1 é'
    for day in range(2):
        site.write(day, scored(0.1, seed=day).rename(columns={"score": name}))
    assert init("--output", "config/new.yaml") == 0

    config = site.folder / "config/new.yaml"
    assert '"../scored/{batch}.parquet"' in config.read_text(encoding="utf-8")
    assert "TODO" not in config.read_text(encoding="utf-8")
    with config.open("a") as file:
        file.write("report: {keep: 0}\n")
    monkeypatch.chdir("/")
    recorded = prevops.run(config)
    assert list(recorded["batch"]) == ["2026-03-01", "2026-03-02"]
    assert list(recorded["prevalence"]) == pytest.approx([0.1, 0.1], abs=0.02)


def test_its_optional_lines_are_valid(site, init):
    site.arrive(0.1)
    init()
    config = site.folder / "new.yaml"
    head, _, options = config.read_text().partition("lists every key.")
    config.write_text(head + options.replace("\n# ", "\n"))
    assert load_config(config).drift.limits == (0.01, 0.1)


def test_it_never_overwrites(site, init, capsys):
    site.arrive(0.1)
    before = site.config.read_bytes()
    assert init("--output", str(site.config)) == 2
    assert "overwrites nothing" in capsys.readouterr().err
    assert site.config.read_bytes() == before


def test_mistakes_write_nothing(site, init, capsys):
    site.arrive(0.1)
    (site.folder / "empty.csv").write_text("id,score\n")
    assert init(model="models:/fraud@typo") == init(sample="typo.csv") == 2
    assert init("--tracking-uri", "sqlite:///typo.db") == 2
    assert init(sample="empty.csv") == 1
    assert "there are no rows" in capsys.readouterr().err
    assert not [*site.folder.glob("new.yaml"), *site.folder.glob("typo*")]


@pytest.mark.parametrize(
    ("metrics", "said"),
    [
        ({"recall": 0.9, "specificity": 0.9}, ["model.base_rate", "model.threshold"]),
        (
            {"val_tpr": 0.9, "val_fpr": 0.1, "test_tpr": 0.8, "test_fpr": 0.1},
            ["metrics: {recall: val_tpr, fpr: val_fpr}"],
        ),
    ],
)
def test_it_says_what_it_could_not_work_out(site, init, capsys, metrics, said):
    site.arrive(0.1)
    register(site.uri, name := uuid.uuid4().hex, metrics=metrics)
    assert init(model=f"models:/{name}@champion") == 0
    printed, text = capsys.readouterr().out, (site.folder / "new.yaml").read_text()
    assert all(words in printed and words in text for words in said)
    assert load_config(site.folder / "new.yaml").source.score == "score"


@pytest.mark.parametrize(
    ("files", "pattern"),
    [
        (["out/2026-03-01.csv.gz"], "out/{batch}.csv.gz"),
        (["out/scores_v2_20260301_final.csv"], "out/scores_v2_{batch}_final.csv"),
        (["out/2026-03-01T0600.csv"], "out/{batch}.csv"),
        (["out/2026-W09.csv"], "out/{batch}.csv"),
        (["dt=2026-03-01/part-00000-ab12.snappy.parquet"], "dt={batch}"),
        (["dt=2026-03-01/country=DE/part-0.parquet"], "dt={batch}"),
        (["2026-03-01/scores.csv"], "{batch}/scores.csv"),
        (["2026-03-01/scores_2026-03-01.csv"], "{batch}/scores_{batch}.csv"),
        (["2026/03/01/scores.csv"], "{year}/{month}/{day}/scores.csv"),
        (["2026/03/01.csv"], "{year}/{month}/{day}.csv"),
        (["year=2026/month=3/day=1/part-0.csv"], "year={year}/month={month}/day={day}"),
    ],
)
def test_path_patterns(tmp_path, files, pattern):
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text("score\n0.1\n")
    proposal = propose_path(f"{tmp_path}/{files[0]}")
    assert (proposal.keys, proposal.doubts) == ({"path": f"{tmp_path}/{pattern}"}, [])


def test_a_path_with_no_date(tmp_path):
    proposal = propose_path(f"{tmp_path}/scores.csv")
    assert proposal.keys == {"path": f"{tmp_path}/{{batch}}.csv"}
    assert "source.batch" in proposal.doubts[0]


@pytest.mark.parametrize(
    ("columns", "score", "sure"),
    [
        ({"ratio": P, "fraudScore": P, "label": FLAG, "rescaled_score": P}, "fraudScore", True),
        ({"score": [*map(str, np.tile(P, 10)), "12.5"]}, "score", True),
        ({"predict": FLAG, "p0": 1 - P, "p1": P}, "p1", True),
        ({"0": P, "1": 1 - P}, "1", True),
        ({".pred_no": 1 - P, ".pred_yes": P}, ".pred_yes", True),
        ({"prob_fraud": P, "prob_legit": 1 - P}, "prob_fraud", False),
        ({"prob_0": 1 - P}, "prob_0", False),
        ({"id": [1, 2, 3, 4], "fraud": P}, "fraud", False),
        ({"margin": [-2.0, 1.5, 3, -4]}, "margin", False),
        ({"prediction": WORDS}, "prediction", False),
        ({"probability": [[0.9, 0.1]] * 4}, "probability", False),
        ({"id": [1, 2, 3, 4], "note": [None] * 4}, "YOUR_SCORE_COLUMN", False),
    ],
)
def test_score_columns(columns, score, sure):
    proposal = propose_columns(pa.Table.from_pandas(pd.DataFrame(columns)), None)
    assert (proposal.keys, not proposal.doubts) == ({"score": score}, sure)


def test_the_positive_class_picks_its_column():
    proposal = propose_columns(pa.table({"prob_legit": 1 - P, "prob_fraud": P}), "legit")
    assert (proposal.keys, proposal.doubts) == ({"score": "prob_legit"}, [])
