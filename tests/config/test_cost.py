"""A small config must not cost much, however it is written."""

import subprocess
import sys

import pytest

from prevops._config import load_config

START = "name: a\nmodel: {uri: 'models:/a/1'}\n"
SOURCE = "source: {path: '{batch}.csv', score: s}\n"
CAPPED = """
import resource, sys
from datetime import UTC, datetime
from prevops._sources import find_batches
from prevops._config.load import load_config
from prevops._base.errors import ConfigError

resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in sys.argv[1:]:
    try:
        print(find_batches(load_config(path).source, datetime.now(UTC)).ready)
    except ConfigError as error:
        print(repr(error))
"""


def nested(level):
    inner = "&a0 [x]" if level == 0 else f"&a{level} [{nested(level - 1)}"
    return inner + (f", *a{level - 1}" * 9 + "]" if level else "")


def with_path(path):
    return f"source: {{path: '{path}', score: s}}\n"


CHAIN = ", ".join(f"&a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(12))
MERGES = ", ".join(f"&a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}" for n in range(12))
COSTLY = {
    SOURCE + f"alerts: {{remind_every: {nested(7)}}}": "aliases",
    SOURCE + f"alerts: {{remind_every: [&a0 x, {CHAIN}]}}": "aliases",
    SOURCE + f"alerts: {{remind_every: [&a0 {{x: y}}, {MERGES}]}}": "aliases",
    SOURCE + f"segments: [&a {'x' * 1500}, {'*a, ' * 20_000}]": "aliases",
    SOURCE + "segments: &a [*a]": "aliases",
    SOURCE + "segments: " + "[" * 50_000: "10 levels",
    SOURCE + "".join(f"k{n}: v\n" for n in range(2_000)): "not a setting",
    with_path("://:" * 20_000): "2,000 characters",
    with_path("**/" * 30 + "{batch}.csv"): "simpler",
    with_path("*/" * 900 + "{batch}.csv"): "simpler",
    with_path("*a" * 30 + "{batch}b"): "simpler",
    with_path("*" * 300 + "{batch}b"): "()",
    with_path("{batch}/" + "*a" * 30 + "b"): "()",
}


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_costly_configs_end_at_once(tmp_path):
    (tmp_path / ("a" * 200)).mkdir()
    (tmp_path / ("a" * 200) / ("a" * 200)).touch()
    paths = [tmp_path / f"{number}.yaml" for number in range(len(COSTLY))]
    for path, text in zip(paths, COSTLY, strict=True):
        path.write_text(START + text)
    command = [sys.executable, "-c", CAPPED, *paths]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    for line, expected in zip(lines, COSTLY.values(), strict=True):
        assert expected in line and len(line) < 10_000


def test_ordinary_anchors_work(tmp_path):
    path = tmp_path / "prevops.yaml"
    path.write_text(START + SOURCE + "segments: &both [a, b]\nreport: {features: *both}\n")
    assert load_config(path).report.features == ("a", "b")
