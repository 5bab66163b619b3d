"""Where batches are, how to read them, and which cluster reads them."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator
from pydantic.json_schema import SkipJsonSchema

from prevops._base import Period
from prevops._config.base import Duration, Location, Section, Text, anchor_sqlite
from prevops._config.secrets import SecretName

Scale = Literal["probability", "percent", "logit", "complement", "confidence"]

_DATE_FIELDS = ("year", "month", "day", "hour")
_PASSWORD = re.compile(r"://[^/:@]*:.*@|[?&;](password|passwd|pwd|odbc_connect)=", re.IGNORECASE)
_NEGATIVE_CLASS = re.compile(
    r"(?:\W?(?:(?:p|pred|predict|predicted|prediction|prob|proba|probability|class|score)[\W_]*)+)?"
    r"(0|no|false|neg|negative)(?:[\W_]*(?:prob|proba|probability|score))?",
    re.IGNORECASE,
)


def database_url(url: str, info: ValidationInfo) -> str:
    if _PASSWORD.search(url):
        raise ValueError(
            "it holds a password. Put the whole URL in an environment variable, "
            "and give that variable's name as source.url_env"
        )
    return anchor_sqlite(url, info)


def no_password(path: str) -> str:
    if _PASSWORD.search(path):
        raise ValueError("it holds a password. Give credentials in environment variables instead")
    return path


Label = Annotated[Text, BeforeValidator(lambda v: str(v).lower() if isinstance(v, bool) else v)]
LabelList = Annotated[
    tuple[Label, ...],
    BeforeValidator(
        lambda v: v if isinstance(v, list | tuple) else [v],
        json_schema_input_type=str | int | bool | list[str | int | bool],
    ),
    Field(min_length=1),
]


class SourceSettings(Section):
    """The scored batches: files by `path`, or a database `table`."""

    path: Annotated[Location, AfterValidator(no_password)] | None = None
    """A pattern of files or folders, in which {batch} stands for each batch's name."""
    table: Text | None = None
    """A database table or view, as name or schema.name."""
    url: Annotated[Text, AfterValidator(database_url)] | None = None
    """The database's SQLAlchemy URL, where it needs no password."""
    url_env: SecretName | None = None
    """The environment variable that holds the database's URL."""
    url_block: SecretName | None = None
    """The Prefect Secret block that holds the database's URL."""

    delta: Annotated[Location, AfterValidator(no_password)] | None = None
    """A Delta table's folder, in place of path. It needs batch."""
    batch: Text | None = None
    """The column whose date or name says which batch a row belongs to."""
    period: Period = "day"
    """How much time one batch of the `batch` column covers."""
    date_format: Text | None = None
    """How to read dates that are ambiguous, in strptime's codes, such as "%d/%m/%Y"."""
    marker: Text | None = None
    """The file that appears once a batch is complete, such as _SUCCESS or {batch}.done."""
    settle: Duration | None = None
    """How long a batch must have been left alone before it is read, such as 10m."""

    score: Annotated[
        Text | None, BeforeValidator(lambda name: name, Text | dict[str, Text] | None)
    ] = None
    """The column of the positive class's probability. With several classes, each one's column."""
    weight: Text | None = None
    """The column of amounts or impressions, for a rate by those and not by rows."""
    scale: Scale | None = None
    """What the score column holds. Unset, it is a probability, and signs of others are refused."""
    prediction: Text | None = None
    """The column of predicted labels. It decides which rows are flagged."""
    positive: Label | None = None
    """The positive class, in the predictions or in a score column that holds every class."""
    negative: LabelList | None = None
    """The negative class in the predictions, or a list. Any other value counts as missing."""
    model_version: Text | None = None
    """The column that says which registered version scored each row."""
    max_missing: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """The share of rows that may lack a score before the batch is invalid."""

    columns: tuple[Text, ...] | None = None
    """Names for the columns of a text file that has no header."""
    sheet: Text | None = None
    """The worksheet to read, where several hold the score column."""

    # These are no keys of a config: the first comes from `score`, and the second from the model.
    class_scores: SkipJsonSchema[tuple[tuple[Text, Text], ...]] = ()
    classes: SkipJsonSchema[tuple[str, ...]] = ()

    @property
    def numbers(self) -> tuple[str, ...]:
        """The columns of scores and of weights."""
        return tuple(filter(None, (self.score, *dict(self.class_scores).values(), self.weight)))

    @property
    def place(self) -> str:
        """What messages call the source. It never holds a database's URL."""
        return self.path or self.delta or self.table or ""

    @model_validator(mode="before")
    @classmethod
    def _scores_by_class(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and isinstance(scores := keys.get("score"), dict):
            return keys | {"score": None, "class_scores": list(scores.items())}
        return keys

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        urls = sum(url is not None for url in (self.url, self.url_env, self.url_block))
        if self.delta:
            if self.path or self.table or urls or self.marker or not self.batch:
                raise ValueError("delta needs batch, and takes no path, table, URL or marker")
        elif self.path is None:
            if urls != 1 or not self.table or not self.batch:
                raise ValueError(
                    "set path or delta, or for a database set table, batch and one of url, url_env "
                    "and url_block"
                )
            if self.marker:
                raise ValueError("a database has no marker file. Use settle instead")
        elif urls or self.table:
            raise ValueError("set either path, or table and its URL, but not both")
        elif self.batch is None and self.period != "day":
            raise ValueError("period groups the times of the batch column, so set batch too")
        return self

    @model_validator(mode="after")
    def _tells_batches_apart(self) -> Self:
        if self.path is None:
            return self
        fields = set(re.findall(r"\{(\w+)\}", self.path))
        if self.batch and fields:
            raise ValueError("set either batch, or a {batch} in path, but not both")
        allowed = [{"batch"}, *(set(_DATE_FIELDS[:count]) for count in (2, 3, 4))]
        if not self.batch and fields not in allowed:
            raise ValueError(
                f"path is {self.path!r}, which does not tell batches apart. Put {{batch}} in it, "
                "as in scored/{batch}.parquet, or {year}, {month} and {day}. If one file holds "
                "every batch, set batch to its date column"
            )
        return self

    @model_validator(mode="after")
    def _names_the_scores(self) -> Self:
        if self.class_scores and self.prediction:
            raise ValueError("with a score for each class the highest decides: remove prediction")
        if not self.score and not self.prediction and not self.class_scores:
            raise ValueError("set score to the column of scores, or prediction to that of labels")
        if self.scale and not self.score:
            raise ValueError("scale describes the score column, so set score too")
        if self.scale == "confidence" and not self.prediction:
            raise ValueError("scale: confidence needs prediction, the column of predicted labels")
        if self.negative and not self.prediction:
            raise ValueError("negative names predicted labels, so set prediction too")
        if (self.positive or "1").casefold() in map(str.casefold, self.negative or ()):
            raise ValueError("negative lists the positive class. Check positive and negative")
        named = _NEGATIVE_CLASS.fullmatch((self.score or "").strip())
        if named and not self.scale and named[1].lower() != (self.positive or "").lower():
            raise ValueError(
                f"by its name, the score column {self.score!r} holds the negative class's "
                "probability. Name the positive class's column, or set source.scale to complement "
                "to use one minus this one, or to probability if it is right as it is"
            )
        return self


class Dask(Section):
    """A Dask cluster that scans and rewrites the batches."""

    address: Text
    """The scheduler's address, such as tcp://scheduler:8786."""
