"""What can be checked of deploy/compose.yaml without a Docker engine."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

TEXT = (Path(__file__).parents[2] / "deploy/compose.yaml").read_text()
SERVICES = YAML(typ="safe").load(TEXT)["services"]


def test_following_the_instructions_twice_keeps_the_password(tmp_path):
    (command,) = (line.lstrip("# ") for line in TEXT.splitlines() if "POSTGRES_PASSWORD=" in line)
    (tmp_path / "deploy").mkdir()
    written = []
    for _ in range(2):
        subprocess.run(command, shell=True, check=True, cwd=tmp_path)
        written.append((tmp_path / "deploy/.env").read_text())
    assert written[0] == written[1] and written[0].strip().partition("=")[2].isalnum()


def test_mlflow_migrates_its_database_before_it_serves(tmp_path):
    shell, option, script = shlex.split(SERVICES["mlflow"]["command"].replace("$$", "$"))
    migrate, serve = script.split(" && ")
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": f"sqlite:///{tmp_path}/mlflow.db",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    subprocess.run([shell, option, migrate], check=True, env=environment)
    assert (tmp_path / "mlflow.db").stat().st_size and serve.startswith("exec mlflow server")


def test_the_config_is_mounted_by_its_folder():
    targets = [volume.split(":")[-2] for volume in SERVICES["worker"]["volumes"]]
    assert os.path.dirname(SERVICES["deploy"]["environment"]["PREVOPS_CONFIG"]) in targets
