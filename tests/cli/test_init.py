import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import prevops
from prevops._cli import main
from prevops._cli.init_columns import propose_columns
from prevops._cli.init_path import propose_path
from prevops._config.load import load_config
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
        (["out/1 March 2026.csv"], "out/{batch}.csv"),
        (["dt=2026-03-01/part-00000-ab12.snappy.parquet"], "dt={batch}"),
        (["dt=2026-03-01/country=DE/part-0.parquet"], "dt={batch}"),
        (["2026-03-01/scores.csv"], "{batch}/scores.csv"),
        (["2026-03-01/scores_2026-03-01.csv"], "{batch}/scores_{batch}.csv"),
        (["2026/03/01/scores.csv"], "{year}/{month}/{day}/scores.csv"),
        (["2026/03/01.csv"], "{year}/{month}/{day}.csv"),
        (["2026/03/2026-03-01.csv", "2026/03/2026-03-02.csv"], "*/*/{batch}.csv"),
        (["year=2026/month=3/day=1/part-0.csv"], "year={year}/month={month}/day={day}"),
        (["out/run_007.csv"], "out/run_{batch}.csv"),
        (["run_7/part-0.csv"], "run_{batch}"),
        (["2026-01-05-pilot/b1.csv", "2026-01-05-pilot/b2.csv"], "2026-01-05-pilot/b{batch}.csv"),
    ],
)
def test_path_patterns(tmp_path, files, pattern):
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text("score\n0.1\n")
    proposal = propose_path(f"{tmp_path}/{files[0]}", pa.table({}))
    assert (proposal.keys, proposal.doubts) == ({"path": f"{tmp_path}/{pattern}"}, [])


def test_the_order_of_day_and_month_is_never_guessed(tmp_path):
    (sample := tmp_path / "01-03-2026.csv").touch()
    proposal = propose_path(str(sample), pa.table({}))
    assert "date_format" not in proposal.keys
    assert "source.date_format" in proposal.doubts[0]
    (tmp_path / "28-02-2026.csv").touch()
    assert propose_path(str(sample), pa.table({})).keys["date_format"] == "%d-%m-%Y"


def test_a_path_with_no_date(tmp_path):
    sample = f"{tmp_path}/scores.csv"
    by_column = propose_path(sample, pa.table({"id": ["a"], "scored_at": ["2026-03-01 08:00"]}))
    assert by_column.keys == {"path": sample, "batch": "scored_at"}
    by_file = propose_path(sample, pa.table({"id": ["a"]}))
    assert (by_file.keys, len(by_file.doubts)) == ({"path": f"{tmp_path}/{{batch}}.csv"}, 1)


@pytest.mark.parametrize(
    ("columns", "keys", "sure"),
    [
        (
            {"ratio": P, "fraudScore": P, "label": FLAG, "rescaled_score": P},
            {"score": "fraudScore"},
            1,
        ),
        ({"score": [*map(str, np.tile(P, 10)), "12.5"]}, {"score": "score"}, 1),
        ({"predict": FLAG, "p0": 1 - P, "p1": P}, {"score": "p1"}, 1),
        ({"0": P, "1": 1 - P}, {"score": "1"}, 1),
        ({".pred_no": 1 - P, ".pred_yes": P}, {"score": ".pred_yes"}, 1),
        ({"prob_legit": 1 - P, "prob_fraud": P}, {"score": "prob_fraud"}, 0),
        ({"prob_0": 1 - P}, {"score": "prob_0", "scale": "complement"}, 0),
        ({"id": [1, 2, 3, 4], "fraud": P}, {"score": "fraud"}, 0),
        ({"margin": [-2.0, 1.5, 3, -4]}, {"score": "margin", "scale": "logit"}, 0),
        ({"risk": P * 100}, {"score": "risk", "scale": "percent"}, 0),
        ({"prediction": FLAG, "ratio": P}, {"prediction": "prediction"}, 1),
        ({"prediction": WORDS}, {"prediction": "prediction", "positive": "fraud"}, 0),
        (
            {"prediction_label": FLAG, "prediction_score": np.maximum(P, 1 - P)},
            {"score": "prediction_score", "scale": "confidence", "prediction": "prediction_label"},
            1,
        ),
        ({"probability": [[0.9, 0.1]] * 4}, {"score": "probability", "positive": "1"}, 0),
        ({"0.25": P}, {"columns": ["score"], "score": "score"}, 1),
        ({"id": [1, 2, 3, 4], "note": [None] * 4}, {"score": "YOUR_SCORE_COLUMN"}, 0),
    ],
)
def test_score_columns(columns, keys, sure):
    proposal = propose_columns(pa.Table.from_pandas(pd.DataFrame(columns)), None)
    assert (proposal.keys, not proposal.doubts) == (keys, sure)


def test_the_positive_class_picks_its_column():
    proposal = propose_columns(pa.table({"prob_legit": 1 - P, "prob_fraud": P}), "legit")
    assert (proposal.keys, proposal.doubts) == ({"score": "prob_legit"}, [])
