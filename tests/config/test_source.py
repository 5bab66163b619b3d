import pytest
from pydantic import ValidationError

from prevops._config import SourceSettings

TABLE = {"table": "t", "batch": "day", "score": "s"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"path": "a.csv", "score": "s"}, "does not tell batches apart"),
        ({"path": "{date}.csv", "score": "s"}, "does not tell batches apart"),
        ({"path": "{batch}.csv", "score": "s", "batch": "day"}, "not both"),
        ({"path": "{batch}.csv"}, "set score"),
        ({"path": "{batch}.csv", "score": "s", "scale": "confidence"}, "needs prediction"),
        (TABLE, "one of url"),
        ({**TABLE, "url": "sqlite:///a.db", "marker": "x"}, "no marker"),
    ],
)
def test_contradictions_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        SourceSettings(**keys)


@pytest.mark.parametrize(
    "keys",
    [
        {**TABLE, "url": "postgresql://me:hunter2@db/x"},
        {**TABLE, "url": "postgresql://db/x?user=me&password=hunter2"},
        {**TABLE, "url_env": "postgresql://me:hunter2@db/x"},
        {"path": "s3://key:hunter2@bucket/{batch}.csv", "score": "s"},
    ],
)
def test_a_written_password_is_refused_and_not_echoed(keys):
    with pytest.raises(ValidationError) as refusal:
        SourceSettings(**keys)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("name", ["p0", "0", "prob_0", "Proba 0", ".pred_no", "prob_class_0"])
def test_the_negative_class_column_needs_a_setting(name):
    with pytest.raises(ValidationError, match=r"source\.scale"):
        SourceSettings(path="{batch}", score=name)
    assert SourceSettings(path="{batch}", score=name, scale="complement").score == name


@pytest.mark.parametrize("name", ["p1", "1", "p10", ".pred_yes", "score_2020", "no_show"])
def test_other_names_need_none(name):
    assert SourceSettings(path="{batch}", score=name).scale is None


def test_sqlite_file_starts_at_the_config(tmp_path):
    source = SourceSettings.model_validate(
        {**TABLE, "url": "sqlite:///a.db"}, context={"folder": tmp_path}
    )
    assert source.url == f"sqlite:///{tmp_path}/a.db"
