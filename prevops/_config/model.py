"""Which model scored the batches, and where its validation results are."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from prevops._config.base import Section, Text


class Metrics(Section):
    """The names of the logged metrics: the four counts, or a rate for each class."""

    tp: Text | None = None
    """Positives that were flagged."""
    fn: Text | None = None
    """Positives that were missed."""
    tn: Text | None = None
    """Negatives that were left unflagged."""
    fp: Text | None = None
    """Negatives that were flagged."""
    recall: Text | None = None
    """The share of positives that were flagged."""
    fnr: Text | None = None
    """1 - recall, in place of recall."""
    specificity: Text | None = None
    """The share of negatives that were left unflagged. Precision cannot stand in for it."""
    fpr: Text | None = None
    """1 - specificity, in place of specificity."""
    positives: Text | None = None
    """How many positives recall was measured on."""
    negatives: Text | None = None
    """How many negatives specificity was measured on."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        names = self.model_dump(exclude_none=True)
        rates = [{a, b} for a in ("recall", "fnr") for b in ("specificity", "fpr")]
        sized = [pair | {"positives", "negatives"} for pair in rates]
        if set(names) not in [{"tp", "fn", "tn", "fp"}, *rates, *sized]:
            raise ValueError(
                "name either tp, fn, tn and fp, or recall and specificity (fnr and fpr also do), "
                "with positives and negatives if both were logged"
            )
        if len(set(names.values())) < len(names):
            raise ValueError("one metric is named twice; each key needs its own")
        return self


class Model(Section):
    """The model whose validation results correct the flagged share."""

    uri: Text
    """models:/name@alias, models:/name/3, models:/m-... or runs:/RUN_ID."""
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    """The score from which a row is flagged. Logged metrics must have been measured at it."""
    base_rate: Annotated[float, Field(gt=0, lt=1)] | Literal["validation"] | None = None
    """The positive rate that the scores assume, which is usually that of the training data."""
    metrics: Metrics | None = None
    """Which metrics to read, where their names are unusual or there are several sets."""
    dataset: Text | None = None
    """The name or digest of the data set to read, where the model was evaluated on several."""
    step: Annotated[int, Field(ge=0)] | Literal["last"] | None = None
    """Which value to read of metrics that were logged more than once, such as per epoch."""
    swap_classes: bool | None = None
    """True if the logged metrics treat the class that you monitor as the negative one."""
    pos_label: Text | None = None
    """The name of the class that you monitor, such as fraud. It never swaps the classes."""
