"""Run a peer in an environment of its own, so that its pins never meet those of prevops."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import CACHE


def run_in_peer(name: str, requirements: Sequence[str], script: Path, *arguments: object) -> None:
    """Run a script that imports neither prevops nor benchmarks. Hand data over in files."""
    # -P: or the script's neighbours, such as coverage.py, would shadow the peer's packages.
    command = [peer_python(name, requirements), "-P", script, *arguments]
    subprocess.run([str(part) for part in command], check=True, stdout=sys.stderr)


def peer_python(name: str, requirements: Sequence[str]) -> Path:
    """The peer's interpreter. Its environment is made once for each set of requirements."""
    home = CACHE / f"venv-{name}"
    python, installed = home / "bin" / "python", home / "requirements.txt"
    wanted = "\n".join(requirements)
    if installed.exists() and installed.read_text() == wanted:
        return python
    if uv := shutil.which("uv"):
        steps = [
            [uv, "venv", "--quiet", "--clear", "--python", sys.executable, str(home)],
            [uv, "pip", "install", "--quiet", "--python", str(python), *requirements],
        ]
    else:
        steps = [
            [sys.executable, "-m", "venv", "--clear", str(home)],
            [str(python), "-m", "pip", "install", "--quiet", *requirements],
        ]
    for step in steps:
        subprocess.run(step, check=True, stdout=sys.stderr)
    installed.write_text(wanted)
    return python
