"""SQLite, a real PostgreSQL and a real MariaDB give what the same rows give from a file."""

import re
import sys
import uuid
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from prevops._base import ConfigError, Cutoff, InvalidBatch, Unavailable, bin_scores, need
from prevops._config import SourceSettings
from prevops._export import rewrite_batch
from prevops._scan import model_versions, read_rows, scan_batch
from prevops._sources import Projection, chunks, find_batches
from prevops._sources.sql.counts import count_table
from prevops._sources.sql.table import groups_in_table
from tests.servers import free_port, mariadb_serving
from tests.sources.samples import HALF, NOW, SCORES, halve, histogram, save, scan, sizes

DAY = date(2024, 3, 1)


class Database:
    def __init__(self, url):
        self.engine = sa.create_engine(url, poolclass=sa.NullPool)
        self.name = f'Scored "{uuid.uuid4().hex[:8]}"; 100%'

    def fill(self, **columns):
        """Each column is a type and its values."""
        columns.setdefault("day", (sa.Date, [DAY] * len(next(iter(columns.values()))[1])))
        typed = (sa.Column(name, kind) for name, (kind, _) in columns.items())
        self.table = sa.Table(self.name, sa.MetaData(), *typed)
        self.table.create(self.engine)
        rows = zip(*(values for _, values in columns.values()), strict=True)
        self.run(self.table.insert(), [dict(zip(columns, row, strict=True)) for row in rows])

    def run(self, *statement):
        with self.engine.begin() as connection:
            connection.execute(*statement)

    def listed(self, segments=(), **keys):
        keys = {"table": self.name, "batch": "day", "score": "score", **keys}
        source = SourceSettings(url_env="SCORES_URL", **keys)
        return source, find_batches(source, NOW, segments=segments).ready


@pytest.fixture(scope="module")
def mysql_url():
    with mariadb_serving("--default-time-zone=+09:00") as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def database(request, tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/scores.db"
    if request.param != "sqlite":
        url = request.getfixturevalue(f"{request.param}_url")
    monkeypatch.setenv("SCORES_URL", re.sub(r"\+(psycopg|pymysql)", "", url))
    return Database(url)


def awkward_scores():
    """Random scores, the extremes, and scores on and beside the edges of bins."""
    random = np.random.default_rng(0)
    odds = bin_scores()[1:-1] / (1 - bin_scores()[1:-1])
    edges = ((odds[1:] + odds[:-1]) / (2 + odds[1:] + odds[:-1]))[::41]
    spread = 1 / (1 + np.exp(random.uniform(-20, 20, 300)))
    near = random.uniform(0.699, 0.701, 100)
    return np.concatenate([SCORES, [1e-300], spread, near, edges, np.nextafter(edges, 0)])


@pytest.mark.parametrize("kind", [sa.Double, sa.REAL])
def test_the_database_bins_exactly_as_a_file_does(database, tmp_path, kind):
    scores = awkward_scores()
    if kind is sa.REAL and database.engine.name != "sqlite":
        kind = sa.FLOAT if database.engine.name == "mysql" else kind
        scores = scores.astype(np.float32)
    cells = [*scores.tolist(), None]
    lands = [["NA", "007", None][i % 3] for i in range(len(cells))]
    database.fill(score=(kind, cells), land=(sa.Text, lands))
    source, (batch,) = database.listed()
    table = {"score": np.append(scores, scores.dtype.type("nan")), "land": lands}
    expected = scan(save(tmp_path / "a.parquet", table), segments=["land"], threshold=0.7)
    assert (
        scan_batch(source, batch, {None: Cutoff(0.7)}, segments=["Land"])[None].whole
        == expected.whole
    )
    assert scan_batch(source, batch, {None: Cutoff(0.7)}, segments=["land"]) == {None: expected}


def test_rounding_error_failed_calls_and_many_segments_read_as_in_a_file(database, tmp_path):
    columns = {
        "score": (sa.Double, [1.00001, -1e-7, 0.25] * 100),
        "answer": (sa.Text, ["pass", "fail", "fail"] * 99 + ["ERROR"] * 3),
        "shop": (sa.Integer, list(range(300))),
    }
    database.fill(**columns)
    keys = {"prediction": "answer", "positive": "pass"}
    source, (batch,) = database.listed(**keys)
    found = scan_batch(source, batch, HALF, segments=["shop"])[None]
    assert (found.whole, found.missing) == (histogram([1, 0, 0.25] * 99), 3)
    path = save(tmp_path / "a.parquet", {name: cells for name, (_, cells) in columns.items()})
    assert found == scan(path, segments=["shop"], **keys)


@pytest.mark.parametrize("scale", ["logit", "percent", "complement", "confidence"])
def test_scales(database, tmp_path, scale):
    scores = np.random.default_rng(1).beta(2, 3, 1_500).round(5)
    cells = {
        "logit": np.append(np.log(scores / (1 - scores))[2:], [-800, 800]),
        "percent": (100 * scores).round(3),
        "complement": 1 - scores,
        "confidence": np.maximum(scores, 1 - scores),
    }[scale]
    keys = {"scale": scale, "prediction": "label" if scale == "confidence" else None}
    database.fill(score=(sa.Double, cells.tolist()), label=(sa.Boolean, (scores > 0.5).tolist()))
    source, (batch,) = database.listed(**keys)
    path = save(tmp_path / "a.parquet", {"score": cells, "label": scores > 0.5})
    assert scan_batch(source, batch, {None: Cutoff(0.3)})[None] == scan(path, threshold=0.3, **keys)


def test_only_counts_travel(database):
    database.fill(score=(sa.Double, np.linspace(0.2, 0.21, 5_000).tolist()))
    source, (batch,) = database.listed()
    (chunk,) = [load() for load in count_table(source, batch, [], [Cutoff()])]
    assert (len(chunk.table) < 30, chunk.counts.sum()) == (True, 5_000)
    assert sum(len(one.table) for one in chunks(source, batch, Projection.of("score"))) == 5_000


@pytest.mark.parametrize(
    ("kind", "cells", "keys"),
    [
        (sa.Numeric(4, 3), SCORES, {}),
        (sa.Text, [str(score).replace(".", ",") for score in SCORES], {}),
        (sa.Boolean, [True, False], {}),
        (sa.Integer, [1, 0], {}),
        (sa.Text, ["fraud", "ok"], {"score": None, "prediction": "score", "positive": "fraud"}),
    ],
)
def test_score_types(database, kind, cells, keys):
    database.fill(score=(kind, cells))
    source, (batch,) = database.listed(**keys)
    expected = histogram() if len(cells) > 2 else histogram([1.0, 0.0])
    assert scan_batch(source, batch, HALF)[None].whole == expected


TIMES = [datetime(2024, 3, 1, 23, 59, 59, tzinfo=UTC) + timedelta(hours=h) for h in (0, 1, 5, 194)]


@pytest.mark.parametrize(
    ("kind", "cells", "keys"),
    [
        (sa.DateTime(timezone=True), TIMES, {}),
        (sa.DateTime, [time.replace(tzinfo=None) for time in TIMES], {}),
        (sa.Date, [time.date() for time in TIMES], {}),
        (sa.Text, [f"{time + timedelta(hours=9):%FT%T}+09:00" for time in TIMES], {}),
        (sa.Integer, [int(f"{time:%Y%m%d}") for time in TIMES], {}),
        (sa.Text, [f"{time:%d/%m/%Y}" for time in TIMES], {"date_format": "%d/%m/%Y"}),
    ],
)
def test_batch_column_types_and_today_waits(database, kind, cells, keys):
    database.fill(score=(sa.Double, [0.1] * 5), day=(kind, [*cells, None]))
    source, batches = database.listed(**keys)
    rows = {batch.name: scan_batch(source, batch, HALF)[None].whole.rows for batch in batches}
    assert rows == {"2024-03-01": 1, "2024-03-02": 2}


def test_only_a_changed_day_gets_a_new_stamp(database):
    days = [DAY, DAY + timedelta(1)]
    database.fill(score=(sa.Double, [0.1, 0.2]), day=(sa.Date, days))
    before = database.listed()[1]
    database.run(database.table.update().where(database.table.c.day == DAY).values(score=0.1001))
    after = database.listed()[1]
    assert [old == new for old, new in zip(before, after, strict=True)] == [False, True]


def test_versions_rows_and_rewrite(database, tmp_path):
    database.fill(
        id=(sa.Text, ["007", "008", "009"]),
        v=(sa.Integer, [1, 2, 1]),
        score=(sa.Double, [0.2, 0.4, 0.6]),
    )
    source, (batch,) = database.listed(model_version="v")
    assert model_versions(source, batch) == ["1", "2"]
    scans = scan_batch(source, batch, {"1": Cutoff(0.9), "2": Cutoff(0.3)})
    assert [(one.whole.rows, one.whole.flagged) for one in scans.values()] == [(2, 0), (1, 1)]
    assert read_rows(source, batch, ["id"]).table["id"].to_pylist() == ["007", "008", "009"]
    rewrite_batch(source, batch, f"{tmp_path}/{{batch}}.parquet", {"1": halve, "2": np.array})
    written = pq.read_table(tmp_path / "2024-03-01.parquet")
    assert written["rescaled_score"].to_pylist() == [0.1, 0.4, 0.3]


@pytest.mark.parametrize("bad", [12.5, float("inf")])
def test_a_bad_score_is_quoted(database, bad):
    if database.engine.name == "mysql":
        bad = min(bad, 100.5)  # it stores no infinity
    database.fill(score=(sa.Double, [0.1, bad]))
    source, (batch,) = database.listed()
    with pytest.raises(InvalidBatch, match=re.escape(f"batch 2024-03-01: {bad} in column 'score'")):
        scan_batch(source, batch, HALF)


def rows_by_batch(database, **keys):
    source, batches = database.listed(**keys)
    return {batch.name: scan_batch(source, batch, HALF)[None].whole.rows for batch in batches}


def test_days_are_those_of_utc_and_are_listed_by_the_hour(database):
    times = [datetime(2024, 3, 1, tzinfo=UTC) + timedelta(minutes=10 * i) for i in range(432)]
    kind = sa.TIMESTAMP(timezone=True)
    if database.engine.name == "mysql":  # whose sessions run at +09:00 here
        times = [time + timedelta(hours=9) for time in times]
    database.fill(score=(sa.Double, [0.1] * len(times)), day=(kind, times))
    assert rows_by_batch(database) == {f"2024-03-0{day}": 144 for day in (1, 2, 3)}
    assert len(list(groups_in_table(database.listed()[0], ()))) == 72


def test_single_precision_scores_at_the_threshold(database, tmp_path):
    scores = np.array([0.3, 0.30000004, 0.29999998, 0.7, 0.1234567], np.float32)
    kind = sa.FLOAT if database.engine.name == "mysql" else sa.REAL
    database.fill(score=(kind, scores.tolist()))
    source, (batch,) = database.listed()
    expected = scan(save(tmp_path / "a.parquet", {"score": scores}), threshold=0.3)
    assert read_rows(source, batch, []).scores.tolist() == scores.tolist()
    if database.engine.name != "sqlite":  # which has only doubles
        assert scan_batch(source, batch, {None: Cutoff(0.3)})[None] == expected


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_uuid_columns(database):
    one, other = uuid.UUID(int=1), uuid.UUID("a0202403-2011-4a11-8000-00000000000b")
    database.fill(
        score=(sa.Double, [0.1, 0.2, 0.3]),
        day=(sa.Uuid, [one, one, other]),
        shop=(sa.Uuid, [None, other, other]),
    )
    source, batches = database.listed(["shop"])
    assert [batch.name for batch in batches] == [str(one), str(other)]
    scanned = scan_batch(source, batches[0], HALF, segments=["shop"])[None]
    assert sizes(scanned) == {str(other): 1, None: 1}
    assert read_rows(source, batches[1], ["shop"]).table["shop"].to_pylist() == [str(other)]


def test_segments_that_differ_only_in_case_or_accent_stay_apart(database):
    database.fill(score=(sa.Double, [0.1] * 3), land=(sa.String(9), ["e", "E", "é"]))
    source, (batch,) = database.listed(["land"])
    scanned = scan_batch(source, batch, HALF, segments=["land"])[None]
    assert sizes(scanned) == {"e": 1, "E": 1, "é": 1}


@pytest.mark.parametrize("lands", ["abbc", "baba", "baab", "Abba"])
def test_an_edit_to_a_segment_changes_the_stamp(database, lands):
    scores = [0.125, 0.25, 0.375, 0.5]
    database.fill(score=(sa.Double, scores), land=(sa.Text, list("abba")))
    (before,) = database.listed(["land"])[1]
    for score, land in zip(scores, lands, strict=True):
        update = database.table.update().where(database.table.c.score == score)
        database.run(update.values(land=land))
    assert database.listed(["land"])[1][0].etag != before.etag


def test_counters_are_not_dates(database):
    runs = [200011, 200012, 200013]
    database.fill(score=(sa.Double, [0.1] * 3), day=(sa.Integer, runs))
    assert rows_by_batch(database) == {str(run): 1 for run in runs}


def test_one_unreadable_date_spares_the_other_batches(database):
    database.fill(score=(sa.Double, [0.1] * 3), day=(sa.Text, ["01/03/2024", "02/03/2024", "x"]))
    assert rows_by_batch(database, date_format="%d/%m/%Y") == {"2024-03-01": 1, "2024-03-02": 1}


@pytest.mark.parametrize("database", ["sqlite", "postgres"], indirect=True)
def test_an_error_of_the_database_quotes_no_cell(database):
    database.fill(email=(sa.Text, ["ann@example.test"]))
    score = sa.cast(database.table.c.email, sa.Double)
    if database.engine.name == "sqlite":
        score = sa.func.json_extract(sa.literal_column("'{}'"), database.table.c.email)
    query = sa.select(database.table.c.day, score.label("score")).compile(database.engine)
    view = f"view_{uuid.uuid4().hex}"
    with database.engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE VIEW {view} AS {query}")
    with pytest.raises(Unavailable, match="code") as failure:
        database.listed(table=view)
    assert "ann@" not in str(failure.value)


def test_wrong_names(database):
    database.fill(score=(sa.Double, [0.1]))
    with pytest.raises(ConfigError, match="no table or view 'other'"):
        database.listed(table="other")
    with pytest.raises(InvalidBatch, match="no column 'scores'"):
        database.listed(score="scores")


@pytest.mark.parametrize(
    ("password", "error"), [("wrong-hunter2", Unavailable), ("x@hunter2", ConfigError)]
)
def test_passwords_stay_out_of_errors(postgres_url, monkeypatch, password, error):
    source = SourceSettings(url_env="SCORES_URL", table="t", batch="day", score="score")
    for port in (sa.make_url(postgres_url).port, free_port()):
        monkeypatch.setenv(
            "SCORES_URL", f"postgresql://prevops:{password}@127.0.0.1:{port}/postgres"
        )
        with pytest.raises(error) as failure:
            find_batches(source, NOW)
        assert "hunter2" not in str(failure.value)
        assert failure.value.__cause__ is None


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    source = SourceSettings(
        url=f"sqlite:///{tmp_path}/none.db", table="t", batch="day", score="score"
    )
    with pytest.raises(ConfigError, match="no SQLite file"):
        find_batches(source, NOW)
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_prints_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    with pytest.raises(ConfigError, match=r"pip install 'prevops\[sql\]'"):
        need("sqlalchemy", extra="sql", purpose="A database source")
