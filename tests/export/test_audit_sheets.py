"""Sheets going out and labels coming back, as files."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from prevops._base import ConfigError, PrevopsError
from prevops._config import Config
from prevops._labels import Audit
from prevops._models import ResolvedModel
from prevops._monitor import draw_audit, label_etags, monitor_on
from prevops._monitor.loop import Steps, directly, record_batches
from prevops._sources import find_batches
from prevops._store import MemoryStore
from tests.labels.batches import VALIDATION, audit_rows, labels_of, scored

NAME = "2024-03-01"
AWKWARD = [
    "007",
    "7",
    "1e5",
    "12345678901234567890",
    "=1+1",
    "-5",
    "@a",
    "NA",
    "東京",
    "a,b",
    "#N/A",
]


def measure_audit(config, batch, validation):
    model = ResolvedModel(uri="any", validation=validation)
    vouched = config.source.model_copy(update={"scale": config.source.score and "probability"})
    monitor = monitor_on(
        config.model_copy(update={"source": vouched}), MemoryStore(), lambda *_: model
    )
    record_batches(monitor, Steps(config, directly))
    audit = monitor.store.latest().audit or Audit()
    return replace(audit, estimate=audit.estimate and replace(audit.estimate, fits=None))


class Desk:
    """One batch on disk, whose true labels are known."""

    def __init__(self, folder, ids=None, *, ending="csv", source=None, **labels):
        ids = [f"{number:05}" for number in range(600)] if ids is None else ids
        scores, truth = scored(np.random.default_rng(0), len(ids), 0.25)
        self.rows = pd.DataFrame({"id": ids, "score": scores, "note": "=cmd()", "truth": truth})
        self.file, self.sheet = folder / f"{NAME}.parquet", folder / f"labels/{NAME}.{ending}"
        self.config = Config(
            name="audited",
            model={"uri": "models:/any/1"},
            source={"path": f"{folder}/{{batch}}.parquet", **(source or {"score": "score"})},
            labels={"path": f"{folder}/labels/{{batch}}.{ending}", **labels},
        )

    def batch(self):
        self.rows.to_parquet(self.file)
        return find_batches(self.config.source, pd.Timestamp.now("UTC")).ready[-1]

    def draw(self, size=100, **options):
        draw_audit(self.config, self.batch(), VALIDATION, size=size, **options)
        if self.sheet.suffix == ".xlsx":
            return [list(row) for row in openpyxl.load_workbook(self.sheet).active.values][1:]
        with open(self.sheet, newline="", encoding="utf-8-sig") as file:
            return list(csv.reader(file))[1:]

    def answers(self, count=100):
        return [[row.id, int(row.truth)] for row in self.rows[:count].itertuples()]

    def measure(self, lines, header=("id", "label"), validation=VALIDATION, **dialect):
        self.sheet.parent.mkdir(exist_ok=True)
        with open(self.sheet, "w", newline="", encoding="utf-8") as file:
            csv.writer(file, **dialect).writerows([header, *lines])
        return measure_audit(self.config, self.batch(), validation)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def test_the_draw_is_the_same_in_any_row_order_and_differs_between_batches(desk):
    first = desk.draw()
    desk.rows = desk.rows[::-1]
    assert desk.draw() == first
    other = replace(desk.batch(), name="other")
    path = draw_audit(desk.config, other, VALIDATION, size=100).path
    assert len(set(pd.read_csv(path, dtype=str).id) & {row[0] for row in first}) < 40


def test_the_sheet_is_blind_and_shuffled(desk):
    lines = desk.draw()
    assert desk.sheet.read_bytes().startswith(b"id,label\r\n")
    assert len(lines) == 100
    assert {label for _, label in lines} == {""}
    scores = desk.rows.set_index("id").score[[row[0] for row in lines]]
    assert abs(np.corrcoef(scores.rank(), range(100))[0, 1]) < 0.3


@pytest.mark.parametrize("filled", [100, 40])
def test_a_filled_sheet_gives_what_the_same_labels_give_in_python(desk, filled):
    truth = desk.rows.set_index("id").truth
    ids = [row[0] for row in desk.draw()]
    audit = desk.measure([[id, truth[id] if at < filled else ""] for at, id in enumerate(ids)])
    labels = labels_of(truth.to_numpy(), list(map(int, ids[:filled])))
    expected = audit_rows(desk.rows.score.to_numpy(), labels, VALIDATION)
    assert replace(audit.estimate, warnings=()) == expected
    assert (audit.labelled, audit.complete) == (filled, False)
    assert ("60 of the audit's 100 rows" in str(audit.estimate.warnings)) == (filled == 40)


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "parquet"])
def test_an_empty_sheet_is_no_problem_and_may_be_drawn_again(tmp_path, ending):
    desk = Desk(tmp_path, ending=ending, show=["note"])
    for size in (50, 60):
        assert draw_audit(desk.config, desk.batch(), VALIDATION, size=size).size == size
    assert measure_audit(desk.config, desk.batch(), VALIDATION) == Audit()


@pytest.mark.parametrize("content", ["id,label\n1,0\n", "id,label,\n1,,unsure\n", "my thesis"])
def test_a_file_that_holds_work_is_never_overwritten(desk, content):
    desk.sheet.parent.mkdir()
    desk.sheet.write_text(content)
    with pytest.raises(PrevopsError, match="left as it is"):
        desk.draw()
    assert desk.sheet.read_text() == content


def test_workbook_cells_are_text_and_come_back_as_they_were(tmp_path):
    desk = Desk(tmp_path, AWKWARD, ending="xlsx", show=["note"])
    assert sorted(desk.draw()) == sorted([id, "=cmd()", None] for id in AWKWARD)
    book, truth = openpyxl.load_workbook(desk.sheet), desk.rows.set_index("id").truth
    for id, note, label in book.active.iter_rows(min_row=2):
        assert {(cell.data_type, cell.number_format) for cell in (id, note)} == {("s", "@")}
        label.value = bool(truth[id.value])
    book.save(desk.sheet)
    audit = measure_audit(desk.config, desk.batch(), VALIDATION)
    assert (audit.complete, audit.estimate.prevalence) == (True, truth.mean())


def test_formulas_in_csv_are_neutralised_and_that_is_undone(tmp_path):
    desk = Desk(tmp_path, AWKWARD, show=["note"], mature_after="0s")
    lines = desk.draw()
    assert {row[0] for row in lines} - set(AWKWARD) == {"'=1+1", "'@a"}
    assert {row[1] for row in lines} == {"'=cmd()"}
    audit = desk.measure([[row[0], 0] for row in lines])
    assert (audit.complete, audit.estimate.warnings) == (True, ())


@pytest.mark.parametrize(
    ("no", "yes"),
    [
        ("No", "YES"),
        ("FALSE", "True"),
        ("0.0", "1.0"),
        ("0,00", "1,00"),
        (" n", "y "),
        ("0", "yes"),
        ("0E+00", "１"),
    ],
)
def test_spellings_of_labels(desk, no, yes):
    lines = [[f" {id} ", yes if label else no] for id, label in desk.answers()]
    spelled = desk.measure(lines, header=("ID", " Label"), delimiter=";")
    assert spelled.estimate == desk.measure(desk.answers()).estimate


@pytest.mark.parametrize(
    ("positive", "no", "yes"),
    [("fraud", "legit", "Fraud"), ("fraud", "0", "1"), ("2", "1", "2"), ("0", "1", "0")],
)
def test_labels_may_name_the_models_classes(desk, positive, no, yes):
    lines = [[id, yes if label else no] for id, label in desk.answers()]
    named = desk.measure(lines, validation=replace(VALIDATION, pos_label=positive))
    assert named.estimate == desk.measure(desk.answers()).estimate


def test_class_names_that_are_in_doubt(desk):
    validation = replace(VALIDATION, pos_label="fraud")
    lines = [[id, "legit"] for id, _ in desk.answers()]
    assert "taken as negative" in desk.measure(lines, validation=validation).estimate.warnings[0]
    problem = desk.measure([*lines, ["00500", "frad"]], validation=validation).problem
    assert "line 102: the label in column 'label' cannot be read" in problem


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (["00200", "maybe"], "line 102: the label"),
        (["00200", "0.5"], "line 102: the label"),
        (["00200", "-"], "line 102: the label"),
        (["", "1"], "line 102: a label has nothing under 'id'"),
        (["zebra", "1"], "line 102: unknown id"),
        (["1.23457E+19", "1"], "scientific notation"),
        (["12345678901234500000", "1"], "rounded long numbers"),
        (["1,234", "1"], "thousands separators"),
        (["02-Jan", "1"], "made dates"),
        (["#NAME?", "1"], "formulas"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(desk, line, message):
    audit = desk.measure([*desk.answers(), line])
    assert audit.estimate is None
    assert message in audit.problem
    assert str(desk.sheet) in audit.problem


def test_duplicates_count_once_unless_they_conflict(desk):
    lines = desk.answers()
    twice = desk.measure([*lines, lines[3], [lines[4][0], ""]])
    assert "counted once: line 5, line 102" in twice.estimate.warnings[0]
    assert twice.strata == desk.measure(lines).strata
    conflict = desk.measure([*lines, [lines[3][0], 1 - lines[3][1]]])
    assert "line 5, line 102: one id has conflicting labels" in conflict.problem


def test_dropped_zeros_are_mended_only_where_no_doubt_is_left(desk):
    numbers = [[int(id), label] for id, label in desk.answers()]
    mended = desk.measure(numbers)
    assert mended.strata == desk.measure(desk.answers()).strata
    assert "leading zeros" in mended.estimate.warnings[0]
    desk.rows.loc[599, "id"] = "7"
    assert "line 9: the id fits several rows" in desk.measure(numbers).problem
    desk.rows.loc[599, "id"] = "1e5"
    assert "ids such as 1e5" in desk.measure([*numbers, [100000, 1]]).problem


def test_accents_in_ids_match_however_they_are_encoded(tmp_path):
    assert Desk(tmp_path, ["caf\u00e9"]).measure([["cafe\u0301", 1]]).complete


@pytest.mark.parametrize("kind", [int, float])
def test_numeric_ids(tmp_path, kind):
    desk = Desk(tmp_path, [kind(10**12 + number) for number in range(200)])
    assert all(row[0].isdigit() for row in desk.draw())
    assert desk.measure(desk.answers(200)).complete


def test_labels_of_rows_without_a_score_are_left_out(desk):
    desk.rows.loc[5, "score"] = np.nan
    audit = desk.measure(desk.answers(600))
    assert (audit.complete, audit.labelled) == (True, 599)
    assert "without a score" in audit.estimate.warnings[0]


def test_reviews_of_some_flagged_rows_are_a_problem(desk):
    flagged = desk.rows[desk.rows.score >= 0.8]
    audit = desk.measure(zip(flagged.id, flagged.truth, strict=True))
    assert audit.estimate is None
    assert "not a random sample" in audit.problem


def test_a_sheet_with_only_its_positives_filled_in_is_a_problem(desk):
    truth = desk.rows.set_index("id").truth
    audit = desk.measure([[id, "yes" if truth[id] else ""] for id, _ in desk.draw()])
    assert "only positives were filled in" in audit.problem


def test_hard_predictions(tmp_path):
    desk = Desk(tmp_path, source={"prediction": "flag"})
    desk.rows["flag"] = desk.rows.score >= 0.5
    truth = desk.rows.set_index("id").truth
    audit = desk.measure([[id, truth[id]] for id, _ in desk.draw()])
    assert [stratum.flagged for stratum in audit.strata] == [False, True]
    assert audit.estimate.low < truth.mean() < audit.estimate.high


@pytest.mark.parametrize(("id", "message"), [("00002", "duplicate ids"), (None, "is empty")])
def test_a_batch_whose_ids_do_not_name_its_rows_is_refused(desk, id, message):
    desk.rows.loc[1, "id"] = id
    with pytest.raises(PrevopsError, match=message):
        desk.draw()


def test_a_missing_column_is_a_problem(desk):
    assert "no column 'label'" in desk.measure(desk.answers(), header=("id", "verdict")).problem


def test_bad_settings_are_refused(desk, tmp_path):
    with pytest.raises(ConfigError, match="Draw 20 to"):
        desk.draw(size=0)
    with pytest.raises(ConfigError, match="cannot be written in this format"):
        desk.draw(output=f"{tmp_path}/sheet.pdf")
    with pytest.raises(ConfigError, match="would be read as a batch"):
        desk.draw(output=str(desk.file))
    with pytest.raises(ConfigError, match="would sway"):
        Desk(tmp_path, show=["Score"]).draw()


def test_etags_follow_the_file_and_the_settings(desk):
    def etags(**keys):
        config = desk.config.model_copy(
            update={"labels": desk.config.labels.model_copy(update=keys)}
        )
        return label_etags(monitor_on(config, MemoryStore(), None), [])[0]

    assert etags() == {}
    desk.draw()
    Path(desk.sheet.parent, f"~${desk.sheet.name}").touch()
    empty = etags()
    assert list(empty) == [NAME]
    assert etags() == empty != etags(id="key")
    desk.measure(desk.answers())
    assert etags() != empty
