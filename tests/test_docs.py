"""The manual's examples work, and its links lead somewhere."""

import doctest
import os
import re
import runpy
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import prevops
from prevops._cli.arguments import parser
from prevops._config import load_config
from tests.faults.victims import race
from tests.slack import words_of

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
LEAST = {
    "name": "a",
    "model": {"uri": "models:/a/1"},
    "source": {"path": "scored/{batch}.csv", "score": "score"},
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run_in(folder, script):
    os.chdir(folder)
    runpy.run_path(str(script), run_name="__main__")


@pages_with("python")
def test_python_examples_run(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")))
    assert race((run_in, (tmp_path, tmp_path / "example.py"))) == [0]


def test_the_tutorial_does_what_it_says(tmp_path, slack):
    """Its files are written and its commands run. Its output must match, but for the figures."""
    tutorial = (ROOT / "docs/tutorial.md").read_text()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment, said = os.environ | {"PATH": path, "COLUMNS": "160"}, ""
    for kind, name, text in re.findall(
        r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', tutorial, re.S | re.M
    ):
        if name:
            (tmp_path / name).write_text(text)
        elif kind == "sh":
            said = subprocess.check_output(
                ["bash", "-ec", text], cwd=tmp_path, env=environment, text=True
            )
            said += "\n".join(map(words_of, slack.messages))
        else:
            assert [line for line in text.splitlines() if _form(line) not in _form(said)] == []
    assert any("adjusted prevalence up from" in text for text in slack.texts)
    found = prevops.history(tmp_path / "prevops.yaml")
    assert found["first_prevalence"][:14].mean() == pytest.approx(0.03, abs=0.004)
    assert found["prevalence"][:14].mean() == pytest.approx(0.04, abs=0.002)
    assert set(found["method"][18:]) == {"corrected"}
    assert found["prevalence"][18:].mean() == pytest.approx(0.04, abs=0.003)
    assert "error rates have moved" in slack.texts[1] and "recovered" in slack.texts[2]


def _form(text):
    return re.sub(r"[\d\s:.]", "", text)


def test_the_reference_is_what_the_schema_and_the_parser_give():
    for name, text in runpy.run_path(str(ROOT / "docs/reference/generate.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run `make reference`"


@pages_with("yaml")
def test_configs_load(page, tmp_path):
    yaml = YAML(typ="base")
    for block in blocks(page, "yaml"):
        given = yaml.load(block)
        given.pop("extends", None)
        source = given.get("source", {})
        if not {"path", "table", "delta"} & set(source):
            source = {"path": LEAST["source"]["path"]} | source
        if not {"score", "prediction"} & set(source):
            source |= {"score": "score"}
        YAML().dump(LEAST | given | {"source": source}, tmp_path / "prevops.yaml")
        assert load_config(tmp_path / "prevops.yaml").name


@pages_with("sh")
def test_commands_parse(page):
    for line in re.findall(r"^prevops (.*)", "".join(blocks(page, "sh")), re.MULTILINE):
        assert parser().parse_args(shlex.split(line, comments=True)).command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_config_key_is_in_the_manual():
    surface = (ROOT / "tests/formats/surface.txt").read_text()
    manual = "".join(page.read_text() for page in PAGES)
    names = re.findall(r"^(?:config|column|metric) (?:\w+\.)?(?!by_)(\w+)", surface, re.MULTILINE)
    assert [name for name in names if not re.search(rf"[`.]{name}[`:.]", manual)] == []


@pytest.mark.parametrize("module", ["estimate", "rescale", "track", "Validation"])
def test_docstring_examples_hold(module):
    outcome = doctest.testmod(import_module(getattr(prevops, module).__module__))
    assert outcome.attempted and not outcome.failed
