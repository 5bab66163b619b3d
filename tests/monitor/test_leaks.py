"""No cell of a row, beyond the configured columns, reaches any output."""

import json
import logging
import traceback
from pathlib import Path

import pytest

from prevops._base import InvalidBatch
from prevops._cli import main
from prevops._store.formats import joined_pieces
from tests.planted import BAD_BATCHES, CARD, MAIL, NAME, leaked
from tests.sites import NORMAL, day, scored
from tests.sources.samples import save, scan


def with_causes(error):
    """All that an error tracker would collect, which includes suppressed causes."""
    while error:
        yield "".join(traceback.format_exception(error)) + repr(error)
        error = error.__cause__ or error.__context__


def all_in_mlflow(site):
    for run in site.client.search_runs([site.experiment.experiment_id]):
        fields, tags = run.to_dictionary(), run.data.tags
        fields["data"]["tags"] = {k: v for k, v in tags.items() if not k[-3:].isdigit()}
        yield json.dumps(fields, default=str)
        yield from (joined_pieces(k[:-4], tags).decode() for k in tags if k.endswith(".000"))
        for path in Path(run.info.artifact_uri.removeprefix("file://")).rglob("*"):
            yield (
                path.read_text(errors="replace") if path.is_file() and path.suffix != ".png" else ""
            )


@pytest.mark.parametrize("name", BAD_BATCHES)
def test_an_error_names_the_file_and_no_cell(tmp_path, name):
    with pytest.raises(InvalidBatch, match="batch-1") as caught:
        scan(save(tmp_path / "batch-1", BAD_BATCHES[name]))
    assert leaked("\n".join(with_causes(caught.value))) == []


def test_no_cell_reaches_slack_the_log_the_terminal_or_mlflow(site, slack, caplog, capsys):
    caplog.set_level(logging.DEBUG, "prevops")
    site.configure(source={"path": "scored/{batch}.csv", "score": "score"})
    names = ["stray comma", "no header", "cut JSON", "shifted number"]
    for number, name in enumerate(names):
        save(site.folder / f"scored/{day(number)}.csv", BAD_BATCHES[name])
    with pytest.raises(InvalidBatch) as caught:
        site.run()
    result = site.history()
    assert result["status"].tolist() == ["invalid"] * len(names)
    for command in ("check", "history"):
        main([command, str(site.config)])

    outputs = {
        "result": result.to_csv(),
        "Slack": json.dumps(slack.messages),
        "log": caplog.text,
        "terminal": "".join(capsys.readouterr()),
        "MLflow": "\n".join(all_in_mlflow(site)),
    }
    for name, text in outputs.items():
        assert day(3) in text, name
        assert leaked(text) == [], name
    assert leaked("\n".join(with_causes(caught.value))) == []
    assert "line 5: the row has 5 cells where the header has 4" in outputs["MLflow"]


@pytest.mark.parametrize("line", [f"{MAIL},1", f"{CARD},{NAME}", f"{CARD},1\n{CARD},0"])
def test_no_id_or_label_from_a_label_file_leaves(site, slack, caplog, line):
    site.configure(labels={"path": "labels/{batch}.csv", "id": "id"})
    site.write(0, scored(NORMAL, 200).assign(id=[CARD, *map(str, range(199))]))
    save(site.folder / f"labels/{day(0)}.csv", f"id,label\n{line}\n")
    text = "\n".join(
        [site.run().to_csv(), json.dumps(slack.messages), caplog.text, *all_in_mlflow(site)]
    )
    assert "line 2" in text
    assert leaked(text) == []


def test_a_stray_cell_in_the_version_column_is_not_quoted(site, slack, caplog):
    site.configure(source=site.settings["source"] | {"model_version": "version"})
    site.write(0, scored(0.05).assign(version=["1"] * 1999 + [MAIL]))
    with pytest.raises(InvalidBatch, match="names no model version") as raised:
        site.run()
    assert not leaked(f"{raised.value} {slack.messages} {caplog.text}")
