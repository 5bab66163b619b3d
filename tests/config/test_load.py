import json
from datetime import timedelta
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from prevops._base import ConfigError
from prevops._cli import main
from prevops._config import load_config

ROOT = Path(__file__).parents[2]
CLEAN = """\
name: café
model:
  uri: models:/fraud@champion
source:
  path: scored/{batch}.parquet
  score: score
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "prevops.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "prevops.yaml")

    return load


def test_paths_start_at_the_file(load, tmp_path, monkeypatch):
    config = load(CLEAN)
    assert config.source.path == f"{tmp_path}/scored/{{batch}}.parquet"
    assert config.mlflow.tracking_uri == f"sqlite:///{tmp_path}/mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:9")
    assert load(CLEAN).mlflow.tracking_uri == "http://127.0.0.1:9"
    named = load(CLEAN + "mlflow: {tracking_uri: 'sqlite:///a/b.db'}")
    assert named.mlflow.tracking_uri == f"sqlite:///{tmp_path}/a/b.db"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_config_as_editors_save_it(load, encoding):
    assert load(CLEAN.replace("\n", "\r\n"), encoding) == load(CLEAN)


def test_a_config_pasted_from_a_web_page(load):
    assert load(CLEAN.replace(" ", "\N{NO-BREAK SPACE}")) == load(CLEAN)


def test_text_stays_as_it_was_typed(load):
    config = load(CLEAN + "segments: [NO, 007, 1.10, 2026-03-01, true]\nalerts: {remind_every: 6h}")
    assert config.segments == ("NO", "007", "1.10", "2026-03-01", "true")
    assert config.alerts.remind_every == timedelta(hours=6)


def test_an_empty_section_means_its_defaults(load):
    assert load(CLEAN + "drift:\nslack: null\nsegments:\n") == load(CLEAN)


@pytest.mark.parametrize(
    ("added", "said"),
    [
        ("drfit: {min_change: 0.1}", "drfit is not a setting. Did you mean drift?"),
        ("drift: {min_chnage: 0.1}", "drift.min_chnage is not a setting. Did you mean min_change?"),
        ("drift: {min_change: lots}", "drift.min_change is 'lots'"),
        ("drift: {limits: [0.2, 0.1]}", "limits"),
        ("drift: 0.2", "drift takes indented keys"),
        ("name: twice", "line 7: found duplicate key"),
        ("segments:\n\t- country", "line 8"),
        ("segments: [a, a]", "twice"),
        ("rescaled: {path: out.parquet}", "{batch}"),
        ("alerts: {remind_every: 3}", "a number and a unit"),
        ("slack: {token_env: BOT}", "needs a channel"),
        ("timezone: Mars/Olympus", "no time zone"),
        ("#" * 100_000, "100,000 bytes"),
        ("segments: " + "[" * 5000, "prevops.yaml"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named(load, added, said):
    with pytest.raises(ConfigError) as raised:
        load(CLEAN + added)
    assert said in str(raised.value)


@pytest.mark.parametrize(
    "added",
    [
        "slack: {webhook_env: 'https://hooks.slack.com/services/T/B/s3cret'}",
        "slack: {webhook: 'https://chat.example/s3cret'}",
        "slack: https://chat.example/s3cret",
        "slack: {token_env: xoxb-s3cret, channel: a}",
        "slack: {webhook_env: A, webhook_env: 'https://chat.example/s3cret'}",
        "slack: {webhook_env: 'https://chat.example/s3cret}",
        "mlflow: {tracking_uri: 'postgresql://me:s3cret@db/mlflow'}",
        "mlflow: {tracking_uri: 'postgresql://db/mlflow?password=s3cret'}",
    ],
)
def test_a_secret_in_the_config_is_refused_and_not_repeated(load, added):
    with pytest.raises(ConfigError) as raised:
        load(CLEAN + added)
    assert "s3cret" not in str(raised.value)


def test_the_published_schema_is_current_and_takes_the_example(capsys):
    assert main(["schema"]) == 0
    schema = json.loads(capsys.readouterr().out)
    assert schema == json.loads((ROOT / "docs/prevops.schema.json").read_text())
    example = YAML(typ="safe").load(ROOT / "deploy/prevops.yaml")
    jsonschema.validate(example | {"segments": "country"}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(example | {"drfit": {}}, schema)
    assert load_config(ROOT / "deploy/prevops.yaml").name == "card-fraud"
